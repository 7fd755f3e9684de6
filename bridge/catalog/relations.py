"""Holds a Relation message against a shape, and makes a shape from one where no note announced it."""

import zlib
from collections.abc import Callable
from dataclasses import replace

from bridge.catalog.shape import Column, Partition, PgType, TableShape
from bridge.events import Relation, RelationColumn


def describes(shape: TableShape, relation: Relation) -> bool:
    """Whether rows sent after this message have the shape's columns. A partition's order may differ."""
    expected = {column.name: column for column in shape.columns if column.streamed}
    return len(expected) == len(relation.columns) and all(
        _is(expected.get(sent.name), sent) for sent in relation.columns
    )


def identifies(shape: TableShape, relation: Relation) -> bool:
    """Whether a pgoutput message also agrees with the shape on the name and the key."""
    if relation.id == shape.id and (relation.schema, relation.name) != shape.table:
        return False
    part = next((part for part in shape.partitions if part.id == relation.id), None)
    if part is None:
        return relation.id == shape.id
    if "f" in (part.identity, relation.identity):
        return part.identity == relation.identity
    return set(part.identity_columns) == set(_identity_columns(relation))


def derive(
    relation: Relation,
    known: TableShape | None,
    today: TableShape | None,
    type_of: Callable[[int, int], PgType],
) -> TableShape:
    """The shape at the message's position.

    Names, types and the identity come from the message. Today's catalog, which may be newer, and the last
    known shape only fill in what the message lacks.
    """
    if today and describes(today, relation) and identifies(today, relation):
        return _as_published(today, relation)
    others = [shape for shape in (known, today) if shape]
    base = others[0] if others else TableShape(relation.id, relation.schema, relation.name, ())
    columns: list[Column] = []
    for sent in relation.columns:
        columns.append(_column_for(sent, others, {column.number for column in columns}, type_of))
    identity = () if relation.identity == "f" else _identity_columns(relation)
    names = {column.name for column in columns}
    usable = [
        shape.key
        for shape in others
        if (set(shape.key) <= names if relation.identity == "f" else set(shape.key) == set(identity))
    ]
    key = usable[0] if usable else identity
    shape = replace(base, columns=tuple(columns), key=key)
    if relation.id == shape.id:
        shape = replace(shape, schema=relation.schema, name=relation.name)
    parts = shape.partitions
    if all(part.id != relation.id for part in parts) and not (shape.partitioned and relation.id == shape.id):
        parts = (*parts, Partition(relation.id, relation.schema, relation.name))
    identity_kind = relation.identity or "d"
    parts = tuple(
        replace(part, identity=identity_kind, identity_columns=key if identity else ()) for part in parts
    )
    return _as_published(replace(shape, partitions=parts), relation)


def _as_published(shape: TableShape, relation: Relation) -> TableShape:
    """The message proves that the relation was published then, whatever holds today."""
    parts = tuple(
        replace(part, published="all", logged=True)
        if part.published == "nothing" and relation.id in (part.id, shape.id)
        else part
        for part in shape.partitions
    )
    return replace(shape, partitions=parts)


def _identity_columns(relation: Relation) -> tuple[str, ...]:
    return tuple(column.name for column in relation.columns if column.in_identity)


def _is(column: Column | None, sent: RelationColumn) -> bool:
    if column is None:
        return False
    declared = column.type.declared_oid or column.type.oid
    return sent.type_oid is None or (sent.type_oid, sent.typmod) == (declared, column.typmod)


def _column_for(
    sent: RelationColumn, others: list[TableShape], used: set[int], type_of: Callable[[int, int], PgType]
) -> Column:
    namesakes = [
        column
        for shape in others
        for column in shape.columns
        if column.name == sent.name and column.number not in used
    ]
    if same := next((column for column in namesakes if _is(column, sent)), None):
        # Its history between the two shapes is unknown, so it may have come with a default.
        is_new = all(column.number != same.number for column in others[0].columns)
        return replace(same, streamed=True, has_missing_value=same.has_missing_value or is_new)
    kind = type_of(sent.type_oid or 0, sent.typmod)
    # A column that came and went unseen has no known number. A negative one never meets a real one.
    number = namesakes[0].number if namesakes else -1 - (zlib.crc32(sent.name.encode()) >> 2)
    return Column(sent.name, number, kind, kind.name, sent.typmod, has_missing_value=True)
