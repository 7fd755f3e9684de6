"""The database as the core sees it, beside the stream."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing, suppress

from bridge.config import Config
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, connect, one_value
from bridge.postgres.errors import Locked, explained
from bridge.postgres.export import begin_reading, exported_snapshot
from bridge.postgres.leadership import snapshot_application
from bridge.postgres.protocol.control_messages import SnapshotRequest, Watermark
from bridge.postgres.row_values import read_values
from bridge.postgres.signing import is_signed
from bridge.postgres.slots import Export, SlotTooSlow
from bridge.postgres.snapshot_workers import SnapshotWorkers
from bridge.postgres.table_lock import open_copy
from bridge.snapshots.ports import Chunk, ChunkRequest
from bridge.tables.schema import PgType, TableSchema


class PostgresSource:
    def __init__(self, config: Config, capture: Capture, encoding: str, pulse: Callable[[], None]) -> None:
        self._config = config
        self._capture = capture
        self._catalog = capture.catalog
        self._encoding = encoding
        self._pulse = pulse
        self._application = snapshot_application(config)
        self._reader: Connection | None = None
        self._exporter = ExitStack()
        self._export: Export | None = None
        self._workers: SnapshotWorkers | None = None

    def schema_today(self, relation_id: int) -> TableSchema | None:
        """Waits for DDL on the table in short turns: a query that waited throughout would hold a snapshot, and
        with it every `CREATE INDEX CONCURRENTLY` in the database."""
        while True:
            with suppress(Locked), self._catalog.impatient():
                return self._catalog.schema_today(relation_id, measure=True)
            self._pulse()

    def type_today(self, oid: int, typmod: int) -> PgType:
        return self._catalog.type_today(oid, typmod)

    def mark(self, label: str) -> None:
        self._capture.send(Watermark(label))

    def has_signed(self, request: SnapshotRequest) -> bool:
        return is_signed(self._catalog.connection, request)

    def writers(self, schema: TableSchema) -> set[str]:
        # A transaction keeps its locks until queries can see its commit. Its id outlasts a PREPARE.
        query = """WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
                   SELECT xid.transactionid::text FROM locks l JOIN locks xid USING (virtualtransaction)
                   WHERE l.relation = ANY (%s::oid[]) AND l.mode = 'RowExclusiveLock'
                     AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database())
                     AND xid.locktype = 'transactionid' AND xid.mode = 'ExclusiveLock'"""
        with explained():
            rows = self._catalog.connection.execute(query, [[part.id for part in schema.partitions]])
            return {xid for (xid,) in rows}

    def open_export(self, patience: float | None) -> int | None:
        try:
            self._export = self._exporter.enter_context(
                exported_snapshot(self._config, self._pulse, patience, application_name=self._application)
            )
        except SlotTooSlow:
            return None
        return self._export.lsn

    def read_ahead(self, requests: Sequence[ChunkRequest]) -> None:
        if self._export:
            self._workers = SnapshotWorkers(
                self._config, self._catalog.plugin, self._encoding, self._export, requests, self._pulse
            )
            self._exporter.callback(self._workers.close)

    def close_export(self) -> None:
        self._exporter.close()
        self._export = self._workers = None

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        if request.exported and self._workers:
            return self._workers.open_chunk(request)
        export = self._export if request.exported else None
        return open_copy(self._connected_reader(), self._catalog, request, export, self._encoding)

    def read_values(
        self, schema: TableSchema, key: Sequence[str], columns: Collection[str], xid: int
    ) -> dict[str, bytes | None]:
        return read_values(self._connected_reader(), schema, key, columns, xid)

    def keep_export(self, export: Export) -> None:
        """Makes a slot's snapshot the open export. Its own would end with the next replication command."""
        keeper = self._exporter.enter_context(
            closing(connect(self._config, self._pulse, application_name=self._application))
        )
        with explained():
            begin_reading(keeper, export)
            self._export = Export(one_value(keeper, "SELECT pg_export_snapshot()"), export.lsn)

    def close(self) -> None:
        self.close_export()
        if self._reader:
            self._reader.close()

    def _connected_reader(self) -> Connection:
        if self._reader is None or self._reader.closed:
            self._reader = connect(self._config, self._pulse, application_name=self._application)
        return self._reader
