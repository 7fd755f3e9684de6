"""PostgreSQL as the start-up sees it."""

from contextlib import closing
from dataclasses import replace

from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline.ports import Ports, StoredState, Stream, StreamFormat
from bridge.pipeline.recovery import Server, Slot
from bridge.postgres import slots
from bridge.postgres.capture import Capture
from bridge.postgres.narrowing import check_not_narrowed
from bridge.postgres.open_transactions.stream import ReassembledStream
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.stream import ReplicationStream
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.connections import Connections
from bridge.runtime.prepare import Handover, PreparedSlot


class LeaderDatabase:
    """The `Database` port, on the leader's connections."""

    # Known after `resume`, and after `stream`.
    capture: Capture
    replication_stream: ReplicationStream

    def __init__(self, connections: Connections, handover: Handover | None = None) -> None:
        self.server_encoding = connections.server_encoding
        self._connections = connections
        self._config = connections.config
        self._handover = handover

    def identify(self) -> Server:
        # A new slot is ahead of what the server said when we connected.
        flush_lsn, _ = slots.slot_usage(self._connections.control, self._config.slot)
        return replace(self._connections.server, flush_lsn=flush_lsn)

    def find_slot(self) -> Slot | None:
        return slots.find_slot(self._connections.control, self._config.slot)

    def prepare_slot(self, stored: StoredState) -> PreparedSlot:
        return PreparedSlot(self._connections, stored, self._handover)

    def resume(self, checkpoint: Checkpoint) -> Ports:
        catalog = SystemCatalog(self._connections.control, self._config, PLUGINS[checkpoint.plugin])
        self.capture = Capture(catalog, self._config, checkpoint.bridge_id)
        self.capture.resume()
        check_not_narrowed(catalog)
        return self._connections.ports(self.capture)

    def stream(self, lsn: int, *, binary: bool) -> Stream:
        connections, catalog = self._connections, self.capture.catalog
        version = connections.control.info.server_version
        options = catalog.plugin.start_options(catalog.publications, version, self.server_encoding, binary)
        stream = ReplicationStream(
            connections.replication, StreamFormat(catalog.plugin, self.server_encoding, binary)
        )
        self.replication_stream = connections.resources.enter_context(closing(stream))
        reassembled = None
        if self._config.postgres.stream_open_transactions:
            paused_at = connections.process_state.streaming_paused_at
            reassembled = ReassembledStream(stream, self._config, connections.control, paused_at)
            connections.resources.callback(reassembled.close)
            options |= reassembled.options
        connections.lease.close()
        stream.start(self._config.slot, lsn, options)
        return reassembled or stream
