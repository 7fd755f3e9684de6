"""Carries a bridge over to the cluster that pg_upgrade has made of its own."""

from dataclasses import replace

from bridge.config import Config
from bridge.errors import SetupError
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import CommitWriter
from bridge.postgres import slots
from bridge.postgres.audit import Auditor
from bridge.postgres.capture import Capture
from bridge.postgres.errors import explained
from bridge.postgres.installation import may_use_trigger
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.connections import open_connections
from bridge.runtime.process import ProcessState
from bridge.tables.schema import quote
from bridge.tables.state import TableEvent, TableState


def accept_upgrade(config: Config) -> None:
    """pg_upgrade copies a slot only if it has nothing left to send, and the slot is never ahead of Kafka."""
    with open_connections(config, ProcessState(), "give way", trusting=False) as connections:
        config = connections.config
        checkpoint, server = connections.stored.streaming, connections.server
        if checkpoint is None:
            raise SetupError(f"The bridge {config.name} has not been set up.", "Leave out --upgraded.")
        plugin = PLUGINS[checkpoint.plugin]
        slot = slots.find_slot(connections.control, config.slot)
        upgraded = recovery.after_upgrade(checkpoint, server, slot, plugin.library)
        capture = Capture(SystemCatalog(connections.control, config, plugin), config, checkpoint.bridge_id)
        states = [state for state in connections.stored.tables.values() if state.captured]
        _check_same_tables(capture.catalog, states)

        if may_use_trigger(connections.control):
            capture.install()
        capture.resume()
        _send_generated_columns(capture)
        # Every row of the catalog has been written anew, so the audits start again from here.
        Auditor(capture).look((), upgraded.end_lsn)
        events = [
            TableEvent("refreshed", replace(state, deliveries=(), event_triggers=""), upgraded.end_lsn - 1, 0)
            for state in states
        ]
        incomplete = {
            topic for state in connections.stored.tables.values() for topic in state.incomplete_topics
        }
        CommitWriter(config.name, connections.ports(capture), checkpoint).commit(upgraded, events, incomplete)


def _check_same_tables(catalog: SystemCatalog, states: list[TableState]) -> None:
    """pg_upgrade keeps each table's id. A restored dump and a logical replica do not."""
    today = {seen.table: seen.id for seen in catalog.survey()}
    for state in states:
        if today.get(state.table) != state.schema.id:
            raise recovery.gap(
                f"{state.table} is not the table that was captured, as it would be after pg_upgrade"
            )


def _send_generated_columns(capture: Capture) -> None:
    """For publications that the bridge made itself. Those of the event trigger are refreshed with it."""
    if capture.by_trigger or capture.config.postgres.publication or not capture.sends_generated_columns:
        return
    with explained("altering the publication"):
        for name in capture.catalog.publications:
            statement = f"ALTER PUBLICATION {quote(name)} SET (publish_generated_columns = stored)"
            capture.catalog.connection.execute(statement)
