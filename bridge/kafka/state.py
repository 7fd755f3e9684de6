"""Reads the bridge's committed state back from its own topics."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from bridge.config import Config
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, decode_checkpoint, decode_table_state
from bridge.kafka.clients import Clients, impatient
from bridge.kafka.topic_settings import STATE_RECORD_BYTES
from bridge.kafka.topics import KafkaTopics
from bridge.tables.catalog_pages import join_pages
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_FIRST_WINDOW = 16


class LastCommit(NamedTuple):
    checkpoint: Checkpoint
    schema_id: int


def committed_consumer(clients: Clients, wait_ms: int = 10) -> Consumer:
    return clients.make(
        Consumer,
        {
            # Required by the client, but never joined.
            "group.id": clients.config.transactional_id,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": wait_ms,
            "fetch.queue.backoff.ms": 10,
            "fetch.error.backoff.ms": 50,
            "queued.max.messages.kbytes": 8192,
            "receive.message.max.bytes": max(
                100_000_000, 2 * clients.config.kafka.max_record_bytes, STATE_RECORD_BYTES
            ),
        },
    )


def read_state(config: Config) -> tuple[Checkpoint | None, dict[TableName, TableState]]:
    """For onlookers: it fences nobody, so a running bridge may be further on."""
    clients = Clients(config)
    reader = StateReader(clients, KafkaTopics(clients))
    last = reader.last_commit(fenced=False)
    return last.checkpoint if last else None, reader.tables(fenced=False)


def read_checkpoint(config: Config) -> Checkpoint | None:
    clients = Clients(config)
    last = StateReader(clients, KafkaTopics(clients)).last_commit(fenced=False)
    return last.checkpoint if last else None


class StateReader:
    """Finds the last checkpoint on the commits topic, and the tables' states on the catalog topic."""

    def __init__(self, clients: Clients, topics: KafkaTopics) -> None:
        self._clients = clients
        self._topics = topics
        self._name = clients.config.name

    def last_commit(self, *, fenced: bool) -> LastCommit | None:
        last = self.last_record(fenced=fenced)
        return LastCommit(decode_checkpoint(last[1]), formats.schema_id_of(last[1])) if last else None

    def last_record(self, *, fenced: bool) -> tuple[bytes, bytes] | None:
        """Markers and aborted records take up offsets, so it looks further back until it finds one."""
        topic = formats.commits_topic(self._name)
        stop = self._end(topic, fenced)
        window = _FIRST_WINDOW
        while stop > 0:
            start = max(0, stop - window)
            last = None
            for message in self.read(topic, start, stop):
                last = message.key() or b"", message.value() or b""
            if last is not None:
                return last
            stop, window = start, window * 8
        return None

    def tables(self, *, fenced: bool) -> dict[TableName, TableState]:
        topic = formats.catalog_topic(self._name)
        # The key's schema id is left out, because it changes when the registry is replaced.
        latest = {
            (message.key() or b"")[formats.HEADER.size :]: message.value() or b""
            for message in self.read(topic, 0, self._end(topic, fenced))
        }
        return join_pages(map(decode_table_state, latest.values()))

    def _end(self, topic: str, fenced: bool) -> int:
        if not self._topics.exists(topic):
            return 0
        # After fencing, every transaction here is decided, though its marker may still be on the way.
        return self._topics.ends(topic, [0], committed=not fenced)[0]

    def read(self, topic: str, start: int, stop: int) -> Iterator[Message]:
        if start >= stop:
            return
        arrived: list[Message] = []

        def attempt() -> bool:
            message = consumer.poll(0.2)
            if message is None:
                return False
            error = message.error()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            arrived.append(message)
            return True

        # A new consumer starts in milliseconds. A second assignment to an old one waits a second.
        with closing(committed_consumer(self._clients)) as consumer:
            consumer.assign([TopicPartition(topic, 0, start)])
            while True:
                self._clients.wait(f"reading {topic}", attempt)
                message = arrived.pop()
                if (message.offset() or 0) >= stop:
                    return
                if message.error() is None:
                    yield message


class TopicNews:
    """Each read gives what one of the bridge's own topics has got since the last. In between it fetches nothing."""

    def __init__(self, config: Config, topic: str, *, from_beginning: bool = True) -> None:
        self._clients = Clients(impatient(config))
        self._topic = topic
        self._topics: KafkaTopics | None = None
        self._next = 0 if from_beginning else None

    def read(self) -> Iterator[Message]:
        # After a failure it looks the topic up again, which may have been deleted.
        topics, self._topics = self._topics or KafkaTopics(self._clients), None
        end = topics.ends(self._topic, [0], committed=True)[0] if topics.exists(self._topic) else 0
        # A topic that ends earlier than before is a new one.
        start = end if self._next is None else self._next if self._next <= end else 0
        yield from StateReader(self._clients, topics).read(self._topic, start, end)
        self._topics, self._next = topics, end
