"""Which chunks of an exported snapshot come next, and which of them a free worker should read."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile
from typing import Any

from bridge.snapshots.ports import ChunkRequest, Key


@dataclass(eq=False)
class PlannedChunk:
    table: "PlannedTable"
    # As the snapshot will ask for it.
    request: ChunkRequest
    has_end: bool = False
    last_key: Key | None = None
    is_taken: bool = False
    # Its rows are on their way. Until then a worker may give it back.
    is_started: bool = False
    # The table was locked or altered.
    is_refused: bool = False
    error: Exception | None = None
    # Ranges of pages that no worker has begun, and how many are not finished. None stands for the whole chunk.
    spans: deque[str | None] = field(default_factory=lambda: deque([None]))
    unread_spans: int = 1
    takes_helpers: bool = False
    # Rows that wait to be published, each list with its size in memory.
    pieces: deque[tuple[list[Any], int]] = field(default_factory=deque)
    size: int = 0


class PlannedTable:
    """Its last chunk has no end yet, until all of the table is planned."""

    def __init__(self, first: ChunkRequest) -> None:
        self.first = first
        self.name = first.layout.table
        self.chunks = deque([PlannedChunk(self, first)])
        # As the first worker found them.
        self.key_order: str | None = None
        self.estimated_rows = 0
        self.is_planned = False
        self.has_planner = False
        self.is_dropped = False
        self._has_many_chunks = False
        self._is_spread = False

    @property
    def is_long(self) -> bool:
        """Whether it may keep every worker busy for a long time yet."""
        if self._is_spread:
            return self.chunks[0].unread_spans > 0
        return self._has_many_chunks and not self.is_planned

    @property
    def wants_workers(self) -> bool:
        return self.is_long or not all(chunk.is_taken for chunk in self.chunks)

    @property
    def ready_chunks(self) -> int:
        return sum(chunk.has_end and not chunk.is_taken for chunk in self.chunks)

    def end_last_chunk(self, key: Key | None) -> None:
        """None is the end of the table."""
        last = self.chunks[-1]
        last.last_key, last.has_end, self.is_planned = key, True, key is None
        if key is not None:
            self._has_many_chunks = True
            following = replace(last.request, after=key, key_order=self.key_order or "")
            self.chunks.append(PlannedChunk(self, following))

    def spread(self, spans: list[str]) -> None:
        """For a large table that is read as one chunk. With no cursor to keep, its rows may come in any order."""
        (chunk,) = self.chunks
        chunk.spans, chunk.unread_spans = deque(spans), len(spans)
        chunk.takes_helpers = self._is_spread = True


class ReadPlan:
    """The chunks in the order in which they are published. Workers keep to the first few."""

    def __init__(self, requests: Iterable[ChunkRequest], workers: int, buffer_bytes: int) -> None:
        self.workers = workers
        # For each chunk.
        self.buffer_bytes = buffer_bytes
        self._tables = deque(map(PlannedTable, requests))

    def next_to_read(self) -> PlannedChunk | None:
        """One that no worker has, or one whose pages are shared out."""
        for chunk in islice(self._open_to_workers(), self.workers + 1):
            if not chunk.is_taken or (chunk.is_started and chunk.takes_helpers and chunk.spans):
                return chunk
        return None

    def may_start(self, chunk: PlannedChunk) -> bool | None:
        """None while that is not known. A worker that ran ahead of a long table would fill its buffer, and then
        sit on its table's lock, lost to the snapshot, until the long one was done."""
        earlier = list(takewhile(lambda table: table is not chunk.table, self._tables))
        if chunk.table.is_dropped or any(table.wants_workers for table in earlier):
            return False
        return all(table.is_planned for table in earlier) or None

    def turn_to(self, request: ChunkRequest) -> PlannedChunk:
        """Makes it the first chunk. What was read for any other request is never given for this one."""
        name = request.layout.table
        if any(table.name == name for table in self._tables):
            while self._tables[0].name != name:
                self.drop_first_table()
        if not self._tables or self._tables[0].chunks[0].request != request:
            later = [table.first for table in self._tables if table.name != name]
            self.drop_all()
            self._tables.extend(map(PlannedTable, [request, *later]))
        return self._tables[0].chunks[0]

    def finish_first_chunk(self) -> None:
        chunks = self._tables[0].chunks
        if len(chunks) > 1:
            chunks.popleft()
        else:
            self.drop_first_table()

    def drop_first_table(self) -> None:
        self._tables.popleft().is_dropped = True

    def drop_all(self) -> None:
        while self._tables:
            self.drop_first_table()

    def _open_to_workers(self) -> Iterator[PlannedChunk]:
        for table in self._tables:
            yield from (chunk for chunk in table.chunks if chunk.has_end or chunk.request is table.first)
            if table.is_long:
                return
