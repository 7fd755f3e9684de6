"""What snapshots need from the database, the clock and the pipeline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from bridge.records.batch import PartitionBatch
from bridge.records.routes import Route
from bridge.records.types.codec import Options
from bridge.records.writer import Touched
from bridge.tables.schema import Layout, TableSchema
from bridge.tables.state import TableState

# As text.
Key: TypeAlias = tuple[str, ...]


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


@dataclass(frozen=True)
class ChunkRequest:
    layout: Layout
    # Read under the open export, not as the table is now.
    exported: bool
    # The most rows, by key order. None reads the whole table.
    limit: int | None
    after: tuple[str, ...] | None = None
    where: str | None = None
    # Keys to read again, besides the chunk's own range.
    revisit: tuple[tuple[str, ...], ...] = ()
    only_revisit: bool = False
    text_columns: frozenset[str] = frozenset()
    # The ids of the only partitions to read, if it is not the whole table.
    partitions: tuple[int, ...] = ()
    # The `Chunk.key_order` that `after` was taken in. If the keys now sort otherwise, the chunk is the first.
    key_order: str = ""


class Chunk(Protocol):
    """Rows of one table under one database snapshot."""

    # Where the next chunk starts. None if the table ends with this one.
    last_key: tuple[str, ...] | None
    key_order: str
    estimated_table_rows: int

    def sees(self, xid: int) -> bool:
        """Whether a transaction that is known to have committed is visible to this chunk."""

    def pieces(self) -> Iterator[list[Any]]:
        """The copy rows, a bounded number at a time."""

    def close(self) -> None: ...


class Range(Protocol):
    """A table under the export, from a request's `after` on. DDL is kept away until it is closed."""

    key_order: str
    estimated_table_rows: int

    def find_last_key(self, after: Key | None, limit: int) -> Key | None:
        """Of the chunk that follows that key. None if the table ends with it."""

    def page_ranges(self) -> list[str]:
        """Conditions of which each row meets exactly one. Empty for a small table."""

    def pieces_until(self, last_key: Key | None, pages: str | None) -> Iterator[list[Any]]: ...

    def close(self) -> None: ...


# Gives None where `SnapshotSource.open_chunk` does.
OpenRange: TypeAlias = Callable[[ChunkRequest], Range | None]


class SnapshotSource(Protocol):
    def mark(self, label: str) -> None:
        """Commits a transaction that shows in the stream as a `Watermark`."""

    def writers(self, schema: TableSchema) -> set[str]:
        """The transactions that have written to the table and are not yet visible."""

    def open_export(self, patience: float | None) -> int | None:
        """Exports a snapshot of all that committed before the position returned. None if it took too long."""

    def read_ahead(self, requests: Sequence[ChunkRequest]) -> None:
        """Names the first chunk of each table that will be read under the open export, in their order."""

    def close_export(self) -> None: ...

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        """None if the table is locked, or is no longer as the layout (or the export) has it."""


class Routes(Protocol):
    options: Options

    def layout(self, schema: TableSchema) -> Layout: ...

    def snapshot_route(self, state: TableState, text_columns: frozenset[str]) -> Route:
        """To the outputs that the table's snapshot is for."""


class Published(NamedTuple):
    """What has just gone to the producer."""

    batches: list[PartitionBatch]
    # The source transactions that have ended.
    xids: list[int]
    touched: list[Touched]


class Publishing(Protocol):
    """The open Kafka transaction."""

    # `Clock.monotonic` at the last commit.
    committed_at: float

    def publish(self) -> Published:
        """Hands the records that have been written to the producer."""

    def commit(self) -> None: ...
