"""The state of every table as the stream moves on, and what each change of schema means for its topic."""

import logging
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import NamedTuple

from bridge.config import Config
from bridge.errors import BridgeError, SetupError
from bridge.tables import amendments, dead_letters
from bridge.tables.bounds import RemovedPartition
from bridge.tables.comparing import outline, relation_ids, republished, structure
from bridge.tables.delivery import Audit, deliveries_for, interruption, triggers_lapsed
from bridge.tables.drift import Drift, drift, is_empty, rewritten_key, widest
from bridge.tables.isolation import ErrorPolicy, Hold, reason_for
from bridge.tables.lifecycle import PUBLISHED, QUIET_CHANGES, Status, TableChange, check_transition
from bridge.tables.ports import Definitions, Destinations, EventPosition, Truncates
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import SnapshotProgress, TableEvent, TableState

log = logging.getLogger(__name__)

UNDESCRIBED = "the event trigger could not describe it, so it waits for the next look"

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


class TableTracker:
    """Takes each table through its lifecycle. Every step gives a `Transition`, and an event to be committed."""

    def __init__(
        self,
        config: Config,
        selection: Selection,
        policy: ErrorPolicy,
        definitions: Definitions,
        destinations: Destinations,
        truncates: Truncates,
        position: EventPosition,
        states: Iterable[TableState],
    ) -> None:
        self.selection = selection
        self.policy = policy
        self.states: dict[TableName, TableState] = {}
        # Topics that do not add up to their tables, and tables that want a snapshot, oldest first.
        self.incomplete: dict[str, None] = {}
        self.to_snapshot: dict[TableName, None] = {}
        # Tables that are set aside, and how often each has got a reason to be tried again at once.
        self.aside: dict[TableName, int] = {}
        # For the open Kafka transaction.
        self.events: list[TableEvent] = []
        self._transitions: list[Transition] = []
        self.announces = config.snapshot.repair == "minimal"
        self._snapshot = config.snapshot
        self._definitions = definitions
        self._destinations = destinations
        self._truncates = truncates
        self._position = position
        self._owners: dict[int, TableName] = {}
        # By table id, the transaction that has rewritten it. Only the schema that follows tells which columns.
        self._rewriters: dict[int, int] = {}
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

    def settled(self, name: TableName) -> TableState:
        """The state, with schemas that the registry is known to have. The table may be set aside instead."""
        state = self.states[name]
        if not self._destinations.is_settled(state):
            self.accept(state.schema, by_trigger=True)
        return self.states[name]

    def begin_anew(self, schemas: Collection[TableSchema], *, fill: bool) -> None:
        """Takes the schemas at a new slot's start. Nothing known from before that is trusted."""
        earlier = {name for name, state in self.states.items() if state.topic}
        for name in sorted(self.states.keys() - {schema.table for schema in schemas}):
            self._drop(name)
            self._put(replace(self.states[name], topic=None, schema_fingerprint=""), "refreshed")
        empty = {schema.id: amendments.empty_partitions(schema) for schema in schemas}
        refusals = {schema.id: self.selection.refusal(schema) for schema in schemas}
        layouts = [
            self._destinations.layout(self.selection.lasting(schema))
            for schema in schemas
            if not refusals[schema.id]
        ]
        self._destinations.ensure_topics([layout.topic for layout in layouts])
        for schema in schemas:
            if refusal := refusals[schema.id]:
                self._refuse_anew(self.selection.lasting(schema), refusal)
        for layout in layouts:
            name = layout.table
            known = self.states.get(name, TableState(layout.schema))
            state = self._destinations.settle(replace(known, topic=None, schema_fingerprint=""), layout)
            if (fill or name in earlier) and not self.selection.skips_first_snapshot(name):
                progress = SnapshotProgress(
                    reset=name in earlier or self._destinations.has_records(layout.topic)
                )
                state = state.becoming(Status.FIRST_SNAPSHOT, "the first snapshot is not done", progress)
            elif name in earlier:
                why = "changes were lost with the earlier slot"
                state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress(reset=True))
            else:
                state = state.becoming(Status.STREAMING)
            self._put(replace(state, unwritten=empty[layout.schema.id]), "added")

    def apply_configuration(self) -> None:
        for name, state in list(self.states.items()):
            if state.dropped:
                continue
            if not self.selection.wants(name):
                self._drop(name)
            elif state.captured and state != self._destinations.configured(
                state, self._destinations.layout(state.schema)
            ):
                self.accept(state.schema, by_trigger=True)

    def accept(self, schema: TableSchema, *, by_trigger: bool) -> None:
        self._check_still_hidden(schema)
        for relation_id in (schema.id, *(part.id for part in schema.partitions)):
            # The table had another name, or was a table of its own before it became a partition.
            owner = self.owner_of(relation_id)
            if owner and owner.schema.id == relation_id and owner.table != schema.table:
                self._drop(owner.table)
        if not self.selection.wants(schema.table):
            return
        old = self.states.get(schema.table) or TableState(schema, status=Status.DROPPED)
        if refusal := self.selection.refusal(schema, since=old.schema if old.captured else None):
            state = replace(old, schema=self.selection.lasting(schema)).becoming(Status.REFUSED, refusal)
            if state != old:
                # A script may be about to give it its key. The poller logs an error if it stays so.
                expected = by_trigger and is_empty(schema)
                self._put(state, "refreshed" if refusal == old.refusal else "refused", expected=expected)
            return
        current, is_same = replace(old, schema=self.selection.lasting(schema)), old.schema.id == schema.id
        if old.status is Status.SET_ASIDE and is_same:
            if current != old:
                self.aside[schema.table] += 1
                self._put(current, "refreshed")
        elif hold := self.policy.hold(schema.table, self._position.of_next_event()[0]):
            self.put_on_hold(current, hold)
        else:
            step = self._alter if old.captured and is_same else self._add
            try:
                step(old, self._destinations.layout(schema), by_trigger)
            except BridgeError as error:
                self.set_aside_or_raise(current, error)

    def forget(self, relation_id: int, *, maybe_attached: bool) -> None:
        state = self.owner_of(relation_id)
        if state and state.schema.id == relation_id:
            self._drop(state.table)
        elif state and not maybe_attached:
            rest = tuple(part for part in state.schema.partitions if part.id != relation_id)
            self.accept(replace(state.schema, partitions=rest), by_trigger=True)

    def accept_if_current(self, schema: TableSchema) -> None:
        """For a schema that was read without a lock: DDL may have come between, and then a later look mends it."""
        known = self.owner_of(schema.id)
        if known and structure(known.schema) == structure(schema):
            self.accept(schema, by_trigger=True)

    def lose_track(self, relation_id: int) -> None:
        if (state := self.owner_of(relation_id)) and state.captured:
            self._put(state.becoming(Status.REFUSED, UNDESCRIBED), "refused")

    def rewritten(self, relation_id: int, xid: int) -> None:
        if state := self.owner_of(relation_id):
            self._rewriters[state.schema.id] = xid
            self.mark_incomplete(state.table, Drift("it was rewritten"))

    def audited(self, audit: Audit) -> None:
        captured = [state for state in self.states.values() if state.captured]
        lapsed = any(triggers_lapsed(state.event_triggers, audit) for state in captured)
        found = {one.id: one for one in audit.relations}
        for old in captured:
            known = {one.id: one for one in old.deliveries}
            news = {part.id: found[part.id] for part in old.schema.partitions if part.id in found}
            deliveries = deliveries_for(old.schema, tuple((known | news).values()))
            state = replace(old, deliveries=deliveries, event_triggers=audit.event_triggers)
            if state != old:
                self._put(state, "refreshed")
            reasons = (interruption(known.get(one.id), one, audit, lapsed=lapsed) for one in news.values())
            if reason := next(filter(None, reasons), None):
                self.mark_incomplete(state.table, Drift(reason, reset=True))

    def mark_incomplete(self, name: TableName, found: Drift) -> None:
        # A partition that was enrolled late is our own delay, and no repair.
        wanted = self._snapshot.repair or (found.is_late and self.states[name].status is Status.STREAMING)
        now = bool(wanted) and not self.selection.skips_first_snapshot(name)
        progress = SnapshotProgress(reset=found.reset, partitions=found.partitions)
        self.want_snapshot(name, found.reason, progress, now=now)

    def amend(self, state: TableState, removed: tuple[RemovedPartition, ...] = ()) -> None:
        """Takes a state that differs only in what is known of its partitions' rows."""
        self._put(state, "altered" if removed else "refreshed", removed)

    def want_snapshot(
        self, name: TableName, reason: str, progress: SnapshotProgress, *, now: bool = True
    ) -> None:
        """Unless `now`, the table waits for someone to ask. A snapshot that is under way starts over."""
        state = self.states.get(name)
        if state and state.status is Status.SET_ASIDE:
            self.aside[name] += 1
            self._put(replace(state, failed_under=""), "refreshed")
        if state is None or state.status not in PUBLISHED:
            return
        if not state.schema.key:
            # Without a key no row replaces another, so only the whole table can be read again.
            progress = replace(progress, reset=True, where=None, partitions=())
        if state.status is not Status.STREAMING:
            progress = progress.covering(state.progress)
        status = Status.SNAPSHOT if now or state.wants_snapshot else Status.INCOMPLETE
        if (
            state.unmended
            and status is Status.SNAPSHOT
            and progress.where is None
            and not progress.partitions
        ):
            # This snapshot reads the dead letters' rows too.
            progress = replace(progress, reset=progress.reset or state.unmended.reset)
            state = replace(state, unmended=None)
        self._put(state.becoming(status, reason, progress), "incomplete")

    def dead_lettered(self, name: TableName, key: tuple[str, ...] | None, lsn: int, *, reset: bool) -> None:
        state = self.states[name]
        change: TableChange = "refreshed" if state.unmended else "dead_letter"
        self._put(dead_letters.with_dead_letter(state, key, lsn, reset=reset), change)

    def key_moved(self, name: TableName, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        if (state := dead_letters.with_moved_key(self.states[name], old, new)) != self.states[name]:
            self._put(state, "refreshed")

    def mend(self, name: TableName) -> None:
        if (state := self.states.get(name)) and state.unmended:
            self.want_snapshot(name, "its dead letters are being mended", dead_letters.mending(state))

    def set_aside_or_raise(self, state: TableState, error: BridgeError) -> None:
        if error.table != state.table or not self.policy.may_set_aside(state):
            raise error
        self._put(state.becoming(Status.SET_ASIDE, reason_for(error)), "set_aside")

    def put_on_hold(self, state: TableState, hold: Hold) -> None:
        conditions = self._destinations.conditions(state) if hold.is_row else ""
        self._put(
            replace(state.becoming(Status.SET_ASIDE, hold.reason), failed_under=conditions), "set_aside"
        )

    def is_held(self, name: TableName) -> bool:
        return self.policy.hold(name, self._position.of_next_event()[0]) is not None

    def keep_aside(self, name: TableName, error: BridgeError) -> None:
        """The table was tried again, and failed."""
        state = self.states[name]
        if error.table != name:
            raise error
        # The first message about a cause is the best: only then was the earlier schema known.
        if not state.reason.endswith(reason_for(BridgeError(error.remedy))):
            self._put(replace(state, reason=reason_for(error)), "set_aside")

    def readmit(self, name: TableName) -> None:
        """Its changes are published again, and a snapshot replaces what its topic holds."""
        old = self.states[name]
        layout = self._destinations.layout(old.schema)
        # Any partition may have got rows meanwhile.
        state = self._destinations.settle(replace(old, unwritten=frozenset()), layout)
        if state.topic and state.topic.id != (today := self._destinations.topic_today(layout.topic)).id:
            state = replace(state, topic=today)
        progress = SnapshotProgress(reset=old.value_schema_id is not None or not old.schema.key)
        self._put(
            state.becoming(Status.SNAPSHOT, "changes were skipped while it was set aside", progress), "added"
        )

    def snapshot_advanced(self, name: TableName, progress: SnapshotProgress) -> None:
        self._put(replace(self.states[name], status=Status.SNAPSHOT, progress=progress), "snapshot_progress")

    def snapshot_done(self, name: TableName) -> None:
        state = self.states[name]
        done = dead_letters.waiting_for_mend(state) if state.unmended else state.becoming(Status.STREAMING)
        self._put(done, "snapshot_done")

    def snapshot_failed(self, name: TableName, error: SetupError) -> None:
        """A bad `--where` must not stop every table, again after each restart. Nor need any other failure."""
        state = self.states[name]
        if state.progress.where is None:
            error.table = name
            self.set_aside_or_raise(state, error)
            return
        why = f"its snapshot failed: {error.cause}"
        self._put(state.becoming(Status.INCOMPLETE, why, state.progress), "incomplete")

    def truncate(self, name: TableName, lsn: int) -> None:
        state = self.settled(name)
        if not state.captured:
            return
        self._truncates.write(state, lsn)
        if state.topic and (topic := self._destinations.topic_today(state.topic.name)) != state.topic:
            # No earlier record counts any more, so keys may now spread over partitions that were added.
            self._put(replace(state, topic=topic), "refreshed")

    def _put(
        self,
        state: TableState,
        change: TableChange,
        removed: tuple[RemovedPartition, ...] = (),
        *,
        expected: bool = False,
    ) -> None:
        old = self.states.get(state.table)
        check_transition(old.status if old else Status.DROPPED, change, state.status)
        if change == "added" or not state.captured:
            # Its history starts again, so no earlier audit counts.
            state = replace(state, deliveries=(), event_triggers="")
        if state.captured and (change == "added" or (old and old.schema is not state.schema)):
            state = replace(state, deliveries=deliveries_for(state.schema, state.deliveries))
        self._index(state)
        event = TableEvent(
            change, state, *self._position.of_next_event(), self._position.commit_time(), removed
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

    def _index(self, state: TableState) -> None:
        name = state.table
        if old := self.states.get(name):
            for relation_id in relation_ids(old.schema):
                if self._owners.get(relation_id) == name:
                    del self._owners[relation_id]
        self.states[name] = state
        if not state.dropped:
            self._owners.update(dict.fromkeys(relation_ids(state.schema), name))
        if state.topic and state.incomplete:
            self.incomplete[state.topic.name] = None
        elif topic := state.topic or (old and old.topic):
            self.incomplete.pop(topic.name, None)
        # A snapshot would publish rows of a partition whose deletes are not sent yet.
        if state.wants_snapshot and not state.awaited_partition:
            self.to_snapshot[name] = None
        else:
            self.to_snapshot.pop(name, None)
        if state.status is Status.SET_ASIDE:
            self.aside.setdefault(name, 0)
        else:
            self.aside.pop(name, None)

    def _drop(self, name: TableName) -> None:
        if not self.states[name].dropped:
            self._put(self.states[name].becoming(Status.DROPPED), "dropped")

    def _refuse_anew(self, schema: TableSchema, refusal: str) -> None:
        """Its topic may hold earlier rows: it is listed as incomplete, and truncated once the table is captured."""
        known = self.states.get(schema.table, TableState(schema))
        if known.topic:
            self._destinations.ensure_topics([known.topic.name])
            known = replace(known, topic=self._destinations.topic_today(known.topic.name))
        state = replace(known, schema=self.selection.lasting(schema), schema_fingerprint="")
        self._put(state.becoming(Status.REFUSED, refusal), "refused")

    def _add(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        schema = layout.schema
        state = self._destinations.settle(old, replace(layout, schema=self.selection.lasting(schema)))
        state = state.becoming(Status.STREAMING)
        if by_trigger and is_empty(schema):
            pass
        elif not self.selection.skips_first_snapshot(schema.table):
            now = self._snapshot.repair or self._snapshot.mode == "initial"
            status, why = Status.SNAPSHOT if now else Status.INCOMPLETE, "it had rows before it was captured"
            state = state.becoming(status, why, SnapshotProgress(reset=not schema.key))
        elif old.value_schema_id is not None:
            why = "changes were missed while it was not captured"
            state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress(reset=True))
        unwritten = (
            amendments.empty_partitions(schema) if by_trigger and not state.incomplete else frozenset()
        )
        self._put(replace(state, unwritten=unwritten), "added")
        if old.value_schema_id is not None:
            self.truncate(schema.table, 0)

    def _alter(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        # Only the trigger reports a change at its exact place among the rows.
        announce = by_trigger and self.announces
        proposed = amendments.with_new_defaults(old, layout) if announce else old
        state = self._destinations.settle(
            proposed, replace(layout, schema=self.selection.lasting(layout.schema))
        )
        state = replace(
            state, unwritten=amendments.unwritten_after(old, layout.schema, by_trigger=by_trigger)
        )
        if state == old:
            return
        rewriter = self._rewriters.pop(layout.schema.id, None)
        visible = state.schema_fingerprint != old.schema_fingerprint or outline(state) != outline(old)
        before, after, removed = amendments.amend(old, state, layout, announce=announce)
        found = [drift(before, after, by_trigger=by_trigger), republished(old, state)]
        if rewriter is not None:
            found.append(rewritten_key(layout, rewriter))
        worst = widest(found) if old.schema.partitions or not is_empty(layout.schema) else None
        # A truncate record will take the removed rows away too.
        self._put(state, "altered" if visible else "refreshed", () if worst and worst.reset else removed)
        if worst and (worst.reset or not (by_trigger and is_empty(layout.schema))):
            self.mark_incomplete(layout.table, worst)

    def _check_still_hidden(self, schema: TableSchema) -> None:
        """Patterns go by name, so a rename or a detached partition could carry hidden values past them."""
        owner = self.owner_of(schema.id)
        earlier = (
            [owner] if owner else [state for state in self.states.values() if state.schema.id == schema.id]
        )
        for old in (state.schema for state in earlier if self.selection.hides_a_column(state.schema)):
            # A partition's columns have the names of its root's, but numbers of their own.
            columns = schema.columns if old.id == schema.id else old.columns
            self.selection.check_still_hidden(old, schema.table, {one.number: one.name for one in columns})
            self.selection.check_strangers(old, schema)
            for left in relation_ids(old) - relation_ids(schema) if old.id == schema.id else ():
                if detached := self._definitions.schema_today(left):
                    self.selection.check_still_hidden(
                        old, detached.table, {one.number: one.name for one in old.columns}
                    )
