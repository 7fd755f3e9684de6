"""Tells from two schemas of a table whether its rows changed without passing through the stream."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from bridge.events import XID_MODULUS
from bridge.tables.schema import Column, Layout, PgType, TableSchema, quote

_SAME_TEXT = {("pg_catalog", "text"), ("pg_catalog", "varchar")}


class Drift(NamedTuple):
    reason: str
    # Rows may have gone, not only changed or come.
    reset: bool = False
    # The ids of the only partitions that need reading, if it is not the whole table.
    partitions: tuple[int, ...] = ()
    # Those were made while their publication was locked, and have now been enrolled.
    is_late: bool = False


def widest(found: Iterable[Drift | None]) -> Drift | None:
    return max(filter(None, found), key=lambda one: (one.reset, not one.partitions), default=None)


def drift(old: TableSchema, new: Layout, *, by_trigger: bool) -> Drift | None:
    """`by_trigger` says that the event trigger saw the change, and so reports rewrites by itself."""
    return _lost_rows(old, new.schema) or _changed_rows(old, new, by_trigger)


def rewritten_key(new: Layout, xid: int) -> Drift | None:
    """For a table that the transaction `xid` has just rewritten: whether its rows may have new keys."""
    for name in (*new.schema.key, *new.message_key):
        # The ids of its subtransactions follow its own, and wrap around.
        if (new.schema.column(name).stamp[0] - xid) % XID_MODULUS < XID_MODULUS // 2:
            return Drift(f"its key column {quote(name)} was rewritten", reset=True)
    return None


def is_empty(schema: TableSchema) -> bool:
    return all(part.empty for part in schema.partitions)


def reads_alike(one: TableSchema, other: TableSchema) -> bool:
    """Whether a query written for one schema gives the rows of the other."""

    def essence(schema: TableSchema) -> object:
        columns = [(column.number, column.name, column.type) for column in schema.columns]
        return (
            schema.id,
            schema.table,
            columns,
            schema.key,
            schema.row_filter,
            [part.id for part in schema.partitions],
        )

    return essence(one) == essence(other)


def _lost_rows(old: TableSchema, new: TableSchema) -> Drift | None:
    present = {part.id: part for part in new.partitions}
    for part in old.partitions:
        now = present.get(part.id)
        if part.published == "nothing":
            # The topic has none of its rows.
            continue
        if now is None:
            return Drift(f"partition {quote(part.name)} was detached or dropped", reset=True)
        if new.via_root and part.filenode != now.filenode:
            return Drift(f"partition {quote(part.name)} may have been truncated", reset=True)
        if (part.published, now.published) == ("inserts", "all"):
            return Drift("its updates and deletes were not captured before", reset=True)
    if old.row_filter != new.row_filter:
        return Drift("the publication's row filter changed", reset=True)
    numbers = [[schema.column(name).number for name in schema.key] for schema in (old, new)]
    return Drift("its key changed", reset=True) if numbers[0] != numbers[1] else None


def _changed_rows(old: TableSchema, new: Layout, by_trigger: bool) -> Drift | None:
    known = {part.id: part for part in old.partitions}
    moved = any(
        known[part.id].filenode != part.filenode for part in new.schema.partitions if part.id in known
    )
    maybe_rewritten = moved and not by_trigger
    before = {column.number: column for column in old.columns}
    found = [
        Drift(
            f"column {quote(column.name)} {what}",
            reset=column.name in (*new.schema.key, *new.message_key),
        )
        for column in new.columns
        if (what := _column_change(before.get(column.number), column, maybe_rewritten))
        or (what := None if by_trigger else _namesake(old, new.schema, column))
    ]
    return widest([*found, _new_rows(old, new.schema)])


def _new_rows(old: TableSchema, new: TableSchema) -> Drift | None:
    """Rows of partitions that are published from now on."""
    before = {part.id: part.published for part in old.partitions}
    come = [
        part
        for part in new.partitions
        if before.get(part.id, "nothing") == "nothing" and part.published != "nothing" and not part.empty
    ]
    if not come:
        return None
    ids = tuple(part.id for part in come)
    is_late = all(one in before for one in ids)
    return Drift(f"partition {quote(come[0].name)} came with rows", partitions=ids, is_late=is_late)


def _column_change(old: Column | None, new: Column, maybe_rewritten: bool) -> str | None:
    if old is None:
        return "was added with a default" if new.has_missing_value or maybe_rewritten else None
    if not old.streamed:
        return "was not published before"
    if not keeps_values(old.type, new.type):
        return "changed its type"
    # VACUUM FULL also writes the definition of a column with a missing value again, but keeps its default.
    # With no default to go by, that cannot be told from a rewrite.
    vacuumed = old.has_missing_value and not new.has_missing_value and old.stamp[1]
    compared = slice(1, None) if vacuumed else slice(None)
    return (
        "may have been rewritten" if maybe_rewritten and old.stamp[compared] != new.stamp[compared] else None
    )


def _namesake(old: TableSchema, new: TableSchema, column: Column) -> str | None:
    """The stream knows columns by name alone, so without the trigger it may have taken one for another."""
    if any(other.name == column.name and other.number != column.number for other in old.columns):
        return "took the name of another"
    known = {0, *(other.number for other in old.columns)}
    present = {other.number for other in new.columns}
    follows_a_gap = column.number not in known and column.number - 1 not in known | present
    return "may have had a namesake that was dropped" if follows_a_gap else None


def _members(kind: PgType) -> set[tuple[int, str | None]]:
    """Values show an enum's labels, but not the names of a composite's fields."""
    return set(zip_longest(kind.member_ids, kind.labels))


def keeps_values(old: PgType, new: PgType) -> bool:
    if {(old.schema, old.name), (new.schema, new.name)} <= _SAME_TEXT:
        return True
    # In order, because two labels that swap their names leave the same set.
    earlier = set(old.labels)
    kept_labels = tuple(label for label in new.labels if label in earlier)
    if old.oid != new.oid or kept_labels != old.labels or len(old.fields) != len(new.fields):
        return False
    if old.member_ids and new.member_ids and not _members(old) <= _members(new):
        return False
    inner = [(one, other) for (_, one), (_, other) in zip(old.fields, new.fields, strict=True)]
    if old.element and new.element:
        inner.append((old.element, new.element))
    return all(keeps_values(one, other) for one, other in inner)
