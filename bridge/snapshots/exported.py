"""Snapshots under an exported database snapshot, with the stream held at exactly its position.

The first snapshot is read this way, and any later one of a table that cannot use watermarks.
"""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

from bridge.errors import SetupError
from bridge.snapshots.coordinator import Filling, can_use_watermarks
from bridge.tables.schema import TableName

_COMMIT_SECONDS = 0.5
# Making a slot waits for running transactions. Tables that are already streaming wait no longer than this.
_PATIENCE_SECONDS = 5.0
_RETRY_SECONDS = 2.0


class ExportedSnapshots:
    def __init__(self, filling: Filling) -> None:
        # The stream must stop before the first transaction that commits at or after this.
        self.lsn: int | None = None
        self._filling = filling
        self._tables = filling.tables
        self._clock = filling.ports.clock
        self._retry_at = 0.0
        self._work: Generator[None, None, None] | None = None

    @property
    def holds_stream(self) -> bool:
        return self._work is not None

    def takes(self, name: TableName) -> bool:
        return self._filling.refill(name).first or not can_use_watermarks(self._tables.states[name])

    def open_if_needed(self) -> None:
        if self.lsn is not None or self._clock.monotonic() < self._retry_at:
            return
        if not any(map(self.takes, self._tables.to_fill)):
            return
        streaming = any(
            state.captured and not (state.refill and state.refill.first)
            for state in self._tables.states.values()
        )
        self.lsn = self._filling.ports.source.open_export(_PATIENCE_SECONDS if streaming else None)
        if self.lsn is None:
            self._retry_at = self._clock.monotonic() + 6 * _PATIENCE_SECONDS

    def reached(self) -> None:
        """The stream has passed every transaction before `lsn`, and none after."""
        if self.lsn is not None:
            self._work = self._read_all(self.lsn)

    def step(self) -> None:
        wait = self._filling.not_before - self._clock.monotonic()
        if wait > 0:
            self._clock.sleep(min(wait, 0.2))
        elif self._work is not None and next(self._work, "done") == "done":
            self._work = self.lsn = None
            self._retry_at = self._clock.monotonic() + _RETRY_SECONDS

    def close(self) -> None:
        if self._work is not None:
            self._work.close()

    def _read_all(self, lsn: int) -> Generator[None, None, None]:
        filling = self._filling
        # Just below the first commit LSN that the stream can have, so that these rows sort before its changes.
        self._tables.position = lsn - 1
        for name in [name for name in self._tables.to_fill if self.takes(name)]:
            try:
                yield from self._read_table(name, lsn)
            except SetupError as error:
                filling.give_up(name, error)
        filling.ports.source.close_export()
        filling.output.commit(lsn)

    def _read_table(self, name: TableName, lsn: int) -> Generator[None, None, None]:
        filling, transcoder = self._filling, self._filling.transcoder
        resumable = can_use_watermarks(self._tables.settled(name))
        refill = replace(filling.refill(name), cursor=None, rows_done=0)
        request, plan = filling.prepare(name, exported=True, limit=filling.chunk_rows if resumable else None)
        while True:
            chunk = filling.ports.source.open_chunk(replace(request, after=refill.cursor))
            if chunk is None:
                # Altered or locked since the export. The table keeps its place, and is read once that is past.
                return
            with closing(chunk):
                transcoder.at_snapshot(lsn - 1, filling.now_us)
                if refill.reset:
                    self._tables.truncate(name, lsn - 1)
                    plan = filling.prepare(name, exported=True, limit=None)[1]
                refill = replace(refill, first=False, reset=False, rows_estimated=chunk.estimated_table_rows)
                for rows in chunk.pieces():
                    started = self._clock.monotonic()
                    transcoder.write_copy_rows(plan, rows, "true", filling.now_us)
                    filling.output.publish()
                    filling.pace(len(rows), started)
                    refill = replace(refill, rows_done=refill.rows_done + len(rows))
                    if not resumable:
                        # After a crash it starts over, and rows with no key would then be there twice.
                        filling.record(name, replace(refill, reset=not request.layout.schema.key))
                        self._commit_if_due(lsn)
                    yield
            refill = replace(refill, cursor=chunk.last_key)
            filling.record(name, refill if chunk.last_key else None)
            self._commit_if_due(lsn)
            yield
            if chunk.last_key is None:
                return

    def _commit_if_due(self, lsn: int) -> None:
        output = self._filling.output
        if self._clock.monotonic() - output.committed_at >= _COMMIT_SECONDS:
            output.commit(lsn)
