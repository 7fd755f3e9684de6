"""Every type from PostgreSQL to a stock Avro consumer, and back into PostgreSQL."""

import json
import subprocess
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from psycopg.conninfo import conninfo_to_dict

from bridge.errors import DataError
from bridge.local.stack import PostgresServer
from tests.support.stack import TEST_SETTINGS
from tests.type_mapping import oracle
from tests.type_mapping.samples import EXTENSION_SAMPLES, EXTENSION_SETUP, SAMPLES, SETUP

ROWS = 30
UNAVAILABLE = "__debezium_unavailable_value"
HOSTILE = {
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Europe/Amsterdam",
    "bytea_output": "escape",
    "extra_float_digits": "-3",
}
# A locale of the test's own, since a system may have none but C.
CHARACTERS = """<code_set_name> ANSI_X3.4-1968
CHARMAP
<U0000>..<U007F> \\x00
END CHARMAP
"""
CURRENCY = """LC_MONETARY
currency_symbol "kr"
mon_decimal_point ","
mon_thousands_sep "."
mon_grouping 3
frac_digits 3
p_cs_precedes 0
END LC_MONETARY
"""


def make_hostile(bridge):
    database = conninfo_to_dict(bridge.dsn)["dbname"]
    bridge.sql(*(f"ALTER DATABASE {database} SET {name} = '{value}'" for name, value in HOSTILE.items()))


def row_fields(bridge, table):
    subject = f"{bridge.topic(table)}-value"
    envelope = SchemaRegistryClient({"url": bridge.registry}).get_latest_version(subject).schema.schema_str
    return {field["name"]: field for field in json.loads(envelope)["fields"][0]["type"][1]["fields"]}


def check_round_trip(bridge, setup, samples):
    """Each row is read by the snapshot, and then again from the stream with its id negated."""
    bridge.sql(setup)
    make_hostile(bridge)
    with oracle.connect(bridge.dsn) as connection:
        columns = oracle.create_tables(connection, samples, ROWS)
        texts = {column: oracle.raw_values(connection, column, binary=False) for column in columns}
        tables = {column.table: [one for one in columns if one.table == column.table] for column in columns}
        bridge.catch_up()
        for table, own in tables.items():
            names = ", ".join(column.name for column in own)
            connection.execute(f"INSERT INTO public.{table} SELECT ~id, {names} FROM public.{table}")
        bridge.catch_up()

        for table, own in tables.items():
            changes = {(change["op"], change["after"]["id"]): change for change in bridge.changes(table)}
            assert len(changes) == 2 * ROWS
            fields = row_fields(bridge, table)
            for column in own:
                read = [value_of(changes["r", row], column.name) for row in range(ROWS)]
                streamed = [value_of(changes["c", ~row], column.name) for row in range(ROWS)]
                # repr tells -0.0 from 0.0, and finds NaN equal to NaN.
                assert repr(streamed) == repr(read), column.type
                schema, pg_type = fields[column.name]["type"], oracle.describe(connection, column)
                inputs = [
                    oracle.as_input(value, schema, pg_type) if text is None else text for value, text in read
                ]
                expected = [None if text is None else text.decode() for text in texts[column]]
                assert oracle.printed(connection, column.type, inputs) == expected, column.type


def value_of(change, column):
    return change["after"][column], change["overflow"].get(column)


@pytest.mark.parametrize(
    ("plugin", "values", "profile"),
    [
        ("pglogical", "binary", "native"),
        ("pglogical", "auto", "native"),
        ("pgoutput", "binary", "native"),
        ("pgoutput", "text", "native"),
        ("pglogical", "text", "debezium"),
        ("pgoutput", "binary", "debezium"),
    ],
)
def test_every_type_whatever_the_databases_settings(make_bridge, plugin, values, profile):
    bridge = make_bridge(plugin, postgres={"values": values}, format={"profile": profile})
    check_round_trip(bridge, SETUP, [sample for sample in SAMPLES if sample.has_binary or values != "binary"])


@pytest.mark.parametrize(("values", "profile"), [("binary", "native"), ("auto", "debezium")])
def test_postgis_and_pgvector(make_bridge, postgres_with_extensions, values, profile):
    server = postgres_with_extensions.dsn
    bridge = make_bridge("pgoutput", server=server, postgres={"values": values}, format={"profile": profile})
    samples = [sample for sample in EXTENSION_SAMPLES if sample.has_binary or values != "binary"]
    check_round_trip(bridge, EXTENSION_SETUP, samples)


