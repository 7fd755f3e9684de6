"""Snapshots that run beside the stream.

A chunk is read between two source transactions and held back. A watermark is then written to the WAL. Every change
that the stream brings before that watermark is at least as new as its row in the chunk, and replaces that row. What
is left at the watermark is published there. The stream's own position at the read serves as the low watermark.
"""

from collections import deque
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from bridge.errors import DataError, SetupError
from bridge.events import UNCHANGED, Cell, Change, Datum, Relation
from bridge.records.routes import Route
from bridge.records.types.columns import codec_for
from bridge.snapshots.held_chunk import HeldChunk
from bridge.snapshots.ports import Chunk, Publishing
from bridge.snapshots.reader import ChunkReader, can_use_watermarks
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import SnapshotProgress, TableState
from bridge.tables.store import Transition
from bridge.tables.tracker import TableTracker

_CHUNK_BYTES = 24 << 20
# What Python spends on holding one row and its key.
_ROW_OVERHEAD = 300
_FIRST_CHUNK_ROWS = 2_000
_ROWS_AT_ONCE = 2_000
_RETRY_SECONDS = 0.1
# A wait for open transactions is published only once it has lasted this long.
_QUIET_WAIT_SECONDS = 1.0
_MOST_REVISITS = 1_000


@dataclass
class _Job:
    table: TableName
    limit: int
    # Transactions that wrote before the job began. The stream may lack their rows, or have them before queries do.
    writers: set[str]
    began_at: float
    awaited_mark: str | None = None
    started: bool = False
    # Every key range has been read; only revisits are left.
    swept: bool = False
    held: HeldChunk | None = None


