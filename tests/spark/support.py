"""A bridge whose database a mirror is compared with."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import Producer
from psycopg.types import TypeInfo
from psycopg.types.hstore import register_hstore
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from bridge.config import Config
from bridge.local.stack import Addresses
from tests.support.bridge import Bridge
from tests.support.stack import new_database

# Tests are short, so optimizing their code costs more than it saves.
LEAN_JVM = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"
# What a failed task of a batch query raises: the second in Spark 3.5.
TASK_FAILURES = (PySparkException, Py4JJavaError)


@contextlib.contextmanager
def new_bridge(stack: Addresses, folder: Path, **sections: dict) -> Iterator[Bridge]:
    """As the `make_bridge` fixture, for a fixture of any scope."""
    with new_database(stack.postgres) as dsn:
        bridge = Bridge(folder, dsn, stack.kafka, stack.registry)
        # Tests change types in ways that the registry would refuse.
        bridge.configure(registry={"on_incompatible": "override"}, **sections)
        with contextlib.closing(bridge):
            yield bridge


def with_changed(config: Config, section: str, **keys: object) -> Config:
    return config.model_copy(update={section: getattr(config, section).model_copy(update=keys)})


def source_rows(bridge: Bridge, table: str) -> list[tuple]:
    """In the form of `mirrored`."""
    with bridge.connect() as connection:
        if hstore := TypeInfo.fetch(connection, "hstore"):
            register_hstore(hstore, connection)
        cursor = connection.execute(f"SELECT * FROM {table}")
        return sorted((tuple(map(_comparable, row)) for row in cursor), key=repr)


def mirrored(table: DataFrame) -> list[tuple]:
    """The source's columns, with values from `_overflow` back in place, for a table that dropped no column."""
    width = next(at for at, name in enumerate(table.columns) if name in ("_commit_lsn", "_valid_from_lsn"))
    rows = table.collect()
    assert not any(row._missing for row in rows)
    restored = (
        tuple(_comparable((row._overflow or {}).get(at + 1, row[at])) for at in range(width)) for row in rows
    )
    return sorted(restored, key=repr)


def _comparable(value: object) -> object:
    if isinstance(value, dict):
        return sorted(value.items())
    if isinstance(value, list):
        return "{" + ",".join(map(_comparable, value)) + "}"
    # As text, NaN equals NaN and -0.0 differs from 0.0.
    return value if value is None or isinstance(value, int) else str(value)


def produce(bridge: Bridge, topic: str, value: bytes, key: bytes | None = None) -> int:
    """Writes to partition 0 as a stranger would, and returns the offset."""
    offsets = []
    producer = Producer({"bootstrap.servers": bridge.kafka})
    producer.produce(
        topic, value, key, partition=0, on_delivery=lambda _, record: offsets.append(record.offset())
    )
    producer.flush()
    return offsets[0]
