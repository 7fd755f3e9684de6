"""Tables that suit a connector, and the writes to them. Both are the same in every run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from benchmarks.compare_debezium.imported.case import Case, examples, split
from bridge.tables.schema import quote

_MOST_TABLES = 8
# Each column's type, and its value in an ordinary row and in an awkward one.
_COLUMNS = {
    "title": ("text NOT NULL", "'plain'", r"E'q\" b\\ s/ \n\t\x01\x7f é 雪 😀 \u2028'"),
    "state": ("varchar(20) DEFAULT 'new'", "'paid'", "''"),
    "amount": ("integer NOT NULL DEFAULT 1", "3", "-2147483648"),
    "small": ("smallint", "7", "-32768"),
    "large": ("bigint", "5000000000", "9223372036854775807"),
    "is_open": ("boolean", "true", "false"),
    "price": ("numeric(12,2)", "12.50", "-1234567890.01"),
    "ratio": ("numeric", "1.2500", "0.00000001"),
    "cost": ("money", "19.99", "-0.05"),
    "weight": ("double precision", "1.5", "1e-7"),
    "score": ("real", "0.1", "12345678"),
    "born": ("date", "'2026-01-02'", "'1969-12-31'"),
    "opens": ("time", "'03:04:05.6'", "'00:00:00'"),
    "closes": ("time(3)", "'23:59:59.999'", "'12:00:00'"),
    "made": ("timestamp", "'2026-01-02 03:04:05.678901'", "'1969-12-31 23:59:59.999999'"),
    "paid": ("timestamp(3)", "'2026-01-02 03:04:05.6'", "'2000-01-01 00:00:00'"),
    "seen": ("timestamptz NOT NULL DEFAULT now()", "'2026-01-02 03:04:05.6+02'", "'1999-12-31 23:00:00-01'"),
    "rings": ("timetz", "'03:04:05+02'", "'23:30:00.5-01'"),
    "lasts": ("interval", "'1 year 2 mons 4:05:06.78'", "'-3 days'"),
    "photo": ("bytea", r"'\xfbff00'", "''"),
    "token": ("uuid", "'6f1e0c1a-3b7d-4a52-9c1e-2d8f5a7b9c01'", "'00000000-0000-0000-0000-000000000000'"),
    "details": ("jsonb", """'{"b": [1, 2.50], "a": null}'""", """'"é"'"""),
    "labels": ("hstore", "'colour=>red'", """'"a b"=>NULL'"""),
    "mood": ("mood", "'good'", "'bad'"),
    "sizes": ("integer[]", "'{1,2}'", "'{NULL}'"),
    "tags": ("text[]", "'{a,\"b c\"}'", "'{}'"),
    "prices": ("numeric(6,2)[]", "'{1.50}'", "'{-0.01,NULL}'"),
    "essay": ("text", "'short'", "repeat('long ', 500)"),
}
_PAYLOADS = (
    '{"id": 1, "total": 12.5, "who": {"name": "é", "vip": true}, "lines": [{"n": 1}, {"n": 2}]}',
    '{"big": 5000000000, "none": null, "empty": [], "tags": ["a", "b"]}',
    None,
)
_NAMES_COLUMNS = ("fields", "field", "include", "exclude", "renames", "route.by.field")


def _literal(text: str | None) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Workload:
    case: Case

    @cached_property
    def tables(self) -> list[str]:
        """Those that the lists name, and one that they may well leave out."""
        settings = self.case.current
        schemas = [name for (name,) in examples(settings.get("schema.include.list", ""), 1)] or ["public"]
        named = examples(settings.get("table.include.list", ""), 2) or [(each, "items") for each in schemas]
        named += examples(settings.get("table.exclude.list", ""), 2)
        named += [name[:2] for name in self._listed_columns]
        names = [*list(dict.fromkeys(named))[:_MOST_TABLES], ("other", "bystander")]
        return [f"{quote(schema)}.{quote(table)}" for schema, table in names]

    @cached_property
    def _listed_columns(self) -> list[tuple[str, ...]]:
        lists = [value for key, value in self.case.current.items() if key.startswith("column.")]
        return examples(",".join(lists), 3)

    @cached_property
    def _outbox(self) -> dict[str, str] | None:
        return next(iter(self.case.transforms("EventRouter")), None)

    @cached_property
    def _key_columns(self) -> list[str]:
        entries = self.case.current.get("message.key.columns", "").split(";")
        return [name for entry in entries for name in split(entry.rpartition(":")[2])]

    @cached_property
    def _columns(self) -> dict[str, tuple[str, ...]]:
        """Each column's type, and the values that it takes in turn."""
        named = [name[2] for name in self._listed_columns] + self._key_columns
        for transform in self.case.transforms():
            lists = [transform.get(key, "") for key in _NAMES_COLUMNS]
            named += [entry.partition(":")[0] for entry in split(",".join(lists))]
        renames = split(",".join(transform.get("renames", "") for transform in self.case.transforms()))
        taken = ["id", *(entry.partition(":")[2] for entry in renames)]
        added = [name for name in named if name not in taken and not name.startswith("__")]
        columns = dict.fromkeys(added, ("text NOT NULL", "'Alpha'", "'beta'")) | _COLUMNS
        if (outbox := self._outbox) is None:
            return columns
        for entry in split(outbox.get("table.fields.additional.placement", "")):
            name, place = entry.split(":")[:2]
            kind = ("integer", "0", "2") if place == "partition" else ("text", "'Created'", "'Paid'", "NULL")
            columns.setdefault(name, kind)
        if timestamp := outbox.get("table.field.event.timestamp"):
            columns[timestamp] = ("timestamp NOT NULL", "'2026-01-02 03:04:05.678'", "'2026-02-03 00:00:00'")
        if (event_id := outbox.get("table.field.event.id", "id")) != "id":
            columns[event_id] = _COLUMNS["token"]
        payload = outbox.get("table.field.event.payload", outbox.get("table.field.payload", "payload"))
        takes_bytes = re.search("Byte|Binary", self.case.current.get("value.converter", ""))
        columns |= {
            outbox.get("route.by.field", "aggregatetype"): ("text NOT NULL", "'Order'", "'customer'"),
            outbox.get("table.field.event.key", "aggregateid"): ("text NOT NULL", "'a-1'", "'é 2'", "'3'"),
            payload: ("bytea" if takes_bytes else "jsonb", *map(_literal, _PAYLOADS)),
        }
        return {name: column for name, column in columns.items() if name != "id"}

    def prepare(self) -> Iterator[str]:
        yield "CREATE EXTENSION hstore; CREATE TYPE mood AS ENUM ('good', 'bad')"
        columns = ", ".join(f"{quote(name)} {kind}" for name, (kind, *_) in self._columns.items())
        for number, table in enumerate(self.tables):
            yield f"CREATE SCHEMA IF NOT EXISTS {table.rpartition('.')[0]}"
            yield f"CREATE TABLE {table} (id serial PRIMARY KEY, {columns})"
            yield f"ALTER TABLE {table} ALTER essay SET STORAGE EXTERNAL"
            if (
                number == 1
                or self._key_columns
                or (self.case.transforms("ExtractNewRecordState")[:1] and self._routes)
            ):
                yield f"ALTER TABLE {table} REPLICA IDENTITY FULL"
            yield self._insert(table, 1, 2)
        query = self.case.current.get("heartbeat.action.query", "")
        if beat := re.match(
            r"(?is)\s*(?:insert\s+into\s+([\w.]+)\s*\((.*?)\)|update\s+([\w.]+)\s+set\s+(\w+))", query
        ):
            names = split(beat[2] or beat[4])
            others = ", ".join(f"{name} text" for name in names if name != "id") or "note text"
            yield f"CREATE TABLE IF NOT EXISTS {beat[1] or beat[3]} (id serial PRIMARY KEY, {others})"
        if self.case.current.get("publication.autocreate.mode") == "disabled":
            name = self.case.current.get("publication.name", "dbz_publication")
            yield f"CREATE PUBLICATION {quote(name)} FOR ALL TABLES"

    @property
    def _routes(self) -> bool:
        return any("route.by.field" in transform for transform in self.case.transforms())

    def transactions(self) -> Iterator[list[str]]:
        """The last statement of all gives a record, whatever the connector skips but inserts."""
        tables = self.tables
        yield [self._insert(table, 3, 4, 5) for table in tables]
        yield [self._insert(tables[0], 6, only_required=True)]
        # Rows with an even id hold a TOASTed value, which these leave as it is.
        yield [f"UPDATE {table} SET amount = 9 WHERE id IN (3, 4)" for table in tables]
        yield [f"DELETE FROM {table} WHERE id = 1" for table in tables]
        if self._outbox is None:
            yield [f"UPDATE {table} SET id = 50 WHERE id = 5" for table in tables]
            yield [f"TRUNCATE {tables[0]}"]
        if self.case.transforms("DecodeLogical"):
            row = {"id": "e-1", "aggregatetype": "Order", "aggregateid": "a-1", "payload": _PAYLOADS[0]}
            yield [f"SELECT pg_logical_emit_message(true, 'outbox', {_literal(json.dumps(row))})"]
        elif not self.case.transforms():
            yield ["SELECT pg_logical_emit_message(true, 'audit', 'hello')"]
        yield [self._insert(table, 7) for table in reversed(tables)]

    def _insert(self, table: str, *ids: int, only_required: bool = False) -> str:
        rows = []
        for number in ids:
            values = [
                "NULL" if only_required and "NOT NULL" not in kind else choices[(number - 1) % len(choices)]
                for kind, *choices in self._columns.values()
            ]
            rows.append(f"({number}, {', '.join(values)})")
        return f"INSERT INTO {table} VALUES {', '.join(rows)}"
