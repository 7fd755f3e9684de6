"""Finds the changes to a table's rows that need no snapshot, because they are announced or touch no published row.

`snapshot.repair = "minimal"` announces constant defaults and removed partitions. Under any setting, the bridge
knows which partitions have never had a row on the topic, and those may go unannounced.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from bridge.tables.bounds import RemovedPartition, removed_partitions
from bridge.tables.drift import keeps_values
from bridge.tables.schema import Layout, TableSchema
from bridge.tables.state import TableState


class Amendment(NamedTuple):
    """A change of schema, less what is announced or harmless. Drift between the two sides still needs a repair."""

    before: TableSchema
    after: Layout
    removed: tuple[RemovedPartition, ...]


def with_new_defaults(old: TableState, layout: Layout) -> TableState:
    """Proposes the value that older rows read in each new column. Registering keeps those that Avro can hold."""
    known = {column.number for column in old.schema.columns}
    added = tuple(
        (column.number, column.missing_value)
        for column in layout.columns
        if column.number not in known and column.missing_value is not None
    )
    return replace(old, defaults=old.defaults + added)


def lasting_defaults(state: TableState, layout: Layout) -> dict[int, str]:
    """A default outlives `DROP DEFAULT` and `VACUUM FULL`, because the topic's older records still lack the column."""
    if not state.defaults or state.schema.id != layout.schema.id:
        return {}
    before = {column.number: column.type for column in state.schema.columns}
    texts = dict(state.defaults)
    return {
        column.number: texts[column.number]
        for column in layout.columns
        if column.number in texts
        and column.name not in layout.hashed
        and keeps_values(before.get(column.number, column.type), column.type)
    }


def amend(old: TableState, new: TableState, layout: Layout, *, announce: bool) -> Amendment:
    present = {part.id for part in new.schema.partitions}
    gone = {part.id for part in old.schema.partitions} - present
    removed = removal(old, gone, new) if announce else None
    settled = gone & old.unwritten if removed is None else gone
    announced = dict(new.defaults)
    columns = tuple(
        replace(column, has_missing_value=False) if column.number in announced else column
        for column in layout.columns
    )
    partitions = tuple(part for part in old.schema.partitions if part.id not in settled)
    return Amendment(
        replace(old.schema, partitions=partitions), replace(layout, columns=columns), removed or ()
    )


def removal(old: TableState, ids: Collection[int], new: TableState) -> tuple[RemovedPartition, ...] | None:
    """What to announce for these partitions of `old`, in the columns of `new`. None if that cannot be exact."""
    written = [part for part in old.schema.partitions if part.id not in old.unwritten]
    if not any(part.id in ids for part in written):
        return ()
    # A delete carries only the key, and a consumer must be able to place every record.
    usable = set(new.schema.key or new.columns) - set(new.hashed)
    return removed_partitions(
        [part for part in written if part.id in ids],
        [part for part in written if part.id not in ids],
        [column for column in new.schema.columns if column.name in usable],
    )


def unwritten_after(old: TableState, schema: TableSchema, *, by_trigger: bool) -> frozenset[int]:
    """Only a partition that the statement brought, and so has locked, is still empty when the report commits."""
    known = {part.id for part in old.schema.partitions}
    brought = empty_partitions(schema) - known if by_trigger else frozenset()
    return watchable(schema, old.unwritten | brought)


def empty_partitions(schema: TableSchema) -> frozenset[int]:
    return watchable(schema, {part.id for part in schema.partitions if part.empty})


def watchable(schema: TableSchema, ids: Collection[int]) -> frozenset[int]:
    """Those of the partitions whose first row the stream would show under their own id."""
    if not schema.partitioned or schema.via_root:
        return frozenset()
    return frozenset(part.id for part in schema.partitions if part.id in ids and part.published != "nothing")
