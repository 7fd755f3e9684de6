"""Follows what the stream does to single partitions: their first rows, and their truncates."""

from collections.abc import Collection
from dataclasses import replace

from bridge.tables.amendments import removal, watchable
from bridge.tables.drift import Drift
from bridge.tables.schema import TableName
from bridge.tables.tracker import TableTracker


def on_row(tables: TableTracker, relation_id: int) -> None:
    if (state := tables.owner_of(relation_id)) and relation_id in state.unwritten:
        tables.amend(replace(state, unwritten=state.unwritten - {relation_id}))


def on_partial_truncate(tables: TableTracker, name: TableName, partition_ids: Collection[int]) -> None:
    state = tables.settled(name)
    removed = removal(state, partition_ids, state)
    if removed == () or not state.captured:
        return
    if removed and tables.announces(name):
        tables.amend(state, removed)
    else:
        tables.repairs.mark_incomplete(name, Drift("one of its partitions was truncated", reset=True))


def after_truncate(tables: TableTracker, name: TableName, partition_ids: Collection[int]) -> None:
    state = tables.states[name]
    if emptied := watchable(state.schema, partition_ids) - state.unwritten:
        tables.amend(replace(state, unwritten=state.unwritten | emptied))
