"""Applies what the event trigger reports, and gathers the reports that follow one another in a transaction.

So a thousand new partitions are one change to their table, and a table that is made only to be attached never
gets a topic. Nothing is gathered that could hide a gap: only new tables, and one change to each known partition.
"""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from bridge.pipeline.router import Router
from bridge.postgres.protocol import control_messages as messages
from bridge.tables.drift import Drift, keeps_values
from bridge.tables.indirect_ddl import with_namespace, with_types
from bridge.tables.partitions import with_partitions
from bridge.tables.schema import Partition, TableSchema
from bridge.tables.state import TableState
from bridge.tables.tracker import UNDESCRIBED, TableTracker

log = logging.getLogger(__name__)


@dataclass
class _Draft:
    """A table as the gathered reports leave it."""

    schema: TableSchema
    partitions: dict[int, Partition]
    is_new: bool
    # Partitions that the tracker knows, and that a gathered report has changed or removed.
    touched: set[int] = field(default_factory=set)


class SchemaReports:
    """Call `finish` before any other event of the stream, while `are_waiting`."""

    def __init__(self, tables: TableTracker, router: Router, *, stream_has_types: bool) -> None:
        self._tables = tables
        self._router = router
        self._stream_has_types = stream_has_types
        self._drafts: dict[int, _Draft] = {}
        # For the partitions that only a draft has, the id of that draft.
        self._drafted_under: dict[int, int] = {}

    @property
    def are_waiting(self) -> bool:
        return bool(self._drafts)

    def take(self, report: messages.Report) -> None:
        match report:
            case messages.SchemaReport(schema, by_trigger=True, locked=True) if self._is_new(schema):
                self._discard(schema.id)
                self._drafts[schema.id] = _Draft(schema, {}, is_new=True)
                self._add_partitions(schema.id, schema.partitions)
            case messages.PartitionsReport(root, partitions):
                self._add_partitions(root, partitions)
            case messages.Detached(root, ids):
                self._remove_partitions([one for one in ids if self._root_of(one) == root])
            case messages.Dropped(ids):
                self._drop(ids)
            case messages.SchemaReport(schema):
                for part in schema.partitions if schema.partitioned else ():
                    if (former := self._drafted_under.get(part.id)) and self._drafts[former].is_new:
                        self._discard(former)
                self.finish()
                self._apply(report)
            case _:
                self.finish()
                self._apply(report)

    def finish(self) -> None:
        drafts, self._drafts, self._drafted_under = self._drafts, {}, {}
        for draft in drafts.values():
            schema = with_partitions(draft.schema, draft.partitions.values())
            self._router.on_schema_report(schema, by_trigger=True)

    def _apply(self, report: messages.Report) -> None:
        tables = self._tables
        match report:
            case messages.SchemaReport(schema, locked=False):
                tables.accept_if_current(schema)
            case messages.SchemaReport(schema, by_trigger, unlocked=unlocked):
                self._router.on_schema_report(self._keeping(schema, set(unlocked)), by_trigger=by_trigger)
            case messages.TypesAltered(types):
                for state in filter(_is_described, list(tables.states.values())):
                    if (schema := with_types(state.schema, types)) is not state.schema:
                        self._retype(state.schema, schema)
            case messages.NamespaceAltered(name, ids):
                owners = {state.table: state for state in filter(None, map(tables.owner_of, sorted(ids)))}
                for state in filter(_is_described, owners.values()):
                    tables.accept(with_namespace(state.schema, name, ids), by_trigger=True)
            case messages.Unknown(relation_id):
                tables.lose_track(relation_id)
            case messages.Unreadable(relation_id):
                log.warning("a control message cannot be used", extra={"relation": relation_id})
                if relation_id is not None:
                    tables.lose_track(relation_id)
                elif not self._stream_has_types:
                    # It may have told of any table's new types, and nothing else would.
                    for state in list(tables.states.values()):
                        tables.lose_track(state.schema.id)

    def _retype(self, old: TableSchema, new: TableSchema) -> None:
        self._router.accept(new, by_trigger=True)
        pairs = zip(old.columns, new.columns, strict=True)
        if not new.partitions and not all(keeps_values(one.type, other.type) for one, other in pairs):
            # It only looks empty. ALTER TYPE locks no table, so an open transaction may have a partition with rows.
            self._tables.repairs.mark_incomplete(new.table, Drift("a type that it uses was altered"))

    def _keeping(self, schema: TableSchema, unlocked: set[int]) -> TableSchema:
        """The reported schema, but with what is already known of the partitions that the statement left alone."""
        state = self._tables.owner_of(schema.id)
        if not (unlocked and state and _is_described(state)):
            return schema
        known = {part.id: part for part in state.schema.partitions if part.id in unlocked}
        return replace(schema, partitions=tuple(known.get(part.id, part) for part in schema.partitions))

    def _is_new(self, schema: TableSchema) -> bool:
        ids = (schema.id, *(part.id for part in schema.partitions))
        return not any(map(self._tables.owner_of, ids))

    def _root_of(self, relation_id: int) -> int | None:
        if relation_id in self._drafted_under:
            return self._drafted_under[relation_id]
        owner = self._tables.owner_of(relation_id)
        return owner.schema.id if owner else None

    def _draft(self, root: int, touching: Collection[int]) -> _Draft | None:
        """None for a table that is not followed."""
        if root in self._drafts and not self._drafts[root].touched.isdisjoint(touching):
            self.finish()
        if root not in self._drafts:
            state = self._tables.owner_of(root)
            if state is None or state.schema.id != root or not _is_described(state):
                return None
            partitions = {part.id: part for part in state.schema.partitions}
            self._drafts[root] = _Draft(state.schema, partitions, is_new=False)
        draft = self._drafts[root]
        draft.touched.update(
            one for one in touching if one in draft.partitions and one not in self._drafted_under
        )
        return draft

    def _add_partitions(self, root: int, partitions: Collection[Partition]) -> None:
        for part in partitions:
            if (former := self._root_of(part.id)) not in (None, root):
                self._release(part.id, former, root)
        if draft := self._draft(root, [part.id for part in partitions]):
            for part in partitions:
                if part.id not in draft.partitions:
                    self._drafted_under[part.id] = root
                draft.partitions[part.id] = part

    def _release(self, relation_id: int, former: int | None, root: int) -> None:
        """The relation is being attached to `root`. It was a table of its own, or has just left another."""
        if former in self._drafts and self._drafts[former].is_new:
            self._discard(former)
            return
        self.finish()
        if self._tables.owner_of(root) is None:
            # Otherwise the tracker drops it when it takes the root's new schema.
            self._tables.forget(relation_id, maybe_attached=True)

    def _remove_partitions(self, ids: Collection[int]) -> None:
        for one in ids:
            root = self._root_of(one)
            if root is not None and (draft := self._draft(root, [one])):
                draft.partitions.pop(one, None)
                self._drafted_under.pop(one, None)

    def _drop(self, ids: Collection[int]) -> None:
        for one in ids:
            if one in self._drafts:
                self._discard(one)
            if (owner := self._tables.owner_of(one)) and owner.schema.id == one:
                self.finish()
                self._tables.forget(one, maybe_attached=False)
        self._remove_partitions(ids)

    def _discard(self, root: int) -> None:
        if draft := self._drafts.pop(root, None):
            for one in draft.partitions:
                self._drafted_under.pop(one, None)


def _is_described(state: TableState) -> bool:
    """Whether its schema is current, so that a report of one part of it can be applied."""
    return not state.dropped and state.refusal != UNDESCRIBED
