"""Snapshots under an exported database snapshot, with the stream held at exactly its position.

The first snapshot is read this way, and any later one of a table that cannot use watermarks.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace

from bridge.errors import BridgeError, SetupError
from bridge.snapshots.ports import ChunkRequest, Publishing
from bridge.snapshots.reader import ChunkReader, can_use_watermarks
from bridge.tables.lifecycle import PUBLISHED, Status
from bridge.tables.schema import TableName
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker

_COMMIT_SECONDS = 0.5
# Making a slot waits for running transactions. Tables that are already streaming wait no longer than this.
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 2.0


class ExportedSnapshots:
    """Opens an export, waits for the stream to reach it, then reads every table that needs it, a piece a step."""

    def __init__(self, tables: TableTracker, reader: ChunkReader, output: Publishing) -> None:
        # The position of the open export.
        self.lsn: int | None = None
        self._tables = tables
        self._reader = reader
        self._output = output
        self._clock = reader.clock
        self._retry_at = 0.0
        self._work: Generator[None, None, None] | None = None

    @property
    def is_reading(self) -> bool:
        return self._work is not None

    def open_if_needed(self) -> None:
        if self.lsn is not None or self._clock.monotonic() < self._retry_at:
            return
        if not any(map(self._needs_export, self._tables.store.to_snapshot)):
            return
        streaming = any(state.status in PUBLISHED for state in self._tables.states.values())
        self.lsn = self._reader.source.open_export(_PATIENCE_SECONDS if streaming else None)
        if self.lsn is None:
            self._retry_at = self._clock.monotonic() + 6 * _PATIENCE_SECONDS

    def begin_reading(self) -> None:
        if self.lsn is not None:
            self._work = self._read_all(self.lsn)

    def step(self) -> None:
        if wait := self._reader.seconds_to_wait:
            self._clock.sleep(min(wait, 0.2))
        elif self._work is not None and next(self._work, "done") == "done":
            self._work = self.lsn = None
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS

    def close(self) -> None:
        if self._work is not None:
            self._work.close()

    def _needs_export(self, name: TableName) -> bool:
        state = self._tables.states[name]
        return state.status is Status.FIRST_SNAPSHOT or not can_use_watermarks(state)

    def _read_all(self, lsn: int) -> Generator[None, None, None]:
        names = list(filter(self._needs_export, self._tables.store.to_snapshot))
        self._reader.source.read_ahead(list(self._first_chunks(names)))
        for name in names:
            try:
                yield from self._read_table(name, lsn)
            except SetupError as error:
                self._tables.repairs.snapshot_failed(name, error)
        self._reader.source.close_export()
        self._output.commit()

    def _first_chunks(self, names: list[TableName]) -> Iterator[ChunkRequest]:
        for name in names:
            # It comes again in that table's turn, where `[errors]` applies.
            with suppress(BridgeError):
                yield self._first_chunk(self._tables.states[name])

    def _first_chunk(self, state: TableState) -> ChunkRequest:
        limit = self._reader.chunk_rows if can_use_watermarks(state) else None
        return replace(self._reader.next_chunk(state, exported=True, limit=limit), after=None)

    def _read_table(self, name: TableName, lsn: int) -> Generator[None, None, None]:
        tables, reader = self._tables, self._reader
        state = tables.settled(name)
        if not state.captured:
            return
        resumable = can_use_watermarks(state)
        progress = replace(state.progress, cursor=None, revisit=(), only_revisit=False, rows_done=0)
        request = self._first_chunk(state)
        route = reader.routes.snapshot_route(state, request.text_columns)
        if not route.outputs:
            tables.repairs.snapshot_done(name)
            return
        while True:
            chunk = reader.source.open_chunk(
                replace(request, after=progress.cursor, key_order=progress.key_order)
            )
            if chunk is None:
                # Altered or locked since the export. The table keeps its place, and is read once that is past.
                return
            with closing(chunk):
                # Just below the first commit LSN that the stream can have, so these rows sort before its changes.
                reader.writer.transactions.at_snapshot(lsn - 1, reader.now_us)
                if progress.reset:
                    tables.truncate(name, lsn - 1, progress.outputs)
                    # The truncate may have spread the keys over more partitions.
                    _, route = reader.request(tables.settled(name), exported=True, limit=None)
                progress = replace(progress, reset=False, rows_estimated=chunk.estimated_table_rows)
                for rows in chunk.pieces():
                    started = self._clock.monotonic()
                    reader.write(route, rows, "true")
                    self._output.publish()
                    reader.pace(len(rows), started)
                    progress = replace(progress, rows_done=progress.rows_done + len(rows))
                    if not resumable:
                        # After a crash it starts over, and rows with no key would then be there twice.
                        tables.repairs.snapshot_advanced(name, replace(progress, reset=not state.schema.key))
                        self._commit_if_due()
                    yield
            progress = replace(progress, cursor=chunk.last_key, key_order=chunk.key_order)
            if chunk.last_key:
                tables.repairs.snapshot_advanced(name, progress)
            else:
                tables.repairs.snapshot_done(name)
            self._commit_if_due()
            yield
            if chunk.last_key is None:
                return

    def _commit_if_due(self) -> None:
        if self._clock.monotonic() - self._output.committed_at >= _COMMIT_SECONDS:
            self._output.commit()
