"""What stops the mirror, what it then says, and that the remedy it names works."""

import struct
from collections.abc import Iterator
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic
from pyspark.sql import SparkSession
from tenacity import Retrying, stop_after_delay, wait_fixed

from bridge.errors import BridgeError, ConfigError, DataError, Fenced, GapError, Unavailable
from bridge.local.stack import Addresses
from bridge.spark import get_cut, run_mirror
from bridge.spark.mirror.ledger import open_ledger
from bridge.spark.topics import Topics
from tests.spark.support import mirrored, new_bridge, produce, source_rows, with_changed
from tests.spark.verifying import command, follow_hint, verified
from tests.support.bridge import Bridge
from tests.support.hints import Hint, refusal
from tests.support.waiting import wait_for

REFILL = Hint("To fill it afresh and go on")


@pytest.fixture
def bridge(spark: SparkSession, stack: Addresses, tmp_path: Path) -> Iterator[Bridge]:
    with new_bridge(stack, tmp_path, kafka={"partitions": 1}) as made:
        made.sql("CREATE TABLE items (id int PRIMARY KEY, size int); INSERT INTO items VALUES (1, 1), (2, 2)")
        made.catch_up()
        follow_hint(Hint("There is no mirror at"), made, refusal(lambda: get_cut(spark, made.config)))
        yield made


def stops(spark: SparkSession, bridge: Bridge, kind: type[BridgeError], cause: str) -> str:
    with pytest.raises(kind, match=cause) as stop:
        run_mirror(spark, bridge.config, until_caught_up=True)
    return str(stop.value)


def assert_caught_up(spark: SparkSession, bridge: Bridge) -> None:
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)
    assert mirrored(get_cut(spark, bridge.config).table("items")) == source_rows(bridge, "items")


def drop_records(bridge: Bridge, topic: str, below: int) -> None:
    (deletion,) = bridge.admin.delete_records([TopicPartition(topic, 0, below)]).values()
    deletion.result()


def compact_all_but_the_last(bridge: Bridge, topic: str) -> None:
    """As Kafka's cleaner does in its own time."""

    def set_policy(policy: str) -> None:
        setting = ConfigEntry("cleanup.policy", policy, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[setting])
        bridge.admin.incremental_alter_configs([resource])[resource].result()
        described = bridge.admin.describe_configs
        wait_for(lambda: described([resource])[resource].result()["cleanup.policy"].value == policy, policy)

    set_policy("compact,delete")
    last = bridge.reader.records(topic)[-1].offset
    for attempt in Retrying(stop=stop_after_delay(30), wait=wait_fixed(0.05), reraise=True):
        with attempt:
            drop_records(bridge, topic, below=last)
    set_policy("compact")


def test_foreign_and_lost_records_stop_it(spark: SparkSession, bridge: Bridge) -> None:
    bridge.sql("CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)")
    late = verified(spark, bridge, "other")["other"].obstacle
    follow_hint(Hint("`walbridge mirror --until-caught-up` first"), bridge, late)
    assert mirrored(get_cut(spark, bridge.config).table("other")) == [(1,)]
    topic = bridge.topic("items")
    with Topics(spark, bridge.config) as topics:
        genuine = bytes(topics.read(topic, topics.extent(topic)).head().value)
    problems = {
        b'{"id": 1}': "is not Avro",
        struct.pack(">BI", 0, 987654) + genuine[5:]: "has the schema id 987654",
        genuine[:20]: "is corrupt",
        genuine: "is not in any of the bridge's manifests",
    }
    offsets = [produce(bridge, topic, value) for value in problems]
    bridge.sql("UPDATE items SET size = 10 WHERE id = 1", "DELETE FROM items WHERE id = 2")
    bridge.catch_up()

    for offset, problem in zip(offsets, problems.values(), strict=True):
        stops(spark, bridge, DataError, f"{topic}, partition 0, offset {offset}, {problem}")
        drop_records(bridge, topic, below=offset + 1)
    drop_records(bridge, topic, below=offsets[-1] + 2)
    remedy = stops(spark, bridge, GapError, f"{topic}, partition 0, from offset {offsets[-1] + 1}")

    # The reload leaves the batch that stopped with nothing to do, and its number must not come again.
    assert REFILL.steps(remedy) == ["walbridge mirror --refill public.items"]
    command(bridge, "mirror", "--reload", "public.items")
    with open_ledger(spark, bridge.config) as ledger:
        pass
    run_mirror(spark, bridge.config, until_caught_up=True)
    assert get_cut(spark, bridge.config, complete=False)._state.batch == ledger.state.batch + 1

    # The other table goes on, and expiry spares the last complete cut.
    bridge.sql("INSERT INTO other VALUES (2)")
    bridge.catch_up()
    expiring = with_changed(bridge.config, "mirror", upkeep_minutes=0, keep_cuts_hours=0)
    run_mirror(spark, expiring, until_caught_up=True)
    cut = get_cut(spark, bridge.config)
    assert (mirrored(cut.table("items")), mirrored(cut.table("other"))) == ([(1, 1), (2, 2)], [(1,)])
    assert get_cut(spark, bridge.config, tables=["other"]).table("other").count() == 2

    waiting = verified(spark, bridge, "items")["items"].obstacle
    follow_hint(Hint("it waits to be filled afresh"), bridge, waiting, only="snapshot")
    assert_caught_up(spark, bridge)
    run_mirror(spark, expiring, until_caught_up=True)
    assert spark.table(f"{cut.iceberg_name('other')}.snapshots").count() == 1


