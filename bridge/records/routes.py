"""Where a table's rows go, and what an encoder must do for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from bridge.events import Change, Message, Row
from bridge.records.batch import Headers
from bridge.records.transactions import Counters, Stamp
from bridge.tables.schema import TableName

# The operation of a record that only follows a delete. It takes no number in its transaction.
TOMBSTONE = ""


class Record(NamedTuple):
    # c, u, d, r, t, m or TOMBSTONE
    operation: str
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    # By default the output's own topic, the partition that the key picks, and the time of publishing.
    topic: str | None = None
    partition: int | None = None
    timestamp_ms: int | None = None


class Encoder(Protocol):
    """Turns the rows of one relation, in one schema, into the records of one output. It keeps no state.

    Each method gives none, one or several records, tombstones included. The first has the numbers of `stamp`.
    """

    def change(self, change: Change, stamp: Stamp) -> list[Record]: ...

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Record]: ...

    def truncate(self, stamp: Stamp) -> list[Record]:
        """Each record goes to every partition of its topic."""


class MessageEncoder(Protocol):
    def message(self, message: Message, stamp: Stamp) -> list[Record]: ...


class RowKeys(Protocol):
    def key(self, row: Row) -> bytes | None:
        """The same for two versions of one row, whether they came as text or in binary."""


@dataclass(frozen=True)
class Destination:
    """Where one output puts the records of one table, or its logical messages."""

    # The output's name.
    name: str
    # For the records that name none.
    topic: str
    # How many partitions the keys are spread over. 0 where the topic is made only once a record needs it.
    partitions: int
    counters: Counters
    # The partitions of a topic that a record names, which is made if need be. Raises if it is not allowed.
    admit: Callable[[str], int] | None = None


@dataclass(frozen=True)
class Output:
    to: Destination
    encoder: Encoder
    # Its encoder is given the unchanged TOAST values that `Route.reread` finds.
    rereads: bool = False


@dataclass(frozen=True)
class MessageOutput:
    to: Destination
    encoder: MessageEncoder


@dataclass(frozen=True)
class Route:
    """The way from one relation to the topics of its table."""

    table: TableName
    outputs: tuple[Output, ...]
    # Tells a snapshot which rows a change has replaced.
    keys: RowKeys
    # For each cell of a row, its column, and whether a COPY sends it in binary.
    columns: tuple[str, ...]
    copy_formats: tuple[bool, ...]
    # A snapshot of the table is under way or due, and must see each update that lacks a TOASTed value.
    watched: bool = False
    # If set, a row that cannot be encoded, or whose key and value take more bytes, is rejected and does not raise.
    dead_letters_above: int | None = None
    # Fills in a row's unchanged TOAST values from the table. Takes the id of the row's transaction too.
    reread: Callable[[Row, int], Row] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether its one output's Kafka keys are `keys`, so that the batches show which rows have changed."""
        return len(self.outputs) == 1 and id(self.outputs[0].encoder) == id(self.keys)

    def key(self, row: Row) -> bytes | None:
        return self.keys.key(row)
