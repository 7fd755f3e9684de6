"""The JSON in a catalog record's `state` field.

The models below are the stored format. Their field names and defaults never change, because a field that has its
default is not written. A new field needs a default that is right for every record written before it.
"""

from typing import Literal

from pydantic import BaseModel, Field

from bridge.tables.delivery import Delivery
from bridge.tables.lifecycle import Status
from bridge.tables.schema import Bound, Column, Partition, PgType, TableSchema
from bridge.tables.state import SnapshotProgress, TableState, Topic, Unmended

# The first release does not keep `unwritten` true. After a rollback, this ending of the fingerprint makes it write
# the state again, and so drop that field, before it publishes a row of the table.
_STALE = "+"


class _Type(BaseModel):
    oid: int
    namespace: str = Field(alias="schema")
    name: str
    kind: Literal["base", "array", "enum", "range", "multirange", "composite"] = "base"
    typmod: int = -1
    extension: str | None = None
    element: "_Type | None" = None
    delimiter: str = ","
    labels: tuple[str, ...] = ()
    fields: "tuple[tuple[str, _Type], ...]" = ()
    declared_oid: int = 0
    member_ids: tuple[int, ...] = ()


class _Column(BaseModel):
    name: str
    number: int
    type: _Type
    type_name: str = ""
    typmod: int = -1
    not_null: bool = False
    default: str | None = None
    generated: bool = False
    has_missing_value: bool = False
    streamed: bool = True
    stamp: tuple[int, int] = (0, 0)


class _Partition(BaseModel):
    id: int
    namespace: str = Field(alias="schema")
    name: str
    published: Literal["all", "inserts", "nothing"] = "all"
    identity: str = "d"
    identity_columns: tuple[str, ...] = ()
    logged: bool = True
    filenode: int = 0
    bounds: tuple[tuple[int | None, str], ...] = ()


class _Shape(BaseModel):
    id: int
    namespace: str = Field(alias="schema")
    name: str
    columns: tuple[_Column, ...]
    key: tuple[str, ...] = ()
    partitioned: bool = False
    partitions: tuple[_Partition, ...] = ()
    row_filter: str | None = None
    via_root: bool = False


class _Topic(BaseModel):
    name: str
    id: str
    partitions: int


class _Refill(BaseModel):
    reason: str
    wanted: bool = True
    reset: bool = False
    first: bool = False
    where: str | None = None
    cursor: tuple[str, ...] | None = None
    revisit: tuple[tuple[str, ...], ...] = ()
    rows_done: int = 0
    rows_estimated: int = 0
    key_order: str = ""
    waits_for: tuple[str, ...] = ()
    only_revisit: bool = False
    partitions: tuple[int, ...] = ()


class _Unmended(BaseModel):
    since_lsn: int
    count: int
    keys: tuple[tuple[str, ...], ...] | None
    reset: bool


class _State(BaseModel):
    shape: _Shape
    topic: _Topic | None = None
    key_schema_id: int | None = None
    value_schema_id: int | None = None
    schema_fingerprint: str = ""
    columns: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    hash_key_fingerprint: str = ""
    message_key: tuple[str, ...] = ()
    defaults: tuple[tuple[int, str], ...] = ()
    unwritten: tuple[int, ...] = ()
    refusal: str | None = None
    dropped: bool = False
    refill: _Refill | None = None
    # With `refusal`, so that a release which knows no such tables takes it for a refused one.
    set_aside: bool = False
    failed_under: str = ""
    unmended: _Unmended | None = None
    # Id, memberships, file node, TOAST table and definition. Bare, because a table may have thousands.
    deliveries: tuple[tuple[int, tuple[str, ...], int, int, str], ...] = ()
    event_triggers: str = ""
    # See `catalog_pages`.
    pages: int = 0


def encode_state(state: TableState) -> str:
    topic = state.topic
    stored = _State(
        shape=_store_schema(state.schema),
        topic=_Topic(name=topic.name, id=topic.id, partitions=topic.partitions) if topic else None,
        key_schema_id=state.key_schema_id,
        value_schema_id=state.value_schema_id,
        schema_fingerprint=state.schema_fingerprint + (_STALE if state.unwritten else ""),
        columns=state.columns,
        hashed=state.hashed,
        hash_key_fingerprint=state.hash_key_fingerprint,
        message_key=state.message_key,
        defaults=state.defaults,
        unwritten=tuple(sorted(state.unwritten)),
        refusal=state.reason if state.status in (Status.REFUSED, Status.SET_ASIDE) else None,
        dropped=state.dropped,
        refill=_store_refill(state),
        set_aside=state.status is Status.SET_ASIDE,
        failed_under=state.failed_under,
        unmended=_store_unmended(state.unmended) if state.unmended else None,
        deliveries=tuple(
            (one.id, one.memberships, one.filenode, one.toast_id, one.definition) for one in state.deliveries
        ),
        event_triggers=state.event_triggers,
        pages=state.pages,
    )
    return stored.model_dump_json(exclude_defaults=True, by_alias=True)


def decode_state(text: str) -> TableState:
    stored = _State.model_validate_json(text)
    topic = stored.topic
    return TableState(
        schema=_load_schema(stored.shape),
        topic=Topic(topic.name, topic.id, topic.partitions) if topic else None,
        key_schema_id=stored.key_schema_id,
        value_schema_id=stored.value_schema_id,
        schema_fingerprint=stored.schema_fingerprint.removesuffix(_STALE),
        columns=stored.columns,
        hashed=stored.hashed,
        hash_key_fingerprint=stored.hash_key_fingerprint,
        message_key=stored.message_key,
        defaults=stored.defaults,
        unwritten=frozenset(stored.unwritten),
        status=_load_status(stored),
        reason=stored.refusal or (stored.refill.reason if stored.refill else ""),
        progress=_load_progress(stored.refill) if stored.refill else SnapshotProgress(),
        failed_under=stored.failed_under,
        unmended=_load_unmended(stored.unmended) if stored.unmended else None,
        deliveries=tuple(Delivery(*one) for one in stored.deliveries),
        event_triggers=stored.event_triggers,
        pages=stored.pages,
    )


