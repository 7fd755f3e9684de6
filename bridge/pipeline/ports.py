"""What the core needs from the world. The adapters implement these; the simulation does too."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from bridge.kafka.checkpoint import Checkpoint, Range
from bridge.kafka.formats import AvroSchema
from bridge.pipeline.recovery import Server, Slot
from bridge.postgres.plugins import Plugin
from bridge.postgres.protocol.control_messages import SnapshotRequest
from bridge.records.batch import RECORD_OVERHEAD, PartitionBatch
from bridge.records.types.encodings import python_encoding
from bridge.snapshots.ports import Clock, SnapshotSource
from bridge.tables.delivery import Audit
from bridge.tables.ports import Definitions
from bridge.tables.schema import TableName, TableSchema
from bridge.tables.state import TableState, Topic


@dataclass(frozen=True)
class StreamFormat:
    """What a stream was asked to send."""

    plugin: Plugin
    server_encoding: str
    binary: bool

    @cached_property
    def encoding(self) -> str:
        """Python's codec for the server's encoding."""
        return python_encoding(self.server_encoding)


class Stream(Protocol):
    format: StreamFormat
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

    @property
    def max_payload_bytes(self) -> int:
        """The most that a record's key and value may take together."""
        return self.max_record_bytes - RECORD_OVERHEAD


class Topics(Protocol):
    def ensure(self, names: Sequence[str], partitions: int | None = None) -> None:
        """Creates the topics that are missing, by default with `kafka.partitions`."""

    def exists(self, name: str) -> bool: ...

    def order(self, names: Sequence[str]) -> None:
        """Asks for tables' topics. The brokers make them while the caller goes on, and `ensure` waits for each."""

    def ensure_own(self) -> None:
        """Creates the commits and catalog topics if they are missing."""

    def deleted(self, states: Collection[TableState]) -> list[tuple[TableState, str]]:
        """Their topics that are gone, or were made again."""

    def facts(self, name: str) -> TopicFacts: ...

    def refresh(self, name: str) -> None:
        """Looks the topic up again."""

    def has_records(self, name: str) -> bool: ...


class Sink(Protocol):
    """One Kafka transaction at a time. The first record opens it."""

    def send(self, batch: PartitionBatch) -> None: ...

    def flush(self) -> list[Range]:
        """Waits until the broker has every batch of this transaction, and says where, in the order of sending."""

    def send_state(self, topic: str, key: bytes, value: bytes) -> None: ...

    def commit(self) -> None:
        """Returns only if the transaction is committed. After an error its outcome is unknown."""

    def abort(self) -> None:
        """Drops a transaction that has been flushed."""

    def end_was_resent(self) -> bool:
        """Whether a copy of the last request to commit or abort may still be on its way to the broker."""

    def await_markers(self) -> None:
        """Waits until the broker is likely to take a new transaction. The first record would wait as long."""


class Schemas(Protocol):
    def holds(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        """Whether the subject is still there, and the id still stands for this schema."""

    def order_schema(self, subject: str, schema: AvroSchema) -> None:
        """May start to register it in the background. `register` then waits for that, and raises its error."""

    def register(self, subject: str, schema: AvroSchema) -> int: ...


class Source(Definitions, SnapshotSource, Protocol):
    """The database, beside the stream."""

    def has_signed(self, request: SnapshotRequest) -> bool:
        """Whether the request comes from someone who can log in as the bridge does."""

    def read_values(
        self, schema: TableSchema, key: Sequence[str], columns: Collection[str], xid: int
    ) -> dict[str, bytes | None]:
        """Columns of one row as text, as they are now that queries see the transaction `xid`.

        It leaves out a column that has since been dropped or retyped, and all if the row is gone.
        """


@dataclass(frozen=True)
class Ports:
    clock: Clock
    source: Source
    sink: Sink
    topics: Topics
    schemas: Schemas

    def now_us(self) -> int:
        return int(self.clock.time() * 1e6)


class StoredState(NamedTuple):
    """All that the bridge remembers. Kafka holds it."""

    checkpoint: Checkpoint | None
    tables: dict[TableName, TableState]

    @property
    def streaming(self) -> Checkpoint | None:
        """The checkpoint, if the bridge has been set up."""
        return self.checkpoint if self.checkpoint and self.checkpoint.phase == "streaming" else None


class StateStore(Protocol):
    def fence(self) -> None:
        """Shuts out every earlier producer of this bridge, and settles the transaction that it left open."""

    def checkpoint(self, *, fenced: bool) -> Checkpoint | None: ...

    def tables(self) -> dict[TableName, TableState]:
        """Asked only after fencing."""


class SlotStart(NamedTuple):
    """Where a new slot starts, and the selected tables there."""

    lsn: int
    schemas: list[TableSchema]
    # The first look compares with this, however much later it comes. None if the stream will bring it.
    audit: Audit | None = None


class NewSlot(Protocol):
    """A slot for which the database has been checked and prepared, but which is not made yet."""

    plugin: Plugin
    bridge_id: str
    ports: Ports
    # It carries on another tool's slot, whose consumers already have the tables' rows.
    is_handover: bool
    # Those that are selected now. `create` says which are at the slot's start.
    tables: list[TableName]

    def create(self, *, keep_export: bool = False) -> SlotStart:
        """Replaces any earlier slot. With `keep_export`, the source then has an open export at its start."""


class Database(Protocol):
    """PostgreSQL while the bridge starts."""

    server_encoding: str

    def identify(self) -> Server: ...

    def find_slot(self) -> Slot | None: ...

    def prepare_slot(self, stored: StoredState) -> NewSlot: ...

    def resume(self, checkpoint: Checkpoint) -> Ports:
        """Raises unless what was installed for the checkpoint's slot is still there."""

    def stream(self, lsn: int, *, binary: bool) -> Stream:
        """Confirms no more than `lsn` until told: before that, the server has not proved the checkpoint its own."""
