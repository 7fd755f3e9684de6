"""A request to commit that librdkafka sent twice, and whose first copy reaches the broker late."""

from contextlib import closing

import pytest
from confluent_kafka import KafkaError

from tests.faults.support import insert, inserted, wait_until_confirmed, with_items
from tests.support.kafka_proxy import ADD_PARTITIONS, END_TXN, PRODUCE, KafkaProxy
from tests.support.waiting import wait_for


@pytest.fixture
def proxy(stack):
    with closing(KafkaProxy(stack.kafka)) as made:
        yield made


def hold_the_next_commit(proxy):
    held = []

    def hold(request):
        if request.api == END_TXN and not held:
            request.hold()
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
