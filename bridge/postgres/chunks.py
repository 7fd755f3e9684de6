"""Reads a range of a table's rows with binary COPY."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import psycopg
from psycopg import pq

from bridge.errors import ConfigError, SetupError, Unavailable
from bridge.events import XID_MODULUS
from bridge.postgres import copy_data
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explain, explained
from bridge.postgres.key_order import KeyComparer, names_an_object
from bridge.postgres.protocol.copy import is_trailer, strip_header
from bridge.snapshots.ports import ChunkRequest, Key
from bridge.tables.partitions import has_children
from bridge.tables.schema import TableSchema, quote

_PIECE_BYTES = 1 << 20
_PIECE_ROWS = 4096
_WAIT_SECONDS = 0.2
_PAGE_RANGE_BYTES = 8 << 20
_MOST_PAGE_RANGES = 1024


def relation_sql(schema: TableSchema) -> str:
    # Unless it is included, a table that inherits is captured under its own name and not its parent's.
    return schema.table.sql if schema.partitioned or has_children(schema) else f"ONLY {schema.table.sql}"


def check_condition(connection: Connection, schema: TableSchema, where: str) -> None:
    if not schema.key:
        raise ConfigError(
            f"{schema.table} has no key, so only all of it can be read again.", "Leave out --where."
        )
    try:
        # The extended protocol takes one statement only, so the text can be nothing but a condition.
        query = f"EXPLAIN SELECT FROM {relation_sql(schema)} WHERE ({where}\n)"
        psycopg.Cursor(connection).execute(query.encode(), binary=True)
    except psycopg.OperationalError as error:
        raise explain(error) from None
    except psycopg.Error as error:
        raise ConfigError(
            f"--where is not a condition on {schema.table}: {error.diag.message_primary}.",
            "Write it as after WHERE, with functions and types qualified by their schema.",
        ) from None


def check_row_security(connection: Connection, schema: TableSchema) -> None:
    if one_value(connection, "SELECT row_security_active(%s::oid)", [schema.id]):
        raise SetupError(
            f"Row-level security may hide rows of {schema.table} from the snapshot.",
            f"Run ALTER ROLE {quote(connection.info.user)} BYPASSRLS;",
        )


def as_text(column: str) -> str:
    # format() calls the type's output function, as the stream does. A cast to text does not always.
    return f"CASE WHEN num_nulls({quote(column)}) = 0 THEN format('%s', {quote(column)}) END"


def visibility(snapshot: str) -> Callable[[int], bool]:
    """Whether a `pg_snapshot` sees a transaction that is known to have committed."""
    _, upper, running = snapshot.split(":")
    running_xids = {int(xid) % XID_MODULUS for xid in running.split(",") if xid}
    return lambda xid: 0 < (int(upper) - xid) % XID_MODULUS < XID_MODULUS // 2 and xid not in running_xids


def _in_partitions(connection: Connection, schema: TableSchema, ids: Collection[int]) -> str | None:
    """A condition on the root, since the role may have no right on the partitions. The planner skips the others."""
    if not ids:
        return None
    if has_children(schema):
        # Children have no bounds. `tableoid` takes the right to read the whole table.
        may_filter = one_value(connection, "SELECT has_table_privilege(%s::oid, 'SELECT')", [schema.id])
        return f"tableoid IN ({', '.join(map(str, ids))})" if may_filter else None
    query = """SELECT coalesce(string_agg(coalesce(pg_get_partition_constraintdef(id), 'true'), ' OR '), 'false')
               FROM unnest(%s::oid[]) id"""
    return str(one_value(connection, query, [[part.id for part in schema.partitions if part.id in ids]]))


class CopyChunk:
    """Lives in the transaction that the caller has opened, and ends it."""

    def __init__(self, connection: Connection, request: ChunkRequest, encoding: str, key_order: str) -> None:
        if request.key_order not in ("", key_order):
            request = replace(request, after=None)
        self.key_order = key_order
        self._connection = connection
        self._request = request
        self._encoding = encoding
        self._shape = schema = request.layout.schema
        self._key = ", ".join(map(quote, schema.key))
        self._doing = f"reading {schema.table}"
        self._copying = False
        self._select = ""
        with self._reading():
            self._in_partitions = _in_partitions(connection, schema, request.partitions)
            self._compare = KeyComparer(connection, schema).condition
            snapshot, self.estimated_table_rows = connection.execute(
                """SELECT pg_current_snapshot()::text, coalesce(sum(greatest(reltuples, 0)), 0)::int8
                   FROM pg_class WHERE oid = ANY (%s::oid[])""",
                [[part.id for part in schema.partitions]],
            ).fetchall()[0]
        limit = None if request.only_revisit else request.limit
        self.last_key = self.find_last_key(request.after, limit) if limit else None
        self._sees = visibility(snapshot)

    def sees(self, xid: int) -> bool:
        return self._sees(xid)

    def find_last_key(self, after: Key | None, limit: int) -> Key | None:
        texts = ", ".join(
            f"{quote(name)}::oid::text" if names_an_object(self._shape.column(name).type) else as_text(name)
            for name in self._shape.key
        )
        with self._reading():
            query = f"""SELECT {texts} FROM (
                            SELECT {self._key} FROM {relation_sql(self._shape)}
                            WHERE {" AND ".join(self._conditions(after)) or "true"}
                            ORDER BY {self._key} OFFSET {limit - 1} LIMIT 1) boundary"""
            return self._connection.execute(query.encode()).fetchone()

    def page_ranges(self) -> list[str]:
        with self._reading():
            size, pages, may_split = self._connection.execute(
                """SELECT coalesce(sum(pg_table_size(id)), 0)::int8,
                          coalesce(max(pg_relation_size(id)), 0) / current_setting('block_size')::int,
                          has_table_privilege(%s::oid, 'SELECT')
                   FROM unnest(%s::oid[]) id""",
                [self._shape.id, [part.id for part in self._shape.partitions]],
            ).fetchall()[0]
        count = min(size // _PAGE_RANGE_BYTES, _MOST_PAGE_RANGES)
        if count < 2:
            return []
        # `ctid` takes the right to read the whole table.
        edges = sorted({pages * number // count for number in range(count)} - {0}) if may_split else []
        return [
            " AND ".join([f"ctid >= '({low},0)'"] * bool(low) + [f"ctid < '({high},0)'"] * bool(high))
            or "true"
            for low, high in pairwise([0, *edges, 0])
        ]

    def pieces_until(self, last_key: Key | None, pages: str | None) -> Iterator[list[Any]]:
        """It may be called again with other pages, but not with another key."""
        self.last_key = last_key
        return self.pieces(pages)

    def pieces(self, pages: str | None = None) -> Iterator[list[Any]]:
        pgconn = self._connection.pgconn
        with self._reading():
            if not self._select:
                # Quoted while the connection is in UTF-8: psycopg cannot write every character of every encoding.
                self._select = self._query()
                # The rows must come in the stream's encoding. The transaction's end undoes this.
                self._connection.execute(
                    "SELECT set_config('client_encoding', current_setting('server_encoding'), true)"
                )
            query = f"{self._select} AND {pages}" if pages else self._select
            pgconn.send_query(f"COPY ({query}) TO STDOUT (FORMAT binary)".encode(self._encoding))
            self._copying = True
            self._connection.next_result(pq.ExecStatus.COPY_OUT)
            is_first = True
            while self._copying:
                rows = self._read_piece()
                if rows and is_first:
                    rows[0], is_first = strip_header(rows[0]), False
                if rows and is_trailer(rows[-1]):
                    rows.pop()
                if rows:
                    yield rows
            self._connection.next_result(pq.ExecStatus.COMMAND_OK)

    def close(self) -> None:
        if self._connection.info.transaction_status == pq.TransactionStatus.ACTIVE:
            # Dropping the connection is the quickest way out of a COPY. The next chunk opens another.
            self._connection.close()
        else:
            with contextlib.suppress(psycopg.Error):
                self._connection.execute("ROLLBACK")

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        with explained(self._doing):
            try:
                yield
            except (psycopg.errors.UndefinedTable, psycopg.errors.InvalidSchemaName):
                # The table's lock does not keep its schema from being renamed.
                raise Unavailable(f"PostgreSQL, while {self._doing}: its schema was renamed.") from None

    def _conditions(self, after: Key | None) -> list[str]:
        request = self._request
        conditions = [
            f"({text}\n)" for text in (self._shape.row_filter, request.where, self._in_partitions) if text
        ]
        return [*conditions, self._compare(">", after)] if after else conditions

    def _query(self) -> str:
        request = self._request
        columns = ", ".join(
            as_text(column.name) if column.name in request.text_columns else quote(column.name)
            for column in request.layout.columns
        )
        wanted = []
        if not request.only_revisit:
            wanted.append(
                self._conditions(request.after)
                + ([self._compare("<=", self.last_key)] if self.last_key else [])
            )
        if request.revisit:
            keys = " OR ".join(self._compare("=", key) for key in request.revisit)
            wanted.append([f"({keys})", f"({self._shape.row_filter or 'true'})"])
        return " UNION ALL ".join(
            f"SELECT {columns} FROM {relation_sql(self._shape)} WHERE {' AND '.join(conditions) or 'true'}"
            for conditions in wanted or [["false"]]
        )

    def _read_piece(self) -> list[Any]:
        rows: list[Any] = []
        pgconn = self._connection.pgconn
        status, room = 0, _PIECE_BYTES
        while status == 0:
            status, room, heard = copy_data.receive(pgconn, rows, _PIECE_ROWS, room, _WAIT_SECONDS)
            if heard:
                self._connection.note_wait(0, heard=True)
            if status == 0:
                self._connection.note_wait(_WAIT_SECONDS, heard=False)
        self._copying = status >= 0
        return rows
