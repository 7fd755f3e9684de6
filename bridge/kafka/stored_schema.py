"""A table's schema as a catalog record stores it. The rules in `stored_state.py` hold here too."""

from typing import Literal

from pydantic import BaseModel, Field

from bridge.tables.schema import Bound, Column, Partition, PgType, TableSchema, shared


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


class StoredSchema(BaseModel):
    id: int
    namespace: str = Field(alias="schema")
    name: str
    columns: tuple[_Column, ...]
    key: tuple[str, ...] = ()
    partitioned: bool = False
    partitions: tuple[_Partition, ...] = ()
    row_filter: str | None = None
    via_root: bool = False


def store_schema(schema: TableSchema) -> StoredSchema:
    return StoredSchema(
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


def load_schema(stored: StoredSchema) -> TableSchema:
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
        type=shared(_load_type(stored.type)),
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
