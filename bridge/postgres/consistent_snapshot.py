"""Holds an exported snapshot for Spark, and tells it how to reach the server and split each table."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import pairwise

from psycopg import sql

from bridge.config import Config
from bridge.credentials.rotation import can_change
from bridge.errors import SetupError, Unavailable
from bridge.lsn import format_lsn
from bridge.postgres import slots
from bridge.postgres.chunks import check_row_security, relation_sql
from bridge.postgres.connection import Connection, connect, connection_parameters, pinning_sql
from bridge.postgres.errors import explained
from bridge.postgres.export import begin_reading, exported_snapshot
from bridge.postgres.key_order import names_an_object
from bridge.postgres.leadership import leader
from bridge.postgres.plugins import PGLOGICAL, PGOUTPUT, Plugin
from bridge.postgres.stream import identify
from bridge.postgres.system_catalog import SystemCatalog
from bridge.snapshots.consistent import Access, SnapshotTable
from bridge.tables.schema import Layout, TableName, TableSchema, quote
from bridge.tables.selection import Selection

log = logging.getLogger(__name__)

# A range is one transaction and one Spark task. Below the smaller size, a connection costs more than it reads.
_SMALL_RANGE_BYTES = 8 << 20
_LARGE_RANGE_BYTES = 256 << 20
_MOST_RANGES = 1024
_SAMPLED_PAGES_A_RANGE = 50
_POLL_SECONDS = 0.1


def check_bridge(config: Config, *, running: bool) -> Plugin:
    """Raises unless the bridge has its slot and, if asked, is running."""
    with closing(connect(config)) as connection:
        slot = slots.find_slot(connection, config.slot)
        if slot is None or slot.invalid:
            raise SetupError(
                f"The bridge has no working slot {config.slot}.",
                "Start it with `walbridge run`, which says what to do if the slot was lost.",
            )
        if running and leader(connection, config) is None:
            raise _not_running()
    return PGOUTPUT if slot.plugin == PGOUTPUT.library else PGLOGICAL


def _not_running() -> SetupError:
    return SetupError(
        "The bridge is not running, so Kafka cannot reach the position at which the source is read.",
        "Start it with `walbridge run`. The mirror job need not run.",
    )


@contextmanager
def open_consistent_snapshot(config: Config, ranges: int | None = None) -> Iterator["HeldSnapshot"]:
    """`ranges` is the number of parts for each table. By default it follows the table's size."""
    plugin = check_bridge(config, running=False)
    with exported_snapshot(config) as export:
        yield HeldSnapshot(config, plugin, export, ranges)


