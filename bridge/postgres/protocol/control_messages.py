"""Notes that the event trigger, the bridge and the commands send through the WAL.

They arrive in order with the rows. pglogical carries them as rows of `walbridge.notes`, pgoutput as logical
messages. Anyone may write a logical message, so a note counts only if it has the bridge's random id.
"""

import json
from dataclasses import asdict, dataclass
from typing import TypeAlias

from bridge.errors import ProtocolError
from bridge.tables.delivery import Audit, Delivery
from bridge.tables.describe import Json, schema_from
from bridge.tables.schema import TableName, TableSchema

MESSAGE_PREFIX = "walbridge"
NOTES_TABLE = TableName("walbridge", "notes")


@dataclass(frozen=True)
class SchemaReport:
    schema: TableSchema
    # Written by the event trigger inside the DDL's own transaction, not found later by looking.
    by_trigger: bool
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
class Watermark:
    label: str


@dataclass(frozen=True)
class SnapshotRequest:
    schema: str
    name: str
    where: str | None
    reset: bool
    # The bridge runs `where` as SQL, so its id, which Kafka's readers know, is not proof enough.
    signature: str = ""


@dataclass(frozen=True)
class MendRequest:
    schema: str
    name: str


ControlMessage: TypeAlias = (
    SchemaReport | Gone | Rewritten | Unknown | Watermark | SnapshotRequest | MendRequest | Audit
)

_PLAIN_KINDS: dict[str, type[Gone | Rewritten | Unknown | Watermark | SnapshotRequest | MendRequest]] = {
    "gone": Gone,
    "rewritten": Rewritten,
    "unknown": Unknown,
    "mark": Watermark,
    "snapshot": SnapshotRequest,
    "mend": MendRequest,
}


def encode_control_message(
    bridge_id: str, note: Gone | Rewritten | Watermark | SnapshotRequest | MendRequest | Audit
) -> str:
    if isinstance(note, Audit):
        return json.dumps({"to": bridge_id, "kind": "audit", **asdict(note)})
    kind = next(name for name, plain in _PLAIN_KINDS.items() if isinstance(note, plain))
    return json.dumps({"to": bridge_id, "kind": kind, **asdict(note)})


def encode_schema_report(bridge_id: str, table: Json, *, by_trigger: bool = False) -> str:
    return json.dumps({"to": bridge_id, "kind": "shape", "table": table, "witnessed": by_trigger})


def decode_control_message(bridge_id: str, content: bytes, encoding: str) -> ControlMessage | None:
    """None for a note to another bridge."""
    if bridge_id.encode() not in content:
        return None
    try:
        fields = json.loads(content.decode(encoding))
        if fields.pop("to") != bridge_id:
            return None
        kind = fields.pop("kind")
        if kind == "shape":
            return SchemaReport(schema_from(fields["table"]), fields["witnessed"], fields.get("locked", True))
        if kind == "audit":
            return _audit_from(fields)
        return _PLAIN_KINDS[kind](**fields)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ProtocolError(
            "A note to this bridge in the WAL cannot be read.",
            "Run the release of walbridge that installed the `walbridge` schema, or a later one.",
        ) from error


def _audit_from(fields: Json) -> Audit:
    relations = tuple(
        Delivery(**one | {"memberships": tuple(one["memberships"])}) for one in fields["relations"]
    )
    return Audit(relations, fields["event_triggers"], fields["triggers_enabled"], tuple(fields["rewritten"]))
