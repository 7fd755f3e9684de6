"""Records whose keys and values are still plain values, and what a shape must do.

Whatever the encoding, a schema is Avro's, with Connect's properties and every record written out in full.
Its names are the user's own, which only the Avro serializer makes legal. Values are those of a `Codec`:
a date is an int, a decimal is bytes, and a record is a dict by field name.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from bridge.events import Change, Row
from bridge.records.transactions import Stamp

if TYPE_CHECKING:
    from bridge.records.shapes.events import Event


@dataclass(frozen=True, eq=False)
class Form:
    """A schema that serializers know by identity. Keep one for as many records as it fits."""

    # None for JSON's own values (dict, list, str, numbers, bool, None), which Avro cannot write.
    schema: Any


class Typed(NamedTuple):
    """With a value of None, JSON has the text `null`, which is no tombstone."""

    form: Form
    value: object


class Text(NamedTuple):
    """A value that is written as Connect writes a header, whatever the output's encoding."""

    schema: Any
    value: object


# Bytes are written as they are, and None is Kafka's null.
Content: TypeAlias = Typed | Text | bytes | None
# A `Typed` header is serialized as a key is.
DraftHeaders: TypeAlias = tuple[tuple[str, Content], ...]


class Draft(NamedTuple):
    """A `Record` before its key, value and headers are serialized."""

    operation: str
    key: Content
    value: Content
    headers: DraftHeaders = ()
    # None for the output's own topic, the key's partition and the producer's clock.
    topic: str | None = None
    partition: int | None = None
    timestamp_ms: int | None = None


class Shape(Protocol):
    """Makes the records of one table's events. It keeps no state."""

    @property
    def key_form(self) -> Form | None:
        """The form of its keys, if that is known before any row."""

    @property
    def value_form(self) -> Form | None: ...

    def drafts(self, event: "Event") -> list[Draft]:
        """Every record of the event, tombstones included."""


class Drafter(Protocol):
    """An `Encoder` less its last step, so that a hook can stand before it and readdress what it makes."""

    def relevant(self, change: Change) -> Change | None:
        """The change as the output sees it, or None if it leaves the change out."""

    def change(self, change: Change, stamp: Stamp) -> list[Draft]: ...

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Draft]: ...

    def truncate(self, stamp: Stamp) -> list[Draft]: ...

    def key(self, row: Row, *, key_only: bool) -> Content: ...
