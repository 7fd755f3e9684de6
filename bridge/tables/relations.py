"""Holds a Relation message against a schema, and makes a schema from one where no note announced it."""

import zlib
from collections.abc import Callable
from dataclasses import replace

from bridge.events import Relation, RelationColumn
from bridge.tables.partitions import has_children
from bridge.tables.schema import Column, Partition, PgType, TableSchema


def describes(schema: TableSchema, relation: Relation) -> bool:
    """Whether rows sent after this message have the schema's columns. A partition's order may differ."""
    expected = {column.name: column for column in schema.columns if column.streamed}
    return len(expected) == len(relation.columns) and all(
        _is(expected.get(sent.name), sent) for sent in relation.columns
    )


def inherited(relation: Relation, *schemas: TableSchema | None) -> Relation:
    """For a child that is published under its parent's name, the message without the child's own columns."""
    parents = [one for one in schemas if one and has_children(one) and one.id != relation.id]
    if not parents:
        return relation
    names = {column.name for one in schemas if one for column in one.columns}
    return replace(relation, columns=tuple(sent for sent in relation.columns if sent.name in names))


def identifies(schema: TableSchema, relation: Relation) -> bool:
    """Whether a pgoutput message also agrees with the schema on the name and the key."""
    if relation.id == schema.id and (relation.schema, relation.name) != schema.table:
        return False
    part = next((part for part in schema.partitions if part.id == relation.id), None)
    if part is None:
        return relation.id == schema.id
    if "f" in (part.identity, relation.identity):
        return part.identity == relation.identity
    return set(part.identity_columns) == set(_identity_columns(relation))


def derive(
    relation: Relation,
    known: TableSchema | None,
    today: TableSchema | None,
    type_of: Callable[[int, int], PgType],
) -> TableSchema:
    """The schema at the message's position.

    Names, types and the identity come from the message. Today's catalog, which may be newer, and the last
    known schema only fill in what the message lacks.
    """
    if today and describes(today, relation) and identifies(today, relation):
        return _as_published(today, relation)
    others = [schema for schema in (known, today) if schema]
    base = others[0] if others else TableSchema(relation.id, relation.schema, relation.name, ())
    columns: list[Column] = []
    for sent in relation.columns:
        columns.append(_column_for(sent, others, {column.number for column in columns}, type_of))
    identity = () if relation.identity == "f" else _identity_columns(relation)
    names = {column.name for column in columns}
    usable = [
        schema.key
        for schema in others
        if (set(schema.key) <= names if relation.identity == "f" else set(schema.key) == set(identity))
    ]
    key = usable[0] if usable else identity
    schema = replace(base, columns=tuple(columns), key=key)
    if relation.id == schema.id:
        schema = replace(schema, namespace=relation.schema, name=relation.name)
    parts = schema.partitions
    if all(part.id != relation.id for part in parts) and not (
        schema.partitioned and relation.id == schema.id
    ):
        parts = (*parts, Partition(relation.id, relation.schema, relation.name))
    identity_kind = relation.identity or "d"
    parts = tuple(
        replace(part, identity=identity_kind, identity_columns=key if identity else ()) for part in parts
    )
    return _as_published(replace(schema, partitions=parts), relation)


def with_leaf(schema: TableSchema, leaf: Relation) -> TableSchema:
    """Adds a partition that no look has seen, so that the next one can tell if it has lost its rows."""
    # A relation's first file has its own id. A truncate gives it another.
    part = Partition(leaf.id, leaf.schema, leaf.name, identity_columns=schema.key, filenode=leaf.id)
    if leaf.identity == "f":
        part = replace(part, identity="f", identity_columns=())
    return replace(schema, partitions=(*schema.partitions, part), via_root=True)


def _as_published(schema: TableSchema, relation: Relation) -> TableSchema:
    """The message proves that the relation was published then, whatever holds today."""
    parts = tuple(
        replace(part, published="all", logged=True)
        if part.published == "nothing" and relation.id in (part.id, schema.id)
        else part
        for part in schema.partitions
    )
    return replace(schema, partitions=parts)


def _identity_columns(relation: Relation) -> tuple[str, ...]:
    return tuple(column.name for column in relation.columns if column.in_identity)


def _is(column: Column | None, sent: RelationColumn) -> bool:
    if column is None:
        return False
    declared = column.type.declared_oid or column.type.oid
    return sent.type_oid is None or (sent.type_oid, sent.typmod) == (declared, column.typmod)


def _column_for(
    sent: RelationColumn, others: list[TableSchema], used: set[int], type_of: Callable[[int, int], PgType]
) -> Column:
    namesakes = [
        column
        for schema in others
        for column in schema.columns
        if column.name == sent.name and column.number not in used
    ]
    if same := next((column for column in namesakes if _is(column, sent)), None):
        # Its history between the two schemas is unknown, so it may have come with a default.
        is_new = all(column.number != same.number for column in others[0].columns)
        return replace(same, streamed=True, has_missing_value=same.has_missing_value or is_new)
    kind = type_of(sent.type_oid or 0, sent.typmod)
    # A column that came and went unseen has no known number. A negative one never meets a real one.
    number = namesakes[0].number if namesakes else -1 - (zlib.crc32(sent.name.encode()) >> 2)
    return Column(sent.name, number, kind, kind.name, sent.typmod, has_missing_value=True)
