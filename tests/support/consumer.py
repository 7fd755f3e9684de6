"""Reads topics as a user's program would: Confluent's stock clients, and nothing of the bridge."""

import uuid
from contextlib import closing
from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.waiting import wait_for


@dataclass
class Record:
    topic: str
    partition: int
    offset: int
    key: dict | None
    value: dict | None
    headers: dict
    raw_key: bytes | None
    raw_value: bytes | None


def position(envelope):
    return envelope["source"]["commit_lsn"], envelope["transaction"]["total_order"]


class TopicReader:
    def __init__(self, kafka, registry):
        # The client would load every trusted certificate, even for plain HTTP.
        plain = {"ssl.ca.location": False} if registry.startswith("http:") else {}
        self._decode = AvroDeserializer(SchemaRegistryClient({"url": registry, **plain}))
        self._settings = {
            "bootstrap.servers": kafka,
            "group.id": uuid.uuid4().hex,
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 10,
            "log_level": 0,
        }
        self._consumer = Consumer(self._settings)

    def close(self):
        self._consumer.close()

    def partitions(self, topic):
        return sorted(self._consumer.list_topics(topic, timeout=30).topics[topic].partitions)

    def records(self, topic, reaching=None):
        """All committed records, by partition and offset. `reaching` maps partitions to offsets to wait for."""
        unfinished = set(self.partitions(topic))
        found = []

        def read_on():
            for message in consumer.consume(2000, 0.005):
                if message.error() is None:
                    found.append(self._record(message))
                elif message.error().code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(message.error())
                elif message.offset() >= (reaching or {}).get(message.partition(), 0):
                    unfinished.discard(message.partition())
            return not unfinished

        # A new consumer is quicker than a new assignment.
        with closing(Consumer(self._settings)) as consumer:
            # With OFFSET_BEGINNING, a consumer that knows no leader yet waits half a second before it asks.
            consumer.assign([TopicPartition(topic, one, 0) for one in unfinished])
            wait_for(read_on, f"the end of {topic}", seconds=180, pause=0)
        return sorted(found, key=lambda record: (record.partition, record.offset))

    def _record(self, message):
        topic = message.topic()
        return Record(
            topic,
            message.partition(),
            message.offset(),
            self._decode(message.key(), SerializationContext(topic, MessageField.KEY)),
            self._decode(message.value(), SerializationContext(topic, MessageField.VALUE)),
            dict(message.headers() or ()),
            message.key(),
            message.value(),
        )


def changes_in(records):
    """Envelopes in the source's order, with one of each truncate and no tombstones."""
    kept = (r.value for r in records if r.value and (r.value["op"] != "t" or r.partition == 0))
    return sorted(kept, key=position)


def replay(changes, key):
    """The rows that a consumer ends with. With no key, rows are a multiset. Needs plain column names."""
    if not key:
        rows = []
        for change in changes:
            if change["op"] == "t":
                rows.clear()
            if change["op"] in "ud":
                rows.remove(change["before"])
            if change["after"] is not None:
                rows.append(change["after"])
        return rows
    rows, deleted = {}, {}
    for change in changes:
        if change["op"] == "t":
            rows.clear()
        elif change["op"] == "d":
            deleted = rows.pop(tuple(change["before"][name] for name in key), {})
        else:
            identity = tuple(change["after"][name] for name in key)
            earlier = deleted if change["op"] == "c" else rows.get(identity, {})
            rows[identity] = change["after"] | {name: earlier.get(name) for name in change["unchanged"]}
    return list(rows.values())
