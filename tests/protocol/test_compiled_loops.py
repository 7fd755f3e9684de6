"""The compiled read and produce loops beside their plain twins. Without a build, they are None and fail."""

import secrets
import select
from contextlib import closing

import psycopg
import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from bridge.kafka import enqueue
from bridge.postgres import copy_data
from bridge.records.batch import PartitionBatch

TAKERS = {"compiled": copy_data.compiled_taker(), "plain": copy_data.take_plainly}
RECEIVERS = {"compiled": copy_data.compiled_receiver(), "plain": copy_data.receive_plainly}
ENQUEUERS = {
    "compiled": enqueue.compiled_enqueuer(),
    "together": enqueue.enqueue_together,
    "each": enqueue.enqueue_each,
}


@pytest.mark.parametrize("way", TAKERS)
def test_messages_are_taken_in_order_and_within_the_limits(stack, way):
    take, pieces, status = TAKERS[way], [], 1
    with closing(psycopg.connect(stack.postgres, autocommit=True)) as connection:
        pgconn = connection.pgconn
        pgconn.exec_(b"COPY (SELECT repeat('x', n * n) FROM generate_series(0, 299) n) TO STDOUT")
        while status >= 0:
            if status == 0:
                select.select([pgconn.socket], [], [], 30)
                pgconn.consume_input()
            pieces.append(piece := [])
            status, room = take(pgconn, piece, 7, 5000)
            assert room == 5000 - sum(map(len, piece))
            assert (status > 0) == (len(piece) == 7 or room <= 0)
            assert len(piece) <= 7 and sum(map(len, piece[:-1])) < 5000
        assert [row for piece in pieces for row in piece] == [b"x" * n * n + b"\n" for n in range(300)]
        with pytest.raises(psycopg.OperationalError, match="no COPY in progress"):
            take(pgconn, [], 7, 5000)
    with pytest.raises(psycopg.OperationalError):
        take(pgconn, [], 7, 5000)


@pytest.mark.parametrize("way", RECEIVERS)
def test_messages_are_received_until_a_limit_a_silence_or_a_lost_connection(stack, way):
    receive, pieces, status = RECEIVERS[way], [], 1
    with (
        closing(psycopg.connect(stack.postgres, autocommit=True)) as connection,
        closing(psycopg.connect(stack.postgres, autocommit=True)) as other,
    ):
        pgconn, pid = connection.pgconn, connection.info.backend_pid
        pgconn.exec_(b"COPY (SELECT repeat('x', n * n) FROM generate_series(0, 299) n) TO STDOUT")
        while status >= 0:
            pieces.append(piece := [])
            status, room, _ = receive(pgconn, piece, 7, 5000, 60)
            assert room == 5000 - sum(map(len, piece))
            assert status == -1 or len(piece) == 7 or room <= 0
            assert len(piece) <= 7 and sum(map(len, piece[:-1])) < 5000
        assert [row for piece in pieces for row in piece] == [b"x" * n * n + b"\n" for n in range(300)]

        # The first row fills the server's buffer, so that the COPY is seen to begin.
        rows = "SELECT repeat('x', 20000), pg_sleep(600 * n) FROM generate_series(0, 1) n"
        pgconn.exec_(f"COPY ({rows}) TO STDOUT".encode())
        while receive(pgconn, [], 7, 10**6, 0.01) != (0, 10**6, False):
            pass
        other.execute("SELECT pg_terminate_backend(%s)", [pid])
        with pytest.raises(psycopg.OperationalError):
            for _ in range(3):
                receive(pgconn, [], 7, 10**6, 60)


@pytest.fixture(scope="module")
def topic(stack):
    admin, name = AdminClient({"bootstrap.servers": stack.kafka}), f"loops-{secrets.token_hex(4)}"
    admin.create_topics([NewTopic(name, len(ENQUEUERS))])[name].result()
    yield name
    admin.delete_topics([name])[name].result()


@pytest.mark.parametrize("way", ENQUEUERS)
def test_records_arrive_as_they_were_given(stack, topic, way):
    keys = [(None, b"", b"k%d" % n)[n % 3] for n in range(700)]
    values = [(None, b"", b"\0", b"v%d" % n)[n % 4] for n in range(700)]
    batch = PartitionBatch(None, topic, list(ENQUEUERS).index(way), keys, values)
    producer = Producer({"bootstrap.servers": stack.kafka, "enable.idempotence": True})
    assert ENQUEUERS[way](producer, batch, 2, 690) == 688
    assert producer.flush(60) == 0
    with closing(Consumer({"bootstrap.servers": stack.kafka, "group.id": topic})) as consumer:
        consumer.assign([TopicPartition(topic, batch.partition, 0)])
        arrived = [(record.key(), record.value()) for record in consumer.consume(688, 60)]
    assert arrived == list(zip(keys, values, strict=True))[2:690]


@pytest.mark.parametrize("way", ENQUEUERS)
def test_a_refused_record_is_never_overtaken_unnoticed(way):
    def queue(*sizes):
        producer = Producer({"queue.buffering.max.messages": 300, "message.max.bytes": 1000, "log_level": 0})
        batch = PartitionBatch(None, "t", 0, [None] * len(sizes), [b"x" * size for size in sizes])
        try:
            return ENQUEUERS[way](producer, batch, 0, len(sizes)), len(producer)
        finally:
            producer.purge()
            producer.poll(0)

    assert queue(*[1] * 600) == (300, 300)
    assert queue(1, 1, 2000) == (2, 2)
    if way == "each":
        assert queue(1, 2000, 1) == (1, 1)
    else:
        with pytest.raises(KafkaException) as raised:
            queue(1, 2000, 1)
        assert raised.value.args[0].code() == KafkaError.MSG_SIZE_TOO_LARGE


def test_a_closed_producer_takes_nothing():
    producer = Producer({"log_level": 0})
    producer.close()
    assert ENQUEUERS["compiled"](producer, PartitionBatch(None, "t", 0, [b"k"], [b"v"]), 0, 1) == 0
