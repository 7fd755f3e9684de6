"""Keeps a full-text index in SQLite equal to a table. docs/guides/search-index.md has the output that it reads.

python examples/search_index.py localhost:9092 search.products index.db [--once]
"""

import argparse
import contextlib
import json
import sqlite3
import uuid

from confluent_kafka import Consumer, KafkaError, KafkaException

parser = argparse.ArgumentParser(description="Keeps a full-text index of products.")
parser.add_argument("brokers")
parser.add_argument("topic")
parser.add_argument("index", help="an SQLite file")
parser.add_argument("--once", action="store_true", help="exit after what Kafka holds now")
arguments = parser.parse_args()

index = sqlite3.connect(arguments.index)
index.execute("CREATE VIRTUAL TABLE IF NOT EXISTS products USING fts5(name, description)")
consumer = Consumer(
    {
        "bootstrap.servers": arguments.brokers,
        # A lasting name in its place would go on where the last run stopped.
        "group.id": f"example-{uuid.uuid4()}",
        "auto.offset.reset": "earliest",
        "isolation.level": "read_committed",
        # An offset is stored only once the index has its record.
        "enable.auto.offset.store": False,
        "enable.partition.eof": arguments.once,
    }
)


def apply(key, value):
    """Doing this twice does no harm, so records may be read again after a crash."""
    with index:
        index.execute("DELETE FROM products WHERE rowid = ?", [int(key)])
        if value is not None:
            row = json.loads(value)
            # A long value can be missing if the row has been deleted since. Its tombstone then follows.
            fields = [int(key), row.get("name"), row.get("description")]
            index.execute("INSERT INTO products (rowid, name, description) VALUES (?, ?, ?)", fields)


consumer.subscribe([arguments.topic])
finished = set()
with contextlib.closing(index), contextlib.closing(consumer), contextlib.suppress(KeyboardInterrupt):
    while not finished or len(finished) < len(consumer.assignment()):
        record = consumer.poll(1)
        if record is None:
            continue
        if error := record.error():
            if error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            finished.add(record.partition())
        else:
            apply(record.key(), record.value())
            consumer.store_offsets(record)
