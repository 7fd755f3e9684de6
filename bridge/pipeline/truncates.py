"""Truncate records."""

import json
from collections.abc import Collection

from bridge.config.outputs import OutputConfig
from bridge.kafka import formats
from bridge.pipeline.ports import Ports
from bridge.pipeline.schema_manager import SchemaManager
from bridge.records.writer import RecordWriter
from bridge.tables.outputs import Outputs
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_KEY_SCHEMA = {
    "type": "struct",
    "fields": [{"type": "string", "optional": False, "field": "name"}],
    "optional": False,
    "name": "walbridge.BridgeKey",
}


class TruncateWriter:
    """Tells consumers that a table's earlier records no longer count, for a TRUNCATE or before a snapshot."""

    def __init__(
        self, ports: Ports, outputs: Outputs, schemas: SchemaManager, writer: RecordWriter, key: bytes
    ) -> None:
        """`key` is the bridge's own. Compacted topics refuse a record without one."""
        self._ports = ports
        self._outputs = outputs
        self._schemas = schemas
        self._writer = writer
        self._key = key

    def write(self, state: TableState, lsn: int, outputs: Collection[str]) -> set[str]:
        told = set()
        for config in self._outputs.of(state.table):
            if config.name not in outputs or config.shape == "outbox":
                continue
            route = self._schemas.route(state, [config], state.columns)
            to = route.outputs[0].to
            # The keys may be spread over fewer partitions than the topic has by now.
            facts = self._ports.topics.facts(to.topic) if to.partitions else None
            key = self._key_for(config, state.table) if facts is None or facts.compacted else None
            partitions = facts.topic.partitions if facts else 0
            if self._writer.write_truncate(route, lsn, partitions, key, self._ports.now_us()):
                told.add(config.name)
        return told

    def _key_for(self, output: OutputConfig, table: TableName) -> bytes:
        if output is self._outputs.lead:
            return self._key
        # Tables may share the topic, and compaction must keep the last truncate of each.
        key = {"name": f"{self._schemas.options.name} {table}"}
        match output.keys_as:
            case "avro":
                return formats.encode_fixed("bridge-key", formats.schema_id_of(self._key), key)
            case "text":
                return key["name"].encode()
        document = key if output.keys_as == "json" else {"schema": _KEY_SCHEMA, "payload": key}
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
