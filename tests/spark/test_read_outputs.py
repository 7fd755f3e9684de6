"""`read_changes` and `stream_transactions` on JSON, and on outputs other than the lead."""

import json
from datetime import date
from decimal import Decimal

import pytest
from pyspark.sql import functions as f

from bridge.errors import ConfigError
from bridge.spark import read_changes, stream_transactions
from tests.spark.support import TASK_FAILURES, new_bridge, produce
from tests.support.waiting import wait_for

# By column: its type, an extreme value and another.
COLUMNS = {
    "flag": ("bool", "true", "false"),
    "big": ("int8", "-9223372036854775808", "9007199254740993"),
    "single": ("float4", "3.4028235e38", "-0"),
    "twice": ("float8", "NaN", "1e23"),
    "wide": ("numeric(38, 10)", f"-{'9' * 28}.{'9' * 10}", "0.0000000001"),
    "price": ("numeric(6, 2)", "NaN", "1.28"),
    "free": ("numeric", "-1.50", "0"),
    "day": ("date", "0001-01-01", "infinity"),
    "clock": ("time", "23:59:59.999", "00:00"),
    "local": ("timestamp", "1582-10-10 00:00:00.001", "9999-12-31 23:59:59"),
    "instant": ("timestamptz", "1969-12-31 23:59:59.999999+00", "2026-01-01 00:00+05"),
    "pause": ("interval", "1 mon -2 days 3 microseconds", "0"),
    "blob": ("bytea", r"\xfbff00", ""),
    "Odd `name`": ("text", '-1 "2" \\ 😀', ""),
    "doc": ("jsonb", '{"a": 1.0}', "null"),
    "tags": ("hstore", "a=>1, b=>NULL", ""),
    "prices": ("numeric(4, 1)[]", "{-0.5,NULL}", "{}"),
}
CONNECT = {"profile": "debezium", "times": "connect", "hstore": "map"}


def output(name, **keys):
    return {"name": name, "topic": f"{{name}}.{name}.{{table}}"} | keys


def test_json_gives_the_types_and_values_of_avro(spark, stack, tmp_path):
    outputs = [
        output("plain", encoding="json", bigints="string"),
        output("avro", **CONNECT),
        output("connect", encoding="json_with_schema", **CONNECT),
        output("numbers", encoding="json", decimals="number", **CONNECT),
        output("flat", encoding="json", shape="flat"),
        {"name": "shared", "topic": "{name}.shared"},
    ]

    def read(name, *columns):
        changes = read_changes(spark, bridge.config, "t", streaming=False, output=name)
        chosen = changes.orderBy("after.id").select(*columns)
        # As JSON, NaN equals NaN, -0.0 differs from 0.0, and Python's calendar plays no part.
        exact = f.to_json(f.struct("*"), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXXXX"})
        return chosen.dtypes, [json.loads(row[0], parse_float=str) for row in chosen.select(exact).collect()]

    with new_bridge(stack, tmp_path, outputs=outputs) as bridge:
        bridge.sql(
            "CREATE EXTENSION hstore; CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (9)",
            "CREATE TABLE t (id int PRIMARY KEY, "
            + ", ".join(f'"{name}" {kind}' for name, (kind, *_) in COLUMNS.items())
            + ")",
            *(
                f"INSERT INTO t VALUES ({n}, {', '.join(f'$${x[n]}$$' for x in COLUMNS.values())})"
                for n in (1, 2)
            ),
            "INSERT INTO t VALUES (3)",
        )
        bridge.catch_up()

        parts = ("before", "after", "op", "unchanged", "overflow", "source.table")
        native = read(None, *parts, "source", "transaction")
        assert len(native[1]) == 3
        assert read("plain", *parts, "source", "transaction") == native
        assert read("shared", *parts, "source", "transaction") == native
        connect = read("avro", *parts)
        assert read("connect", *parts) == connect
        assert read("numbers", *parts) == connect
        with pytest.raises(ConfigError, match=r"no output flat with the envelopes of public\.t"):
            read("flat")


def test_json_needs_no_registry_and_keeps_what_the_columns_cannot_hold(spark, make_bridge, tmp_path):
    bridge = make_bridge("pgoutput")
    bridge.configure(registry=None, format={"encoding": "json"}, snapshot={"repair": False})
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY, price numeric(6, 3), day timestamp, ratio float8, old text)"
    )
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO t VALUES (1, 1.255, '2026-01-02 03:04', 0.1234567891, 'x')",
        "ALTER TABLE t ALTER price TYPE numeric(6, 2), ALTER day TYPE date, ALTER ratio TYPE real, DROP old",
        "INSERT INTO t VALUES (2, 1.25, '2026-01-02', 0.5)",
    )
    bridge.catch_up()
    seen = []

    def note(batch):
        seen.extend(batch.table("t").select("after", "overflow").collect())

    options = {"checkpoint": tmp_path / "checkpoint", "complete": False, "until_caught_up": True}
    stream_transactions(spark, bridge.config, ["t"], note, **options).awaitTermination()
    assert {tuple(row.after): row.overflow for row in seen if row.after} == {
        (1, None, None, None): {
            "price": "1.255",
            "day": "2026-01-02T03:04:00.000000",
            "ratio": "0.1234567891",
            "old": "x",
        },
        (2, Decimal("1.25"), date(2026, 1, 2), 0.5): {},
    }

    offset = produce(bridge, f"{bridge.name}.public.t", b'{"op":"c","source":{},"after":{"id":')
    with pytest.raises(TASK_FAILURES, match=f"partition 0, offset {offset}: the bridge did not write it"):
        read_changes(spark, bridge.config, "t", streaming=False).collect()


def test_a_stream_of_debezium_json_has_every_operation_and_outlives_an_added_column(
    spark, make_bridge, tmp_path
):
    bridge = make_bridge("pgoutput")
    bridge.configure(
        registry=None, format={"encoding": "json", "profile": "debezium"}, kafka={"partitions": 1}
    )
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL"
    )
    bridge.catch_up()
    seen = []
    changes = read_changes(spark, bridge.config, "t", checkpoint=tmp_path / "checkpoint")
    writer = changes.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
    query = writer.foreachBatch(lambda batch, _: seen.extend(batch.collect())).start()

    bridge.sql(
        "INSERT INTO t VALUES (1, repeat('x', 3000))",
        "ALTER TABLE t ADD n int",
        "UPDATE t SET n = 7",
        "DELETE FROM t",
        "TRUNCATE t",
    )
    bridge.catch_up()
    wait_for(lambda: len(seen) >= 4 or query.exception(), "the changes")
    query.stop()

    assert [(row.op, row.after and row.after.id, row.unchanged, row.overflow) for row in seen] == [
        ("c", 1, [], {}),
        ("u", 1, ["body"], {"n": "7"}),
        ("d", None, [], {}),
        ("t", None, [], {}),
    ]
