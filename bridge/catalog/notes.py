"""Notes that the event trigger, the bridge and the commands send through the WAL.

They arrive in order with the rows. pglogical carries them as rows of `walbridge.notes`, pgoutput as logical
messages. Anyone may write a logical message, so a note counts only if it has the bridge's random id.
"""

import json
from dataclasses import asdict, dataclass
from typing import TypeAlias

from bridge.catalog.describe import Json, shape_from
from bridge.catalog.shape import TableName, TableShape
from bridge.errors import ProtocolError

MESSAGE_PREFIX = "walbridge"
NOTES_TABLE = TableName("walbridge", "notes")


@dataclass(frozen=True)
class ShapeNote:
    shape: TableShape
    # Written by the event trigger inside the DDL's own transaction, not found later by looking.
    witnessed: bool
    # False where the DDL only touched a type or the schema of the table.
    locked: bool = True


@dataclass(frozen=True)
class Gone:
    """A relation was dropped."""

    id: int
    # All that is known is that it is not a table of its own: it may have become a partition.
    maybe_attached: bool = False


@dataclass(frozen=True)
class Rewritten:
    id: int


@dataclass(frozen=True)
class Unknown:
    """A table was altered by a transaction whose snapshot does not show the result."""

    id: int


@dataclass(frozen=True)
class Mark:
    label: str


@dataclass(frozen=True)
class SnapshotRequest:
    schema: str
    name: str
    where: str | None
    reset: bool
    # The bridge runs `where` as SQL, so its id, which Kafka's readers know, is not proof enough.
    signature: str = ""


Note: TypeAlias = ShapeNote | Gone | Rewritten | Unknown | Mark | SnapshotRequest

_PLAIN_KINDS: dict[str, type[Gone | Rewritten | Unknown | Mark | SnapshotRequest]] = {
    "gone": Gone,
    "rewritten": Rewritten,
    "unknown": Unknown,
    "mark": Mark,
    "snapshot": SnapshotRequest,
}


def encode_note(bridge_id: str, note: Gone | Rewritten | Mark | SnapshotRequest) -> str:
    kind = next(name for name, plain in _PLAIN_KINDS.items() if isinstance(note, plain))
    return json.dumps({"to": bridge_id, "kind": kind, **asdict(note)})


def encode_shape_note(bridge_id: str, table: Json, *, witnessed: bool = False) -> str:
    return json.dumps({"to": bridge_id, "kind": "shape", "table": table, "witnessed": witnessed})


def decode_note(bridge_id: str, content: bytes, encoding: str) -> Note | None:
    """None for a note to another bridge."""
    if bridge_id.encode() not in content:
        return None
    try:
        fields = json.loads(content.decode(encoding))
        if fields.pop("to") != bridge_id:
            return None
        kind = fields.pop("kind")
        if kind == "shape":
            return ShapeNote(shape_from(fields["table"]), fields["witnessed"], fields.get("locked", True))
        return _PLAIN_KINDS[kind](**fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ProtocolError(
            "A note to this bridge in the WAL cannot be read.",
            "Run the release of walbridge that installed the `walbridge` schema, or a later one.",
        ) from error
