"""What a session sees of the database, so that most generated statements make sense. Reading it locks no table."""

import json
import re
from dataclasses import dataclass

IDS = range(24)
_SCHEMAS = "(SELECT oid FROM pg_namespace WHERE nspname IN ('public', 'other', 'spare'))"
# An old snapshot may show a catalog row twice.
_QUERY = f"""
    SELECT json_build_array(
        (SELECT json_agg(json_build_array(
            c.oid::int8, n.nspname, c.relname, c.relkind, c.reloftype::int8, pg_get_expr(c.relpartbound, 0),
            ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid ORDER BY inhseqno),
            EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid AND inhdetachpending),
            (SELECT json_build_array(partstrat, partattrs[0]) FROM pg_partitioned_table
             WHERE partrelid = c.oid LIMIT 1),
            (SELECT json_agg(json_build_array(attname, attnum, atttypid::int8, attnotnull, attgenerated <> '',
                                              attinhcount > 0) ORDER BY attnum)
             FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
            (SELECT json_agg(json_build_array((SELECT min(relname::text) FROM pg_class WHERE oid = indexrelid),
                                              indisprimary, indisunique, indkey::int2[]) ORDER BY indexrelid)
             FROM pg_index WHERE indrelid = c.oid)) ORDER BY c.oid)
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
         WHERE c.oid >= 16384 AND c.relkind IN ('r', 'p', 'c') AND n.oid IN {_SCHEMAS}),
        (SELECT json_agg(json_build_array(
            t.oid::int8, t.typname, t.typtype, t.typbasetype::int8, t.typelem::int8, t.typrelid::int8,
            ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)) ORDER BY t.oid)
         FROM pg_type t WHERE t.oid >= 16384 AND t.typnamespace IN {_SCHEMAS}),
        ARRAY(SELECT pubname FROM pg_publication ORDER BY 1),
        ARRAY(SELECT nspname FROM pg_namespace WHERE nspname IN ('other', 'spare')))
"""
BUILT_IN = {16: "bool", 20: "bigint", 23: "int", 25: "text", 1007: "int[]", 1043: "varchar", 1700: "numeric"}


@dataclass
class Column:
    name: str
    number: int
    type: int
    not_null: bool
    generated: bool
    inherited: bool


@dataclass
class Index:
    name: str
    primary: bool
    unique: bool
    numbers: list


@dataclass
class Type:
    oid: int
    name: str
    kind: str
    base: int
    element: int
    relation: int
    labels: list


@dataclass
class Table:
    oid: int
    schema: str
    name: str
    kind: str
    of_type: int
    bound: str | None
    parents: list
    detaching: bool
    partitioning: list | None
    columns: list
    indexes: list

    def __post_init__(self):
        self.columns = [Column(*one) for one in self.columns or ()]
        self.indexes = [Index(*one) for one in self.indexes or ()]

    def __str__(self):
        return self.name if self.schema == "public" else f"{self.schema}.{self.name}"

    @property
    def primary_key(self):
        return next((index for index in self.indexes if index.primary), None)

    @property
    def partition_column(self):
        return next((c for c in self.columns if self.partitioning and c.number == self.partitioning[1]), None)


class Catalog:
    def __init__(self, pgconn):
        result = pgconn.exec_prepared(b"catalog", [])
        assert not result.error_message, result.error_message
        relations, types, self.publications, self.schemas = json.loads(result.get_value(0, 0))
        self.relations = {one[0]: Table(*one) for one in relations or ()}
        self.tables = [table for table in self.relations.values() if table.kind != "c"]
        self.types = {one[0]: Type(*one) for one in types or ()}
        # An old snapshot shows a link that has since been undone, beside the session's own link the other way.
        for table in self.tables:
            if self._descends_from(table, table):
                table.parents = []

    def _descends_from(self, table, ancestor):
        for _ in self.tables:
            table = self.parent(table)
            if table is None or table is ancestor:
                break
        return table is ancestor

    @staticmethod
    def prepare(pgconn):
        result = pgconn.prepare(b"catalog", _QUERY.encode())
        assert not result.error_message, result.error_message

    def children(self, table):
        return [one for one in self.tables if table.oid in one.parents]

    def parent(self, table):
        return self.relations.get(table.parents[0]) if table.parents else None

    def ids_within(self, table):
        """The partition keys that the table's bounds allow."""
        parent = self.parent(table)
        if not table.bound or not parent:
            return list(IDS)
        if table.bound == "DEFAULT":
            return self.free_ids(parent)
        numbers = [int(one) for one in re.findall(r"\d+", table.bound)]
        own = range(*numbers) if "FROM" in table.bound else numbers
        return [one for one in self.ids_within(parent) if one in own]

    def free_ids(self, table):
        taken = {n for one in self.children(table) if one.bound != "DEFAULT" for n in self.ids_within(one)}
        return [one for one in self.ids_within(table) if one not in taken]

    def storable_ids(self, table):
        if table.kind != "p":
            return self.ids_within(table)
        return [one for child in self.children(table) for one in self.storable_ids(child)]

    def type_name(self, oid):
        if kind := self.types.get(oid):
            return f"{self.type_name(kind.element)}[]" if kind.element else kind.name
        return BUILT_IN.get(oid, "text")

    def text_of(self, oid, number):
        """A value of the type. Different numbers give different values, as far as the type has them."""
        kind = self.types.get(oid)
        if kind is None:
            return {16: "ft"[number % 2], 1007: f"{{{number},0}}"}.get(oid, str(number))
        if kind.base:
            return self.text_of(kind.base, number)
        if kind.element:
            return f"{{{_quoted(self.text_of(kind.element, number))}}}"
        if kind.relation in self.relations:
            fields = (self.text_of(one.type, number) for one in self.relations[kind.relation].columns)
            return f"({','.join(map(_quoted, fields))})"
        return kind.labels[number % len(kind.labels)] if kind.labels else ""


def _quoted(text):
    return text if text.isalnum() else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
