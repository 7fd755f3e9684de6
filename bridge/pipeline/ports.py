"""What the core needs from the world. The adapters implement these; the simulation does too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from bridge.kafka.checkpoint import Range
from bridge.kafka.formats import AvroSchema
from bridge.postgres.protocol.control_messages import SnapshotRequest
from bridge.records.batch import PartitionBatch
from bridge.tables.schema import Layout, PgType, TableSchema
from bridge.tables.state import Topic


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def time(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class Stream(Protocol):
    # The server's clock when it sent the last frame, in microseconds since 1970.
    sent_at: int

    def read(self, wait: float, *, backlog: bool) -> list[Any]:
        """A bounded number of frames; none if none came within `wait` seconds."""

    def confirm(self, lsn: int) -> None:
        """Lets the server forget the WAL before `lsn`."""


class TopicFacts(NamedTuple):
    topic: Topic
    compacted: bool
    max_record_bytes: int


class Topics(Protocol):
    def ensure(self, names: Sequence[str]) -> None:
        """Creates the table topics that are missing."""

    def facts(self, name: str) -> TopicFacts: ...

    def has_records(self, name: str) -> bool: ...


class Sink(Protocol):
    """One Kafka transaction at a time. The first record opens it."""

    def send(self, bucket: PartitionBatch) -> None: ...

    def flush(self) -> list[Range]:
        """Waits until the broker has every bucket of this transaction, and says where."""

    def send_state(self, topic: str, key: bytes, value: bytes) -> None: ...

    def commit(self) -> None:
        """Returns only if the transaction is committed. After an error its outcome is unknown."""


class Schemas(Protocol):
    def lookup(self, subject: str, schema: AvroSchema) -> int | None: ...

    def register(self, subject: str, schema: AvroSchema) -> int: ...


@dataclass(frozen=True)
class ChunkRequest:
    layout: Layout
    # Read under the open export, not as the table is now.
    exported: bool
    # The most rows, by key order. None reads the whole table.
    limit: int | None
    after: tuple[str, ...] | None = None
    where: str | None = None
    # Keys to read besides.
    revisit: tuple[tuple[str, ...], ...] = ()
    only_revisit: bool = False
    text_columns: frozenset[str] = frozenset()


class Chunk(Protocol):
    """Rows of one table under one database snapshot."""

    # Where the next chunk starts. None if the table ends with this one.
    last_key: tuple[str, ...] | None
    estimated_table_rows: int

    def sees(self, xid: int) -> bool:
        """Whether a transaction that is known to have committed is visible to this chunk."""

    def pieces(self) -> Iterator[list[Any]]:
        """The copy rows, a bounded number at a time."""

    def close(self) -> None: ...


class Source(Protocol):
    """The database, beside the stream."""

    def schema_today(self, relation_id: int) -> TableSchema | None:
        """The table that now holds the relation's rows: itself, or its root."""

    def type_today(self, oid: int, typmod: int) -> PgType: ...

    def mark(self, label: str) -> None:
        """Commits a transaction that shows in the stream as a `Watermark`."""

    def has_signed(self, request: SnapshotRequest) -> bool:
        """Whether the request comes from someone who can log in as the bridge does."""

    def writers(self, schema: TableSchema) -> set[str]:
        """The transactions that have written to the table and are not yet visible."""

    def open_export(self, patience: float | None) -> int | None:
        """Exports a snapshot of all that committed before the position returned. None if it took too long."""

    def close_export(self) -> None: ...

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        """None if the table is locked, or is no longer as the layout (or the export) has it."""


@dataclass(frozen=True)
class Ports:
    clock: Clock
    source: Source
    sink: Sink
    topics: Topics
    schemas: Schemas
