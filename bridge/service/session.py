"""One attempt at streaming, from the committed checkpoint until an error or a stop."""

import logging
import secrets
from collections.abc import Collection
from contextlib import closing
from dataclasses import replace

from bridge.avro.transcoder import IMPLEMENTATION
from bridge.catalog.state import TableState
from bridge.checkpoint import Checkpoint
from bridge.config import Config
from bridge.core import recovery
from bridge.core.journal import Journal
from bridge.core.pipeline import Pipeline
from bridge.core.router import allows_binary
from bridge.errors import ConfigError
from bridge.lsn import format_lsn
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.catalog import Catalog
from bridge.postgres.stream import ReplicationStream
from bridge.service.link import Link
from bridge.service.prepare import prepare, report_unmatched
from bridge.service.watcher import Watcher
from bridge.wire import pglogical, pgoutput

log = logging.getLogger(__name__)


def stream_changes(link: Link, *, until_caught_up: bool) -> None:
    config, lifetime, stats = link.config, link.lifetime, link.lifetime.stats
    if link.checkpoint is None or link.checkpoint.phase != "streaming":
        prepare(link)
    checkpoint = _checked(config, link.checkpoint)
    slot = slots.find_slot(link.control, config.slot)
    # The slot may be new, and then ahead of what the server said when we connected.
    server = replace(link.server, flush_lsn=slots.slot_usage(link.control, config.slot)[0])
    replay = recovery.resume(checkpoint, server, slot)
    start = recovery.start_position(checkpoint, slot)
    capture = Capture(Catalog(link.control, config, checkpoint.plugin), config, checkpoint.bridge_id)
    capture.resume()
    link.topics.ensure_own()
    link.topics.check_unchanged(
        [state for name, state in link.states.items() if capture.selection.wants(name)]
    )

    ports = link.ports(capture)
    journal = Journal(config.name, ports, replace(checkpoint, timeline=server.timeline))
    binary = _takes_binary(config, link.states.values()) and not lifetime.needs_text
    stream = link.resources.enter_context(closing(ReplicationStream(link.replication)))
    pipeline = Pipeline(
        config,
        ports,
        stream,
        journal,
        link.tables(ports, checkpoint.plugin),
        stats,
        run_id=secrets.token_hex(8),
        server_encoding=link.server_encoding,
        binary=binary,
        replay=replay,
        rereads=start < checkpoint.end_lsn,
    )
    stats.tables, stats.checkpoint_lsn = dict(link.states), checkpoint.end_lsn
    if not lifetime.has_streamed:
        shapes = [state.shape for state in link.states.values() if not state.dropped]
        report_unmatched(capture.selection, shapes, capture.catalog.survey())
        _report_incomplete(link.states.values())

    if checkpoint.plugin == "pglogical":
        version = link.control.info.server_version
        options = pglogical.start_options(capture.catalog.feeds, version, link.server_encoding, binary)
    else:
        options = pgoutput.start_options(capture.catalog.feeds, binary)
    # Until the stream is back at the checkpoint, the server has not proved that the checkpoint is its own.
    link.lease.close()
    stream.start(config.slot, start, start, options)
    watcher = link.resources.enter_context(closing(Watcher(config, capture, journal, stats)))
    watcher.start()
    if until_caught_up:
        pipeline.mark_present()
    stats.phase, lifetime.has_streamed = "streaming", True
    log.info(
        "streaming",
        extra={
            "from": format_lsn(checkpoint.end_lsn),
            "plugin": checkpoint.plugin,
            "values": "binary" if binary else "text",
            "transcoder": IMPLEMENTATION,
            "event_trigger": capture.witnessed,
        },
    )
    while lifetime.stop_asked_at is None and not (until_caught_up and pipeline.caught_up):
        pipeline.step()
        lifetime.pulse()
        watcher.check()
    pipeline.finish()
    stream.close(politely=True)
    log.info("stopped", extra={"at": format_lsn(journal.checkpoint.end_lsn), "rows": stats.rows.total()})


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
    return all(allows_binary(state.shape) for state in states if state.captured)


def _report_incomplete(states: Collection[TableState]) -> None:
    for state in states:
        if state.incomplete and not (state.refill and state.refill.wanted):
            log.error("table incomplete", extra={"table": str(state.shape.table), "why": state.incomplete})
