"""A request to commit that librdkafka sent twice, and whose first copy reaches the broker late."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from bridge.errors import Unavailable
from bridge.kafka.clients import Clients
from bridge.kafka.publisher import Publisher
from bridge.kafka.topics import KafkaTopics
from bridge.records.batch import PartitionBatch
from tests.faults.support import insert, inserted, wait_until_confirmed, with_items
from tests.support.kafka_proxy import ADD_PARTITIONS, END_TXN, PRODUCE, KafkaProxy
from tests.support.waiting import wait_for


@pytest.fixture
def proxy(stack):
    with closing(KafkaProxy(stack.kafka)) as made:
        yield made


def hold_the_next_commit(proxy, **how):
    held = []

    def hold(request):
        if request.api == END_TXN and not held:
            request.hold(**how)
            held.append(request)

    proxy.on_request = hold
    return held


def test_a_late_commit_does_not_end_the_next_transaction_half_way(make_bridge, proxy):
    bridge = with_items(make_bridge("pgoutput", kafka={"bootstrap_servers": proxy.address}))
    process = bridge.start()
    held = hold_the_next_commit(proxy)
    insert(bridge, 1)
    wait_until_confirmed(bridge)
    (late,) = held
    rows_sent, answers = [], []

    def between_the_rows_and_their_checkpoint(request):
        if request.api == PRODUCE and b".items" in request.frame:
            rows_sent.append(request)
        elif request.api == ADD_PARTITIONS and b".commits" in request.frame and rows_sent and not answers:
            answer = late.deliver()
            process.kill()
            answers.append(answer)

    proxy.on_request = between_the_rows_and_their_checkpoint
    insert(bridge, 2, 3)
    wait_for(lambda: answers, "the late request's answer")
    bridge.catch_up()
    assert inserted(bridge) == [1, 2, 3]
    assert int.from_bytes(answers[0][-2:]) == KafkaError.INVALID_PRODUCER_EPOCH
    assert process.output.count("starting again") == 1


@pytest.fixture
def clients(make_bridge, proxy):
    # These would hide a disconnect from the log and from `error_cb`.
    quiet = {"log.connection.close": False, "log_level": 0, "debug": "security", "socket.timeout.ms": 1500}
    made = Clients(
        make_bridge(dsn="unused", kafka={"bootstrap_servers": proxy.address, "properties": quiet}).config
    )
    KafkaTopics(made).ensure([made.config.name])
    return made


def begun(clients, publisher):
    publisher.send_state(clients.config.name, b"key", b"value")
    return publisher


def fenced(clients):
    publisher = Publisher(clients)
    publisher.fence()
    return publisher


@pytest.mark.parametrize("disconnect", [True, False], ids=["disconnect", "timeout"])
def test_a_producer_knows_that_it_sent_a_commit_twice_and_writes_no_more(clients, proxy, disconnect):
    with closing(fenced(clients)) as publisher:
        begun(clients, publisher).commit()
        assert not publisher.end_was_resent()
        held = hold_the_next_commit(proxy, disconnect=disconnect)
        begun(clients, publisher).commit()
        assert publisher.end_was_resent()
        with pytest.raises(Unavailable, match="late copy"):
            begun(clients, publisher)
    held[0].deliver()


def test_a_late_abort_does_not_reach_the_next_producers_transaction(clients, proxy):
    rows = PartitionBatch(None, clients.config.name, 1, [b"key"], [b"value"])
    with closing(fenced(clients)) as first:
        first.send(rows)
        first.flush()
        held = hold_the_next_commit(proxy)
    with closing(fenced(clients)) as second:
        second.send(rows)
        second.flush()
        assert int.from_bytes(held[0].deliver()[-2:]) == KafkaError.INVALID_PRODUCER_EPOCH
        second.commit()
