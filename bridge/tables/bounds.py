"""Turns the bounds of partitions into conditions that a consumer can test a row against, exactly."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from bridge.tables.schema import Bound, Column, Partition, PgType, TableName

_VALUE = r"'(?:[^']|'')*'|[\w.]+"
_RANGE = re.compile(rf"FOR VALUES FROM \(({_VALUE})\) TO \(({_VALUE})\)")
_LIST = re.compile(r"FOR VALUES IN \((.*)\)", re.DOTALL)

_INTEGER = r"-?\d+"
_MOMENT = r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d+)?(\+00)?)?"
# The types whose values sort in a record as they do in PostgreSQL, with the texts that a bound may have.
_ORDERED = {
    **dict.fromkeys(("int2", "int4", "int8"), _INTEGER),
    **dict.fromkeys(("date", "timestamp", "timestamptz"), _MOMENT),
    "uuid": ".*",
}
# Text sorts by its collation, so only its equality carries over.
_COMPARABLE = _ORDERED | dict.fromkeys(("text", "varchar", "bool"), ".*")


class Interval(NamedTuple):
    """The column is not null, at least `low` and less than `high`. None is no limit."""

    column: int
    low: str | None
    high: str | None


class OneOf(NamedTuple):
    """The column has one of these values. None is NULL."""

    column: int
    values: tuple[str | None, ...]


class RemovedPartition(NamedTuple):
    """The rows that meet all its conditions have left the table. Values are PostgreSQL's text."""

    name: str
    conditions: tuple[Interval | OneOf, ...]


def removed_partitions(
    removed: Collection[Partition], staying: Collection[Partition], columns: Collection[Column]
) -> tuple[RemovedPartition, ...] | None:
    """None unless conditions on `columns` tell all the removed rows from all those that stay.

    A leaf's own bound need not be usable, as under hash subpartitioning, if its siblings go with it.
    """
    by_number = {column.number: column for column in columns}
    inhabited = {part.bounds[:depth] for part in staying for depth in range(1, len(part.bounds) + 1)}
    if not all(part.bounds for part in staying):
        return None
    found = []
    for part in removed:
        conditions = tuple(_conditions(part, by_number))
        if not conditions or part.bounds[: len(conditions)] in inhabited:
            return None
        found.append(RemovedPartition(str(TableName(part.schema, part.name)), conditions))
    return tuple(found)


def _conditions(part: Partition, columns: Mapping[int, Column]) -> Iterator[Interval | OneOf]:
    """From the root down, as far as they are exact."""
    for bound in part.bounds:
        column = None if bound.column is None else columns.get(bound.column)
        if column is None or (condition := _condition(bound, column)) is None:
            return
        yield condition


def _condition(bound: Bound, column: Column) -> Interval | OneOf | None:
    if found := _RANGE.fullmatch(bound.sql):
        low, high = map(_text, found.groups())
        return Interval(column.number, low, high) if _fit((low, high), column.type, _ORDERED) else None
    if found := _LIST.fullmatch(bound.sql):
        values = tuple(map(_text, re.findall(_VALUE, found[1])))
        is_exact = column.type.kind == "enum" or _fit(values, column.type, _COMPARABLE)
        return OneOf(column.number, values) if is_exact else None
    return None


def _text(literal: str) -> str | None:
    if literal.startswith("'"):
        return literal[1:-1].replace("''", "'")
    return None if literal in ("NULL", "MINVALUE", "MAXVALUE") else literal


def _fit(values: Collection[str | None], kind: PgType, forms: Mapping[str, str]) -> bool:
    form = forms.get(kind.name) if kind.schema == "pg_catalog" else None
    return form is not None and all(re.fullmatch(form, one, re.DOTALL) for one in values if one is not None)