def _store_refill(state: TableState) -> _Refill | None:
    if not state.captured or state.status is Status.STREAMING:
        return None
    progress = state.progress
    return _Refill(
        reason=state.reason,
        wanted=state.wants_snapshot,
        reset=progress.reset,
        first=state.status is Status.FIRST_SNAPSHOT,
        where=progress.where,
        partitions=progress.partitions,
        cursor=progress.cursor,
        key_order=progress.key_order,
        waits_for=progress.waits_for,
        revisit=progress.revisit,
        only_revisit=progress.only_revisit,
        rows_done=progress.rows_done,
        rows_estimated=progress.rows_estimated,
    )


def _load_status(stored: _State) -> Status:
    if stored.dropped:
        return Status.DROPPED
    if stored.refusal is not None:
        return Status.SET_ASIDE if stored.set_aside else Status.REFUSED
    if stored.refill is None:
        return Status.STREAMING
    if stored.refill.first:
        return Status.FIRST_SNAPSHOT
    return Status.SNAPSHOT if stored.refill.wanted else Status.INCOMPLETE


def _load_progress(stored: _Refill) -> SnapshotProgress:
    return SnapshotProgress(
        reset=stored.reset,
        where=stored.where,
        partitions=stored.partitions,
        cursor=stored.cursor,
        key_order=stored.key_order,
        waits_for=stored.waits_for,
        revisit=stored.revisit,
        only_revisit=stored.only_revisit,
        rows_done=stored.rows_done,
        rows_estimated=stored.rows_estimated,
    )


def _store_unmended(unmended: Unmended) -> _Unmended:
    return _Unmended(
        since_lsn=unmended.since_lsn, count=unmended.count, keys=unmended.keys, reset=unmended.reset
    )


def _load_unmended(stored: _Unmended) -> Unmended:
    return Unmended(since_lsn=stored.since_lsn, count=stored.count, keys=stored.keys, reset=stored.reset)


def _store_schema(schema: TableSchema) -> _Shape:
    return _Shape(
        id=schema.id,
        schema=schema.namespace,
        name=schema.name,
        columns=tuple(map(_store_column, schema.columns)),
        key=schema.key,
        partitioned=schema.partitioned,
        partitions=tuple(map(_store_partition, schema.partitions)),
        row_filter=schema.row_filter,
        via_root=schema.via_root,
    )


def _load_schema(stored: _Shape) -> TableSchema:
    return TableSchema(
        id=stored.id,
        namespace=stored.namespace,
        name=stored.name,
        columns=tuple(map(_load_column, stored.columns)),
        key=stored.key,
        partitioned=stored.partitioned,
        partitions=tuple(map(_load_partition, stored.partitions)),
        row_filter=stored.row_filter,
        via_root=stored.via_root,
    )


def _store_partition(part: Partition) -> _Partition:
    return _Partition(
        id=part.id,
        schema=part.schema,
        name=part.name,
        published=part.published,
        identity=part.identity,
        identity_columns=part.identity_columns,
        logged=part.logged,
        filenode=part.filenode,
        bounds=tuple((bound.column, bound.sql) for bound in part.bounds),
    )


def _load_partition(stored: _Partition) -> Partition:
    return Partition(
        id=stored.id,
        schema=stored.namespace,
        name=stored.name,
        published=stored.published,
        identity=stored.identity,
        identity_columns=stored.identity_columns,
        logged=stored.logged,
        filenode=stored.filenode,
        bounds=tuple(Bound(column, sql) for column, sql in stored.bounds),
    )


def _store_column(column: Column) -> _Column:
    return _Column(
        name=column.name,
        number=column.number,
        type=_store_type(column.type),
        type_name=column.type_name,
        typmod=column.typmod,
        not_null=column.not_null,
        default=column.default,
        generated=column.generated,
        has_missing_value=column.has_missing_value,
        streamed=column.streamed,
        stamp=column.stamp,
    )


def _load_column(stored: _Column) -> Column:
    return Column(
        name=stored.name,
        number=stored.number,
        type=_load_type(stored.type),
        type_name=stored.type_name,
        typmod=stored.typmod,
        not_null=stored.not_null,
        default=stored.default,
        generated=stored.generated,
        has_missing_value=stored.has_missing_value,
        streamed=stored.streamed,
        stamp=stored.stamp,
    )


def _store_type(kind: PgType) -> _Type:
    return _Type(
        oid=kind.oid,
        schema=kind.schema,
        name=kind.name,
        kind=kind.kind,
        typmod=kind.typmod,
        extension=kind.extension,
        element=_store_type(kind.element) if kind.element else None,
        delimiter=kind.delimiter,
        labels=kind.labels,
        fields=tuple((name, _store_type(inner)) for name, inner in kind.fields),
        declared_oid=kind.declared_oid,
        member_ids=kind.member_ids,
    )


def _load_type(stored: _Type) -> PgType:
    return PgType(
        oid=stored.oid,
        schema=stored.namespace,
        name=stored.name,
        kind=stored.kind,
        typmod=stored.typmod,
        extension=stored.extension,
        element=_load_type(stored.element) if stored.element else None,
        delimiter=stored.delimiter,
        labels=stored.labels,
        fields=tuple((name, _load_type(inner)) for name, inner in stored.fields),
        declared_oid=stored.declared_oid,
        member_ids=stored.member_ids,
    )
