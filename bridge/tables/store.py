"""The present state of every table, and the record of how it has changed."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from bridge.tables.bounds import RemovedPartition
from bridge.tables.comparing import relation_ids
from bridge.tables.delivery import deliveries_for
from bridge.tables.lifecycle import QUIET_CHANGES, Status, TableChange, check_transition
from bridge.tables.ports import EventPosition
from bridge.tables.schema import TableName
from bridge.tables.state import TableEvent, TableState

log = logging.getLogger(__name__)

_LOG_LEVELS = {
    "refused": logging.ERROR,
    "set_aside": logging.ERROR,
    "dead_letter": logging.ERROR,
    "incomplete": logging.WARNING,
}


class Transition(NamedTuple):
    old: TableState | None
    change: TableChange
    new: TableState


class TableStore:
    """Every change of state goes through `put`, which gives a `Transition`, and an event to be committed."""

    def __init__(self, position: EventPosition, states: Iterable[TableState]) -> None:
        self.states: dict[TableName, TableState] = {}
        # Topics that do not add up to these tables.
        self.incomplete: dict[str, set[TableName]] = {}
        # Tables that want a snapshot, oldest first.
        self.to_snapshot: dict[TableName, None] = {}
        # Tables that are set aside, and how often each has got a reason to be tried again at once.
        self.aside: dict[TableName, int] = {}
        # For the open Kafka transaction.
        self.events: list[TableEvent] = []
        self._transitions: list[Transition] = []
        self._position = position
        self._owners: dict[int, TableName] = {}
        for state in states:
            self._index(state)

    def take_events(self) -> list[TableEvent]:
        events, self.events = self.events, []
        return events

    def take_transitions(self) -> list[Transition]:
        transitions, self._transitions = self._transitions, []
        return transitions

    def owner_of(self, relation_id: int) -> TableState | None:
        name = self._owners.get(relation_id)
        return None if name is None else self.states[name]

    def put(
        self,
        state: TableState,
        change: TableChange,
        removed: tuple[RemovedPartition, ...] = (),
        *,
        expected: bool = False,
        is_audited: bool = False,
    ) -> None:
        """`is_audited` says that an added table's deliveries are those of this very position."""
        old = self.states.get(state.table)
        check_transition(old.status if old else Status.DROPPED, change, state.status)
        if (change == "added" and not is_audited) or not state.captured:
            # Its history starts again, so no earlier audit counts.
            state = replace(state, deliveries=(), event_triggers="")
        if state.captured and (change == "added" or (old and old.schema is not state.schema)):
            state = replace(state, deliveries=deliveries_for(state.schema, state.deliveries))
        self._index(state)
        filled = (old if old and change == "snapshot_done" else state).progress.outputs
        is_for_others = (
            change in ("incomplete", "snapshot_done") and bool(filled) and state.lead not in filled
        )
        event = TableEvent(
            change,
            state,
            *self._position.of_next_event(),
            self._position.commit_time(),
            removed,
            is_for_others,
        )
        last = self.events[-1] if self.events else None
        if last and last.change in QUIET_CHANGES and last.state.table == state.table:
            self.events.pop()
        self.events.append(event)
        if change not in QUIET_CHANGES:
            why = {"why": state.incomplete} if state.incomplete else {}
            level = logging.INFO if expected else _LOG_LEVELS.get(change, logging.INFO)
            log.log(
                level,
                f"table {change.replace('_', ' ')}",
                extra={"table": str(state.table), **why},
            )
        self._transitions.append(Transition(old, change, state))

    def drop(self, name: TableName) -> None:
        if not self.states[name].dropped:
            self.put(self.states[name].becoming(Status.DROPPED), "dropped")

    def _index(self, state: TableState) -> None:
        name = state.table
        if old := self.states.get(name):
            for relation_id in relation_ids(old.schema):
                if self._owners.get(relation_id) == name:
                    del self._owners[relation_id]
        self.states[name] = state
        if not state.dropped:
            self._owners.update(dict.fromkeys(relation_ids(state.schema), name))
        lacking = state.incomplete_topics
        for topic in set(old.incomplete_topics if old else ()).difference(lacking):
            self.incomplete[topic].discard(name)
            if not self.incomplete[topic]:
                del self.incomplete[topic]
        for topic in lacking:
            self.incomplete.setdefault(topic, set()).add(name)
        # A snapshot would publish rows of a partition whose deletes are not sent yet.
        if state.wants_snapshot and not state.awaited_partition:
            self.to_snapshot[name] = None
        else:
            self.to_snapshot.pop(name, None)
        if state.status is Status.SET_ASIDE:
            self.aside.setdefault(name, 0)
        else:
            self.aside.pop(name, None)
