"""One attempt at streaming, from the committed checkpoint until an error or a stop."""

import logging
import secrets
from collections.abc import Collection
from contextlib import closing

from bridge.lsn import format_lsn
from bridge.pipeline import startup
from bridge.postgres.capture import Capture
from bridge.postgres.inheritance import Inheritance, left_out_note
from bridge.records.transcoder import IMPLEMENTATION
from bridge.runtime.connections import Connections
from bridge.runtime.database import LeaderDatabase
from bridge.runtime.heartbeat_query import HeartbeatQuery
from bridge.runtime.watcher import Watcher
from bridge.tables.state import TableState

log = logging.getLogger(__name__)


def stream_changes(connections: Connections, *, until_caught_up: bool) -> None:
    config, process = connections.config, connections.process_state
    database, stored = LeaderDatabase(connections), connections.stored
    if not stored.streaming:
        stored = startup.set_up(config, database, stored)
    started = startup.start(
        config, database, stored, secrets.token_hex(8), process.holds, text_only=process.needs_text
    )
    pipeline, capture = started.pipeline, database.capture
    process.resumed(stored)
    if not process.has_streamed:
        _report_troubles(capture, stored.tables.values())

    watcher = connections.resources.enter_context(
        closing(Watcher(config, capture, started.commit_writer, process))
    )
    watcher.start()
    if query := config.postgres.heartbeat_query:
        connections.resources.enter_context(closing(HeartbeatQuery(config, query)))
    if until_caught_up:
        pipeline.mark_present()
    process.enter("streaming")
    log.info(
        "streaming",
        extra={
            "from": format_lsn(process.checkpoint_lsn),
            "plugin": capture.catalog.plugin.name,
            "values": "binary" if started.binary else "text",
            "transcoder": IMPLEMENTATION,
            "event_trigger": capture.by_trigger,
        },
    )
    while process.stop_asked_at is None and not (until_caught_up and pipeline.caught_up):
        process.committed(pipeline.step())
        process.pulse()
        watcher.check()
    process.committed(pipeline.finish())
    database.replication_stream.close(politely=True)
    log.info("stopped", extra={"at": format_lsn(process.checkpoint_lsn), "rows": process.stats.rows.total()})


def _report_troubles(capture: Capture, states: Collection[TableState]) -> None:
    schemas = [state.schema for state in states if not state.dropped]
    for key, pattern in capture.selection.unmatched(
        schemas, [seen.table for seen in capture.catalog.survey()]
    ):
        log.warning("a pattern matches nothing", extra={"key": key, "pattern": pattern})
    for parent, children in Inheritance(capture.catalog.connection, capture.selection).left_out().items():
        log.warning("rows are left out", extra={"table": str(parent), "why": left_out_note(parent, children)})
    for state in states:
        if state.incomplete and not state.wants_snapshot:
            log.error("table incomplete", extra={"table": str(state.table), "why": state.incomplete})
