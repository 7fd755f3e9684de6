"""The JSON that `postgres/sql/describe.sql` returns, and how it becomes a table's schema.

The models are the format of control messages, which may have waited in the WAL since an earlier release. A new
field needs a default that is right for those. Fields that the models lack are ignored.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, Field

from bridge.tables.partitions import with_partitions
from bridge.tables.schema import Bound, Column, Partition, PgType, TableSchema, shared

Json: TypeAlias = dict[str, Any]


class TypeJson(BaseModel):
    oid: int
    namespace: str = Field(alias="schema")
    name: str
    kind: Literal["base", "array", "domain", "enum", "range", "multirange", "composite"]
    inner: int | None = None
    typmod: int = -1
    delimiter: str = ","
    extension: str | None = None
    labels: tuple[str, ...] | None = None
    fields: tuple[tuple[str, int, int], ...] | None = None
    member_ids: tuple[int, ...] | None = None


class Types:
    """The rows of pg_type that some columns use, directly or not."""

    def __init__(self, rows: Iterable[Json | TypeJson] | None) -> None:
        self._rows = {row.oid: row for row in map(TypeJson.model_validate, rows or ())}

    def resolve(self, oid: int, typmod: int) -> PgType:
        row = self._rows.get(oid)
        if row is None:
            # Dropped since the change was written. Its text is all that can be carried.
            return PgType(oid, "", f"dropped type {oid}")
        if row.kind == "domain":
            base = self.resolve(row.inner or 0, row.typmod if typmod == -1 else typmod)
            return replace(base, declared_oid=oid)
        is_array = row.kind == "array"
        return PgType(
            oid=oid,
            schema=row.namespace,
            name=row.name,
            kind=row.kind,
            typmod=-1 if is_array else typmod,
            extension=row.extension,
            element=self.resolve(row.inner, typmod if is_array else -1) if row.inner else None,
            delimiter=row.delimiter,
            labels=row.labels or (),
            member_ids=row.member_ids or (),
            fields=tuple((name, self.resolve(kind, modifier)) for name, kind, modifier in row.fields or ()),
        )


class _ColumnJson(BaseModel):
    name: str
    number: int
    type: int
    typmod: int
    type_name: str
    not_null: bool
    default: str | None
    generated: bool = False
    has_missing_value: bool
    missing_value: str | None = None
    streamed: bool = True
    stamp: tuple[int, int]

    def load(self, types: Types) -> Column:
        return Column(
            name=self.name,
            number=self.number,
            type=shared(types.resolve(self.type, self.typmod)),
            type_name=self.type_name,
            typmod=self.typmod,
            not_null=self.not_null,
            default=self.default,
            generated=self.generated,
            has_missing_value=self.has_missing_value,
            streamed=self.streamed,
            stamp=self.stamp,
            missing_value=self.missing_value,
        )


class _BoundJson(BaseModel):
    column: int | None
    bound: str


class PartitionJson(BaseModel):
    id: int
    namespace: str = Field(alias="schema")
    name: str
    published: Literal["all", "inserts", "nothing"]
    identity: Literal["d", "n", "f", "i", "v"]
    identity_columns: tuple[str, ...] | None
    logged: bool = True
    filenode: int
    empty: bool
    bounds: tuple[_BoundJson, ...] | None = None
    memberships: tuple[str, ...] = ()

    def load(self) -> Partition:
        return Partition(
            id=self.id,
            schema=self.namespace,
            name=self.name,
            published=self.published,
            identity=self.identity,
            identity_columns=self.identity_columns or (),
            logged=self.logged,
            filenode=self.filenode,
            empty=self.empty,
            bounds=tuple(Bound(level.column, level.bound) for level in self.bounds or ()),
            memberships=self.memberships,
        )


class TableJson(BaseModel):
    id: int
    namespace: str = Field(alias="schema")
    name: str
    partitioned: bool
    key: tuple[str, ...] | None
    via_root: bool
    row_filter: str | None
    types: tuple[TypeJson, ...] | None
    columns: tuple[_ColumnJson, ...] | None
    partitions: tuple[PartitionJson, ...] | None

    def load(self) -> TableSchema:
        types = Types(self.types)
        columns = tuple(column.load(types) for column in self.columns or ())
        if not set(self.key or ()) <= {column.name for column in columns}:
            raise ValueError("the key has a column that the table lacks")
        schema = TableSchema(
            id=self.id,
            namespace=self.namespace,
            name=self.name,
            columns=columns,
            key=self.key or (),
            partitioned=self.partitioned,
            row_filter=self.row_filter,
            via_root=self.via_root,
        )
        return with_partitions(schema, (part.load() for part in self.partitions or ()))


def schema_from(table: Json) -> TableSchema:
    return TableJson.model_validate(table).load()
