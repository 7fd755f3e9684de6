"""Reads some columns of one row as it is now, for outputs that want an unchanged TOAST value."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace

import psycopg

from bridge.errors import Unavailable
from bridge.postgres.chunks import as_text, check_row_security, visibility
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained
from bridge.postgres.key_order import KeyComparer
from bridge.tables.partitions import has_children
from bridge.tables.schema import TableSchema

_PAUSE_SECONDS = 0.01
_NAME = "SELECT oid::regclass::text FROM pg_class WHERE oid = %s"
_COLUMNS = """SELECT attnum, attname::text, atttypid FROM pg_attribute
              WHERE attrelid = %s AND attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"""
_IN_THE_WAY = (
    psycopg.errors.LockNotAvailable,
    psycopg.errors.UndefinedTable,
    psycopg.errors.InvalidSchemaName,
)


def read_values(
    connection: Connection, schema: TableSchema, key: Sequence[str], columns: Collection[str], xid: int
) -> dict[str, bytes | None]:
    """Each try is one short transaction, which takes no lock but a reader's on the table."""
    deadline = time.monotonic() + connection.config.postgres.timeout_seconds
    with explained(f"reading a row of {schema.table} again"):
        while (values := _try(connection, schema, key, columns, xid)) is None:
            if time.monotonic() > deadline:
                raise Unavailable(
                    f"A row of {schema.table} cannot be read again for `reread_toast`: the table is locked, "
                    "or its change still waits for a synchronous standby.",
                    "The bridge goes on once that is past.",
                )
            connection.pulse()
            time.sleep(_PAUSE_SECONDS)
    return values


def _try(
    connection: Connection, schema: TableSchema, key: Sequence[str], columns: Collection[str], xid: int
) -> dict[str, bytes | None] | None:
    # A commit is in the WAL before queries see it, and until then they would find an older value.
    if not visibility(one_value(connection, "SELECT pg_current_snapshot()::text"))(xid):
        return None
    name = one_value(connection, _NAME, [schema.id])
    if name is None:
        return {}
    relation = name if schema.partitioned or has_children(schema) else f"ONLY {name}"
    try:
        with connection.transaction():
            connection.execute(f"SET LOCAL lock_timeout = '500ms'; SELECT FROM {relation} LIMIT 0".encode())
            # The stream may be behind the catalog, so columns go by their numbers.
            found = connection.execute(_COLUMNS, [schema.id, name]).fetchall()
            if not found:
                return None
            today = {(number, kind): name_today for number, name_today, kind in found}
            names = {
                column.name: name_today
                for column in schema.columns
                if (name_today := today.get((column.number, column.type.declared_oid or column.type.oid)))
            }
            return _select(connection, schema, relation, names, key, columns)
    except _IN_THE_WAY:
        return None


def _select(
    connection: Connection,
    schema: TableSchema,
    relation: str,
    names: dict[str, str],
    key: Sequence[str],
    columns: Collection[str],
) -> dict[str, bytes | None]:
    """`names` has today's name of each column that is still there with the same type."""
    wanted = [column for column in columns if column in names]
    if not wanted or not names.keys() >= set(schema.key):
        return {}
    check_row_security(connection, schema)
    renamed = replace(
        schema,
        columns=tuple(replace(one, name=names[one.name]) for one in schema.columns if one.name in names),
        key=tuple(names[part] for part in schema.key),
    )
    texts = ", ".join(f"convert_to({as_text(names[one])}, getdatabaseencoding())" for one in wanted)
    condition = KeyComparer(connection, renamed).condition("=", key)
    rows = connection.execute(f"SELECT {texts} FROM {relation} WHERE {condition} LIMIT 2".encode()).fetchall()
    # Inheritance children may repeat a key, and then neither row is known to be the one.
    return dict(zip(wanted, rows[0], strict=True)) if len(rows) == 1 else {}
