"""Where a table's rows go, and what an encoder must do for them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from bridge.events import Change, Message, Row
from bridge.records.batch import Headers
from bridge.records.transactions import Stamp
from bridge.tables.schema import TableName


class Record(NamedTuple):
    # c, u, d, r, t or m
    operation: str
    key: bytes | None
    value: bytes
    headers: Headers | None = None


class Encoder(Protocol):
    """Turns the rows of one relation, in one schema, into the bytes of one output. It keeps no state."""

    def key(self, row: Row) -> bytes | None: ...

    def change(self, change: Change, stamp: Stamp) -> list[Record]:
        """One record, or a delete and a create where the change gives the row another key."""

    def snapshot_row(self, row: Row, stamp: Stamp) -> Record: ...

    def truncate(self, stamp: Stamp) -> bytes: ...


class MessageEncoder(Protocol):
    def message(self, message: Message, stamp: Stamp) -> Record: ...


@dataclass(frozen=True)
class Output:
    topic: str
    # How many partitions the keys are spread over.
    partitions: int
    encoder: Encoder


@dataclass(frozen=True)
class Route:
    """The way from one relation to the topics of its table."""

    table: TableName
    # The first is the main output, whose keys tell a snapshot which rows a change has replaced.
    outputs: tuple[Output, ...]
    # For each cell of a row, its column, and whether a COPY sends it in binary.
    columns: tuple[str, ...]
    copy_formats: tuple[bool, ...]
    # A snapshot of the table is under way or due, and must see each update that lacks a TOASTed value.
    watched: bool = False
    # If set, a row that cannot be encoded, or whose key and value take more bytes, is rejected and does not raise.
    dead_letters_above: int | None = None

    def key(self, row: Row) -> bytes | None:
        return self.outputs[0].encoder.key(row)
