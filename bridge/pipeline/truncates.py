"""Truncate records."""

from bridge.pipeline.ports import Ports
from bridge.pipeline.schema_manager import SchemaManager
from bridge.records.writer import RecordWriter
from bridge.tables.state import TableState


class TruncateWriter:
    """Tells consumers that a table's earlier records no longer count, for a TRUNCATE or before a snapshot."""

    def __init__(self, ports: Ports, schemas: SchemaManager, writer: RecordWriter, key: bytes) -> None:
        """`key` is for compacted topics, which refuse a record without one."""
        self._ports = ports
        self._schemas = schemas
        self._writer = writer
        self._key = key

    def write(self, state: TableState, lsn: int) -> None:
        route = self._schemas.route(state, state.columns)
        facts = self._ports.topics.facts(route.outputs[0].to.topic)
        key = self._key if facts.compacted else None
        self._writer.write_truncate(route, lsn, facts.topic.partitions, key, self._ports.now_us())
