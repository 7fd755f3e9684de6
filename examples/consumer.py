"""Prints a table's changes with Confluent's stock clients. It uses nothing of walbridge.

pip install 'confluent-kafka[avro,schemaregistry]'
python examples/consumer.py localhost:9092 http://localhost:8081 shop.public.orders [--once]
"""

import argparse
import contextlib
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

parser = argparse.ArgumentParser(description="Prints a table's changes.")
parser.add_argument("brokers")
parser.add_argument("registry")
parser.add_argument("topic")
parser.add_argument("--once", action="store_true", help="exit after what Kafka holds now")
arguments = parser.parse_args()

# Each record names its schema in the registry, so a new column needs no change here.
deserialize = AvroDeserializer(SchemaRegistryClient({"url": arguments.registry}))
consumer = Consumer(
    {
        "bootstrap.servers": arguments.brokers,
        # A lasting name in its place would go on where the last run stopped.
        "group.id": f"example-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        # This is what hides the records of a bridge that crashed. Java's consumer does not default to it.
        "isolation.level": "read_committed",
        "enable.partition.eof": arguments.once,
    }
)


def describe(change):
    if change["op"] == "t":
        return "truncate"  # It comes once on each partition.
    if change["op"] == "d":
        return f"delete {change['before']}"  # Only the key is filled in, unless the replica identity is FULL.
    # A value that its Avro type cannot hold, such as NaN in a decimal, comes as text in `overflow`.
    row = change["after"] | change["overflow"]
    # PostgreSQL does not send a large value again if an update left it alone. It is null here, but not NULL.
    row = {name: value for name, value in row.items() if name not in change["unchanged"]}
    return {"r": "snapshot", "c": "insert", "u": "update"}[change["op"]] + f" {row}"


consumer.subscribe([arguments.topic])
finished = set()
with contextlib.closing(consumer), contextlib.suppress(KeyboardInterrupt):
    while not finished or len(finished) < len(consumer.assignment()):
        record = consumer.poll(1)
        if record is None:
            continue
        if error := record.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            finished.add(record.partition())
        elif record.value() is not None:  # The empty record after a delete is only for compaction.
            change = deserialize(record.value(), SerializationContext(record.topic(), MessageField.VALUE))
            # Kafka keeps the order for each key. This pair orders all changes, across topics too.
            position = change["source"]["commit_lsn"], change["transaction"]["total_order"]
            print(*position, describe(change), flush=True)
