"""The JSON in a catalog record's `state` field.

The models below are the stored format. Their field names and defaults never change, because a field that has its
default is not written. A new field needs a default that is right for every record written before it.
"""

from pydantic import BaseModel

from bridge.kafka.stored_schema import StoredSchema, load_schema, store_schema
from bridge.tables.delivery import Delivery
from bridge.tables.lifecycle import Status
from bridge.tables.state import Fill, OutputState, SnapshotProgress, TableState, Topic, Unmended

# The first release does not keep `unwritten` true. After a rollback, this ending of the fingerprint makes it write
# the state again, and so drop that field, before it publishes a row of the table.
_STALE = "+"


class _Topic(BaseModel):
    name: str
    id: str
    partitions: int


class _Refill(BaseModel):
    reason: str
    wanted: bool = True
    reset: bool = False
    first: bool = False
    where: str | None = None
    cursor: tuple[str, ...] | None = None
    revisit: tuple[tuple[str, ...], ...] = ()
    rows_done: int = 0
    rows_estimated: int = 0
    key_order: str = ""
    waits_for: tuple[str, ...] = ()
    only_revisit: bool = False
    partitions: tuple[int, ...] = ()
    outputs: tuple[str, ...] = ()


class _Output(BaseModel):
    name: str
    topic: _Topic | None
    format: str
    key_fingerprint: str = ""
    has_key: bool = True
    retired: bool = False


class _Unmended(BaseModel):
    since_lsn: int
    count: int
    keys: tuple[tuple[str, ...], ...] | None
    reset: bool


class _State(BaseModel):
    shape: StoredSchema
    topic: _Topic | None = None
    key_schema_id: int | None = None
    value_schema_id: int | None = None
    schema_fingerprint: str = ""
    columns: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    hash_key_fingerprint: str = ""
    message_key: tuple[str, ...] = ()
    defaults: tuple[tuple[int, str], ...] = ()
    unwritten: tuple[int, ...] = ()
    refusal: str | None = None
    dropped: bool = False
    refill: _Refill | None = None
    # With `refusal`, so that a release which knows no such tables takes it for a refused one.
    set_aside: bool = False
    failed_under: str = ""
    unmended: _Unmended | None = None
    # Id, memberships, file node, TOAST table and definition. Bare, because a table may have thousands.
    deliveries: tuple[tuple[int, tuple[str, ...], int, int, str], ...] = ()
    event_triggers: str = ""
    # See `catalog_pages`.
    pages: int = 0
    lead: str = "main"
    others: tuple[_Output, ...] = ()
    # Each output's name, and whether its snapshot starts with a truncate record.
    unfilled: tuple[tuple[str, bool], ...] = ()


def encode_state(state: TableState) -> str:
    stored = _State(
        shape=store_schema(state.schema),
        topic=_store_topic(state.topic),
        key_schema_id=state.key_schema_id,
        value_schema_id=state.value_schema_id,
        schema_fingerprint=state.schema_fingerprint + (_STALE if state.unwritten else ""),
        columns=state.columns,
        hashed=state.hashed,
        hash_key_fingerprint=state.hash_key_fingerprint,
        message_key=state.message_key,
        defaults=state.defaults,
        unwritten=tuple(sorted(state.unwritten)),
        refusal=state.reason if state.status in (Status.REFUSED, Status.SET_ASIDE) else None,
        dropped=state.dropped,
        refill=_store_refill(state),
        set_aside=state.status is Status.SET_ASIDE,
        failed_under=state.failed_under,
        unmended=_store_unmended(state.unmended) if state.unmended else None,
        deliveries=tuple(
            (one.id, one.memberships, one.filenode, one.toast_id, one.definition) for one in state.deliveries
        ),
        event_triggers=state.event_triggers,
        pages=state.pages,
        lead=state.lead,
        others=tuple(map(_store_output, state.others)),
        unfilled=state.unfilled,
    )
    return stored.model_dump_json(exclude_defaults=True, by_alias=True)


