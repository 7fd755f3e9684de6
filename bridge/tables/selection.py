"""Applies the configuration to a table: whether it is wanted, whether it can be captured, which columns."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from bridge.config import Config
from bridge.config.outputs import OutputConfig
from bridge.config.patterns import PatternSet
from bridge.errors import ConfigError, SetupError
from bridge.postgres.plugins import Plugin
from bridge.tables import obstacles
from bridge.tables.obstacles import Obstacle
from bridge.tables.outputs import Outputs, key_name
from bridge.tables.partitions import only_awaits_enrolment
from bridge.tables.schema import Bound, Column, Layout, TableName, TableSchema, quote

_NEVER_CAPTURED = ("information_schema", "pglogical", "walbridge")


class ColumnsNotSent(SetupError):
    def __init__(self, table: TableName, names: Sequence[str]) -> None:
        # As they would stand in the configuration file.
        self.entries = tuple(json.dumps(f"{table}.{quote(name)}", ensure_ascii=False) + "," for name in names)
        super().__init__(
            f"PostgreSQL does not send the generated column {', '.join(map(quote, names))} of {table}.",
            f"Add {' '.join(self.entries).removesuffix(',')} to columns.exclude, to publish the table without it.",
        )


class Selection:
    """The configuration's patterns, and the rules for which tables a plugin can carry whole."""

    def __init__(self, config: Config, plugin: Plugin) -> None:
        self._config = config
        self._plugin = plugin
        self.tables = PatternSet(config.postgres.tables, 2)
        self.excluded_tables = PatternSet(config.postgres.exclude_tables, 2)
        self.insert_only_tables = PatternSet(config.postgres.insert_only, 2)
        self.parents = PatternSet(config.postgres.include_children, 2)
        self._unfilled_tables = PatternSet(config.snapshot.exclude_tables, 2)
        self._included = PatternSet(config.columns.include, 3)
        self._excluded = PatternSet(config.columns.exclude, 3)
        self._hashed = PatternSet(config.columns.hash, 3)
        self._selects_all_columns = not (config.columns.include or config.columns.exclude)
        self.outputs = Outputs(config)
        self._keyed = {one.name: PatternSet(one.message_keys, 2) for one in self.outputs.all}

    @property
    def manages_publications(self) -> bool:
        return self._config.postgres.publication is None

    def wants(self, table: TableName) -> bool:
        if _is_system(table.schema):
            return False
        return self.tables.matches(*table) and not self.excluded_tables.matches(*table)

    def may_want_in(self, namespace: str) -> bool:
        return not _is_system(namespace) and any(one.matches(namespace) for one in self.tables.patterns)

    @property
    def spans_schemas(self) -> bool:
        """Whether a schema that is made later may have tables to capture."""
        return any(pattern.spans_schemas for pattern in self.tables.patterns)

    def is_insert_only(self, table: TableName) -> bool:
        return self.insert_only_tables.matches(*table)

    def includes_children(self, table: TableName) -> bool:
        return self.parents.matches(*table) and self.wants(table)

    def skips_first_snapshot(self, table: TableName) -> bool:
        return self._unfilled_tables.matches(*table)

    def obstacle(self, schema: TableSchema) -> Obstacle | None:
        """What keeps the table from being published at all."""
        if self.is_insert_only(schema.table):
            return obstacles.no_wal(schema)
        return obstacles.no_wal(schema) or obstacles.no_identity(schema, self._plugin)

    def shortfall(self, schema: TableSchema) -> Obstacle | None:
        """Why the stream does not carry all changes of the table."""
        if obstacle := self.obstacle(schema):
            return obstacle
        inserts_only = self.is_insert_only(schema.table)
        enough = ("all", "inserts") if inserts_only else ("all",)
        if all(part.published in enough for part in schema.partitions):
            return None
        if not self._plugin.uses_pg_publication:
            return Obstacle(
                "it is not yet in the replication set, because it was locked", "The bridge tries again"
            )
        if publication := self._config.postgres.publication:
            return obstacles.unpublished(schema, publication)
        return obstacles.NOT_ENROLLED

    def refusal(self, schema: TableSchema, *, since: TableSchema | None = None) -> str | None:
        """`since` is the schema in which the table has been captured so far."""
        shortfall = self.shortfall(schema)
        is_ours_to_mend = shortfall and not (self._config.postgres.publication or self.obstacle(schema))
        if is_ours_to_mend and since and only_awaits_enrolment(since, schema):
            return None
        return shortfall and str(shortfall)

    def published_columns(self, schema: TableSchema) -> tuple[Column, ...]:
        return tuple(column for column in schema.columns if self._publishes(schema.table, column))

    def layout(self, schema: TableSchema, topic: str, output: OutputConfig | None = None) -> Layout:
        """By default for the lead output, and with the row's own key where that does not take the table."""
        table, columns = schema.table, self.published_columns(schema)
        names = {column.name for column in columns}
        message_key = self._message_key(schema, output or self.outputs.lead_of(table))
        for column in schema.columns:
            if column.generated and not column.streamed and column.name in (*schema.key, *message_key):
                raise SetupError(
                    f"PostgreSQL does not send the generated column {quote(column.name)}, "
                    f"which is part of the key of {table}.",
                    "List the table in postgres.exclude_tables, change its key, or use pglogical or PostgreSQL 18.",
                )
        if unsent := [column.name for column in columns if not column.streamed]:
            raise ColumnsNotSent(table, unsent)
        for name in (*schema.key, *message_key):
            if name not in names:
                raise ConfigError(
                    f"Column {quote(name)} is part of the key of {table}, but is not published.",
                    "Take it out of columns.exclude or add it to columns.include; columns.hash can hide it.",
                )
        hashed = frozenset(name for name in names if self._hashed.matches(*table, name))
        return Layout(schema, topic, columns, message_key, hashed)

    def unmatched(
        self, schemas: Collection[TableSchema], tables: Collection[TableName]
    ) -> list[tuple[str, str]]:
        """The key and text of each pattern that matches none of the database's tables or selected columns."""
        columns = [(*schema.table, column.name) for schema in schemas for column in schema.columns]
        groups: dict[str, tuple[PatternSet, Collection[tuple[str, ...]]]] = {
            "postgres.tables": (self.tables, tables),
            "postgres.exclude_tables": (self.excluded_tables, tables),
            "postgres.insert_only": (self.insert_only_tables, tables),
            "postgres.include_children": (self.parents, tables),
            "snapshot.exclude_tables": (self._unfilled_tables, tables),
            **{key_name(one, "message_keys"): (self._keyed[one.name], tables) for one in self.outputs.all},
            **{key: (patterns, tables) for key, patterns in self.outputs.patterns().items()},
            "columns.include": (self._included, columns),
            "columns.exclude": (self._excluded, columns),
            "columns.hash": (self._hashed, columns),
        }
        unmatched = []
        for key, (patterns, names) in groups.items():
            used = {pattern.text for name in names for pattern in patterns.matching(*name)}
            unmatched += [(key, pattern.text) for pattern in patterns.patterns if pattern.text not in used]
        return unmatched

    def lasting(self, schema: TableSchema) -> TableSchema:
        """The schema as Kafka stores it: without what held only for a moment, or could give hidden values away."""
        table = schema.table
        shown = {
            column.number
            for column in schema.columns
            if self._publishes(table, column) and not self._hides(table, column.name)
        }
        columns = tuple(
            column
            if column.missing_value is None and default == column.default
            else replace(column, missing_value=None, default=default)
            for column in schema.columns
            for default in [column.default if column.number in shown else None]
        )
        parts = tuple(
            replace(part, empty=False, bounds=bounds) if part.empty or bounds != part.bounds else part
            for part in schema.partitions
            for bounds in [
                tuple(bound if bound.column in shown else Bound(None, "") for bound in part.bounds)
            ]
        )
        is_same = columns == schema.columns and parts == schema.partitions
        return schema if is_same else replace(schema, columns=columns, partitions=parts)

    def hides_a_column(self, schema: TableSchema) -> bool:
        return any(self._hides(schema.table, column.name) for column in schema.columns)

    def check_still_hidden(self, old: TableSchema, table: TableName, names: Mapping[int, str]) -> None:
        """Rows of `old` are about to be published as `table`, with these names for its columns' numbers."""
        for column in old.columns if self.wants(table) else ():
            name = names.get(column.number)
            if name is not None and self._hides(old.table, column.name) and not self._hides(table, name):
                raise SetupError(
                    f"The hidden column {old.table}.{quote(column.name)} is now {table}.{quote(name)}, "
                    "which would publish its values.",
                    "Add the new name to columns.exclude or columns.hash, or the table to postgres.exclude_tables.",
                )

    def check_strangers(self, old: TableSchema, new: TableSchema) -> None:
        """A column that came and went unseen has no number to tell it from a hidden one that was renamed."""
        hidden = next((one.name for one in old.columns if self._hides(old.table, one.name)), None)
        known = {column.number for column in old.columns}
        for column in new.columns if hidden and self.wants(new.table) else ():
            if column.number < 0 and column.number not in known and not self._hides(new.table, column.name):
                raise SetupError(
                    f"The column {new.table}.{quote(column.name)} is already gone, "
                    f"and may have been the hidden column {quote(hidden or '')} under another name.",
                    "Add its name to columns.exclude or columns.hash.",
                )

    def _hides(self, table: TableName, column: str) -> bool:
        return not self._selects(table, column) or self._hashed.matches(*table, column)

    def _selects(self, table: TableName, column: str) -> bool:
        if self._selects_all_columns:
            return True
        if self._excluded.matches(*table, column):
            return False
        return not self._included.matches(*table) or self._included.matches(*table, column)

    def _publishes(self, table: TableName, column: Column) -> bool:
        # A plain column that is not streamed was left out of a publication's column list on purpose.
        return self._selects(table, column.name) and (column.streamed or column.generated)

    def _message_key(self, schema: TableSchema, output: OutputConfig | None) -> tuple[str, ...]:
        pattern = next(self._keyed[output.name].matching(*schema.table), None) if output else None
        if output is None or pattern is None:
            return schema.key
        key, setting = output.message_keys[pattern.text], key_name(output, "message_keys")
        known = {column.name for column in schema.columns}
        if unknown := [name for name in key if name not in known]:
            raise ConfigError(
                f"{setting} names the column {quote(unknown[0])}, which {schema.table} lacks.",
                "Write the column's name exactly as PostgreSQL has it.",
            )
        whole_rows = all(part.identity == "f" for part in schema.partitions)
        if not (set(key) <= set(schema.key) or whole_rows or self.is_insert_only(schema.table)):
            raise SetupError(
                f"Deletes from {schema.table} do not carry the columns of its {setting} entry.",
                f"{obstacles.wider_identity(schema, key, self._plugin)} "
                "A bridge that is set up must then catch up once without the entry.",
            )
        return tuple(dict.fromkeys(key))


def _is_system(namespace: str) -> bool:
    return namespace in _NEVER_CAPTURED or namespace.startswith("pg_")
