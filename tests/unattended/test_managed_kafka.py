"""Clusters that refuse topic settings, take small batches, lack topic ids, or give errors that never pass."""

import os
import struct
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import KafkaError
from confluent_kafka.admin import NewTopic

from bridge.errors import DataError, SetupError, Unavailable
from bridge.kafka.clients import Clients
from bridge.kafka.errors import explain
from bridge.kafka.publisher import Publisher
from bridge.kafka.topics import KafkaTopics
from bridge.local import downloads
from bridge.local.downloads.maven import Jar, fetch_jars
from bridge.local.stack.kafka import QUICK_JVM, KafkaCluster
from bridge.records.batch import PartitionBatch
from bridge.runtime.doctor.streams import examine_kafka
from tests.faults.support import TABLE, insert, inserted, with_items
from tests.support.kafka_proxy import API_VERSIONS, METADATA, PRODUCE, KafkaProxy

# Eclipse's compiler, because a Java runtime has none.
COMPILER = Jar(
    "org.eclipse.jdt:ecj:3.37.0", "cde026ff966b48b5e5f148b6f041ceff3cf4f85cf75155f4ec0f40e4ee14b545"
)
MIB = 1 << 20


@pytest.fixture(scope="module")
def managed(tmp_path_factory):
    """The address of a broker with ManagedPolicy.java as its policy for new topics."""
    folder = tmp_path_factory.mktemp("managed")
    jars = downloads.fetch("kafka")
    (compiler,) = fetch_jars("a compiler", [COMPILER])
    clients = next(jar for jar in jars if jar.name.startswith("kafka-clients"))
    source = Path(__file__).with_name("ManagedPolicy.java")
    java = [downloads.find_java(), *QUICK_JVM]
    subprocess.run([*java, "-jar", compiler, "-17", "-cp", clients, "-d", folder, source], check=True)
    cluster = KafkaCluster(
        folder / "kafka",
        properties={"create.topic.policy.class.name": "ManagedPolicy"},
        plugins=[folder],
    )
    try:
        yield cluster.start().bootstrap_servers
    finally:
        cluster.kill()


@pytest.fixture
def proxy(stack):
    with closing(KafkaProxy(stack.kafka)) as made:
        yield made


def create_topic(bridge, name, **settings):
    config = {key.replace("_", "."): str(value) for key, value in settings.items()}
    bridge.admin.create_topics([NewTopic(name, 1, config=config)])[name].result()


def refusals_in(texts):
    return sorted(text.split("refuses ")[1].split("=")[0] for text in texts if "cluster refuses" in text)


@pytest.mark.parametrize(
    ("service", "refused"),
    [
        ("cloud", ["max.message.bytes"]),
        ("serverless", ["max.message.bytes", "min.compaction.lag.ms", "unclean.leader.election.enable"]),
    ],
)
def test_topics_get_what_the_cluster_allows_and_the_cost_is_told(
    make_bridge, managed, caplog, service, refused
):
    name = f"{service}{os.urandom(4).hex()}"
    bridge = make_bridge("pgoutput", kafka_at=managed, name=name)
    assert refusals_in(finding.text for finding in examine_kafka(bridge.config)) == refused
    assert not [topic for topic in bridge.admin.list_topics(timeout=30).topics if topic.startswith(name)]

    with_items(bridge).assert_replica_equals_source("items")
    logged = [getattr(record, "why", "") for record in caplog.records]
    assert refusals_in(logged) == refused
    assert ("a mirror that was behind" in " ".join(logged)) == (service == "serverless")
    for settings in (
        KafkaTopics(Clients(bridge.config)).settings([f"{name}.commits", f"{name}.catalog"]).values()
    ):
        assert (settings["cleanup.policy"], settings["max.message.bytes"]) == ("compact", str(8 * MIB))
        assert settings["min.compaction.lag.ms"] == ("604800000" if service == "cloud" else "0")
    findings = list(examine_kafka(bridge.config))
    assert refusals_in(finding.text for finding in findings) == refused
    # No remedy asks for what the cluster would refuse.
    assert not [one for one in findings if one.level == "failed" or "--add-config" in one.remedy]


def test_a_record_limit_is_lowered_but_a_setting_of_the_user_is_never_dropped(make_bridge, managed):
    kafka = {"max_record_bytes": 100 * MIB, "topic_config": {"segment.ms": 60_000}}
    bridge = make_bridge("pgoutput", kafka_at=managed, name=f"serverless{os.urandom(4).hex()}", kafka=kafka)
    bridge.sql(TABLE)
    with pytest.raises(SetupError, match=r"cannot be changed \(POLICY_VIOLATION\)") as refusal:
        bridge.init()
    assert "kafka.topic_config" in refusal.value.remedy
    bridge.configure(kafka={"topic_config": None})
    bridge.catch_up()
    bridge.sql(f"INSERT INTO items VALUES (1, repeat('x', {9 * MIB}))")
    with pytest.raises(DataError, match=f"the limit is {8 * MIB}"):
        bridge.catch_up()


