"""Tables that share a topic, and records that choose their own."""

import pytest

from bridge.errors import DataError
from tests.outputs.support import ITEMS, output, read
from tests.support.consumer import changes_in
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
    with pytest.raises(DataError, match=r"(?s)public\.items.*hooks\.py, line 4"):
        bridge.catch_up()
    bridge.configure(errors={"record": "dead_letter"})
    bridge.catch_up()
    assert [letter.value["key"] for letter in read(bridge, "dead_letters")] == [{"id": one} for one in "456"]
    assert [change["after"]["id"] for change in bridge.changes("items")] == [1, 2, 3, 7]
    assert [change["after"]["id"] for change in changes_in(read(bridge, "z"))] == [3, 7]