@pytest.mark.parametrize(("plugin", "profile"), [("pglogical", "debezium"), ("pgoutput", "native")])
def test_toast_null_and_enum_labels(make_bridge, plugin, profile):
    bridge = make_bridge(plugin, format={"profile": profile})
    make_hostile(bridge)
    bridge.catch_up()
    toasted = ["body", "doc", "blob", "list"]
    bridge.sql(
        "CREATE TYPE mood AS ENUM ('sad')",
        "CREATE TABLE t (id text PRIMARY KEY, body text, doc jsonb, blob bytea, list text[], n int DEFAULT 7,"
        " day date DEFAULT '1970-02-01', mood mood)",
        *(f"ALTER TABLE t ALTER {name} SET STORAGE EXTERNAL" for name in ["id", *toasted]),
        "INSERT INTO t SELECT left(x, 2400), x, to_jsonb(x), x::bytea, ARRAY[x], NULL, NULL, 'sad'"
        " FROM repeat('x', 5000) x",
        "ALTER TYPE mood ADD VALUE 'glad'",
        "UPDATE t SET mood = 'glad'",
        "ALTER TYPE mood RENAME VALUE 'glad' TO 'happy'",
        "UPDATE t SET n = 1",
    )
    bridge.catch_up()

    streamed = [change for change in bridge.changes("t") if change["op"] in "cu"]
    seen = [(change["after"]["mood"], change["after"]["n"], change["after"]["day"]) for change in streamed]
    assert seen == [("sad", None, None), ("glad", None, None), ("happy", 1, None)]
    assert {record.key["id"] for record in bridge.records("t") if record.key} == {"x" * 2400}
    update = streamed[1]
    assert (update["after"]["id"], update["unchanged"]) == ("x" * 2400, toasted)
    placeholders = [UNAVAILABLE, UNAVAILABLE, UNAVAILABLE.encode(), [UNAVAILABLE]]
    assert [update["after"][name] for name in toasted] == (
        placeholders if profile == "debezium" else [None] * 4
    )
    assert row_fields(bridge, "t")["day"]["default"] == (31 if profile == "debezium" else None)


def test_a_native_key_holds_the_text_of_a_value_that_overflows(bridge):
    bridge.configure(snapshot={"chunk_rows": 1})
    bridge.catch_up()
    bridge.sql(
        # Its rows come before its schema, so they are read in chunks, each starting after the last key.
        "CREATE TABLE t AS SELECT day::date, n::numeric(4,1) FROM (VALUES ('infinity', '1.5'),"
        " ('-infinity', 'NaN'), ('0001-01-01 BC', '0')) v(day, n); ALTER TABLE t ADD PRIMARY KEY (day, n)"
    )
    bridge.catch_up()
    bridge.sql("DELETE FROM t WHERE n = 'NaN'")
    bridge.catch_up()

    records = [record for record in bridge.records("t") if record.value and record.value["op"] != "t"]
    assert {(record.value["op"], *record.key.values()) for record in records} == {
        ("r", "infinity", Decimal("1.5")),
        ("r", "0001-01-01 BC", Decimal("0.0")),
        ("r", "-infinity", "NaN"),
        ("d", "-infinity", "NaN"),
    }
    assert bridge.changes("t")[-1]["before_overflow"] == {"day": "-infinity", "n": "NaN"}


def test_a_required_debezium_field_holds_a_filler_but_a_key_cannot(make_bridge):
    bridge = make_bridge("pgoutput", format={"profile": "debezium"})
    bridge.sql(
        "CREATE TABLE t (id numeric(4,1) PRIMARY KEY, price numeric(4,1) NOT NULL)",
        "INSERT INTO t VALUES (1, 'NaN')",
    )
    bridge.catch_up()
    assert [value_of(change, "price") for change in bridge.changes("t")] == [(Decimal("0.0"), "NaN")]
    bridge.sql("INSERT INTO t VALUES ('NaN', 1)")
    with pytest.raises(DataError, match=r"public\.t"):
        bridge.catch_up()


def test_money_is_the_stored_integer_under_any_locale(make_bridge, tmp_path, monkeypatch):
    server = PostgresServer(tmp_path / "postgres", settings=TEST_SETTINGS | {"lc_monetary": "xx_XX"})
    (tmp_path / "characters").write_text(CHARACTERS)
    # localedef complains of the missing categories, and with -c writes the locale all the same.
    command = ["localedef", "-c", "-f", tmp_path / "characters", server.home / "xx_XX"]
    subprocess.run(command, input=CURRENCY, text=True, capture_output=True)
    monkeypatch.setenv("LOCPATH", str(server.home))
    with server:
        bridge = make_bridge("pgoutput", dsn=server.dsn, postgres={"values": "text"})
        bridge.sql("CREATE TABLE t (id int PRIMARY KEY, cost money)", "INSERT INTO t VALUES (1, '1234,567')")
        assert bridge.sql("SELECT cost::text FROM t")[0][0].startswith("1.234,567")
        bridge.catch_up()
        bridge.sql("UPDATE t SET cost = cost")
        bridge.catch_up()
    assert [change["after"]["cost"] for change in bridge.changes("t")] == [Decimal("12345.67")] * 2


def test_an_old_extension_that_has_no_binary_form(bridge):
    bridge.sql(
        "CREATE EXTENSION ltree VERSION '1.1'",
        "CREATE TABLE t (id int PRIMARY KEY, path ltree, paths ltree[])",
        "INSERT INTO t VALUES (1, 'a.b', '{c}')",
    )
    bridge.catch_up()
    bridge.sql("UPDATE t SET id = id")
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("t")] == [
        {"id": 1, "path": "a.b", "paths": ["c"]}
    ] * 2
