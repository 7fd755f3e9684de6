"""Starts a bridge's history: what is installed in the database, the slot, the topics and the first checkpoint."""

import logging
import secrets
from dataclasses import dataclass, replace

from bridge.errors import ConfigError, SetupError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import CommitWriter
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.export import begin_reading
from bridge.postgres.installation import choose_plugin
from bridge.postgres.system_catalog import SystemCatalog, TableVersion
from bridge.runtime.connections import Connections
from bridge.runtime.preview import Preview
from bridge.tables.schema import TableSchema
from bridge.tables.selection import Selection

log = logging.getLogger(__name__)

_LOCK_ATTEMPTS = 20
_REFUSALS_SHOWN = 10


@dataclass(frozen=True)
class Handover:
    """Another tool's pgoutput slot, whose work the bridge carries on."""

    slot: str
    # Where that tool stopped, if it is past what it confirmed.
    lsn: int = 0


def prepare(connections: Connections, *, rebuild: bool = False, handover: Handover | None = None) -> None:
    """Each step may be done again after a crash: only the last commit makes the bridge's phase `streaming`."""
    config, control = connections.config, connections.control
    if connections.checkpoint is None and not rebuild:
        recovery.check_unused(slots.find_slot(control, config.slot), formats.commits_topic(config.name))
    plugin = choose_plugin(control, config)
    bridge_id = connections.checkpoint.bridge_id if connections.checkpoint else secrets.token_hex(16)
    capture = Capture(SystemCatalog(control, config, plugin), config, bridge_id)
    if config.postgres.publication:
        capture.check_publications()
    selected = _check_tables(capture)
    _check_still_hidden(connections, capture.selection, selected)
    start = _check_handover(connections, handover) if handover else 0
    capture.install()

    connections.topics.ensure_own()
    ports = connections.ports(capture)
    checkpoint = Checkpoint(
        sequence=connections.checkpoint.sequence if connections.checkpoint else 0,
        phase="preparing",
        bridge_id=bridge_id,
        plugin=plugin,
        profile=config.format.profile,
        system_id=connections.server.system_id,
        database=connections.server.database,
        timeline=connections.server.timeline,
        end_lsn=0,
        table_count=len(connections.states),
    )
    commit_writer = CommitWriter(config.name, ports, checkpoint)
    tables = connections.tables(ports, plugin)
    commit_writer.commit(
        checkpoint, [], [state.topic.name for state in connections.states.values() if state.topic]
    )

    slots.drop_slot(control, config.slot)
    capture.register()
    _enrol(connections, capture, selected)
    if handover:
        with connections.lease.paused():
            slots.copy_slot(connections.replication, handover.slot, config.slot)
        schemas = _selected_schemas(capture)
    else:
        with connections.lease.paused():
            export = slots.create_slot(connections.replication, control, config.slot, plugin, temporary=False)
            begin_reading(control, export)
        start = export.lsn
        schemas = _selected_schemas(capture)
        control.execute("COMMIT")

    tables.position = start - 1
    tables.begin_anew(schemas, fill=rebuild or (config.snapshot.mode == "initial" and not handover))
    checkpoint = replace(checkpoint, phase="streaming", end_lsn=start, table_count=len(tables.states))
    commit_writer.commit(checkpoint, tables.events, tables.incomplete)
    connections.checkpoint, connections.states = commit_writer.checkpoint, tables.states
    log.info("prepared", extra={"slot": config.slot, "plugin": plugin, "tables": len(schemas)})


def report_unmatched(selection: Selection, schemas: list[TableSchema], seen: list[TableVersion]) -> None:
    for key, pattern in selection.unmatched(schemas, [sighting.table for sighting in seen]):
        log.warning("a pattern matches nothing", extra={"key": key, "pattern": pattern})


def _selected_schemas(capture: Capture) -> list[TableSchema]:
    return capture.catalog.schemas(
        [seen.id for seen in capture.catalog.survey() if capture.selection.wants(seen.table)]
    )


def _check_tables(capture: Capture) -> list[TableSchema]:
    """Before anything is installed or written."""
    preview = Preview(capture)
    if refusals := list(filter(None, map(preview.refusal, preview.schemas))):
        more = len(refusals) - _REFUSALS_SHOWN
        raise SetupError(
            "\n".join(refusals[:_REFUSALS_SHOWN] + [f"... and {more} more."] * (more > 0)),
            "Run that SQL, or list the table in postgres.exclude_tables or postgres.insert_only.",
        )
    for key, pattern in preview.unmatched():
        # A misspelt name here would publish what was meant to be hidden.
        if key in ("columns.exclude", "columns.hash") and "*" not in pattern:
            raise ConfigError(
                f"{key} names {pattern}, which is no column of a captured table.", "Correct or remove it."
            )
    for schema in preview.schemas:
        preview.layout(schema)
    return preview.schemas


def _check_still_hidden(connections: Connections, selection: Selection, schemas: list[TableSchema]) -> None:
    """A rename that the old slot never delivered. Table ids mean nothing in another database."""
    last, server = connections.checkpoint, connections.server
    if last and last.phase != "preparing" and last.is_of(server.system_id, server.database):
        earlier = {
            state.schema.id: state.schema for state in connections.states.values() if not state.dropped
        }
        for schema in schemas:
            if old := earlier.get(schema.id):
                selection.check_still_hidden(
                    old, schema.table, {one.number: one.name for one in schema.columns}
                )


def _check_handover(connections: Connections, handover: Handover) -> int:
    if not connections.config.postgres.publication:
        raise ConfigError(
            "--from-slot needs postgres.publication, because a publication must be older than the slot.",
            "Set it to the publication that the slot's owner used.",
        )
    slot = slots.wait_until_free(connections.control, handover.slot)
    if slot is None or (slot.plugin, slot.database) != ("pgoutput", connections.server.database):
        raise SetupError(
            f"There is no pgoutput slot named {handover.slot} in this database.", "See pg_replication_slots."
        )
    if handover.slot == connections.config.slot or handover.lsn > connections.server.flush_lsn:
        raise ConfigError(
            "--from-slot names the bridge's own slot, or --at lies past the end of the WAL.",
            "The slot is copied: leave postgres.slot unset, and take --at from the other tool's last offset.",
        )
    return max(slot.confirmed_lsn, handover.lsn)


def _enrol(connections: Connections, capture: Capture, schemas: list[TableSchema]) -> None:
    """One short transaction for each table. One that stays locked is enrolled by the running bridge."""
    waiting = [] if connections.config.postgres.publication else schemas
    for _ in range(_LOCK_ATTEMPTS):
        connections.process_state.pulse()
        waiting = [schema for schema in waiting if not capture.announce(schema.id, schema.table)]
        if not waiting:
            return
        connections.process_state.sleep(0.25)
