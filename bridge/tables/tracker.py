"""Follows each table's schema as the stream moves on, and decides what each change means for its topic."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.tables import amendments
from bridge.tables.bounds import RemovedPartition
from bridge.tables.comparing import outline, relation_ids, republished, structure
from bridge.tables.delivery import with_last_memberships
from bridge.tables.drift import Drift, drift, is_empty, rewritten_key, widest
from bridge.tables.error_policy import ErrorPolicy
from bridge.tables.isolation import Isolation
from bridge.tables.lifecycle import Status
from bridge.tables.partitions import has_children
from bridge.tables.ports import Definitions, Destinations, EventPosition, Truncates
from bridge.tables.repairs import Repairs, events_lost
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import SnapshotProgress, TableState
from bridge.tables.store import TableStore

UNDESCRIBED = "the event trigger could not describe it, so it waits for the next look"


class TableTracker:
    """Adds, alters, refuses and drops tables. `repairs` and `isolation` take the other steps of the lifecycle."""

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
        self.store = TableStore(position, states)
        self.isolation = Isolation(self.store, policy, destinations, position)
        self.repairs = Repairs(config, selection, self.store, self.isolation)
        self._snapshot = config.snapshot
        self._definitions = definitions
        self._destinations = destinations
        self._truncates = truncates
        # By table id, the transaction that has rewritten it. Only the schema that follows tells which columns.
        self._rewriters: dict[int, int] = {}

    @property
    def states(self) -> dict[TableName, TableState]:
        return self.store.states

    def owner_of(self, relation_id: int) -> TableState | None:
        return self.store.owner_of(relation_id)

    def announces(self, name: TableName) -> bool:
        """Whether a minimal repair will do. Only the lead output's readers hear what is announced."""
        outputs = self.selection.outputs
        hear = all(one is outputs.lead or one.shape == "outbox" for one in outputs.of(name))
        return self._snapshot.repair == "minimal" and hear

    def settled(self, name: TableName) -> TableState:
        """The state, with schemas that the registry is known to have. The table may be set aside instead."""
        state = self.states[name]
        if not self._destinations.is_settled(state):
            self.accept(state.schema, by_trigger=True)
        return self.states[name]

    def apply_configuration(self) -> None:
        for name, state in list(self.states.items()):
            if state.dropped:
                continue
            if not self.selection.wants(name):
                self.store.drop(name)
            elif state.captured and not self._is_as_configured(state):
                self.accept(state.schema, by_trigger=True)

    def accept(self, schema: TableSchema, *, by_trigger: bool) -> None:
        self._check_still_hidden(schema)
        for relation_id in (schema.id, *(part.id for part in schema.partitions)):
            # The table had another name, or was a table of its own before it became a partition.
            owner = self.owner_of(relation_id)
            if owner and owner.schema.id == relation_id and owner.table != schema.table:
                if relation_id == schema.id:
                    schema = with_last_memberships(schema, owner.deliveries)
                self.store.drop(owner.table)
            elif owner and has_children(owner.schema) and owner.schema.id not in (schema.id, relation_id):
                # It no longer inherits from that table.
                self.forget(relation_id, maybe_attached=False)
            elif owner and owner.schema.id not in (schema.id, relation_id):
                # It was detached unreported. Two tables must never claim one relation.
                rest = tuple(part for part in owner.schema.partitions if part.id != relation_id)
                self.accept(replace(owner.schema, partitions=rest), by_trigger=False)
        if not self.selection.wants(schema.table):
            return
        old = self.states.get(schema.table) or TableState(schema, status=Status.DROPPED)
        if refusal := self.selection.refusal(schema, since=old.schema if old.captured else None):
            state = replace(old, schema=self.selection.lasting(schema)).becoming(Status.REFUSED, refusal)
            if state != old:
                # A script may be about to give it its key. The poller logs an error if it stays so.
                expected = by_trigger and is_empty(schema)
                self.store.put(state, "refreshed" if refusal == old.refusal else "refused", expected=expected)
            return
        current, is_same = replace(old, schema=self.selection.lasting(schema)), old.schema.id == schema.id
        if old.status is Status.SET_ASIDE and is_same:
            if current != old:
                self.store.aside[schema.table] += 1
                self.store.put(current, "refreshed")
        elif hold := self.isolation.hold_on(schema.table):
            self.isolation.put_on_hold(current, hold)
        else:
            step = self._alter if old.captured and is_same else self._add
            try:
                step(old, self._destinations.layout(schema), by_trigger)
            except BridgeError as error:
                self.isolation.set_aside_or_raise(current, error)

    def forget(self, relation_id: int, *, maybe_attached: bool) -> None:
        state = self.owner_of(relation_id)
        if state and state.schema.id == relation_id:
            self.store.drop(state.table)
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
            self.store.put(state.becoming(Status.REFUSED, UNDESCRIBED), "refused")

    def rewritten(self, relation_id: int, xid: int) -> None:
        if state := self.owner_of(relation_id):
            self._rewriters[state.schema.id] = xid
            self.repairs.mark_incomplete(state.table, Drift("it was rewritten"))

    def amend(self, state: TableState, removed: tuple[RemovedPartition, ...] = ()) -> None:
        """Takes a state that differs only in what is known of its partitions' rows."""
        self.store.put(state, "altered" if removed else "refreshed", removed)

    def truncate(self, name: TableName, lsn: int, only: Collection[str] = ()) -> None:
        """In all outputs, unless `only` names some."""
        state = self.settled(name)
        if not state.captured:
            return
        outputs, today = only or [one.name for one in state.outputs], self._destinations.topic_today
        # No earlier record counts any more, so keys may now spread over partitions that were added.
        told = self._truncates.write(state, lsn, outputs)
        spread = state.with_topics(lambda output, topic: today(topic.name) if output.name in told else topic)
        if spread != state:
            self.store.put(spread, "refreshed")

    def _is_as_configured(self, state: TableState) -> bool:
        destinations = self._destinations
        configured = destinations.configured(state, destinations.layout(state.schema))
        return state == configured and destinations.has_same_outputs(state)

    def _add(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        schema = layout.schema
        state = self._destinations.settle(old, replace(layout, schema=self.selection.lasting(schema)))
        state = replace(state, unfilled=()).becoming(Status.STREAMING)
        outputs = self.selection.outputs
        if not outputs.takes_snapshots(schema.table):
            # Only the trigger captures a table that was made again from its first row.
            has_gap = old.was_published and (old.schema.id == schema.id or not by_trigger)
            if has_gap and outputs.is_outbox(schema.table):
                why = events_lost(schema.table, "it was not captured for a while")
                state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress())
        elif by_trigger and is_empty(schema):
            pass
        elif not self.selection.skips_first_snapshot(schema.table):
            now = self._snapshot.repair or self._snapshot.mode == "initial"
            status, why = Status.SNAPSHOT if now else Status.INCOMPLETE, "it had rows before it was captured"
            state = state.becoming(status, why, SnapshotProgress(reset=not schema.key))
        elif old.was_published:
            why = "changes were missed while it was not captured"
            state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress(reset=True))
        unwritten = (
            amendments.empty_partitions(schema) if by_trigger and not state.incomplete else frozenset()
        )
        self.store.put(replace(state, unwritten=unwritten), "added")
        if old.was_published:
            self.truncate(schema.table, 0)

    def _alter(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        # Only the trigger reports a change at its exact place among the rows.
        announce = by_trigger and self.announces(layout.table)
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
        if old.status is Status.FIRST_SNAPSHOT:
            # That snapshot has read nothing yet, and fills every output.
            state = replace(state, unfilled=())
        before, after, removed = amendments.amend(old, state, layout, announce=announce)
        found = [drift(before, after, by_trigger=by_trigger), republished(old, state)]
        if rewriter is not None:
            found.append(rewritten_key(layout, rewriter))
        worst = widest(found) if old.schema.partitions or not is_empty(layout.schema) else None
        # A truncate record will take the removed rows away too.
        self.store.put(state, "altered" if visible else "refreshed", () if worst and worst.reset else removed)
        if worst and (worst.reset or not (by_trigger and is_empty(layout.schema))):
            self.repairs.mark_incomplete(layout.table, worst)
        self.repairs.fill_next(layout.table)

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
