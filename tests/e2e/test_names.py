"""Any name that PostgreSQL accepts."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

from bridge.tables.schema import TableName, quote

COLUMNS = [
    *("a b", "a_b", "Id", "id", "1st", "größe", "名前", "名字", "a.b", 'we"ird', "select", "100%", "%s"),
    *("op", "before", "source", "it's", "back\\slash", "line\nbreak", "x" * 63, "é" * 31),
]
KEY = ['we"ird', "100%"]
TABLES = [
    TableName(*name)
    for name in [
        *(("a.b", "c"), ("a", "b.c"), ("a_b", "c"), ("a", "b_c"), ("a", "B_c"), ("a", "b c")),
        *(("commits", "t"), ("catalog", "t"), ("a", "名前"), ("a", "名字"), ("1", 'we"ird 100%')),
        *(("s" * 63, "t" * 63), ("a", "it's \\ $$"), (".", ".")),
    ]
]


def original_names(bridge, topic):
    """By field name."""
    registered = SchemaRegistryClient({"url": bridge.registry}).get_latest_version(f"{topic}-value")
    fields = json.loads(registered.schema.schema_str)["fields"][0]["type"][1]["fields"]
    return {field["name"]: field.get("walbridge.column", field["name"]) for field in fields}


@pytest.mark.parametrize(("plugin", "profile"), [("pglogical", "native"), ("pgoutput", "debezium")])
def test_no_two_columns_become_one(make_bridge, plugin, profile):
    bridge = make_bridge(plugin, format={"profile": profile}, snapshot={"chunk_rows": 1})
    definitions = ", ".join(f"{quote(name)} numeric(5)" for name in COLUMNS)
    primary_key = f"PRIMARY KEY ({', '.join(map(quote, KEY))})"

    def insert(row):
        return f"INSERT INTO t VALUES ({', '.join(str(100 * row + at) for at in range(len(COLUMNS)))})"

    bridge.sql(f"CREATE TABLE t ({definitions}, {primary_key})", insert(0))
    bridge.catch_up()
    before = original_names(bridge, bridge.topic("t"))
    bridge.sql(insert(1), f"CREATE TABLE chunked AS TABLE t; ALTER TABLE chunked ADD {primary_key}")
    bridge.sql('ALTER TABLE t ADD "ID" int, ADD "a-b" int', """UPDATE t SET "a b" = 'NaN' WHERE id = 3""")
    bridge.catch_up()

    assert [*before.values()] == COLUMNS
    assert before.items() < original_names(bridge, bridge.topic("t")).items()
    expected = [{name: 100 * row + at for at, name in enumerate(COLUMNS)} for row in (0, 1)]
    for table in ("t", "chunked"):
        names = original_names(bridge, bridge.topic(table))
        rows = [change["after"] for change in bridge.changes(table) if change["op"] in "rc"]
        assert [{names[field]: value for field, value in row.items()} for row in rows] == expected
    assert bridge.changes("t")[-1]["overflow"] == {"a b": "NaN"}
    assert {tuple(before[field] for field in record.key) for record in bridge.records("t")} == {tuple(KEY)}


@pytest.mark.parametrize(("plugin", "profile"), [("pglogical", "debezium"), ("pgoutput", "native")])
def test_no_two_tables_become_one(make_bridge, plugin, profile):
    bridge = make_bridge(plugin, format={"profile": profile})
    bridge.configure(kafka={"partitions": 1})
    bridge.configure(
        postgres={"tables": [f"{quote(schema)}.*" for schema in {table.schema for table in TABLES}]}
    )
    bridge.sql(*(f"CREATE SCHEMA {quote(schema)}" for schema in {table.schema for table in TABLES}))

    def create(first):
        for at, table in [*enumerate(TABLES)][first::2]:
            bridge.sql(
                f"CREATE TABLE {table.sql} (id int PRIMARY KEY); INSERT INTO {table.sql} VALUES ({at})"
            )

    # Half of each colliding pair is there at the start, and the other half comes with a restart between.
    create(0)
    bridge.catch_up()
    create(1)
    bridge.sql(*(f"INSERT INTO {table.sql} VALUES ({100 + at})" for at, table in enumerate(TABLES)))
    bridge.catch_up()

    topics = {TableName(record["schema"], record["table"]): record["topic"] for record in bridge.catalog()}
    assert len(set(topics.values())) == len(TABLES)
    assert topics["commits", "t"] == f"{bridge.name}.commits.t"
    for at, table in enumerate(TABLES):
        changes = [change for change in bridge.changes(table.name, table.schema) if change["after"]]
        assert {change["after"]["id"] for change in changes} == {at, 100 + at}
        assert {(change["source"]["schema"], change["source"]["table"]) for change in changes} == {table}
