"""Follows Begin and Commit, and so knows the position and the order of the next record."""

from bridge.errors import ProtocolError
from bridge.events import Begin, Commit, Origin
from bridge.lsn import format_lsn
from bridge.records.avro.envelope import Source


class Position:
    """The state is in plain numbers, because the compiled transcoder keeps the same names as C fields."""

    def __init__(self) -> None:
        # Where the last Commit ended.
        self.end_lsn = 0
        # The changes written at the current position.
        self.total_order = 0
        self.muted = False
        self._in_transaction = False
        self._in_snapshot = False
        self._origin_may_follow = False
        self._origin: Origin | None = None
        self._commit_lsn = self._commit_time = self._xid = 0
        self._has_committed = False
        self._last_commit_lsn = self._last_commit_time = self._last_xid = 0
        self._xids: list[int] = []
        # The changes written at the current position, by topic.
        self._orders: dict[str, int] = {}
        # The position and counters of a snapshot that a transaction interrupted.
        self._paused_snapshot: tuple[int, int, dict[str, int]] | None = None

    @property
    def transaction(self) -> Begin | None:
        return Begin(self._commit_lsn, self._commit_time, self._xid) if self._in_transaction else None

    @property
    def last_transaction(self) -> Begin | None:
        if not self._has_committed:
            return None
        return Begin(self._last_commit_lsn, self._last_commit_time, self._last_xid)

    def set_origin(self, name: str, lsn: int) -> None:
        """Fills `source.origin` and `source.origin_lsn` until the Commit."""
        self._origin = Origin(name, lsn)

    def mute(self) -> None:
        """Drops inserts, updates and deletes until the Commit."""
        self.muted = True

    def take_xids(self) -> list[int]:
        """The transactions that committed since the last call."""
        xids, self._xids = self._xids, []
        return xids

    def at_snapshot(self, commit_lsn: int, now_us: int) -> None:
        """Sets the position of what is written outside a transaction. At the same one, counting goes on."""
        if self._in_transaction:
            raise RuntimeError("a snapshot cannot take its own position inside a transaction")
        self._pause_snapshot()
        self.total_order, self._orders = 0, {}
        if self._paused_snapshot and self._paused_snapshot[0] == commit_lsn:
            _, self.total_order, self._orders = self._paused_snapshot
        self._commit_lsn, self._commit_time, self._xid = commit_lsn, now_us, 0
        self._in_snapshot = True

    def _pause_snapshot(self) -> None:
        if self._in_snapshot:
            self._paused_snapshot = (self._commit_lsn, self.total_order, self._orders)
            self._in_snapshot = False

    def _begin(self, begin: Begin) -> None:
        if self._in_transaction:
            raise ProtocolError(f"Transaction {begin.xid} began inside transaction {self._xid}.")
        self._pause_snapshot()
        self._commit_lsn, self._commit_time, self._xid = begin.commit_lsn, begin.commit_time, begin.xid
        self.total_order, self._orders = 0, {}
        self._in_transaction = self._origin_may_follow = True

    def _commit(self, commit: Commit) -> None:
        self._require_transaction("a Commit")
        if commit.commit_lsn != self._commit_lsn:
            raise ProtocolError(
                f"Transaction {self._xid} was to commit at {format_lsn(self._commit_lsn)}, "
                f"but its Commit is at {format_lsn(commit.commit_lsn)}."
            )
        self._last_commit_lsn, self._last_commit_time = self._commit_lsn, self._commit_time
        self._last_xid, self._has_committed = self._xid, True
        self._xids.append(self._xid)
        self.end_lsn = commit.end_lsn
        self._in_transaction = self.muted = False
        self._origin = None

    def _require_transaction(self, what: str) -> None:
        if not self._in_transaction:
            raise ProtocolError(f"PostgreSQL sent {what} outside a transaction.")

    def _source(self, lsn: int | None, marker: str = "false") -> Source:
        if not (self._in_transaction or self._in_snapshot):
            raise RuntimeError("a record needs a position: an open transaction, or at_snapshot()")
        return Source(self._commit_lsn, self._commit_time, self._xid, self.end_lsn, self._origin, lsn, marker)

    def _next_order(self, topic: str) -> tuple[int, int]:
        self.total_order += 1
        self._orders[topic] = self._orders.get(topic, 0) + 1
        return self.total_order, self._orders[topic]
