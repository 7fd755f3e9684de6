"""A table's columns, types and key at one position in the WAL."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

_PLAIN_IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]*")


def quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


class TableName(NamedTuple):
    schema: str
    name: str

    def __str__(self) -> str:
        """As a person would write it, and as table patterns read it."""
        return ".".join(part if _PLAIN_IDENTIFIER.fullmatch(part) else quote(part) for part in self)

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


@dataclass(frozen=True)
class PgType:
    """A type with its domains resolved: every field but `declared_oid` describes the base type.

    Built-in types are those of the schema `pg_catalog`; an extension's have `extension` set.
    """

    oid: int
    schema: str
    name: str
    kind: Literal["base", "array", "enum", "range", "multirange", "composite"] = "base"
    # An array's modifier is on its element.
    typmod: int = -1
    extension: str | None = None
    # An array's element, a range's subtype, or a multirange's range.
    element: "PgType | None" = None
    # What separates values of this type inside an array.
    delimiter: str = ","
    labels: tuple[str, ...] = ()
    fields: "tuple[tuple[str, PgType], ...]" = ()
    # The outermost domain, or 0 where there is none.
    declared_oid: int = 0
    # The labels' ids or the fields' numbers, which tell a member from a namesake. Format 1 reports have none.
    member_ids: tuple[int, ...] = ()


@lru_cache(maxsize=4096)
def shared(kind: PgType) -> PgType:
    """An equal type, which other columns use too. That saves memory, and makes comparing them quick."""
    return kind


@dataclass(frozen=True, slots=True)
class Column:
    name: str
    # pg_attribute.attnum: it survives a rename and is never used twice in one table.
    number: int
    type: PgType
    # As `format_type` prints the declared type.
    type_name: str = ""
    # pg_attribute.atttypmod, as pgoutput sends it; `type.typmod` also takes domains into account.
    typmod: int = -1
    not_null: bool = False
    # The default's SQL expression.
    default: str | None = None
    generated: bool = False
    # Older rows read a default that was never written to them, so the stream never carried it.
    has_missing_value: bool = False
    # False where the plugin does not send the column.
    streamed: bool = True
    # The row version of its definition and the id of its default: `ALTER COLUMN` changes them.
    stamp: tuple[int, int] = (0, 0)
    # The text of the default that older rows read, if the report has it. It is never stored.
    missing_value: str | None = None


class Bound(NamedTuple):
    """What a partition takes from its parent."""

    # The root's number for the partition key. None unless that is one column, compared in the ordinary way.
    column: int | None
    # As PostgreSQL prints it: `FOR VALUES ...` or `DEFAULT`.
    sql: str


@dataclass(frozen=True)
class Partition:
    """A relation that holds rows of a table: the table itself, or one of its leaf partitions."""

    id: int
    schema: str
    name: str
    # What the slot is told about it.
    published: Literal["all", "inserts", "nothing"] = "all"
    # pg_class.relreplident, or "v" for FULL on a table with a virtual generated column
    identity: str = "d"
    # The columns that identify an old row, in index order; none under FULL.
    identity_columns: tuple[str, ...] = ()
    logged: bool = True
    filenode: int = 0
    # Known to have had no rows when the schema was taken.
    empty: bool = False
    # One for each level below the root. None are known for a plain table, or from a format 1 report.
    bounds: tuple[Bound, ...] = ()
    # As `postgres/memberships.py` describes them, where a report has them. They are not stored with the schema.
    memberships: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class TableSchema:
    """A table's definition at one position in the WAL, and how its changes reach the slot."""

    id: int
    # The PostgreSQL schema that holds the table.
    namespace: str
    name: str
    columns: tuple[Column, ...]
    # The columns that identify a row in the stream, in index order. Empty if there are none.
    key: tuple[str, ...] = ()
    partitioned: bool = False
    partitions: tuple[Partition, ...] = ()
    # A publication's WHERE clause, which snapshots apply too.
    row_filter: str | None = None
    # The publication sends partitions' rows as the root's, and then says nothing of a truncated partition.
    via_root: bool = False

    @cached_property
    def table(self) -> TableName:
        return TableName(self.namespace, self.name)

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)


@dataclass(frozen=True)
class Layout:
    """What is published of a table, once the configuration has been applied to its schema."""

    schema: TableSchema
    topic: str
    # The published columns, in table order. They include `schema.key` and `message_key`.
    columns: tuple[Column, ...]
    # The Kafka key's columns. With none, records have a null key and all go to partition 0.
    message_key: tuple[str, ...]
    # Columns that are published as a keyed hash.
    hashed: frozenset[str] = frozenset()
    # Column numbers, each with the text of its value in the records from before it was added.
    defaults: tuple[tuple[int, str], ...] = ()

    @property
    def table(self) -> TableName:
        return self.schema.table
