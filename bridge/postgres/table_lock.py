"""Opens a chunk once DDL is kept away from its table, and the table is known to be as expected."""

import psycopg

from bridge.postgres.chunks import CopyChunk, check_row_security, relation_sql
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import Locked, explained
from bridge.postgres.export import begin_reading
from bridge.postgres.key_order import key_order
from bridge.postgres.slots import Export
from bridge.postgres.system_catalog import SystemCatalog
from bridge.snapshots.ports import ChunkRequest
from bridge.tables.drift import reads_alike
from bridge.tables.schema import TableSchema


def open_copy(
    reader: Connection, catalog: SystemCatalog, request: ChunkRequest, export: Export | None, encoding: str
) -> CopyChunk | None:
    """None if the table is locked or altered. `catalog` must be on another connection than `reader`."""
    schema = request.layout.schema
    try:
        with explained(f"reading {schema.table}"):
            begin_reading(reader, export)
            if _hold(reader, catalog, schema):
                # The reader's snapshot may show an older catalog than the one that its queries sort by.
                return CopyChunk(reader, request, encoding, key_order(catalog.connection, schema))
            reader.execute("ROLLBACK")
    except BaseException:
        reader.close()
        raise
    return None


def _hold(reader: Connection, catalog: SystemCatalog, schema: TableSchema) -> bool:
    """Keeps DDL away from the table, and says whether it is still what the snapshot and the schema expect."""
    check_row_security(reader, schema)
    try:
        reader.execute("SET LOCAL lock_timeout = '500ms'")
        # Unlike LOCK TABLE, this needs no privilege beyond one column's.
        reader.execute(f"SELECT FROM {relation_sql(schema)} LIMIT 0".encode())
    except (
        psycopg.errors.LockNotAvailable,
        psycopg.errors.UndefinedTable,
        psycopg.errors.InvalidSchemaName,
    ):
        return False
    # After a rewrite or TRUNCATE, an older snapshot would find the table empty.
    same_files = one_value(
        reader,
        """SELECT count(*) FROM pg_class WHERE oid = ANY (%s::oid[]) AND relfilenode = pg_relation_filenode(oid)""",
        [[part.id for part in schema.partitions]],
    )
    try:
        # DDL that waits for the reader's lock is ahead of this other connection. PostgreSQL would not
        # see the deadlock, and the table's writers would queue behind it.
        with catalog.impatient():
            today = catalog.schema_today(schema.id)
    except Locked:
        return False
    return same_files == len(schema.partitions) and today is not None and reads_alike(today, schema)