def test_a_type_change_is_followed_and_lost_manifests_stop_it(spark: SparkSession, bridge: Bridge) -> None:
    assert_caught_up(spark, bridge)
    bridge.sql(
        "ALTER TABLE items ALTER size TYPE text USING 'size ' || size", "INSERT INTO items VALUES (3, 'big')"
    )
    assert_caught_up(spark, bridge)

    for change in ("DELETE FROM items WHERE id = 1", "INSERT INTO items VALUES (4, 'small')"):
        bridge.sql(change)
        bridge.catch_up()
    compact_all_but_the_last(bridge, f"{bridge.config.name}.commits")
    lost = stops(spark, bridge, GapError, "no longer has the commit records")
    follow_hint(Hint("no longer has the commit records"), bridge, lost)
    assert_caught_up(spark, bridge)

    # The bridge must be running, since it would not start from a commits topic that ends in a foreign record.
    running = bridge.start()
    produce(bridge, f"{bridge.config.name}.commits", b"foreign", key=b"stranger")
    bridge.sql("INSERT INTO items VALUES (5, 'after')")
    bridge.wait_until_caught_up()
    running.stop()
    follow_hint(
        Hint("past it: `walbridge mirror --refill"),
        bridge,
        stops(spark, bridge, DataError, "commits, partition 0"),
    )
    assert_caught_up(spark, bridge)


def test_it_waits_for_a_commit_marker_and_passes_aborted_records(spark: SparkSession, bridge: Bridge) -> None:
    topic = bridge.topic("items")
    other = Producer(bridge.config.kafka.client_properties() | {"transactional.id": f"other-{topic}"})
    other.init_transactions()

    def leave_open(*topics: str) -> None:
        other.begin_transaction()
        for name in topics:
            other.produce(name, b"never committed", key=b"key")
        other.flush()

    bridge.sql("DELETE FROM items WHERE id = 1")
    bridge.catch_up()
    # Holds back the table's partition, as a commit marker that has yet to arrive does.
    leave_open(topic)
    bridge.sql("INSERT INTO items VALUES (3, 3)", "DELETE FROM items WHERE id = 2")
    bridge.catch_up()
    with pytest.raises(Unavailable, match="is committed only up to offset"):
        run_mirror(spark, with_changed(bridge.config, "kafka", timeout_seconds=2), until_caught_up=True)
    other.abort_transaction()
    leave_open(topic, f"{bridge.config.name}.commits")
    other.abort_transaction()
    other.close()

    run_mirror(spark, bridge.config, until_caught_up=True)
    assert mirrored(get_cut(spark, bridge.config).table("items")) == [(3, 3)]

    with open_ledger(spark, bridge.config):
        stops(spark, bridge, Fenced, "Another mirror job")
    with pytest.raises(ConfigError, match="native"):
        run_mirror(spark, with_changed(bridge.config, "format", profile="debezium"))

    # For a while the bridge has no output that the mirror can read.
    for skipped in (["t"], None):
        bridge.configure(format={"skip_operations": skipped})
        bridge.sql("UPDATE items SET size = size + 1")
        bridge.catch_up()
    stopped = stops(spark, bridge, ConfigError, "has stopped writing")
    follow_hint(Hint("has stopped writing the native Avro"), bridge, stopped)
    assert_caught_up(spark, bridge)

    # A topic that was made again will never reach the offset, which is no outage to wait out.
    bridge.sql("DELETE FROM items")
    bridge.catch_up()
    bridge.admin.delete_topics([topic])[topic].result()
    bridge.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    with pytest.raises(GapError, match="has dropped records"):
        run_mirror(spark, with_changed(bridge.config, "kafka", timeout_seconds=2), until_caught_up=True)
