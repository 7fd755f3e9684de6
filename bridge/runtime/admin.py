"""What the commands other than `run` do to a bridge."""

from contextlib import closing
from dataclasses import replace

from bridge.config import Config
from bridge.errors import SetupError
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.state import read_state
from bridge.pipeline import recovery, startup
from bridge.pipeline.commit_writer import CommitWriter
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, connect
from bridge.postgres.installation import (
    check_publication_is_ours,
    choose_plugin,
    may_use_trigger,
    settle_publication,
)
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.stream import identify
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.allocator import collect_garbage_less_often
from bridge.runtime.connections import open_connections
from bridge.runtime.database import LeaderDatabase
from bridge.runtime.hooks import load_hooks
from bridge.runtime.prepare import Handover
from bridge.runtime.process import ProcessState
from bridge.tables.lifecycle import Status
from bridge.tables.lookup import choose
from bridge.tables.schema import TableName
from bridge.tables.state import TableState


def initialize(config: Config, handover: Handover | None = None) -> bool:
    """False if it had been done before. A running bridge is left undisturbed."""
    collect_garbage_less_often()
    load_hooks(config)
    with closing(connect(config)) as connection:
        slots.check_wal_level(connection)
        checkpoint, _ = read_state(config)
        if checkpoint and checkpoint.phase == "streaming":
            _check_prepared(settle_publication(connection, config), connection, checkpoint)
            return False
    with open_connections(config, ProcessState(), "give way") as connections:
        if connections.stored.streaming:
            return False
        startup.set_up(connections.config, LeaderDatabase(connections, handover), connections.stored)
    return True


def rebuild(config: Config) -> None:
    collect_garbage_less_often()
    with open_connections(config, ProcessState(), "give way", trusting=False) as connections:
        startup.set_up(connections.config, LeaderDatabase(connections), connections.stored, rebuild=True)


def drop(config: Config) -> None:
    with open_connections(config, ProcessState(), "give way", trusting=False) as connections:
        config, checkpoint = connections.config, connections.stored.checkpoint
        plugin = PLUGINS[checkpoint.plugin] if checkpoint else choose_plugin(connections.control, config)
        capture = Capture(SystemCatalog(connections.control, config, plugin), config, "")
        if checkpoint is None and not config.slot.startswith("walbridge_"):
            _check_nothing_foreign(connections.control, capture)
        slots.drop_slot(connections.control, config.slot)
        capture.remove()
        if checkpoint and checkpoint.is_of(connections.server.system_id, connections.server.database):
            # So that a later `init` starts afresh, where it would otherwise report a lost slot.
            CommitWriter(config.name, connections.ports(capture), checkpoint).commit(
                replace(checkpoint, phase="dropped"), [], []
            )


def _check_nothing_foreign(connection: Connection, capture: Capture) -> None:
    """Neither a checkpoint nor their names say that the slot and the publications are the bridge's."""
    slot = capture.config.slot
    if slots.find_slot(connection, slot):
        raise SetupError(
            f"Kafka has no record that the bridge {capture.config.name} made the slot {slot}, so it was left alone.",
            f"If no other program reads it, run SELECT pg_drop_replication_slot('{slot}'); and then "
            "`walbridge drop --yes`.",
        )
    if not capture.config.postgres.publication and capture.catalog.plugin.uses_pg_publication:
        check_publication_is_ours(connection, capture.catalog.publications)


def matching_tables(states: dict[TableName, TableState], patterns: list[str]) -> list[TableState]:
    """The tables that a command's arguments name, among those that are captured or set aside."""
    known = [name for name, state in states.items() if state.captured or state.status is Status.SET_ASIDE]
    return [states[name] for name in choose(patterns, known)]


def prepared_state(config: Config) -> tuple[Checkpoint, dict[TableName, TableState]]:
    checkpoint, states = read_state(config)
    if checkpoint is None or checkpoint.phase != "streaming":
        raise SetupError(
            f"The bridge {config.name} has not been set up.", "Run `walbridge init` or `walbridge run`."
        )
    return checkpoint, states


def _check_prepared(config: Config, connection: Connection, checkpoint: Checkpoint) -> None:
    with closing(connect(config, replication="database")) as replication:
        recovery.check_origin(checkpoint, identify(replication))
    if slots.find_slot(connection, config.slot) is None:
        raise recovery.gap("The replication slot is gone")
    plugin = PLUGINS[checkpoint.plugin]
    # A bridge that was set up with no trigger stays without one.
    if not plugin.sends_types or may_use_trigger(connection):
        Capture(SystemCatalog(connection, config, plugin), config, checkpoint.bridge_id).install()
