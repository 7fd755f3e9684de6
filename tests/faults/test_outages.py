"""Servers that go away, go silent or talk nonsense while the bridge runs."""

import contextlib
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg
import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic, OffsetSpec

from bridge.errors import SetupError, Unavailable
from bridge.runtime import database
from tests.campaign.rig import RETRY_LINE
from tests.faults.support import freeze_at, insert, inserted, slowly, wait_until_confirmed, with_items
from tests.support.hints import Hint
from tests.support.proxy import HOST, Proxy
from tests.support.waiting import wait_for

REGISTRY_ANSWERS = [
    (429, "status 429", b'{"error_code": 42901, "message": "slow down"}'),
    (500, "status 500", b'{"error_code": 50001, "message": "store error"}'),
    (200, "not JSON (status 200)", b"<html>Please sign in</html>"),
    (404, "not JSON (status 404)", b"<html>No route</html>"),
]


@pytest.fixture
def bridge(own_servers, make_bridge):
    made = make_bridge(
        "pgoutput",
        server=own_servers.postgres.dsn,
        kafka_at=own_servers.kafka.bootstrap_servers,
        registry_at=own_servers.registry.url,
    )
    return with_items(made)


@pytest.fixture
def broken_registry():
    """Gives each of the answers once, and the last one from then on."""
    answers = list(REGISTRY_ANSWERS)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, _, body = answers.pop(0) if len(answers) > 1 else answers[0]
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server.server_port
        server.shutdown()


def test_kafka_is_away_for_longer_than_wal_sender_timeout(bridge, own_servers):
    (proxy,) = own_servers.kafka_proxies
    bridge.configure(postgres={"timeout_seconds": 2}, kafka={"bootstrap_servers": proxy.address})
    bridge.start()
    proxy.refusing = True
    try:
        assert proxy.cut()
        insert(bridge, 1)
        written, ((since,),) = bridge.wal_end(), bridge.sql("SELECT now()")
        answering = f"""SELECT pid FROM pg_stat_replication
                        WHERE backend_start < '{since}' AND reply_time > '{since}'::timestamptz + '2.5 s'"""
        wait_for(lambda: bridge.sql(answering), "the same connection to outlive its timeout")
        assert bridge.confirmed_lsn() < written
    finally:
        proxy.refusing = False
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1]


def test_the_registry_answers_nonsense_for_longer_than_wal_sender_timeout(
    bridge, own_servers, broken_registry
):
    with contextlib.closing(Proxy(own_servers.registry.port)) as proxy:
        bridge.configure(postgres={"timeout_seconds": 2}, registry={"url": f"http://{proxy.address}"})
        process = bridge.start()
        proxy.target_port = broken_registry
        proxy.cut()
        bridge.sql("ALTER TABLE items ADD note text; INSERT INTO items VALUES (1, 'row', 'new')")
        written = bridge.wal_end()
        for _, words, _ in REGISTRY_ANSWERS:
            process.wait_for_output(words)
        assert bridge.confirmed_lsn() < written
        proxy.target_port = own_servers.registry.port
        bridge.wait_until_caught_up()
    assert inserted(bridge) == [1]
    bridge.assert_replica_equals_source("items")


def test_connections_that_go_silent_are_replaced(bridge, own_servers, through_proxy):
    (kafka,) = own_servers.kafka_proxies
    postgres = through_proxy(bridge)
    bridge.configure(
        postgres={"timeout_seconds": 2}, kafka={"bootstrap_servers": kafka.address, "timeout_seconds": 2}
    )
    process = bridge.start()
    for key, (proxy, words) in enumerate([(postgres, "silent for 2 s"), (kafka, "no answer in 2 s")], 1):
        assert proxy.silence()
        insert(bridge, key)
        process.wait_for_output(words)
        wait_until_confirmed(bridge)
    assert inserted(bridge) == [1, 2]


def test_frozen_past_the_transaction_timeout(bridge):
    bridge.configure(kafka={"transaction_timeout_seconds": 2})
    insert(bridge, 1, 2)
    process = freeze_at(bridge, "before the commit")

    def end(level):
        place = TopicPartition(f"{bridge.name}.commits", 0)
        return (
            bridge.admin.list_offsets({place: OffsetSpec.latest()}, isolation_level=level)[place]
            .result()
            .offset
        )

    wait_for(lambda: end(IsolationLevel.READ_COMMITTED) == end(IsolationLevel.READ_UNCOMMITTED), "the abort")
    assert inserted(bridge) == []
    process.signal(signal.SIGCONT)
    process.wait_for_output(RETRY_LINE)
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1, 2]


def test_a_transaction_that_outlasts_the_transaction_timeout_stops_with_the_remedy(bridge, through_proxy):
    bridge.sql("INSERT INTO items SELECT n, repeat('x', 1000) FROM generate_series(1, 1500) n")
    through_proxy(bridge).rewrite = slowly(0.004)
    bridge.configure(kafka={"transaction_timeout_seconds": 2})
    with pytest.raises(SetupError, match="takes more than 2 s") as refusal:
        bridge.catch_up()
    assert "Raise kafka.transaction_timeout_seconds" in refusal.value.remedy
    bridge.configure(postgres={"dsn": bridge.dsn}, kafka={"transaction_timeout_seconds": None})
    bridge.catch_up()
    assert inserted(bridge) == list(range(1, 1501))


def test_a_topic_that_gains_partitions_keeps_each_key_in_its_place(bridge):
    topic = bridge.topic("items")
    bridge.start()
    insert(bridge, *range(1, 21))
    bridge.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    bridge.sql("UPDATE items SET name = 'again'")
    bridge.wait_until_caught_up()
    assert len({(record.key["id"], record.partition) for record in bridge.records("items")}) == 21
    bridge.assert_replica_equals_source("items")


@pytest.mark.parametrize("made_again", [False, True])
def test_a_topic_that_is_deleted_stops_the_bridge(bridge, made_again):
    bridge.configure(kafka={"timeout_seconds": 2})
    topic = bridge.topic("items")
    process = bridge.start()
    if not made_again:
        insert(bridge, 1)
        wait_until_confirmed(bridge)
    bridge.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in bridge.admin.list_topics(timeout=30).topics, "the deletion")
    if made_again:
        bridge.admin.create_topics([NewTopic(topic, 2)])[topic].result()
    insert(bridge, 2)
    assert process.wait() == 1
    assert f"The topic {topic} was deleted" in process.output
    Hint("to fill the topics again").follow(bridge, process.output)
    bridge.assert_replica_equals_source("items")


def test_a_connection_lost_between_two_queries_is_an_outage(bridge, monkeypatch):
    stream = database.ReplicationStream

    def after_the_loss(connection, stream_format):
        # As when the thread that renews the lease is the first to notice.
        with pytest.raises(psycopg.OperationalError):
            connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
        return stream(connection, stream_format)

    monkeypatch.setattr(database, "ReplicationStream", after_the_loss)
    with pytest.raises(Unavailable, match="connection is lost"):
        bridge.catch_up()
