"""PostgreSQL's side of setting a bridge up: the checks, what is installed, the publications and the slot."""

import logging
import secrets
from dataclasses import dataclass

from bridge.errors import ConfigError, SetupError
from bridge.pipeline.ports import SlotStart, StoredState
from bridge.pipeline.recovery import Server
from bridge.postgres import slots
from bridge.postgres.audit import Auditor
from bridge.postgres.capture import Capture
from bridge.postgres.export import begin_reading
from bridge.postgres.installation import check_publication_is_ours, choose_plugin
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.system_catalog import SystemCatalog
from bridge.postgres.takeover import check_partitions_keep_topics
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


class PreparedSlot:
    """The `NewSlot` port. Making one checks the tables and installs the schema `walbridge`."""

    def __init__(self, connections: Connections, stored: StoredState, handover: Handover | None) -> None:
        config, control = connections.config, connections.control
        self.plugin = choose_plugin(control, config)
        self.bridge_id = stored.checkpoint.bridge_id if stored.checkpoint else secrets.token_hex(16)
        self.is_handover = handover is not None
        self._connections = connections
        self._handover = handover
        self._capture = capture = Capture(SystemCatalog(control, config, self.plugin), config, self.bridge_id)
        if config.postgres.publication:
            capture.check_publications()
        elif config.postgres.slot and self.plugin.uses_pg_publication and not stored.checkpoint:
            check_publication_is_ours(control, capture.catalog.publications)
        self._selected = _check_tables(capture)
        self.tables = [schema.table for schema in self._selected]
        _check_still_hidden(connections.server, stored, capture.selection, self._selected)
        self._handover_lsn = _check_handover(connections, handover, capture.selection) if handover else 0
        capture.install()
        self._source = connections.source(capture)
        self.ports = connections.ports_on(self._source)

    def create(self, *, keep_export: bool = False) -> SlotStart:
        connections, capture = self._connections, self._capture
        name, control = connections.config.slot, connections.control
        slots.drop_slot(control, name)
        capture.register()
        _enrol(connections, capture, self._selected)
        if self._handover:
            with connections.lease.paused():
                slots.copy_slot(connections.replication, self._handover.slot, name)
            start = SlotStart(self._handover_lsn, _selected_schemas(capture))
            # The backlog comes first, so the audit has to wait behind it.
            Auditor(capture).look((), start.lsn)
        else:
            with connections.lease.paused():
                export = slots.create_slot(
                    connections.replication, control, name, self.plugin, temporary=False
                )
                begin_reading(control, export)
                if keep_export:
                    self._source.keep_export(export)
            start = SlotStart(export.lsn, _selected_schemas(capture, measure=True), Auditor(capture).read())
            control.execute("COMMIT")
        log.info("prepared", extra={"slot": name, "plugin": self.plugin.name, "tables": len(start.schemas)})
        return start


def _selected_schemas(capture: Capture, *, measure: bool = False) -> list[TableSchema]:
    return capture.catalog.schemas(
        [seen.id for seen in capture.catalog.survey() if capture.selection.wants(seen.table)], measure=measure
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


def _check_still_hidden(
    server: Server, stored: StoredState, selection: Selection, schemas: list[TableSchema]
) -> None:
    """A rename that the old slot never delivered. Table ids mean nothing in another database."""
    last = stored.checkpoint
    if last and last.phase != "preparing" and last.is_of(server.system_id, server.database):
        earlier = {state.schema.id: state.schema for state in stored.tables.values() if not state.dropped}
        for schema in schemas:
            if old := earlier.get(schema.id):
                selection.check_still_hidden(
                    old, schema.table, {one.number: one.name for one in schema.columns}
                )


def _check_handover(connections: Connections, handover: Handover, selection: Selection) -> int:
    if not connections.config.postgres.publication:
        raise ConfigError(
            "--from-slot needs postgres.publication, because a publication must be older than the slot.",
            "Set it to the publication that the slot's owner used.",
        )
    slot = slots.wait_until_free(connections.control, handover.slot)
    if slot is None or (slot.plugin, slot.database) != (PGOUTPUT.library, connections.server.database):
        raise SetupError(
            f"There is no pgoutput slot named {handover.slot} in this database.", "See pg_replication_slots."
        )
    if handover.slot == connections.config.slot or handover.lsn > connections.server.flush_lsn:
        raise ConfigError(
            "--from-slot names the bridge's own slot, or --at lies past the end of the WAL.",
            "The slot is copied: leave postgres.slot unset, and take --at from the other tool's last offset.",
        )
    check_partitions_keep_topics(connections.control, connections.config.postgres.publication, selection)
    return max(slot.confirmed_lsn, handover.lsn)


def _enrol(connections: Connections, capture: Capture, schemas: list[TableSchema]) -> None:
    """One short transaction for each table. One that stays locked is enrolled by the running bridge."""
    waiting = [] if connections.config.postgres.publication else schemas
    for _ in range(_LOCK_ATTEMPTS):
        connections.process_state.pulse()
        waiting = [one for one in waiting if not capture.announce(one.id, one.table, before_slot=True)]
        if not waiting:
            return
        connections.process_state.sleep(0.25)
