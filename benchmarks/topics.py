"""Reads what a contestant committed to Kafka."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import fastavro
import httpx
from confluent_kafka import OFFSET_BEGINNING, Consumer, IsolationLevel, KafkaError, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec

from benchmarks.arena import Arena
from benchmarks.waiting import Failure, wait_for


def partitions_of(topics: Mapping[str, int]) -> list[TopicPartition]:
    return [TopicPartition(name, n, OFFSET_BEGINNING) for name, count in topics.items() for n in range(count)]


@contextmanager
def reading(arena: Arena, places: list[TopicPartition], **settings: object) -> Iterator[Consumer]:
    properties = {
        "bootstrap.servers": arena.kafka,
        "group.id": "never-joined",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.metrics.push": False,
        "fetch.queue.backoff.ms": 5,
        "fetch.error.backoff.ms": 20,
        "log_level": 0,
    }
    with closing(Consumer(properties | settings)) as consumer:
        consumer.assign(places)
        yield consumer


def offset_sum(arena: Arena, places: list[TopicPartition], *, committed: bool) -> int:
    """Transaction markers take offsets too."""
    level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
    ends = arena.admin.list_offsets(dict.fromkeys(places, OffsetSpec.latest()), isolation_level=level)
    return sum(end.result().offset for end in ends.values())


def committed_batches(arena: Arena, prefix: str | tuple[str, ...]) -> Iterator[list[Message]]:
    """Every committed record of the topics that start with `prefix`. Their writer has stopped or is idle."""
    places = partitions_of(arena.topics(prefix))
    wait_for(
        lambda: offset_sum(arena, places, committed=True) == offset_sum(arena, places, committed=False),
        "the last Kafka transaction to end",
    )
    unfinished = {(place.topic, place.partition) for place in places}
    with reading(arena, places, **{"enable.partition.eof": True, "fetch.wait.max.ms": 20}) as consumer:
        while unfinished:
            batch = consumer.consume(2000, 0.05)
            notices = list(filter(Message.error, batch))
            for notice in notices:
                if notice.error().code() != KafkaError._PARTITION_EOF:
                    raise Failure(f"Cannot read {notice.topic()}: {notice.error().str()}")
                unfinished.discard((notice.topic(), notice.partition()))
            yield [message for message in batch if not message.error()] if notices else batch


class Decoder:
    """Keys and values in Confluent's framing, or in JSON. Logical types are left as they are on the wire."""

    def __init__(self, registry: str) -> None:
        self._registry = registry
        self._schemas: dict[bytes, tuple[Any, Any]] = {}

    def schema(self, framed: bytes) -> Any:
        return self._look_up(framed)[0]

    def decode(self, data: bytes | None) -> Any:
        if data is None:
            return None
        if data[0]:
            return json.loads(data)
        return fastavro.schemaless_reader(io.BytesIO(data[5:]), self._look_up(data)[1])

    def _look_up(self, framed: bytes) -> tuple[Any, Any]:
        if (header := framed[:5]) not in self._schemas:
            url = f"{self._registry}/schemas/ids/{int.from_bytes(header)}"
            text = httpx.get(url, trust_env=False).raise_for_status().json()["schema"]
            plain = json.loads(text, object_hook=_without_logical_type)
            self._schemas[header] = json.loads(text), fastavro.parse_schema(plain)
        return self._schemas[header]


def _without_logical_type(node: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in node.items() if key != "logicalType"}
