"""Every start and every retry: fence, read what Kafka holds, set up if need be, and stream from the checkpoint."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from bridge.config import Config
from bridge.errors import ConfigError, GapError
from bridge.events import PluginName
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, Lead
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.first_events import publish_waiting_events
from bridge.pipeline.loop import Pipeline
from bridge.pipeline.ports import Database, NewSlot, StateStore, StoredState
from bridge.pipeline.replay_check import ReplayCheck
from bridge.pipeline.router import allows_binary
from bridge.pipeline.workspace import Workspace
from bridge.tables.error_policy import Hold
from bridge.tables.first_states import begin_anew
from bridge.tables.outputs import lead_output
from bridge.tables.schema import TableName
from bridge.tables.state import TableState


@dataclass(frozen=True)
class Started:
    pipeline: Pipeline
    commit_writer: CommitWriter
    binary: bool


def recover(config: Config, store: StateStore, server: recovery.Server, *, trusting: bool) -> StoredState:
    """Shuts out every earlier instance, then reads its state. Unless `trusting`, that is about to be replaced."""
    # A bridge of the same name on another database is refused before it can fence the rightful one.
    earlier = store.checkpoint(fenced=False) if trusting else None
    if earlier and earlier.phase == "streaming":
        recovery.check_origin(earlier, server)
    store.fence()
    stored = StoredState(store.checkpoint(fenced=True), store.tables())
    if trusting and (checkpoint := stored.streaming) and len(stored.tables) != checkpoint.table_count:
        raise GapError(
            f"{formats.catalog_topic(config.name)} describes {len(stored.tables)} tables, "
            f"and the checkpoint counts {checkpoint.table_count}.",
            "The topic was deleted or lost records. Run `walbridge rebuild`.",
        )
    return stored


def set_up(config: Config, database: Database, stored: StoredState, *, rebuild: bool = False) -> StoredState:
    """Starts a history on a new slot. After a crash it can be done again: only its last commit says `streaming`."""
    if stored.checkpoint is None and not rebuild:
        recovery.check_unused(database.find_slot(), formats.commits_topic(config.name))
    slot = database.prepare_slot(stored)
    _check_messages_are_sent(config, slot.plugin.name)
    slot.ports.topics.ensure_own()
    workspace = Workspace(
        config,
        slot.ports,
        _preparing(config, database, stored, slot),
        stored.tables,
        database.server_encoding,
        {},
    )
    commit_writer, tables = workspace.commit_writer, workspace.tables
    # Written before the slot is made, so that a slot with no checkpoint always means lost history.
    topics = list({topic.name: None for state in stored.tables.values() for topic in state.topics})
    commit_writer.commit(commit_writer.checkpoint, [], topics)

    fill = rebuild or (config.snapshot.mode == "initial" and not slot.is_handover)
    # After an earlier history, an outbox's rows may all have been published.
    reads_outboxes = (
        fill
        and not rebuild
        and not stored.tables
        and any(one.shape == "outbox" for one in config.all_outputs)
    )
    # The brokers make them while PostgreSQL enrols the tables.
    workspace.schemas.order_topics(
        [one for table in slot.tables for one in workspace.schemas.topics_of(table)]
    )
    start, schemas, audit = slot.create(keep_export=reads_outboxes)
    workspace.position.start_at(start)
    begin_anew(tables.store, tables.selection, workspace.schemas, schemas, audit, fill=fill)
    if reads_outboxes:
        publish_waiting_events(workspace, slot.plugin.name, start)
    checkpoint = replace(
        commit_writer.checkpoint, phase="streaming", end_lsn=start, table_count=len(tables.states)
    )
    workspace.commit(checkpoint)
    return StoredState(commit_writer.checkpoint, tables.states)


def start(
    config: Config,
    database: Database,
    stored: StoredState,
    run_id: str,
    holds: Mapping[TableName, Hold],
    *,
    text_only: bool,
) -> Started:
    """Checks that the server continues the stored history, and streams on from there."""
    checkpoint = stored.streaming
    if checkpoint is None:
        raise RuntimeError("the bridge has not been set up")
    _check_configuration(config, checkpoint)
    slot = database.find_slot()
    server = database.identify()
    replay = recovery.resume(checkpoint, server, slot)
    start_lsn = recovery.start_position(checkpoint, slot)

    ports = database.resume(checkpoint)
    ports.topics.ensure_own()
    checkpoint = replace(checkpoint, timeline=server.timeline, lead=_lead(config))
    workspace = Workspace(config, ports, checkpoint, stored.tables, database.server_encoding, holds)
    _check_tables(workspace, holds)

    binary = _takes_binary(config, stored.tables.values()) and not text_only
    stream = database.stream(start_lsn, binary=binary)
    replay_check = (
        ReplayCheck(checkpoint.end_lsn, replay) if replay or start_lsn < checkpoint.end_lsn else None
    )
    return Started(Pipeline(config, workspace, stream, replay_check, run_id), workspace.commit_writer, binary)


def _check_tables(workspace: Workspace, holds: Mapping[TableName, Hold]) -> None:
    ports, tables, schemas = workspace.ports, workspace.tables, workspace.schemas
    wanted = [
        state for name, state in tables.states.items() if state.captured and tables.selection.wants(name)
    ]
    for state, topic in ports.topics.deleted(wanted):
        # An output that was removed, or given another topic, may lose its old one.
        if topic in schemas.topics_of(state.table):
            tables.isolation.set_aside_or_raise(state, recovery.topic_deleted(state, topic))
    for name, hold in holds.items():
        if (known := tables.states.get(name)) and known.captured and tables.isolation.is_held(name):
            tables.isolation.put_on_hold(known, hold)
    tables.apply_configuration()


def _preparing(config: Config, database: Database, stored: StoredState, slot: NewSlot) -> Checkpoint:
    server = database.identify()
    return Checkpoint(
        sequence=stored.checkpoint.sequence if stored.checkpoint else 0,
        phase="preparing",
        bridge_id=slot.bridge_id,
        plugin=slot.plugin.name,
        profile=config.format.profile,
        system_id=server.system_id,
        database=server.database,
        timeline=server.timeline,
        end_lsn=0,
        table_count=len(stored.tables),
        lead=_lead(config),
    )


def _lead(config: Config) -> Lead | None:
    output = lead_output(config)
    if output is None:
        return Lead("", "")
    return None if output is config.format else Lead(output.name, output.profile)


def _check_messages_are_sent(config: Config, plugin: PluginName) -> None:
    waiting = next((one.name for one in config.all_outputs if one.outbox.message_prefixes), None)
    if waiting and plugin == "pglogical":
        raise ConfigError(
            f"The output {waiting} takes logical messages, and pglogical does not send them.",
            'Use an outbox table, or set postgres.plugin = "pgoutput" (with `walbridge rebuild`, once set up).',
        )


def _check_configuration(config: Config, checkpoint: Checkpoint) -> None:
    _check_messages_are_sent(config, checkpoint.plugin)
    for key, wanted, actual in (
        ("postgres.plugin", config.postgres.plugin, checkpoint.plugin),
        ("format.profile", config.format.profile, checkpoint.profile),
    ):
        if wanted not in ("auto", actual):
            raise ConfigError(
                f"{key} is {wanted}, but this bridge was started with {actual}.",
                "Set it back, or run `walbridge rebuild` to start afresh with the new one.",
            )


def _takes_binary(config: Config, states: Collection[TableState]) -> bool:
    if config.postgres.values != "auto":
        return config.postgres.values == "binary"
    return all(allows_binary(state.schema) for state in states if state.captured)
