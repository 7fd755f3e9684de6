"""Reads the chunks of an exported snapshot before they are asked for, with several workers at once.

The snapshot still gets one chunk after another, with the rows and the last key that a single reader would give it.
So its commits and its cursor do not depend on the workers. Only one of them, or the snapshot, has the plan at a time.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeAlias

from bridge.snapshots.ports import ChunkRequest, OpenRange, Range
from bridge.snapshots.read_plan import PlannedChunk, PlannedTable, ReadPlan

Condition: TypeAlias = Callable[[], object]
# Each step ends with what must hold before the next.
Steps: TypeAlias = Generator[Condition, None, None]

# What Python spends on holding one row.
_ROW_OVERHEAD = 48


class Turns(Protocol):
    """Who has the plan."""

    def when(self, condition: Condition) -> AbstractContextManager[None]:
        """For the snapshot: lets the workers go on until this holds, and then has the plan for the block."""

    def aside(self) -> AbstractContextManager[None]:
        """For a worker, which has the plan during its steps: gives it up for the block."""


def at_once() -> bool:
    return True


class Worker:
    def __init__(self, plan: ReadPlan, turns: Turns, open_range: OpenRange) -> None:
        self.chunk: PlannedChunk | None = None
        self._plan = plan
        self._aside = turns.aside
        self._open_range = open_range

    def steps(self) -> Steps:
        """Endless. An error that it raises belongs to `chunk`."""
        while True:
            yield self._plan.next_to_read
            if chunk := self._plan.next_to_read():
                self.chunk, chunk.is_taken = chunk, True
                yield from self._read(chunk, as_helper=chunk.is_started)

    def _read(self, chunk: PlannedChunk, *, as_helper: bool) -> Steps:
        yield at_once
        with self._aside():
            opened = self._open_range(chunk.request)
        try:
            if opened is None or not _sorts_as_planned(chunk.table, opened):
                # The worker that began a spread table has its lock, and can read all of it.
                chunk.takes_helpers, chunk.is_refused = False, not as_helper
                return
            if not as_helper:
                yield from self._plan_ahead(chunk.table, opened)
                yield lambda: self._plan.may_start(chunk) is not None
                chunk.is_taken = chunk.is_started = bool(self._plan.may_start(chunk))
            while chunk.is_started and chunk.spans and not chunk.table.is_dropped:
                yield from self._read_span(chunk, opened, chunk.spans.popleft())
        finally:
            if opened:
                with self._aside():
                    opened.close()

    def _plan_ahead(self, table: PlannedTable, opened: Range) -> Steps:
        """Finds where the next chunks end, so that other workers can begin them."""
        if table.has_planner:
            return
        table.has_planner, limit, workers = True, table.first.limit, self._plan.workers
        while not (table.is_planned or table.is_dropped) and table.ready_chunks < workers:
            yield at_once
            after = table.chunks[-1].request.after
            with self._aside():
                key = opened.find_last_key(after, limit) if limit else None
                spans = opened.page_ranges() if workers > 1 and not limit else []
            table.end_last_chunk(key)
            if spans:
                table.spread(spans)
        table.has_planner = False

    def _read_span(self, chunk: PlannedChunk, opened: Range, span: str | None) -> Steps:
        pieces = opened.pieces_until(chunk.last_key, span)
        while True:
            yield lambda: chunk.size < self._plan.buffer_bytes or chunk.table.is_dropped
            if chunk.table.is_dropped:
                return
            with self._aside():
                rows = next(pieces, None)
            if rows is None:
                chunk.unread_spans -= 1
                # The snapshot need not wait for the transaction's end.
                yield at_once
                return
            size = sum(map(len, rows)) + _ROW_OVERHEAD * len(rows)
            chunk.pieces.append((rows, size))
            chunk.size += size


def _sorts_as_planned(table: PlannedTable, opened: Range) -> bool:
    """Ranges that were drawn in one order of the keys may overlap in another."""
    if table.key_order is None:
        table.key_order, table.estimated_rows = opened.key_order, opened.estimated_table_rows
    return table.key_order == opened.key_order


def open_ahead(plan: ReadPlan, turns: Turns, request: ChunkRequest) -> "ReadChunk | None":
    """`SnapshotSource.open_chunk`, from what the workers have read."""
    with turns.when(at_once):
        chunk = plan.turn_to(request)
    with turns.when(lambda: chunk.is_started or chunk.is_refused or chunk.error):
        if chunk.is_started:
            return ReadChunk(plan, turns, chunk)
        plan.drop_first_table()
    if chunk.error:
        raise chunk.error
    return None


class ReadChunk:
    """A `Chunk` whose rows come from workers."""

    def __init__(self, plan: ReadPlan, turns: Turns, chunk: PlannedChunk) -> None:
        self.last_key = chunk.last_key
        self.key_order = chunk.table.key_order or ""
        self.estimated_table_rows = chunk.table.estimated_rows
        self._plan = plan
        self._turns = turns
        self._chunk = chunk
        self._is_finished = False

    def sees(self, xid: int) -> bool:
        raise RuntimeError("the stream is held at an export, so nothing needs to ask what that sees")

    def pieces(self) -> Iterator[list[Any]]:
        chunk = self._chunk
        while True:
            with self._turns.when(lambda: chunk.pieces or chunk.error or not chunk.unread_spans):
                if not chunk.pieces and not chunk.unread_spans:
                    self._is_finished = True
                    return
                if chunk.error and chunk.unread_spans:
                    raise chunk.error
                rows, size = chunk.pieces.popleft()
                chunk.size -= size
            yield rows

    def close(self) -> None:
        if self._chunk.table.is_dropped:
            return
        with self._turns.when(at_once):
            if self._is_finished:
                self._plan.finish_first_chunk()
            else:
                self._plan.drop_first_table()
