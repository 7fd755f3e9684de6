"""Gives each relation of the stream its route, in the schema that its rows were written in."""

from collections import deque
from collections.abc import Collection
from dataclasses import replace

from bridge.errors import GapError, ProtocolError, TextValuesNeeded
from bridge.events import Relation
from bridge.pipeline.schema_manager import SchemaManager
from bridge.postgres.plugins import Plugin
from bridge.records.routes import Route
from bridge.records.transcoder import Transcoder
from bridge.records.types.columns import has_binary
from bridge.tables import partition_rows
from bridge.tables.comparing import relation_ids
from bridge.tables.drift import Drift
from bridge.tables.lifecycle import PUBLISHED, Status
from bridge.tables.partitions import has_children, has_lent_identity
from bridge.tables.ports import Definitions
from bridge.tables.relations import derive, describes, identifies, inherited, with_leaf
from bridge.tables.schema import TableSchema, quote
from bridge.tables.state import TableState
from bridge.tables.store import Transition
from bridge.tables.tracker import TableTracker


def allows_binary(schema: TableSchema) -> bool:
    return all(has_binary(column.type) for column in schema.columns if column.streamed)


class Router:
    """A relation is bound in the transcoder at its first row, and unbound when it or its table changes."""

    def __init__(
        self,
        plugin: Plugin,
        definitions: Definitions,
        tables: TableTracker,
        schemas: SchemaManager,
        transcoder: Transcoder,
        *,
        binary: bool,
    ) -> None:
        self._plugin = plugin
        self._definitions = definitions
        self._tables = tables
        self._schemas = schemas
        self._transcoder = transcoder
        self._binary = binary
        self._relations: dict[int, Relation] = {}
        # Relation messages that are newer than the last schema report about their table.
        self._unchecked: set[int] = set()
        self._routes: dict[int, Route] = {}
        # Relation messages that no change has followed yet.
        self._latest: deque[Relation] = deque(maxlen=2)

    def relation(self, relation_id: int) -> Relation:
        if relation_id not in self._relations:
            raise ProtocolError(f"A change names the relation {relation_id}, which was never described.")
        return self._relations[relation_id]

    def route(self, relation_id: int) -> Route | None:
        return self._routes.get(relation_id)

    def on_relation(self, relation: Relation) -> None:
        self._relations[relation.id] = relation
        self._unchecked.add(relation.id)
        self._latest.append(relation)
        self._unbind([relation.id])

    def on_schema_report(self, schema: TableSchema, *, by_trigger: bool) -> None:
        self._unchecked -= relation_ids(schema)
        self.accept(schema, by_trigger=by_trigger)

    def on_transition(self, transition: Transition) -> None:
        old, new = transition.old, transition.new
        if old is None or not _routes_alike(old, new):
            self._unbind(relation_ids(new.schema) | (relation_ids(old.schema) if old else set()))

    def bind(self, relation: Relation) -> None:
        route = None
        # Before a partition's first row under its root's name, pgoutput describes the root and then the partition.
        leaf = self._latest[1] if len(self._latest) == 2 and self._latest[0] is relation else None
        state = self.published_table(relation)
        if state and leaf and state.schema.partitioned and state.schema.id == relation.id:
            self._meet_partition(state, leaf)
            state = self.published_table(relation)
        partition_rows.on_row(self._tables, relation.id)
        if state:
            columns = [column.name for column in relation.columns]
            route = replace(self._schemas.stream_route(state, columns), watched=_is_watched(state))
        if route and route.outputs:
            self._routes[relation.id] = route
        self._transcoder.bind(relation.id, route if route and route.outputs else None)

    def published_table(self, relation: Relation) -> TableState | None:
        """The table whose topic takes the relation's changes, if any does."""
        self._latest.clear()
        if self._plugin.sends_types and relation.id in self._unchecked:
            self._follow(relation)
        self._unchecked.discard(relation.id)
        state = self._tables.owner_of(relation.id)
        if state is None or not self._is_published(state):
            return None
        if not describes(state.schema, inherited(relation, state.schema)):
            raise GapError(
                f"{state.table} changed its columns unseen by the event trigger, "
                "so the types of its rows are unknown.",
                "Keep the walbridge event triggers enabled, and run `walbridge rebuild`.",
            )
        state = self._tables.settled(state.table)
        return state if state.captured else None

    def _is_published(self, state: TableState) -> bool:
        # No snapshot would bring an outbox's events.
        is_outbox = self._tables.selection.outputs.is_outbox(state.table)
        return state.captured if is_outbox else state.status in PUBLISHED

    def _meet_partition(self, state: TableState, leaf: Relation) -> None:
        """A row is about to come from this partition, which no look may have seen."""
        if self._tables.owner_of(leaf.id) is state:
            return
        self.accept(with_leaf(state.schema, leaf), by_trigger=False)
        if not state.deliveries:
            # No other partition's audit would show that the publication missed a delete before the next look.
            why = f"its first partition, {quote(leaf.name)}, came with rows"
            self._tables.repairs.mark_incomplete(state.table, Drift(why, reset=True))

    def _follow(self, relation: Relation) -> None:
        """Takes the table's schema from the message, where no report has announced it."""
        state = self._tables.owner_of(relation.id)
        if state and _agrees(state, relation):
            return
        if state and relation.identity == "f" and has_lent_identity(state.schema, relation.id):
            return
        today = self._definitions.schema_today(relation.id)
        if state is None and today:
            state = self._tables.owner_of(today.id)
        if state and today and today.id != state.schema.id:
            today = None
        # Only the parent can tell a child's own column from one that the parent has gained.
        relation = inherited(relation, today, state.schema if state else None)
        if state and has_children(state.schema) and _agrees(state, relation):
            return
        schema = derive(relation, state.schema if state else None, today, self._definitions.type_today)
        self.accept(schema, by_trigger=False)
        added = self._tables.owner_of(relation.id)
        # Someone else's publication brings new tables all the time. In ours, a stranger was detached from a root.
        has_a_past = state is not None or self._tables.selection.manages_publications
        goes_on = state and added and state.captured and state.table == added.table
        if has_a_past and added and added.wants_snapshot and not goes_on:
            # Its changes are published from here, but audited only from today. A delete between may be missing.
            self._tables.repairs.mark_incomplete(
                added.table, Drift("it changed between two looks", reset=True)
            )

    def accept(self, schema: TableSchema, *, by_trigger: bool) -> None:
        if self._binary and self._tables.selection.wants(schema.table) and not allows_binary(schema):
            raise TextValuesNeeded(f"{schema.table} has a column whose type has no binary decoder.")
        self._tables.accept(schema, by_trigger=by_trigger)

    def _unbind(self, relation_ids: Collection[int]) -> None:
        for relation_id in relation_ids:
            self._routes.pop(relation_id, None)
            self._transcoder.unbind(relation_id)


def _is_watched(state: TableState) -> bool:
    return state.status is Status.SNAPSHOT or state.unmended is not None


def _agrees(state: TableState, relation: Relation) -> bool:
    return state.captured and describes(state.schema, relation) and identifies(state.schema, relation)


def _routes_alike(old: TableState, new: TableState) -> bool:
    # A partition that is empty again is unbound, so that its next row is seen.
    old = replace(old, unwritten=old.unwritten & new.unwritten)
    same = replace(old, reason=new.reason, progress=new.progress, unmended=new.unmended) == new
    return same and _is_watched(old) == _is_watched(new) and old.progress.outputs == new.progress.outputs
