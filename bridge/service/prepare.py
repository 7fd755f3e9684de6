"""Starts a bridge's history: what is installed in the database, the slot, the topics and the first checkpoint."""

import logging
import secrets
from dataclasses import dataclass, replace

from bridge import formats
from bridge.catalog.selection import Selection
from bridge.catalog.shape import TableShape
from bridge.checkpoint import Checkpoint
from bridge.core import recovery
from bridge.core.journal import Journal
from bridge.errors import ConfigError, SetupError
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.catalog import Catalog, Sighting
from bridge.postgres.export import begin_reading
from bridge.postgres.installation import choose_plugin
from bridge.service.link import Link
from bridge.service.preview import Preview

log = logging.getLogger(__name__)

_LOCK_ATTEMPTS = 20
_REFUSALS_SHOWN = 10


@dataclass(frozen=True)
class Handover:
    """Another tool's pgoutput slot, whose work the bridge carries on."""

    slot: str
    # Where that tool stopped, if it is past what it confirmed.
    lsn: int = 0


def prepare(link: Link, *, rebuild: bool = False, handover: Handover | None = None) -> None:
    """Each step may be done again after a crash: only the last commit makes the bridge's phase `streaming`."""
    config, control = link.config, link.control
    if link.checkpoint is None and not rebuild:
        recovery.check_unused(slots.find_slot(control, config.slot), formats.commits_topic(config.name))
    plugin = choose_plugin(control, config)
    bridge_id = link.checkpoint.bridge_id if link.checkpoint else secrets.token_hex(16)
    capture = Capture(Catalog(control, config, plugin), config, bridge_id)
    if config.postgres.publication:
        capture.check_publications()
    selected = _check_tables(capture)
    _check_still_hidden(link, capture.selection, selected)
    start = _check_handover(link, handover) if handover else 0
    capture.install()

    link.topics.ensure_own()
    ports = link.ports(capture)
    checkpoint = Checkpoint(
        sequence=link.checkpoint.sequence if link.checkpoint else 0,
        phase="preparing",
        bridge_id=bridge_id,
        plugin=plugin,
        profile=config.format.profile,
        system_id=link.server.system_id,
        database=link.server.database,
        timeline=link.server.timeline,
        end_lsn=0,
        table_count=len(link.states),
    )
    journal = Journal(config.name, ports, checkpoint)
    tables = link.tables(ports, plugin)
    journal.commit(checkpoint, [], [state.topic.name for state in link.states.values() if state.topic])

    slots.drop_slot(control, config.slot)
    capture.register()
    _enrol(link, capture, selected)
    if handover:
        with link.lease.paused():
            slots.copy_slot(link.replication, handover.slot, config.slot)
        shapes = _selected_shapes(capture)
    else:
        with link.lease.paused():
            export = slots.create_slot(link.replication, control, config.slot, plugin, temporary=False)
            begin_reading(control, export)
        start = export.lsn
        shapes = _selected_shapes(capture)
        control.execute("COMMIT")

    tables.position = start - 1
    tables.begin_anew(shapes, fill=rebuild or (config.snapshot.mode == "initial" and not handover))
    checkpoint = replace(checkpoint, phase="streaming", end_lsn=start, table_count=len(tables.states))
    journal.commit(checkpoint, tables.events, tables.incomplete)
    link.checkpoint, link.states = journal.checkpoint, tables.states
    log.info("prepared", extra={"slot": config.slot, "plugin": plugin, "tables": len(shapes)})


def report_unmatched(selection: Selection, shapes: list[TableShape], seen: list[Sighting]) -> None:
    for key, pattern in selection.unmatched(shapes, [sighting.table for sighting in seen]):
        log.warning("a pattern matches nothing", extra={"key": key, "pattern": pattern})


def _selected_shapes(capture: Capture) -> list[TableShape]:
    return capture.catalog.shapes(
        [seen.id for seen in capture.catalog.survey() if capture.selection.wants(seen.table)]
    )


def _check_tables(capture: Capture) -> list[TableShape]:
    """Before anything is installed or written."""
    preview = Preview(capture)
    if refusals := list(filter(None, map(preview.refusal, preview.shapes))):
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
    for shape in preview.shapes:
        preview.layout(shape)
    return preview.shapes


def _check_still_hidden(link: Link, selection: Selection, shapes: list[TableShape]) -> None:
    """A rename that the old slot never delivered. Table ids mean nothing in another database."""
    last, server = link.checkpoint, link.server
    if last and last.phase != "preparing" and last.is_of(server.system_id, server.database):
        earlier = {state.shape.id: state.shape for state in link.states.values() if not state.dropped}
        for shape in shapes:
            if old := earlier.get(shape.id):
                selection.check_still_hidden(
                    old, shape.table, {one.number: one.name for one in shape.columns}
                )


def _check_handover(link: Link, handover: Handover) -> int:
    if not link.config.postgres.publication:
        raise ConfigError(
            "--from-slot needs postgres.publication, because a publication must be older than the slot.",
            "Set it to the publication that the slot's owner used.",
        )
    slot = slots.wait_until_free(link.control, handover.slot)
    if slot is None or (slot.plugin, slot.database) != ("pgoutput", link.server.database):
        raise SetupError(
            f"There is no pgoutput slot named {handover.slot} in this database.", "See pg_replication_slots."
        )
    if handover.slot == link.config.slot or handover.lsn > link.server.flush_lsn:
        raise ConfigError(
            "--from-slot names the bridge's own slot, or --at lies past the end of the WAL.",
            "The slot is copied: leave postgres.slot unset, and take --at from the other tool's last offset.",
        )
    return max(slot.confirmed_lsn, handover.lsn)


def _enrol(link: Link, capture: Capture, shapes: list[TableShape]) -> None:
    """One short transaction for each table. One that stays locked is enrolled by the running bridge."""
    waiting = [] if link.config.postgres.publication else shapes
    for _ in range(_LOCK_ATTEMPTS):
        link.lifetime.pulse()
        waiting = [shape for shape in waiting if not capture.announce(shape.id, shape.table)]
        if not waiting:
            return
        link.lifetime.sleep(0.25)
