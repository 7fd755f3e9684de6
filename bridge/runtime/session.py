"""One attempt at streaming, from the committed checkpoint until an error or a stop."""

import logging
import secrets
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.kafka.checkpoint import Checkpoint
from bridge.lsn import format_lsn
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.control_events import allows_binary
from bridge.pipeline.loop import Pipeline
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.protocol import pglogical, pgoutput
from bridge.postgres.stream import ReplicationStream
from bridge.postgres.system_catalog import SystemCatalog
from bridge.records.transcoder import IMPLEMENTATION
from bridge.runtime.connections import Connections
from bridge.runtime.prepare import prepare, report_unmatched
from bridge.runtime.watcher import Watcher
from bridge.tables.state import TableState

log = logging.getLogger(__name__)


def stream_changes(connections: Connections, *, until_caught_up: bool) -> None:
    config, process_state, stats = (
        connections.config,
        connections.process_state,
        connections.process_state.stats,
    )
    if connections.checkpoint is None or connections.checkpoint.phase != "streaming":
        prepare(connections)
    checkpoint = _checked(config, connections.checkpoint)
    slot = slots.find_slot(connections.control, config.slot)
    # The slot may be new, and then ahead of what the server said when we connected.
    server = replace(connections.server, flush_lsn=slots.slot_usage(connections.control, config.slot)[0])
    replay = recovery.resume(checkpoint, server, slot)
    start = recovery.start_position(checkpoint, slot)
    capture = Capture(
        SystemCatalog(connections.control, config, checkpoint.plugin), config, checkpoint.bridge_id
    )
    capture.resume()
    connections.topics.ensure_own()
    connections.topics.check_unchanged(
        [state for name, state in connections.states.items() if capture.selection.wants(name)]
    )

    ports = connections.ports(capture)
    commit_writer = CommitWriter(config.name, ports, replace(checkpoint, timeline=server.timeline))
    binary = _takes_binary(config, connections.states.values()) and not process_state.needs_text
    stream = connections.resources.enter_context(closing(ReplicationStream(connections.replication)))
    pipeline = Pipeline(
        config,
        ports,
        stream,
        commit_writer,
        connections.tables(ports, checkpoint.plugin),
        stats,
        run_id=secrets.token_hex(8),
        server_encoding=connections.server_encoding,
        binary=binary,
        replay=replay,
        rereads=start < checkpoint.end_lsn,
    )
    stats.tables, stats.checkpoint_lsn = dict(connections.states), checkpoint.end_lsn
    if not process_state.has_streamed:
        schemas = [state.schema for state in connections.states.values() if not state.dropped]
        report_unmatched(capture.selection, schemas, capture.catalog.survey())
        _report_incomplete(connections.states.values())

    if checkpoint.plugin == "pglogical":
        version = connections.control.info.server_version
        options = pglogical.start_options(
            capture.catalog.publications, version, connections.server_encoding, binary
        )
    else:
        options = pgoutput.start_options(capture.catalog.publications, binary)
    # Until the stream is back at the checkpoint, the server has not proved that the checkpoint is its own.
    connections.lease.close()
    stream.start(config.slot, start, start, options)
    watcher = connections.resources.enter_context(closing(Watcher(config, capture, commit_writer, stats)))
    watcher.start()
    if until_caught_up:
        pipeline.mark_present()
    stats.phase, process_state.has_streamed = "streaming", True
    log.info(
        "streaming",
        extra={
            "from": format_lsn(checkpoint.end_lsn),
            "plugin": checkpoint.plugin,
            "values": "binary" if binary else "text",
            "transcoder": IMPLEMENTATION,
            "event_trigger": capture.by_trigger,
        },
    )
    while process_state.stop_asked_at is None and not (until_caught_up and pipeline.caught_up):
        pipeline.step()
        process_state.pulse()
        watcher.check()
    pipeline.finish()
    stream.close(politely=True)
    log.info(
        "stopped", extra={"at": format_lsn(commit_writer.checkpoint.end_lsn), "rows": stats.rows.total()}
    )


def _checked(config: Config, checkpoint: Checkpoint | None) -> Checkpoint:
    if checkpoint is None:
        raise RuntimeError("preparing left no checkpoint")
    for key, wanted, actual in (
        ("postgres.plugin", config.postgres.plugin, checkpoint.plugin),
        ("format.profile", config.format.profile, checkpoint.profile),
    ):
        if wanted not in ("auto", actual):
            raise ConfigError(
                f"{key} is {wanted}, but this bridge was started with {actual}.",
                "Set it back, or run `walbridge rebuild` to start afresh with the new one.",
            )
    return checkpoint


def _takes_binary(config: Config, states: Collection[TableState]) -> bool:
    if config.postgres.values != "auto":
        return config.postgres.values == "binary"
    return all(allows_binary(state.schema) for state in states if state.captured)


def _report_incomplete(states: Collection[TableState]) -> None:
    for state in states:
        if state.incomplete and not (state.refill and state.refill.wanted):
            log.error("table incomplete", extra={"table": str(state.table), "why": state.incomplete})
