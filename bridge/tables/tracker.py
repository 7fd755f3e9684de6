"""The state of every table as the stream moves on, and what each change of schema means for its topic."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

from bridge.config import Config
from bridge.kafka.checkpoint import TableEvent
from bridge.pipeline.ports import Ports
from bridge.pipeline.schema_manager import SchemaManager
from bridge.records.transcoder import Transcoder
from bridge.records.types.codec import Options
from bridge.tables.comparing import outline, relation_ids, republished, structure
from bridge.tables.drift import Drift, drift, is_empty, rewritten_key
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import QUIET_CHANGES, SnapshotProgress, TableChange, TableState

log = logging.getLogger(__name__)

_LOG_LEVELS = {"refused": logging.ERROR, "incomplete": logging.WARNING}


class TableTracker:
    def __init__(
        self,
        config: Config,
        selection: Selection,
        options: Options,
        ports: Ports,
        states: dict[TableName, TableState],
    ) -> None:
        self.selection = selection
        self.contracts = SchemaManager(options, selection, ports, states.values())
        self.states: dict[TableName, TableState] = {}
        # Topics that do not add up to their tables, and tables that want a snapshot, oldest first.
        self.incomplete: dict[str, None] = {}
        self.to_fill: dict[TableName, None] = {}
        self.events: list[TableEvent] = []
        # The position of events outside a transaction.
        self.position = 0
        self.on_change: Callable[[TableState | None, TableState], None] = lambda old, new: None
        self._snapshot = config.snapshot
        self._ports = ports
        self._owners: dict[int, TableName] = {}
        self._transcoder: Transcoder | None = None
        self._truncate_key = b""
        # By table id, the transaction that has rewritten it. Only the schema that follows tells which columns.
        self._rewriters: dict[int, int] = {}
        for state in states.values():
            self._index(state)

    def attach(self, transcoder: Transcoder, truncate_key: bytes) -> None:
        self._transcoder = transcoder
        self._truncate_key = truncate_key

    def owner_of(self, relation_id: int) -> TableState | None:
        name = self._owners.get(relation_id)
        return None if name is None else self.states[name]

    def settled(self, name: TableName) -> TableState:
        """The state, with schemas that the registry is known to have."""
        state = self.states[name]
        if not self.contracts.is_settled(state):
            self.accept(state.schema, by_trigger=True)
        return self.states[name]

    def begin_anew(self, schemas: Collection[TableSchema], *, fill: bool) -> None:
        """Takes the schemas at a new slot's start. Nothing known from before that is trusted."""
        earlier = {name for name, state in self.states.items() if state.topic}
        for name in sorted(self.states.keys() - {schema.table for schema in schemas}):
            self._drop(name)
            self.put(replace(self.states[name], topic=None, schema_fingerprint=""), "refreshed")
        refusals = {schema.id: self.selection.refusal(schema) for schema in schemas}
        layouts = [
            self.contracts.layout(self.selection.lasting(schema))
            for schema in schemas
            if not refusals[schema.id]
        ]
        self._ports.topics.ensure([layout.topic for layout in layouts])
        for schema in schemas:
            if refusal := refusals[schema.id]:
                self._refuse_anew(self.selection.lasting(schema), refusal)
        for layout in layouts:
            name = layout.table
            known = self.states.get(name, TableState(layout.schema))
            state = self.contracts.settle(replace(known, topic=None, schema_fingerprint=""), layout)
            refill = None
            if (fill or name in earlier) and not self.selection.skips_first_snapshot(name):
                used = name in earlier or self._ports.topics.has_records(layout.topic)
                refill = SnapshotProgress("the first snapshot is not done", reset=used, first=True)
            elif name in earlier:
                refill = SnapshotProgress("changes were lost with the earlier slot", wanted=False, reset=True)
            self.put(replace(state, refill=refill, refusal=None, dropped=False), "added")

    def apply_configuration(self) -> None:
        for name, state in list(self.states.items()):
            if state.dropped:
                continue
            if not self.selection.wants(name):
                self._drop(name)
            elif state.captured and state != self.contracts.configured(
                state, self.contracts.layout(state.schema)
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
        old = self.states.get(schema.table) or TableState(schema, dropped=True)
        if refusal := self.selection.refusal(schema):
            state = replace(
                old,
                schema=self.selection.lasting(schema),
                refusal=refusal,
                dropped=False,
                refill=None,
            )
            if state != old:
                self.put(state, "refreshed" if refusal == old.refusal else "refused")
        elif old.captured and old.schema.id == schema.id:
            self._alter(old, self.contracts.layout(schema), by_trigger)
        else:
            self._add(old, self.contracts.layout(schema), by_trigger)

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
            why = "it was altered in a transaction with an outdated snapshot, and waits for the next look"
            self.put(replace(state, refusal=why, refill=None), "refused")

    def rewritten(self, relation_id: int, xid: int) -> None:
        if state := self.owner_of(relation_id):
            self._rewriters[state.schema.id] = xid
            self.mark_incomplete(state.table, Drift("it was rewritten"))

    def mark_incomplete(self, name: TableName, found: Drift) -> None:
        self.want_snapshot(
            name, SnapshotProgress(found.reason, wanted=self._snapshot.repair, reset=found.reset)
        )

    def want_snapshot(self, name: TableName, refill: SnapshotProgress) -> None:
        state = self.states.get(name)
        if state is None or not state.captured:
            return
        if not state.schema.key:
            # Without a key no row replaces another, so only the whole table can be read again.
            refill = replace(refill, reset=True, where=None)
        if under_way := state.refill:
            if under_way.first:
                return
            refill = replace(
                refill,
                wanted=refill.wanted or under_way.wanted,
                reset=refill.reset or under_way.reset,
                where=refill.where if refill.where == under_way.where else None,
            )
        self.put(replace(state, refill=refill), "incomplete")

    def truncate(self, name: TableName, lsn: int) -> None:
        state = self.settled(name)
        if self._transcoder is None or state.topic is None:
            raise RuntimeError(f"{name} cannot be truncated before the stream starts")
        facts = self._ports.topics.facts(state.topic.name)
        key = self._truncate_key if facts.compacted else None
        now = int(self._ports.clock.time() * 1e6)
        plan = self.contracts.plan(state, state.columns)
        self._transcoder.write_truncate(plan, lsn, facts.topic.partitions, key, now)
        if facts.topic != state.topic:
            # No earlier record counts any more, so keys may now spread over partitions that were added.
            self.put(replace(state, topic=facts.topic), "refreshed")

    def put(self, state: TableState, change: TableChange) -> None:
        old = self.states.get(state.table)
        self._index(state)
        transaction = self._transcoder.transaction if self._transcoder else None
        order = self._transcoder.total_order if self._transcoder and transaction else 0
        event = TableEvent(change, state, transaction.commit_lsn if transaction else self.position, order)
        last = self.events[-1] if self.events else None
        if last and last.change in QUIET_CHANGES and last.state.table == state.table:
            self.events.pop()
        self.events.append(event)
        if change not in QUIET_CHANGES:
            why = {"why": state.incomplete} if state.incomplete else {}
            level = _LOG_LEVELS.get(change, logging.INFO)
            log.log(
                level,
                f"table {change.replace('_', ' ')}",
                extra={"table": str(state.table), **why},
            )
        self.on_change(old, state)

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
        if state.captured and state.refill and state.refill.wanted:
            self.to_fill[name] = None
        else:
            self.to_fill.pop(name, None)

    def _drop(self, name: TableName) -> None:
        if not self.states[name].dropped:
            self.put(replace(self.states[name], dropped=True, refusal=None, refill=None), "dropped")

    def _refuse_anew(self, schema: TableSchema, refusal: str) -> None:
        """Its topic may hold earlier rows: it is listed as incomplete, and truncated once the table is captured."""
        known = self.states.get(schema.table, TableState(schema))
        if known.topic:
            self._ports.topics.ensure([known.topic.name])
            known = replace(known, topic=self._ports.topics.facts(known.topic.name).topic)
        state = replace(
            known,
            schema=self.selection.lasting(schema),
            schema_fingerprint="",
            refusal=refusal,
            dropped=False,
            refill=None,
        )
        self.put(state, "refused")

    def _add(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        schema = layout.schema
        state = self.contracts.settle(old, replace(layout, schema=self.selection.lasting(schema)))
        refill = None
        if by_trigger and is_empty(schema):
            pass
        elif not self.selection.skips_first_snapshot(schema.table):
            wanted = self._snapshot.repair or self._snapshot.mode == "initial"
            refill = SnapshotProgress(
                "it had rows before it was captured", wanted=wanted, reset=not schema.key
            )
        elif old.value_schema_id is not None:
            refill = SnapshotProgress(
                "changes were missed while it was not captured", wanted=False, reset=True
            )
        self.put(replace(state, refill=refill, refusal=None, dropped=False), "added")
        if old.value_schema_id is not None:
            self.truncate(schema.table, 0)

    def _alter(self, old: TableState, layout: Layout, by_trigger: bool) -> None:
        state = self.contracts.settle(old, replace(layout, schema=self.selection.lasting(layout.schema)))
        if state == old:
            return
        rewriter = self._rewriters.pop(layout.schema.id, None)
        visible = state.schema_fingerprint != old.schema_fingerprint or outline(state) != outline(old)
        self.put(state, "altered" if visible else "refreshed")
        found = [drift(old.schema, layout, by_trigger=by_trigger), republished(old, state)]
        if rewriter is not None:
            found.append(rewritten_key(layout, rewriter))
        worst = max(filter(None, found), key=lambda one: one.reset, default=None)
        if worst and (worst.reset or not (by_trigger and is_empty(layout.schema))):
            self.mark_incomplete(layout.table, worst)

    def _check_still_hidden(self, schema: TableSchema) -> None:
        """Patterns go by name, so a rename or a detached partition could carry hidden values past them."""
        owner = self.owner_of(schema.id)
        earlier = (
            [owner] if owner else [state for state in self.states.values() if state.schema.id == schema.id]
        )
        for old in (state.schema for state in earlier):
            # A partition's columns have the names of its root's, but numbers of their own.
            columns = schema.columns if old.id == schema.id else old.columns
            self.selection.check_still_hidden(old, schema.table, {one.number: one.name for one in columns})
            self.selection.check_strangers(old, schema)
            for left in relation_ids(old) - relation_ids(schema) if old.id == schema.id else ():
                if detached := self._ports.source.schema_today(left):
                    self.selection.check_still_hidden(
                        old, detached.table, {one.number: one.name for one in old.columns}
                    )
