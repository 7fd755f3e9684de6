"""A table's schema after DDL that named only a type or a PostgreSQL schema."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bridge.tables.schema import PgType, TableSchema


def with_types(schema: TableSchema, altered: Mapping[int, PgType]) -> TableSchema:
    """The same object if the table uses none of them."""
    kinds = [_with_types(column.type, altered) for column in schema.columns]
    if kinds == [column.type for column in schema.columns]:
        return schema
    columns = tuple(replace(column, type=kind) for column, kind in zip(schema.columns, kinds, strict=True))
    return replace(schema, columns=columns)


def with_namespace(schema: TableSchema, namespace: str, relation_ids: Collection[int]) -> TableSchema:
    partitions = tuple(
        replace(part, schema=namespace) if part.id in relation_ids else part for part in schema.partitions
    )
    own = namespace if schema.id in relation_ids else schema.namespace
    return replace(schema, namespace=own, partitions=partitions)


def _with_types(kind: PgType, altered: Mapping[int, PgType]) -> PgType:
    if new := altered.get(kind.oid):
        return replace(new, typmod=kind.typmod, declared_oid=kind.declared_oid)
    if not (kind.element or kind.fields):
        return kind
    return replace(
        kind,
        element=_with_types(kind.element, altered) if kind.element else None,
        fields=tuple((name, _with_types(inner, altered)) for name, inner in kind.fields),
    )
