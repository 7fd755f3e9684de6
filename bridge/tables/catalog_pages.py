"""Spreads a table with many partitions over several catalog records, so that one new partition rewrites one.

A page has the form of a dropped table with no topic, in a schema with no name. So readers that know nothing of
pages pass over it. The table's own record says how many there are.
"""

import json
import zlib
from collections.abc import Iterable
from dataclasses import replace

from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName, TableSchema
from bridge.tables.state import TableEvent, TableState

_MOST_IN_OWN_RECORD = 32
_MOST_IN_A_PAGE_ON_AVERAGE = 8


class CatalogPages:
    def __init__(self, stored: Iterable[TableState] = ()) -> None:
        # The tables that have pages, as those were last written.
        self._written = {state.table: state for state in stored if state.pages == _page_count(state) > 0}

    def split(self, event: TableEvent) -> list[TableEvent]:
        """The records to write for an event: the pages that it changes, and then the table's own."""
        count = _page_count(event.state)
        state = replace(event.state, pages=count)
        old = self._written.pop(state.table, None)
        if not count:
            return [replace(event, state=state)]
        self._written[state.table] = state
        changed = (
            {_page_of(one, count) for one in _changed_ids(old, state)} if old and old.pages == count else None
        )
        pages = [
            TableEvent("refreshed", page, event.commit_lsn, event.total_order)
            for page in _pages(state, changed)
        ]
        own = replace(
            state, schema=replace(state.schema, partitions=()), deliveries=(), unwritten=frozenset()
        )
        return [*pages, replace(event, state=own)]


def join_pages(records: Iterable[TableState]) -> dict[TableName, TableState]:
    """The tables, from the last record under each key."""
    found = {state.table: state for state in records}
    tables = {name: state for name, state in found.items() if name.schema}
    for name, state in tables.items():
        if pages := [
            found[key] for number in range(state.pages) if (key := _page_name(name, number)) in found
        ]:
            partitions = sorted(
                (part for page in pages for part in page.schema.partitions), key=lambda one: one.id
            )
            deliveries = sorted((one for page in pages for one in page.deliveries), key=lambda one: one.id)
            schema = replace(state.schema, partitions=tuple(partitions))
            tables[name] = replace(
                state,
                schema=schema,
                deliveries=tuple(deliveries),
                unwritten=frozenset().union(*(page.unwritten for page in pages)),
            )
    return tables


def _page_count(state: TableState) -> int:
    """A power of two, so that it seldom changes: all pages are then written again."""
    partitions = len(state.schema.partitions)
    return (
        1 << ((partitions - 1) // _MOST_IN_A_PAGE_ON_AVERAGE).bit_length()
        if partitions > _MOST_IN_OWN_RECORD
        else 0
    )


def _page_of(relation_id: int, count: int) -> int:
    return zlib.crc32(relation_id.to_bytes(4, "big")) % count


def _page_name(table: TableName, number: int) -> TableName:
    return TableName("", json.dumps([*table, number], ensure_ascii=False))


def _changed_ids(old: TableState, new: TableState) -> set[int]:
    changed = set(old.unwritten ^ new.unwritten)
    for before, after in ((old.schema.partitions, new.schema.partitions), (old.deliveries, new.deliveries)):
        if before is not after:
            left = {one.id: one for one in before}
            changed.update(
                one.id for one in after if (was := left.pop(one.id, None)) is not one and was != one
            )
            changed.update(left)
    return changed


def _pages(state: TableState, numbers: set[int] | None) -> list[TableState]:
    """Those with the given numbers, or all."""
    wanted = range(state.pages) if numbers is None else sorted(numbers)
    if not wanted:
        return []
    ids: dict[int, list[int]] = {number: [] for number in wanted}
    partitions = {part.id: part for part in state.schema.partitions}
    deliveries = {one.id: one for one in state.deliveries}
    for relation_id in partitions:
        if (number := _page_of(relation_id, state.pages)) in ids:
            ids[number].append(relation_id)
    return [
        TableState(
            TableSchema(
                0, *_page_name(state.table, number), (), partitions=tuple(partitions[one] for one in held)
            ),
            status=Status.DROPPED,
            unwritten=state.unwritten.intersection(held),
            deliveries=tuple(deliveries[one] for one in held if one in deliveries),
        )
        for number, held in ids.items()
    ]