def test_batches_fit_topics_that_take_100_000_bytes(make_bridge):
    bridge = make_bridge("pgoutput", kafka={"partitions": 1, "properties": {"compression.type": "none"}})
    create_topic(bridge, f"{bridge.name}.public.items", max_message_bytes=100_000)
    create_topic(bridge, f"{bridge.name}.catalog", max_message_bytes=20_000, cleanup_policy="compact")
    columns = ", ".join(f"column_{n} int" for n in range(25))
    bridge.sql(TABLE, *(f"CREATE TABLE wide{n} (id int PRIMARY KEY, {columns})" for n in range(6)))
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO items SELECT n, md5(n::text) FROM generate_series(1, 2000) n;"
        "UPDATE items SET id = -id WHERE id % 4 = 0;"
        "INSERT INTO items VALUES (0, repeat('x', 99000))"
    )
    bridge.catch_up()
    bridge.assert_replica_equals_source("items")
    assert len([record for record in bridge.records("items") if record.headers]) >= 1000


def test_the_queue_is_bounded_in_bytes_whatever_the_record_limit(make_bridge, proxy):
    kafka = {"bootstrap_servers": proxy.address, "max_record_bytes": 250_000_000, "timeout_seconds": 2}
    config = make_bridge(dsn="unused", kafka=kafka).config
    clients, topic, thaw = Clients(config), f"{config.name}.rows", threading.Event()
    KafkaTopics(clients).ensure([topic])
    proxy.on_request = lambda request: request.api == PRODUCE and thaw.wait()
    row, taken = bytes(20_000), 0
    with closing(Publisher(clients)) as publisher:
        publisher.fence()
        with pytest.raises(Unavailable, match="no answer"):
            while taken < 100 * MIB:
                publisher.send(PartitionBatch(None, topic, 0, keys=[None] * 50, values=[row] * 50))
                taken += 50 * len(row)
        thaw.set()
    assert 20 * MIB < taken <= 24 * MIB


def test_a_timestamp_that_the_topic_refuses_stops_the_bridge_by_name(make_bridge):
    bridge = make_bridge("pgoutput")
    create_topic(bridge, f"{bridge.name}.public.items", message_timestamp_before_max_ms=0)
    bridge.sql(TABLE)
    bridge.catch_up()
    insert(bridge, *range(1, 200))
    with pytest.raises(SetupError, match="INVALID_TIMESTAMP") as refusal:
        bridge.catch_up()
    assert "clock" in refusal.value.remedy and "outbox.timestamp_column" in refusal.value.remedy


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("UNSUPPORTED_COMPRESSION_TYPE", "compression.type"), ("INVALID_REQUIRED_ACKS", "the same answer")],
)
def test_an_answer_that_will_never_pass_stops_the_bridge_by_name(make_bridge, proxy, name, remedy):
    bridge = with_items(make_bridge("pgoutput", kafka={"bootstrap_servers": proxy.address}))
    topic = bridge.topic("items").encode()

    def refuse(request, answer):
        if request.api != PRODUCE or topic not in answer:
            return answer
        # After the topic come the number of partitions, and the partition.
        at = answer.index(topic) + len(topic) + 5
        return answer[:at] + struct.pack(">h", getattr(KafkaError, name)) + answer[at + 2 :]

    proxy.on_answer = refuse
    insert(bridge, 1)
    with pytest.raises(SetupError, match=name) as refusal:
        bridge.catch_up()
    assert remedy in refusal.value.remedy
    proxy.on_answer = lambda request, answer: answer
    bridge.catch_up()
    assert inserted(bridge) == [1]


@pytest.mark.parametrize("name", ["NOT_ENOUGH_REPLICAS", "PRODUCER_FENCED", "UNKNOWN", "_TRANSPORT"])
def test_an_error_that_passes_is_an_outage(name):
    assert isinstance(explain(KafkaError(getattr(KafkaError, name)), "publishing"), Unavailable)


def test_a_cluster_without_topic_ids_works_and_so_does_its_upgrade(make_bridge, proxy):
    def before_topic_ids(request, answer):
        """Metadata has them from version 10 on."""
        if request.api != API_VERSIONS:
            return answer
        at = answer.index(struct.pack(">hh", METADATA, 0), 7) + 4
        return answer[:at] + struct.pack(">h", 9) + answer[at + 2 :]

    proxy.on_answer = before_topic_ids
    bridge = with_items(make_bridge("pgoutput", kafka={"bootstrap_servers": proxy.address}))
    topics = KafkaTopics(Clients(bridge.config))
    assert topics.exists(bridge.topic("items")) and set(topics.facts(bridge.topic("items")).topic.id) == {"A"}
    insert(bridge, 1)
    bridge.catch_up()
    proxy.on_answer = lambda request, answer: answer
    insert(bridge, 2)
    bridge.catch_up()
    assert inserted(bridge) == [1, 2]


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_a_cluster_that_lists_no_broker_does_not_abort_the_process(make_bridge, proxy, command):
    """While all its brokers are fenced, a cluster still answers."""
    hidden = []

    def fenced_after_the_first(request, answer):
        if request.api != METADATA:
            return answer
        hidden.append(request)
        # After the header and the throttle time come the brokers: one, with its id, host, port, rack and tags.
        assert answer[9] == 2
        end = 10 + 4 + answer[14] + 4 + 2
        return answer if len(hidden) == 1 else answer[:9] + b"\x01" + answer[end:]

    kafka = {"bootstrap_servers": proxy.address, "timeout_seconds": 2}
    bridge = make_bridge("pgoutput", kafka=kafka)
    proxy.on_answer = fenced_after_the_first
    process = bridge.spawn(command)
    assert process.wait() > 0 and len(hidden) > 1
    assert "Traceback" not in process.output
    assert "Check that the brokers" in process.output
