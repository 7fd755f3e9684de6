"""Reads committed records as any consumer would, for `tail` and progress bars."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, KafkaError, Message, TopicPartition

from bridge.config import Config
from bridge.kafka.clients import Clients
from bridge.kafka.state import committed_consumer
from bridge.kafka.topics import KafkaTopics

__all__ = ["Follower", "Message"]


class Follower:
    """Its starting point is fixed when it is made: the beginning, or the topics' present ends."""

    def __init__(self, config: Config, names: Sequence[str], *, from_beginning: bool) -> None:
        self._clients = Clients(config)
        topics = KafkaTopics(self._clients)
        self._starts = []
        for name in filter(topics.exists, names):
            partitions = range(topics.facts(name).topic.partitions)
            ends = None if from_beginning else topics.ends(name, partitions, committed=True)
            self._starts += [
                TopicPartition(name, one, ends[one] if ends else OFFSET_BEGINNING) for one in partitions
            ]

    def records(self, *, until_end: bool) -> Iterator[Message | None]:
        """Yields None now and then while nothing comes."""
        unfinished = {(start.topic, start.partition) for start in self._starts}
        with closing(committed_consumer(self._clients, wait_ms=250)) as consumer:
            consumer.assign(self._starts)
            while unfinished or not until_end:
                message = consumer.poll(0.25)
                error = None if message is None else message.error()
                if message is None or error is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard((message.topic() or "", message.partition() or 0))
                else:
                    raise self._clients.failure(error, "reading")
