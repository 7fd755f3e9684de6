"""Tables that share a topic, and records that choose their own."""

import pytest

from bridge.errors import ConfigError, DataError
from tests.outputs.support import ITEMS, operations, output, read
from tests.support.consumer import changes_in
from tests.support.hints import Hint, refusal
from tests.support.waiting import wait_for

HOOKS = """
def route(change):
    if change.row["name"] == "bad":
        raise ValueError("no good")
    name = change.row["name"]
    at = 1_700_000_000_000 + change.row["id"]
    return change.replace(topic=f"PREFIX.{name}", partition=1, timestamp_ms=at, headers={"who": name})
"""


def test_tenants_share_a_compacted_topic(make_bridge):
    shared = output("all", key_table_field="tenant")
    kafka = {"partitions": 1, "topic_config": {"cleanup.policy": "compact"}}
    bridge = make_bridge("pgoutput", postgres={"tables": ["a.*", "b.*"]}, kafka=kafka, outputs=[shared])
    bridge.sql(*(f"CREATE SCHEMA {one}; CREATE TABLE {one}.items (id int PRIMARY KEY)" for one in "ab"))
    bridge.catch_up()
    bridge.sql(
        "; ".join(f"INSERT INTO {one}.items VALUES ({key})" for key in (1, 2) for one in "ab"),
        "TRUNCATE a.items",
    )
    bridge.cli("snapshot", "b.items", "--no-wait")
    bridge.catch_up()

    records = read(bridge, "all.items")
    told = [f"{one.value['op']} {one.value['source']['schema']}" for one in records]
    assert told == ["c a", "c b", "c a", "c b", "t a", "t b", "r b", "r b"]
    orders = [one.value["transaction"] for one in records[:4]]
    assert [(one["total_order"], one["data_collection_order"]) for one in orders] == [
        (1, 1),
        (2, 1),
        (3, 2),
        (4, 2),
    ]
    # Compaction keeps each tenant's rows and truncate apart.
    assert len({str(one.key) for one in records[:6]}) == 6
    tailed = bridge.cli("tail", "a.items", "--no-follow", "--output", "all").stdout
    assert (tailed.count("a.items"), tailed.count("b.items")) == (3, 0)

    bridge.configure(outputs=[shared, output("mixed")])
    warning = f"in the shared topics: {bridge.name}.mixed.items."
    assert warning in " ".join(bridge.cli("doctor").stdout.split())


def test_a_column_picks_the_topic_beside_the_main_output(make_bridge):
    by_region = output("by", topic="{name}.in.{value}", topic_column="region")
    bridge = make_bridge("pgoutput", outputs=[by_region])
    bridge.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, region text); ALTER TABLE orders REPLICA IDENTITY FULL",
        "INSERT INTO orders VALUES (1, 'eu'), (2, NULL)",
    )
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO orders VALUES (3, 'us'); UPDATE orders SET region = 'us' WHERE id = 1",
        "DELETE FROM orders WHERE id = 3; TRUNCATE orders",
    )
    bridge.catch_up()
    assert operations(read(bridge, "in.eu")) == [("r", 1)]
    assert operations(read(bridge, "in.us")) == [("c", 3), ("u", 1), ("d", 3)]
    assert [record.key for record in read(bridge, "in.us") if record.value is None] == [{"id": 3}]
    assert operations(read(bridge, "by.public.orders")) == [("r", 2), ("t", None)]
    assert len(bridge.changes("orders")) == 6

    bridge.configure(outputs=[by_region | {"topic": "orders"}])
    with pytest.raises(ConfigError, match="`topic_column` would pick nothing"):
        bridge.catch_up()


def test_a_delete_that_lacks_the_topics_column_stops_with_a_remedy(make_bridge):
    bridge = make_bridge("pgoutput", outputs=[output("by", topic="{name}.in.{value}", topic_column="region")])
    bridge.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, region text); INSERT INTO orders VALUES (1, 'eu'), (2, 'eu')"
    )
    bridge.catch_up()
    bridge.sql("DELETE FROM orders WHERE id = 1")
    refused = refusal(bridge.catch_up)
    bridge.sql("ALTER TABLE orders REPLICA IDENTITY FULL")
    Hint("Choose a `topic_column` within the replica identity").follow(bridge, refused)
    bridge.catch_up()
    bridge.sql("DELETE FROM orders WHERE id = 2")
    bridge.catch_up()
    assert operations(read(bridge, "in.eu"))[-2:] == [("r", 2), ("d", 2)]


