"""Runs both tools on the same writes, and reads back what each published."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from benchmarks.arena import Arena, Database
from benchmarks.compare_debezium.writes import Scenario
from benchmarks.contestants import Contestant, Course, Debezium, Walbridge
from benchmarks.stopwatch import FINISH, await_streaming, running, watch
from benchmarks.topics import Decoder, committed_batches, partitions_of, reading
from bridge.local.stack import PostgresServer
from tests.type_mapping import oracle

# Stands for each tool's topic prefix, which is also in its records' names.
PREFIX = "shop"
_COLUMNS = """SELECT relname, attname, format_type(atttypid, atttypmod)
              FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
              WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND attnum > 0
                AND relname <> 'spatial_ref_sys'"""


@dataclass(frozen=True)
class Record:
    partition: int
    raw_key: bytes | None
    key: Any
    value: Any
    key_schema: Any
    value_schema: Any
    headers: dict[str, bytes]


@dataclass(frozen=True)
class Capture:
    # Each tool's records by table. Logical messages are under "message".
    debezium: dict[str, list[Record]]
    walbridge: dict[str, list[Record]]
    # The declared type of each table and column.
    types: Mapping[tuple[str, str], str]


def read_records(arena: Arena, name: str) -> dict[str, list[Record]]:
    decoder, tables = Decoder(arena.registry), {}

    @cache
    def schema(header: bytes | None) -> Any:
        return header and json.loads(json.dumps(decoder.schema(header)).replace(name, PREFIX))

    for prefix in (f"{name}.public.", f"{name}.message"):
        for batch in committed_batches(arena, prefix) if arena.topics(prefix) else ():
            for message in batch:
                key, value = message.key(), message.value()
                record = Record(
                    message.partition(),
                    key,
                    decoder.decode(key),
                    decoder.decode(value),
                    schema(key and key[:5]),
                    schema(value and value[:5]),
                    dict(message.headers() or ()),
                )
                tables.setdefault(message.topic().rpartition(".")[2], []).append(record)
    return tables


def await_record(contestant: Contestant, table: str) -> None:
    places = partitions_of({contestant.topic(table): contestant.course.partitions})
    with reading(contestant.course.arena, places) as consumer:
        watch(contestant, lambda: consumer.consume(1, 1), f"a record of {table}", 0)


def capture(arena: Arena, server: PostgresServer, scenario: Scenario) -> Capture:
    with Database(arena, server) as database, oracle.connect(database.dsn) as writer:
        scenario.prepare(writer)
        database.sql(f"CREATE TABLE {FINISH} (id integer PRIMARY KEY)")
        types = {(table, column): kind for table, column, kind in database.sql(_COLUMNS)}
        # With one partition the order of all records can be compared.
        course = Course(arena, database, sorted({table for table, _ in types}), snapshot=True, partitions=1)
        bridge = Walbridge(course, "pgoutput", sections={"format": {"profile": "debezium"}})
        bridge.enter()
        bridge.complete("run", "--until-caught-up")
        settings = {
            "table.include.list": ",".join(f"public.{table}" for table in course.tables),
            "skipped.operations": "none",
            "provide.transaction.metadata": "true",
            "message.prefix.exclude.list": "walbridge.*",
        }
        debezium = Debezium(course, "avro", settings)
        debezium.enter()
        arena.create_topics([f"{debezium.name}.message", f"{debezium.name}.transaction"], 1)
        with running(debezium):
            await_streaming(debezium)
            scenario.write(writer)
            database.sql(f"INSERT INTO {FINISH} VALUES (1)")
            await_record(debezium, FINISH)
        bridge.complete("run", "--until-caught-up")
    return Capture(read_records(arena, debezium.name), read_records(arena, bridge.name), types)
