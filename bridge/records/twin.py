"""The transcoder in plain Python. It defines the behaviour; `_compiled.pyx` is faster at common cases."""

from collections.abc import Sequence

from bridge.errors import ProtocolError
from bridge.events import UNCHANGED, Begin, Change, Commit, Keepalive, Message, Origin, PluginName, Truncate
from bridge.postgres.protocol.copy import decode_row
from bridge.postgres.protocol.reader import Buffer
from bridge.postgres.protocol.walsender import decode_frame
from bridge.records.routes import Route
from bridge.records.writer import RecordWriter, check_change


class PythonTranscoder:
    """A `Transcoder` that decodes each frame to an event, and gives it to the tracker or the writer."""

    def __init__(self, writer: RecordWriter, plugin: PluginName, encoding: str) -> None:
        self._writer = writer
        self._transactions = writer.transactions
        self._plugin = plugin
        self._encoding = encoding
        self._routes: dict[int, Route | None] = {}

    def bind(self, relation_id: int, route: Route | None) -> None:
        self._routes[relation_id] = route

    def unbind(self, relation_id: int) -> None:
        self._routes.pop(relation_id, None)

    def feed(self, frames: Sequence[Buffer], start: int, now_us: int, stop_at_commit: bool = False) -> int:
        transactions = self._transactions
        for index in range(start, len(frames)):
            event = decode_frame(frames[index], self._plugin, self._encoding)
            if isinstance(event, Keepalive):
                return index
            after_begin, transactions.origin_may_follow = transactions.origin_may_follow, False
            match event:
                case Change():
                    if not self._write(event, now_us):
                        return index
                    if self._writer.rejected:
                        return index + 1
                case Begin():
                    transactions.begin(event)
                case Commit():
                    transactions.commit(event)
                    if stop_at_commit:
                        return index + 1
                case Origin() if not after_begin:
                    raise ProtocolError("PostgreSQL sent an Origin that does not directly follow a Begin.")
                case Truncate():
                    transactions.require_transaction("a truncate")
                    return index
                case Message(transactional=True):
                    transactions.require_transaction("a transactional message")
                    return index
                case _:
                    return index
        return len(frames)

    def write_copy_rows(self, route: Route, rows: Sequence[Buffer], marker: str, now_us: int) -> None:
        for row in rows:
            self._writer.write_snapshot_row(route, decode_row(row, route.copy_formats), marker, now_us)

    def copy_keys(self, route: Route, rows: Sequence[Buffer]) -> list[bytes | None]:
        return [route.key(decode_row(row, route.copy_formats)) for row in rows]

    def _write(self, change: Change, now_us: int) -> bool:
        """False if the change is left to the caller."""
        self._transactions.require_transaction("a row")
        if change.relation_id not in self._routes:
            return False
        if route := self._routes[change.relation_id]:
            check_change(route, change)
            if route.watched and not self._transactions.muted and UNCHANGED in (change.new or ()):
                return False
            self._writer.write_change(route, change, now_us)
        return True