class WatermarkSnapshots:
    """Reads one table at a time in chunks of its key, without holding up the stream."""

    def __init__(
        self, tables: TableTracker, reader: ChunkReader, output: Publishing, label_prefix: str
    ) -> None:
        self._tables = tables
        self._reader = reader
        self._output = output
        self._source = reader.source
        self._label_prefix = label_prefix
        self._marks = 0
        self._job: _Job | None = None
        # Jobs that wait for a transaction or a lock, and so let other tables go first. The next to try comes first.
        self._waiting: dict[TableName, _Job] = {}
        # Committed in the stream since a job began, and not yet known to be visible to queries.
        self._xids: deque[int] = deque(maxlen=200_000)

    def seconds_until_work(self) -> float | None:
        if not self._tables.store.to_snapshot or (self._job and self._job.awaited_mark):
            return None
        if not (self._job or self._waiting or self._next_table()):
            return None
        return self._reader.seconds_to_wait

    def advance(self) -> None:
        """Called between source transactions, with all that was read already published."""
        if self.seconds_until_work() != 0:
            return
        job = self._job = self._job or self._next_job()
        if job.writers:
            job.writers &= self._source.writers(self._tables.states[job.table].schema)
        self._publish_wait(job)
        if job.writers:
            self._give_way(job)
        elif not job.started:
            # Reading starts only when the stream has caught up with now: older changes must not displace rows.
            self._mark(job)
        else:
            self._read_or_give_up(job)

    def publish(self) -> None:
        batches, xids, touched = self._output.publish()
        if self._job or self._waiting:
            self._xids.extend(xids)
        if self._job and (held := self._job.held):
            table = self._job.table
            state = self._tables.states[table]
            # Only a plain route's Kafka keys are those of the chunk.
            for batch in batches if state.topic and len(state.outputs) == 1 else ():
                if batch.table == table:
                    held.displace(batch.keys)
            for row in touched:
                if row.route.table == table:
                    held.apply(row)

    def on_truncate(self, table: TableName) -> None:
        if held := self._held(table):
            held.rows.clear()
            held.merged.clear()

    def on_transition(self, transition: Transition) -> None:
        job, (old, change, new) = self._job, transition
        is_ours = new.wants_snapshot and can_use_watermarks(new) and not new.awaited_partition
        if change in ("added", "incomplete") or not is_ours:
            self._end_job(new.table)
        elif (
            job
            and self._held(new.table)
            and old
            and (change == "altered" or old.becoming(Status.SNAPSHOT) != new.becoming(Status.SNAPSHOT))
        ):
            # The chunk was read before a change of schema, a partition's truncate or a dead letter.
            job.held = job.awaited_mark = None

    def on_watermark(self, label: str) -> None:
        job = self._job
        if job is None or label != job.awaited_mark:
            return
        self.publish()
        job.awaited_mark = None
        held, job.held = job.held, None
        if held:
            self._publish_chunk(job, held)
            return
        job.started = True
        if self._progress(job.table).reset:
            self._tables.truncate(job.table, 0, self._progress(job.table).outputs)
            self._tables.repairs.snapshot_advanced(job.table, replace(self._progress(job.table), reset=False))

    def on_partial_update(self, route: Route, relation: Relation, change: Change) -> None:
        """An update that lacks a TOASTed value cannot take a row's place: the snapshot must still supply it."""
        table = route.table
        self.publish()
        names = [column.name for column in relation.columns]
        old = dict(zip(names, change.old or (), strict=False))
        new = dict(zip(names, change.new or (), strict=False))
        self._reader.writer.write_change(route, change, self._reader.now_us)
        if self._reader.writer.rejected:
            # Its dead letter has the row's new key, which is all that mending needs.
            self.publish()
            return
        state = self._tables.states[table]
        if change.old_is_whole or not can_use_watermarks(state):
            return
        new |= {name: old[name] for name in state.schema.key if new[name] is UNCHANGED}
        key = route.key(tuple(new.values()))
        if change.old and key != route.key(change.old):
            old_key, new_key = self._key_text(state, old), self._key_text(state, new)
            self._tables.repairs.key_moved(table, old_key, new_key)
            if state.wants_snapshot:
                self._revisit(state, old_key, new_key)
            return
        held = self._held(table)
        row = held.row(key) if held else None
        self.publish()
        if held and row is not None:
            sent = (new[column.name] for column in held.request.layout.columns)
            held.merged[key] = tuple(
                was if now is UNCHANGED else now for was, now in zip(row, sent, strict=True)
            )

    def _next_table(self) -> TableName | None:
        for name in self._tables.store.to_snapshot:
            state = self._tables.states[name]
            if state.status is Status.SNAPSHOT and can_use_watermarks(state) and name not in self._waiting:
                return name
        return None

    def _next_job(self) -> _Job:
        name = self._next_table()
        if name is None:
            return self._waiting.pop(next(iter(self._waiting)))
        if not self._waiting:
            self._xids.clear()
        writers = self._source.writers(self._tables.states[name].schema)
        limit = min(_FIRST_CHUNK_ROWS, self._reader.chunk_rows)
        return _Job(
            name, limit, writers, self._reader.clock.monotonic(), swept=self._progress(name).only_revisit
        )

    def _give_way(self, job: _Job) -> None:
        self._waiting[job.table], self._job = job, None
        if self._next_table() is None:
            self._retry_later()

    def _end_job(self, table: TableName) -> None:
        self._waiting.pop(table, None)
        if self._job and self._job.table == table:
            self._job = None

    def _publish_wait(self, job: _Job) -> None:
        progress, writers = self._progress(job.table), tuple(sorted(job.writers))
        is_brief = writers and self._reader.clock.monotonic() - job.began_at < _QUIET_WAIT_SECONDS
        if writers != progress.waits_for and not is_brief:
            self._tables.repairs.snapshot_advanced(job.table, replace(progress, waits_for=writers))

    def _progress(self, table: TableName) -> SnapshotProgress:
        return self._tables.states[table].progress

    def _held(self, table: TableName) -> HeldChunk | None:
        return self._job.held if self._job and self._job.table == table else None

    def _retry_later(self) -> None:
        self._reader.pause(_RETRY_SECONDS)

    def _mark(self, job: _Job) -> None:
        self._marks += 1
        job.awaited_mark = f"{self._label_prefix}:{self._marks}"
        self._source.mark(job.awaited_mark)

    def _read_or_give_up(self, job: _Job) -> None:
        try:
            self._read(job)
        except SetupError as error:
            self._tables.repairs.snapshot_failed(job.table, error)

    def _read(self, job: _Job) -> None:
        started, known = self._reader.clock.monotonic(), self._tables.states[job.table]
        state = self._tables.settled(job.table)
        if state != known:
            # The pipeline first passes that transition on, which may end this job.
            return
        request, route = self._reader.request(state, exported=False, limit=job.limit)
        if not route.outputs:
            self._tables.repairs.snapshot_done(job.table)
            return
        request = replace(request, revisit=state.progress.revisit[: job.limit], only_revisit=job.swept)
        chunk = self._source.open_chunk(request)
        if chunk is None:
            self._give_way(job)
            return
        with closing(chunk):
            # A commit is in the WAL before queries see it. Such a chunk would undo a change already published.
            self._xids = deque((xid for xid in self._xids if not chunk.sees(xid)), self._xids.maxlen)
            if self._xids:
                self._retry_later()
                return
            rows = self._gather(job, chunk, route)
        if rows is not None:
            job.held = HeldChunk(
                request, route, chunk.last_key, chunk.key_order, chunk.estimated_table_rows, len(rows), rows
            )
            self._reader.pace(len(rows), started)
            self._mark(job)

    def _gather(self, job: _Job, chunk: Chunk, route: Route) -> dict[bytes | None, Any] | None:
        """The chunk's rows by key, or None if they do not fit. Either way the next chunk is sized to fit."""
        rows: dict[bytes | None, Any] = {}
        size = 0
        for piece in chunk.pieces():
            rows.update(zip(self._keys(route, piece), piece, strict=True))
            size += sum(map(len, piece)) + _ROW_OVERHEAD * len(piece)
            if size > 2 * _CHUNK_BYTES and job.limit > 1:
                job.limit = max(1, min(job.limit, len(rows)) // 2)
                return None
        job.limit = (
            max(1, min(self._reader.chunk_rows, _CHUNK_BYTES * len(rows) // size)) if size else job.limit
        )
        return rows

    def _keys(self, route: Route, rows: list[Any]) -> list[bytes | None]:
        try:
            return self._reader.transcoder.copy_keys(route, rows)
        except DataError:
            if len(rows) > 1:
                return [key for row in rows for key in self._keys(route, [row])]
            # The row fails again when it is written, where `[errors]` applies. Until then it needs a key
            # of its own, and no Kafka key begins with this byte.
            return [b"\xff" + bytes(rows[0])]

    def _publish_chunk(self, job: _Job, held: HeldChunk) -> None:
        remaining = iter(held.rows.values())
        while rows := list(islice(remaining, _ROWS_AT_ONCE)):
            self._reader.write(held.route, rows, "incremental")
            self.publish()
        for row in held.merged.values():
            self._reader.writer.write_snapshot_row(held.route, row, "incremental", self._reader.now_us)
        self.publish()
        progress = self._progress(job.table)
        revisited = set(held.request.revisit) - held.moved
        progress = replace(
            progress,
            cursor=held.last_key or progress.cursor,
            key_order=held.key_order if held.last_key else progress.key_order,
            revisit=tuple(key for key in progress.revisit if key not in revisited),
            rows_done=progress.rows_done + held.read,
            rows_estimated=held.estimated_table_rows,
        )
        job.swept = held.last_key is None
        if job.swept and not progress.revisit:
            self._tables.repairs.snapshot_done(job.table)
        else:
            self._tables.repairs.snapshot_advanced(job.table, progress)

    def _revisit(self, state: TableState, old_key: tuple[str, ...], new_key: tuple[str, ...]) -> None:
        """A row moved without its TOASTed values, perhaps from a key not yet read to one that is done."""
        table = state.table
        progress = self._progress(table)
        job = self._job if self._job and self._job.table == table else None
        if (job.swept if job else progress.only_revisit) and old_key not in progress.revisit:
            return
        if job and job.held:
            job.held.moved.add(new_key)
        revisit = tuple(dict.fromkeys((*(key for key in progress.revisit if key != old_key), new_key)))
        if len(revisit) <= _MOST_REVISITS:
            self._tables.repairs.snapshot_advanced(table, replace(progress, revisit=revisit))
            return
        self._tables.repairs.snapshot_advanced(
            table, replace(progress, cursor=None, revisit=(), only_revisit=False, rows_done=0)
        )
        self._end_job(table)

    def _key_text(self, state: TableState, cells: dict[str, Cell]) -> tuple[str, ...]:
        options = self._reader.routes.options
        return tuple(
            codec_for(state.schema.column(name), options, hashed=False).text(cell)
            for name in state.schema.key
            if isinstance(cell := cells[name], Datum)
        )