def decode_state(text: str) -> TableState:
    stored = _State.model_validate_json(text)
    return TableState(
        schema=load_schema(stored.shape),
        topic=_load_topic(stored.topic),
        key_schema_id=stored.key_schema_id,
        value_schema_id=stored.value_schema_id,
        schema_fingerprint=stored.schema_fingerprint.removesuffix(_STALE),
        columns=stored.columns,
        hashed=stored.hashed,
        hash_key_fingerprint=stored.hash_key_fingerprint,
        message_key=stored.message_key,
        defaults=stored.defaults,
        unwritten=frozenset(stored.unwritten),
        status=_load_status(stored),
        reason=stored.refusal or (stored.refill.reason if stored.refill else ""),
        progress=_load_progress(stored.refill) if stored.refill else SnapshotProgress(),
        failed_under=stored.failed_under,
        unmended=_load_unmended(stored.unmended) if stored.unmended else None,
        deliveries=tuple(Delivery(*one) for one in stored.deliveries),
        event_triggers=stored.event_triggers,
        pages=stored.pages,
        lead=stored.lead,
        others=tuple(map(_load_output, stored.others)),
        unfilled=tuple(Fill(*fill) for fill in stored.unfilled),
    )


def _store_topic(topic: Topic | None) -> _Topic | None:
    return _Topic(name=topic.name, id=topic.id, partitions=topic.partitions) if topic else None


def _load_topic(stored: _Topic | None) -> Topic | None:
    return Topic(stored.name, stored.id, stored.partitions) if stored else None


def _store_output(output: OutputState) -> _Output:
    return _Output(
        name=output.name,
        topic=_store_topic(output.topic),
        format=output.format,
        key_fingerprint=output.key_fingerprint,
        has_key=output.has_key,
        retired=output.retired,
    )


def _load_output(stored: _Output) -> OutputState:
    return OutputState(
        stored.name,
        _load_topic(stored.topic),
        stored.format,
        stored.key_fingerprint,
        stored.has_key,
        stored.retired,
    )


def _store_refill(state: TableState) -> _Refill | None:
    if not state.captured or state.status is Status.STREAMING:
        return None
    progress = state.progress
    return _Refill(
        reason=state.reason,
        wanted=state.wants_snapshot,
        reset=progress.reset,
        first=state.status is Status.FIRST_SNAPSHOT,
        where=progress.where,
        partitions=progress.partitions,
        outputs=progress.outputs,
        cursor=progress.cursor,
        key_order=progress.key_order,
        waits_for=progress.waits_for,
        revisit=progress.revisit,
        only_revisit=progress.only_revisit,
        rows_done=progress.rows_done,
        rows_estimated=progress.rows_estimated,
    )


def _load_status(stored: _State) -> Status:
    if stored.dropped:
        return Status.DROPPED
    if stored.refusal is not None:
        return Status.SET_ASIDE if stored.set_aside else Status.REFUSED
    if stored.refill is None:
        return Status.STREAMING
    if stored.refill.first:
        return Status.FIRST_SNAPSHOT
    return Status.SNAPSHOT if stored.refill.wanted else Status.INCOMPLETE


def _load_progress(stored: _Refill) -> SnapshotProgress:
    return SnapshotProgress(
        reset=stored.reset,
        where=stored.where,
        partitions=stored.partitions,
        outputs=stored.outputs,
        cursor=stored.cursor,
        key_order=stored.key_order,
        waits_for=stored.waits_for,
        revisit=stored.revisit,
        only_revisit=stored.only_revisit,
        rows_done=stored.rows_done,
        rows_estimated=stored.rows_estimated,
    )


def _store_unmended(unmended: Unmended) -> _Unmended:
    return _Unmended(
        since_lsn=unmended.since_lsn, count=unmended.count, keys=unmended.keys, reset=unmended.reset
    )


def _load_unmended(stored: _Unmended) -> Unmended:
    return Unmended(since_lsn=stored.since_lsn, count=stored.count, keys=stored.keys, reset=stored.reset)
