"""The tables' states at the start of a new slot."""

from collections.abc import Collection
from dataclasses import replace

from bridge.tables import amendments
from bridge.tables.delivery import Audit
from bridge.tables.lifecycle import Status
from bridge.tables.ports import Destinations
from bridge.tables.repairs import events_lost
from bridge.tables.schema import TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import SnapshotProgress, TableState
from bridge.tables.store import TableStore


def begin_anew(
    store: TableStore,
    selection: Selection,
    destinations: Destinations,
    schemas: Collection[TableSchema],
    audit: Audit | None,
    *,
    fill: bool,
) -> None:
    """Takes the schemas at a new slot's start. Nothing known from before that is trusted."""
    earlier = {name for name, state in store.states.items() if state.topic or state.others}
    for name in sorted(store.states.keys() - {schema.table for schema in schemas}):
        store.drop(name)
        store.put(_forgotten(store.states[name]), "refreshed")
    empty = {schema.id: amendments.empty_partitions(schema) for schema in schemas}
    refusals = {schema.id: selection.refusal(schema) for schema in schemas}
    layouts = [
        destinations.layout(selection.lasting(schema)) for schema in schemas if not refusals[schema.id]
    ]
    destinations.order_topics([topic for layout in layouts for topic in destinations.topics_of(layout.table)])
    for schema in schemas:
        if refusal := refusals[schema.id]:
            _refuse_anew(store, selection, destinations, selection.lasting(schema), refusal)
    known = (_forgotten(store.states.get(layout.table, TableState(layout.schema))) for layout in layouts)
    deliveries = {one.id: one for one in audit.relations} if audit else {}
    for state in destinations.settle_all(zip(known, layouts, strict=True)):
        name = state.table
        if not selection.outputs.takes_snapshots(name):
            if name in earlier and selection.outputs.is_outbox(name):
                why = events_lost(name, "it was given a new slot")
                state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress())
            else:
                state = state.becoming(Status.STREAMING)
        elif (fill or name in earlier) and not selection.skips_first_snapshot(name):
            progress = SnapshotProgress(reset=name in earlier or destinations.has_records(name))
            state = state.becoming(Status.FIRST_SNAPSHOT, "the first snapshot is not done", progress)
        elif name in earlier:
            why = "changes were lost with the earlier slot"
            state = state.becoming(Status.INCOMPLETE, why, SnapshotProgress(reset=True))
        else:
            state = state.becoming(Status.STREAMING)
        state = replace(
            state,
            unwritten=empty[state.schema.id],
            unfilled=(),
            deliveries=tuple(
                deliveries[part.id] for part in state.schema.partitions if part.id in deliveries
            ),
            event_triggers=audit.event_triggers if audit else "",
        )
        store.put(state, "added", is_audited=audit is not None)


def _forgotten(state: TableState) -> TableState:
    """Its topics may be made again, and its outputs may change their formats."""
    return replace(state, topic=None, schema_fingerprint="", others=(), unfilled=())


def _refuse_anew(
    store: TableStore, selection: Selection, destinations: Destinations, schema: TableSchema, refusal: str
) -> None:
    """Its topic may hold earlier rows: it is listed as incomplete, and truncated once the table is captured."""
    known = store.states.get(schema.table, TableState(schema))
    destinations.ensure_topics([topic.name for topic in known.topics])
    known = known.with_topics(lambda _, topic: destinations.topic_today(topic.name))
    state = replace(known, schema=selection.lasting(schema), schema_fingerprint="")
    store.put(state.becoming(Status.REFUSED, refusal), "refused")
