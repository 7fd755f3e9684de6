"""What the event trigger, the bridge and the commands send through the WAL. `message_formats` has their JSON.

They arrive in order with the rows. pglogical carries them as rows of `walbridge.notes`, pgoutput as logical
messages. Anyone may write a logical message, so one counts only if it has the bridge's random id.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from pydantic import BaseModel

from bridge.postgres.protocol import message_formats as formats
from bridge.tables.delivery import Audit, Delivery
from bridge.tables.describe import Json, Types
from bridge.tables.schema import Partition, PgType, TableName, TableSchema

MESSAGE_PREFIX = "walbridge"
NOTES_TABLE = TableName("walbridge", "notes")


@dataclass(frozen=True)
class SchemaReport:
    schema: TableSchema
    # Written by the event trigger inside the DDL's own transaction, not found later by looking.
    by_trigger: bool
    # False where the DDL only touched a type or the schema of the table, in format 1.
    locked: bool = True
    # Partitions that the DDL left alone. Another transaction may have reported them more recently.
    unlocked: tuple[int, ...] = ()


@dataclass(frozen=True)
class PartitionsReport:
    """Partitions that a statement made, attached or altered."""

    root: int
    partitions: tuple[Partition, ...]


@dataclass(frozen=True)
class Detached:
    """None of these relations is a partition of the root, whether or not it was one."""

    root: int
    ids: tuple[int, ...]


@dataclass(frozen=True)
class Dropped:
    ids: tuple[int, ...]


@dataclass(frozen=True)
class TypesAltered:
    types: Mapping[int, PgType]


@dataclass(frozen=True)
class NamespaceAltered:
    """A PostgreSQL schema, which may have been renamed, and the relations in it."""

    name: str
    ids: frozenset[int]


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
    """A table was altered, and the trigger could not describe the result."""

    id: int


@dataclass(frozen=True)
class Unreadable:
    """A message to this bridge that it cannot use, and the relation that it was about if that much is clear."""

    id: int | None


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


Report: TypeAlias = (
    SchemaReport
    | PartitionsReport
    | Detached
    | Dropped
    | TypesAltered
    | NamespaceAltered
    | Unknown
    | Unreadable
)
Outgoing: TypeAlias = Gone | Rewritten | Watermark | SnapshotRequest | MendRequest | Audit
ControlMessage: TypeAlias = Report | Outgoing


def encode_control_message(bridge_id: str, message: Outgoing) -> str:
    kind, stored = _store(message)
    return json.dumps({"to": bridge_id, "kind": kind, **stored.model_dump(by_alias=True)})


def encode_schema_report(bridge_id: str, table: Json, *, by_trigger: bool = False) -> str:
    body = {"table": table, "by_trigger": by_trigger}
    return json.dumps({"to": bridge_id, "format": 2, "kind": "table", "body": body})


def decode_control_message(bridge_id: str, content: bytes, encoding: str) -> ControlMessage | None:
    """None for a message to another bridge, or one with nothing to say."""
    if bridge_id.encode() not in content:
        return None
    fields = None
    try:
        fields = json.loads(content.decode(encoding))
        envelope = formats.Envelope.model_validate(fields)
        if envelope.to != bridge_id:
            return None
        if envelope.format == 1:
            return _load_flat(envelope.kind, fields)
        fields = envelope.body
        return _load_body(envelope.kind, fields)
    except (ValueError, RecursionError):
        return Unreadable(_subject(fields))


def _store(message: Outgoing) -> tuple[str, BaseModel]:
    match message:
        case Gone(relation_id, maybe_attached):
            return "gone", formats.Gone(id=relation_id, maybe_attached=maybe_attached)
        case Rewritten(relation_id):
            return "rewritten", formats.Relation(id=relation_id)
        case Watermark(label):
            return "mark", formats.Mark(label=label)
        case SnapshotRequest(schema, name, where, reset, signature):
            stored = formats.Snapshot(schema=schema, name=name, where=where, reset=reset, signature=signature)
            return "snapshot", stored
        case MendRequest(schema, name):
            return "mend", formats.Named(schema=schema, name=name)
        case Audit():
            return "audit", formats.Audit.model_validate(message, from_attributes=True)


def _load_flat(kind: str, fields: Json) -> ControlMessage | None:
    match kind:
        case "shape":
            return _load_shape(formats.Shape.model_validate(fields))
        case "gone":
            gone = formats.Gone.model_validate(fields)
            return Gone(gone.id, gone.maybe_attached)
        case "mark":
            return Watermark(formats.Mark.model_validate(fields).label)
        case "snapshot":
            request = formats.Snapshot.model_validate(fields)
            return SnapshotRequest(
                request.namespace, request.name, request.where, request.reset, request.signature
            )
        case "mend":
            named = formats.Named.model_validate(fields)
            return MendRequest(named.namespace, named.name)
        case "audit":
            audit = formats.Audit.model_validate(fields)
            relations = tuple(
                Delivery(one.id, one.memberships, one.filenode, one.toast_id, one.definition)
                for one in audit.relations
            )
            return Audit(relations, audit.event_triggers, audit.triggers_enabled, audit.rewritten)
    return _load_about_relation(kind, fields)


def _load_shape(shape: formats.Shape) -> SchemaReport | None:
    if shape.table is None:
        return None
    schema = shape.table.load()
    if not shape.witnessed:
        # Format 1 measured them while others could be writing.
        schema = replace(schema, partitions=tuple(replace(part, empty=False) for part in schema.partitions))
    return SchemaReport(schema, shape.witnessed, shape.locked)


def _load_body(kind: str, body: Json | None) -> ControlMessage:
    match kind:
        case "table":
            table = formats.Table.model_validate(body)
            return SchemaReport(table.table.load(), table.by_trigger, unlocked=table.unlocked)
        case "partitions":
            some = formats.Partitions.model_validate(body)
            return PartitionsReport(some.root, tuple(part.load() for part in some.partitions or ()))
        case "detached":
            detached = formats.Detached.model_validate(body)
            return Detached(detached.root, detached.ids)
        case "dropped":
            return Dropped(formats.Relations.model_validate(body).ids)
        case "types":
            altered = formats.Types.model_validate(body)
            types, described = Types(altered.types), {row.oid for row in altered.types or ()}
            return TypesAltered({oid: types.resolve(oid, -1) for oid in altered.ids if oid in described})
        case "schema":
            namespace = formats.Schema.model_validate(body)
            return NamespaceAltered(namespace.name, frozenset(namespace.ids))
    return _load_about_relation(kind, body)


def _load_about_relation(kind: str, fields: Json | None) -> ControlMessage:
    relation_id = formats.Relation.model_validate(fields).id
    match kind:
        case "rewritten":
            return Rewritten(relation_id)
        case "unknown":
            return Unknown(relation_id)
    return Unreadable(relation_id)


def _subject(fields: Any) -> int | None:
    match fields:
        case {"table": {"id": int(found)}} | {"root": int(found)} | {"id": int(found)}:
            return found
    return None