def test_a_hook_names_topics_within_the_limit_and_its_errors_follow_the_policy(make_bridge):
    bridge = make_bridge("pgoutput", outputs=[output("routed", transform="hooks:route", max_topics=2)])
    (bridge.folder / "hooks.py").write_text(HOOKS.replace("PREFIX", bridge.name))
    bridge.sql(ITEMS, "INSERT INTO items VALUES (1, 'x')")
    bridge.catch_up()
    bridge.sql("INSERT INTO items VALUES (2, 'y')")
    bridge.catch_up()
    (record,) = read(bridge, "y")
    assert (record.partition, record.timestamp_ms, record.headers) == (1, 1_700_000_000_002, {"who": "y"})

    # The count outlasts a restart, and a topic that is deleted no longer counts.
    bridge.sql("INSERT INTO items VALUES (3, 'z')")
    with pytest.raises(DataError, match="has named 2 topics already"):
        bridge.catch_up()
    bridge.admin.delete_topics([f"{bridge.name}.x"])[f"{bridge.name}.x"].result()
    wait_for(lambda: f"{bridge.name}.x" not in bridge.admin.list_topics().topics, "the topic to go")
    bridge.catch_up()
    assert bridge.status()["outputs"][1]["named_topics"] == [f"{bridge.name}.y", f"{bridge.name}.z"]

    bridge.sql("INSERT INTO items VALUES (4, 'bad'), (5, 'commits'), (6, 'public.items'), (7, 'z')")
    with pytest.raises(DataError, match=r"(?s)public\.items.*id.*4.*hooks\.py, line 4"):
        bridge.catch_up()
    bridge.configure(errors={"record": "dead_letter"})
    bridge.catch_up()
    assert [letter.value["key"] for letter in read(bridge, "dead_letters")] == [{"id": one} for one in "456"]
    assert [change["after"]["id"] for change in bridge.changes("items")] == [1, 2, 3, 7]
    assert [change["after"]["id"] for change in changes_in(read(bridge, "z"))] == [3, 7]

    # A table that is set aside gets nothing in any output until a snapshot can bring it back.
    bridge.configure(errors={"record": "stop", "table": "isolate"})
    bridge.sql("INSERT INTO items VALUES (8, 'bad')", "INSERT INTO items VALUES (9, 'z')")
    bridge.catch_up()
    status = bridge.table_status("items")
    assert status["state"] == "set aside" and "hooks.py, line 4" in status["incomplete"]
    assert len(bridge.changes("items")) == 4


def test_flat_tenants_come_change_and_go_without_harm_to_each_other(make_bridge):
    shared = output(
        "main",
        encoding="avro",
        shape="flat",
        topic_regex=r"\w+\.tenant_\w+\.(\w+)",
        topic="{name}.all.{1}",
        schema_names="topic",
        key_table_field="tenant",
        key_table_rewrite=[r"\w+\.tenant_(\w+)\..*", "{1}"],
    )
    bridge = make_bridge("pgoutput", postgres={"tables": ["tenant_*.*"]}, format=shared)

    def tenant(name):
        return (
            f"CREATE SCHEMA tenant_{name}; CREATE TABLE tenant_{name}.items (id int PRIMARY KEY, name text); "
            f"INSERT INTO tenant_{name}.items VALUES (1, '{name}'), (2, '{name}')"
        )

    bridge.sql(tenant("a"), tenant("b"))
    bridge.catch_up()
    bridge.sql(
        tenant("c"),
        "DELETE FROM tenant_a.items WHERE id = 1",
        "ALTER TABLE tenant_b.items ALTER name TYPE text USING upper(name)",
        "DROP TABLE tenant_c.items",
    )
    bridge.catch_up()
    compacted = {(one.key["tenant"], one.key["id"]): one.value for one in read(bridge, "all.items")}
    assert {key: row and row["name"] for key, row in compacted.items()} == {
        ("a", 1): None,
        ("a", 2): "a",
        ("b", 1): "B",
        ("b", 2): "B",
        ("c", 1): "c",
        ("c", 2): "c",
    }
