"""Asks the catalog what tables there are and what they look like now."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from bridge.config import Config
from bridge.postgres import queries
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import Locked, explained
from bridge.postgres.inheritance import Inheritance
from bridge.postgres.plugins import Plugin
from bridge.tables.describe import Json, Types, schema_from
from bridge.tables.schema import PgType, TableName, TableSchema
from bridge.tables.selection import Selection

_TABLES_AT_ONCE = 200


class TableVersion(NamedTuple):
    id: int
    table: TableName
    # Differs after any change that may concern the table's schema.
    version: str


def publication_names(config: Config) -> list[str]:
    """The publications or replication sets that the slot reads."""
    if config.postgres.publication:
        return [config.postgres.publication]
    return [config.slot, f"{config.slot}_inserts"]


class SystemCatalog:
    """Reads pg_catalog. What it says is today's, which may be newer than the WAL being read."""

    def __init__(self, connection: Connection, config: Config, plugin: Plugin) -> None:
        self.connection = connection
        self.plugin = plugin
        self.publications = publication_names(config)
        self._version = connection.info.server_version
        self._selection = Selection(config, plugin) if config.postgres.include_children else None

    def survey(self) -> list[TableVersion]:
        with explained("listing tables"):
            rows = self.connection.execute(queries.survey(self.plugin, self._version)).fetchall()
        roots = self._roots()
        versions: dict[int, list[str]] = {}
        for oid, _, _, version in rows:
            versions.setdefault(roots.get(oid, oid), []).append(version)
        return [
            TableVersion(oid, TableName(schema, name), "/".join(versions[oid]))
            for oid, schema, name, _ in rows
            if oid not in roots
        ]

    def describe(self, tables: Sequence[int], *, measure: bool = False) -> Iterator[Json]:
        """Leaves out tables that no longer exist. `measure` also finds out which are empty."""
        query = queries.describe_tables(self.plugin, self._version)
        common = {
            "publications": self.publications,
            "measure": measure,
            "parents": list(set(self._roots().values())),
        }
        for start in range(0, len(tables), _TABLES_AT_ONCE):
            some = list(tables[start : start + _TABLES_AT_ONCE])
            with explained("reading the catalog"):
                rows = self.connection.execute(query, {"tables": some, **common})
            yield from (table for (table,) in rows if table)

    def schemas(self, tables: Sequence[int], *, measure: bool = False) -> list[TableSchema]:
        return [schema_from(table) for table in self.describe(tables, measure=measure)]

    @contextmanager
    def impatient(self) -> Iterator[None]:
        """Raises `Locked` in place of waiting for DDL."""
        with explained(), self.connection.transaction():
            self.connection.execute("SET LOCAL lock_timeout = '200ms'")
            yield

    def schemas_unless_locked(self, tables: Sequence[int]) -> tuple[list[TableSchema], set[int]]:
        """Describing a table waits for DDL on it. Returns the others, and the ids of those."""
        try:
            with self.impatient():
                return self.schemas(tables), set()
        except Locked:
            if len(tables) == 1:
                return [], set(tables)
        halves = [self.schemas_unless_locked(half) for half in (tables[::2], tables[1::2])]
        return halves[0][0] + halves[1][0], halves[0][1] | halves[1][1]

    def schema_today(self, relation_id: int, *, measure: bool = False) -> TableSchema | None:
        with explained("reading the catalog"):
            root = one_value(self.connection, "SELECT pg_partition_root(%s::oid)::oid", [relation_id])
        root = root or self._roots().get(relation_id, relation_id)
        return next(map(schema_from, self.describe([root], measure=measure)), None)

    def type_today(self, oid: int, typmod: int) -> PgType:
        with explained("reading the catalog"):
            return Types(one_value(self.connection, queries.describe_type(), [oid])).resolve(oid, typmod)

    def _roots(self) -> dict[int, int]:
        """The inheritance children that are part of another table, and those tables."""
        return Inheritance(self.connection, self._selection).roots() if self._selection else {}