class HeldSnapshot:
    """A `ConsistentSnapshot`. It keeps no lock between calls: DDL that waited for one would block Spark's reads."""

    def __init__(self, config: Config, plugin: Plugin, export: slots.Export, ranges: int | None) -> None:
        self.lsn = export.lsn
        self._config = config
        self._plugin: Plugin = plugin
        self._export = export
        self._ranges = ranges
        self._selection = Selection(config, plugin)
        with closing(connect(config, replication="database")) as replication:
            server = identify(replication)
        self.origin = f"{server.system_id}/{server.database}"
        with self._catalog(then=True) as catalog:
            connection = catalog.connection
            snapshot = sql.SQL("SET TRANSACTION SNAPSHOT {}").format(export.name).as_string(connection)
            begin = f"SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; {snapshot}"
            self.access = Access(
                _as_connected(connection), f"{begin}; {pinning_sql(connection)}", _password_source(config)
            )
            self.tables = {x.table: x.id for x in catalog.survey() if self._selection.wants(x.table)}

    def table(self, name: TableName) -> SnapshotTable:
        with self._catalog(then=True) as catalog, explained(f"reading {name}"):
            (schema,) = catalog.schemas([self.tables[name]])
            if refusal := self._selection.refusal(schema):
                raise SetupError(f"The bridge does not capture {name}: {refusal}")
            check_row_security(catalog.connection, schema)
            return self._split(catalog.connection, self._selection.layout(schema, topic=""))

    def has_changed(self, name: TableName) -> bool:
        def essence(then: bool) -> list[object]:
            with self._catalog(then=then) as catalog:
                return [_essence(schema) for schema in catalog.schemas([self.tables[name]])]

        return essence(then=True) != essence(then=False)

    def wait_for_bridge(self, seconds: float) -> None:
        config = self._config
        started = seen_at = time.monotonic()
        report_at = started + 10
        with closing(connect(config)) as connection:
            # The bridge confirms only what a committed checkpoint covers.
            while (slot := slots.find_slot(connection, config.slot)) and slot.confirmed_lsn < self.lsn:
                now, behind = time.monotonic(), self.lsn - slot.confirmed_lsn
                if leader(connection, config):
                    seen_at = now
                elif now - seen_at > config.postgres.timeout_seconds:
                    raise _not_running()
                if now - started > seconds:
                    raise Unavailable(
                        f"After {seconds:g} s, the bridge is still {behind:,} bytes short of {format_lsn(self.lsn)}.",
                        "`walbridge status` shows its lag and its snapshots. Raise --wait to wait longer.",
                    )
                if now > report_at:
                    log.info("waiting for the bridge", extra={"behind_bytes": behind})
                    report_at += 10
                time.sleep(_POLL_SECONDS)

    @contextmanager
    def _catalog(self, *, then: bool) -> Iterator[SystemCatalog]:
        with closing(connect(self._config)) as connection:
            with explained("opening the exported snapshot"):
                begin_reading(connection, self._export if then else None)
            yield SystemCatalog(connection, self._config, self._plugin)

    def _split(self, connection: Connection, layout: Layout) -> SnapshotTable:
        schema = layout.schema
        size, pages, most_pages, rows = connection.execute(
            """SELECT coalesce(sum(pg_table_size(oid)), 0)::int8, coalesce(sum(pages), 0)::int8,
                      coalesce(max(pages), 0), coalesce(sum(greatest(reltuples, 0)), 0)::int8
               FROM pg_class, LATERAL (SELECT pg_relation_size(oid) / current_setting('block_size')::int) p(pages)
               WHERE oid = ANY (%s::oid[])""",
            [[part.id for part in schema.partitions]],
        ).fetchall()[0]
        by_size = max(min(size // _SMALL_RANGE_BYTES, os.cpu_count() or 1), size // _LARGE_RANGE_BYTES, 1)
        count = min(self._ranges or by_size, _MOST_RANGES)
        if count > 1 and _has_plain_key(layout):
            key = ", ".join(map(quote, schema.key))
            edges = _key_edges(connection, schema, count, count * _SAMPLED_PAGES_A_RANGE / max(pages, 1))
        else:
            key = "ctid"
            edges = [
                f"'({page},0)'" for page in sorted({most_pages * n // count for n in range(count)} - {0})
            ]
        ranges = (
            [f"({schema.row_filter or 'true'})"]
            + ([f"({key}) > ({low})"] if low else [])
            + ([f"({key}) <= ({high})"] if high else [])
            for low, high in pairwise([None, *edges, None])
        )
        return SnapshotTable(
            layout, relation_sql(schema), tuple(map(" AND ".join, ranges)), size // max(rows, pages, 1)
        )


def _essence(schema: TableSchema) -> object:
    columns = [(column.number, column.name, column.type_name) for column in schema.columns]
    return (
        schema.table,
        schema.key,
        columns,
        [(part.id, part.filenode) for part in schema.partitions],
    )


def _has_plain_key(layout: Layout) -> bool:
    """An extension's operators are off the search path, and a hashed value must stay out of queries."""
    key = layout.schema.key
    types = [layout.schema.column(name).type for name in key]
    built_in = all(kind.schema == "pg_catalog" and kind.kind == "base" for kind in types)
    return bool(key) and built_in and not any(map(names_an_object, types)) and layout.hashed.isdisjoint(key)


def _key_edges(connection: Connection, schema: TableSchema, count: int, share: float) -> list[str]:
    """Quantiles of a sample, in the key's own order and collation, as untyped literals."""
    names = [quote(name) for name in schema.key]
    texts = ", ".join(f"format('%s', {name})" for name in names)
    query = f"""SELECT texts FROM (
                    SELECT ARRAY[{texts}], row_number() OVER (ORDER BY {", ".join(names)}), count(*) OVER ()
                    FROM {relation_sql(schema)} TABLESAMPLE SYSTEM ({min(100 * share, 100):.12f})
                ) sample(texts, n, total)
                WHERE n < total AND n * {count} / total > (n - 1) * {count} / total ORDER BY n"""
    return [
        ", ".join(sql.Literal(part).as_string(connection) for part in key)
        for (key,) in connection.execute(query.encode())
    ]


def _password_source(config: Config) -> Callable[[], str] | None:
    if not (can_change(config, "postgres") and connection_parameters(config).get("password")):
        return None
    return lambda: connection_parameters(config).get("password", "")


def _as_connected(connection: Connection) -> dict[str, str]:
    """libpq has chosen among the hosts, and has read the environment, the service file and the passfile."""
    info = connection.info
    found = {x.keyword.decode(): x.val.decode() for x in connection.pgconn.info if x.val}
    found |= {"host": info.host, "port": str(info.port), "user": info.user, "dbname": info.dbname}
    found["password"] = info.password or ""
    # psycopg fills it in from DNS, where the user gave only a name.
    if "hostaddr" not in connection_parameters(connection.config) and "PGHOSTADDR" not in os.environ:
        found.pop("hostaddr", None)
    if not connection.pgconn.ssl_in_use:
        found["sslmode"] = "disable"
    return found
