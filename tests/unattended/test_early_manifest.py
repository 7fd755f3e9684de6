"""A manifest travels with its records, and names offsets that the broker has yet to give."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from bridge.kafka.formats import decode_fixed
from tests.faults.support import insert, inserted, wait_until_confirmed, with_items
from tests.support.kafka_proxy import END_TXN, PRODUCE, KafkaProxy
from tests.support.waiting import wait_for


@pytest.fixture
def proxy(stack):
    with closing(KafkaProxy(stack.kafka)) as made:
        yield made


@pytest.fixture
def bridge(make_bridge, proxy):
    return with_items(make_bridge("pgoutput", kafka={"bootstrap_servers": proxy.address, "partitions": 1}))


def insert_one_by_one(bridge, *keys):
    for key in keys:
        insert(bridge, key)
        wait_for(lambda key=key: key in inserted(bridge), "the row")


def write_a_foreign_tombstone(bridge):
    producer = Producer({"bootstrap.servers": bridge.kafka})
    producer.produce(f"{bridge.name}.public.items", None, bridge.records("items")[0].raw_key)
    assert producer.flush(60) == 0


def aborted_manifests(bridge):
    settings = {"group.id": "tests", "isolation.level": "read_uncommitted", "enable.partition.eof": True}
    written = []
    with closing(
        Consumer({"bootstrap.servers": bridge.kafka, "fetch.wait.max.ms": 10} | settings)
    ) as consumer:
        consumer.assign([TopicPartition(f"{bridge.name}.commits", 0, 0)])
        while (message := consumer.poll(60)).error() is None:
            written.append(message)
    committed = {record.offset for record in bridge.reader.records(f"{bridge.name}.commits")}
    return [decode_fixed("commit", one.value()) for one in written if one.offset() not in committed]


def assert_manifests_list_the_rows(bridge):
    commits = bridge.commits()
    listed = [at for commit in commits for one in commit["ranges"] for at in range(one["start"], one["end"])]
    assert listed == [record.offset for record in bridge.records("items") if record.value]
    assert [commit["sequence"] for commit in commits] == list(range(1, len(commits) + 1))


def test_another_writer_costs_one_abort_and_no_restart(bridge):
    process = bridge.start()
    insert_one_by_one(bridge, 1, 2, 3)
    for key in (4, 7):
        write_a_foreign_tombstone(bridge)
        insert_one_by_one(bridge, key, key + 1, key + 2)
    process.stop()

    assert inserted(bridge) == list(range(1, 10))
    assert_manifests_list_the_rows(bridge)
    (wrong,) = aborted_manifests(bridge)
    foreign = next(record for record in bridge.records("items") if not record.value)
    assert [one["start"] for one in wrong["ranges"]] == [foreign.offset]
    assert "unforeseen offsets" in process.output
    assert "starting again" not in process.output


def test_a_late_abort_does_not_take_the_rows_from_under_their_second_manifest(bridge, proxy):
    process = bridge.start()
    insert_one_by_one(bridge, 1, 2, 3)
    held, answers = [], []

    def hold_the_abort_until_the_next_manifest(request):
        if request.api == END_TXN and request.frame[-1] == 0 and not held:
            request.hold()
            held.append(request)
        elif request.api == PRODUCE and b".commits" in request.frame and held and not answers:
            answers.append(held[0].deliver())

    proxy.on_request = hold_the_abort_until_the_next_manifest
    write_a_foreign_tombstone(bridge)
    insert(bridge, 4)
    wait_until_confirmed(bridge)
    process.stop()

    assert int.from_bytes(answers[0][-2:]) == KafkaError.INVALID_PRODUCER_EPOCH
    assert inserted(bridge) == [1, 2, 3, 4]
    assert_manifests_list_the_rows(bridge)
    assert "took an abort only when asked again" in process.output
