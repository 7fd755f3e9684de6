"""The pause between two Kafka transactions follows the time that the cluster takes over its markers."""

import random
from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from bridge.kafka.clients import Clients
from bridge.kafka.marker_pause import MarkerPause
from bridge.kafka.publisher import Publisher
from bridge.kafka.topics import KafkaTopics
from tests.support.kafka_proxy import ADD_PARTITIONS, KafkaProxy

RETRY = 0.02


def refusals(pause, marker_seconds, round_trip, commits, idle=0.0, work=0.0):
    """Commits one transaction after another, and says of each whether it was refused."""
    now, refused = 0.0, []
    for _ in range(commits):
        pause.ended(now, round_trip)
        gap = max(pause.left(now), idle)
        pause.began(now := now + gap)
        refused.append(gap < marker_seconds())
        admitted = now + round_trip + refused[-1] * (RETRY + round_trip)
        pause.admitted(max(admitted, now + work), listening_since=now + work)
    return refused


@pytest.mark.parametrize(("markers", "round_trip"), [(0.0005, 0.0003), (0.006, 0.003), (0.006, 0.05)])
def test_it_settles_just_past_the_markers(markers, round_trip):
    chance, pause = random.Random(1), MarkerPause()
    refused = refusals(pause, lambda: markers * chance.uniform(0.5, 1), round_trip, 5000)
    assert 0.9 * markers < pause.seconds < 1.3 * markers
    assert sum(refused[100:]) < 0.04 * len(refused)


def test_work_before_the_flush_neither_hides_a_refusal_nor_passes_for_one():
    pause = MarkerPause()
    refusals(pause, lambda: 0.008, 0.001, 200, work=0.01)
    assert 0.007 < (learnt := pause.seconds) < 0.011
    refusals(pause, lambda: 0, 0.001, 200, work=0.03)
    assert pause.seconds == learnt


def test_it_is_never_longer_than_the_retry_and_recovers_from_a_slow_spell():
    pause = MarkerPause()
    refusals(pause, lambda: 1, 0.001, 100)
    assert pause.seconds == RETRY
    refusals(pause, lambda: 0, 0.001, 1000)
    assert pause.seconds < 0.002


@pytest.mark.parametrize("markers", [0, 1], ids=["taken", "refused"])
def test_a_transaction_that_comes_long_after_the_last_teaches_nothing(markers):
    pause = MarkerPause()
    refusals(pause, lambda: markers, 0.001, 100, idle=0.1)
    assert pause.seconds == MarkerPause().seconds


def test_the_publisher_notices_that_librdkafka_was_refused(make_bridge, stack):
    asked = []

    def refuse_every_other(request, answer):
        if request.api != ADD_PARTITIONS:
            return answer
        asked.append(request)
        return answer[:-2] + KafkaError.CONCURRENT_TRANSACTIONS.to_bytes(2) if len(asked) % 2 else answer

    with closing(KafkaProxy(stack.kafka)) as proxy:
        clients = Clients(make_bridge(dsn="unused", kafka={"bootstrap_servers": proxy.address}).config)
        KafkaTopics(clients).ensure([clients.config.name])
        proxy.on_answer = refuse_every_other
        with closing(Publisher(clients)) as publisher:
            publisher.fence()
            for _ in range(60):
                publisher.send_state(clients.config.name, b"key", b"value")
                publisher.commit()
            assert publisher._pause.seconds > 3 * MarkerPause().seconds
