"""Fills mirror tables straight from the source, for tables too big to pass through one bridge."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from pyspark.sql import DataFrame, SparkSession

from bridge.config import Config
from bridge.errors import SetupError
from bridge.kafka.registry import Registry
from bridge.snapshots.consistent import ConsistentSnapshot, OpenSnapshot
from bridge.spark.mirror.ledger import open_ledger
from bridge.spark.mirror.reload import load_table, reload_tables
from bridge.spark.source.checks import OutOfStep, check_origin
from bridge.spark.source.jdbc import Jdbc, explained_with_jdbc, jdbc_access
from bridge.spark.source.rows import read_source
from bridge.spark.topics import Topics
from bridge.spark.versions import SchemaVersion
from bridge.tables.lookup import choose
from bridge.tables.schema import TableName


class Loaded(NamedTuple):
    """The result of loading one table."""

    table: TableName
    rows: int
    ranges: int
    # The mirror job applies the transactions that commit from here on.
    lsn: int


def load_tables(
    spark: SparkSession, config: Config, open_snapshot: OpenSnapshot, patterns: Sequence[str]
) -> Iterator[Loaded]:
    """Loads all the tables under one snapshot, and yields each when it is done."""
    with (
        explained_with_jdbc(),
        open_ledger(spark, config) as ledger,
        Topics(ledger.lake.spark, config) as topics,
        closing(Registry(config.registry)) as registry,
    ):
        own = ledger.lake.spark
        version_of = functools.cache(lambda at: SchemaVersion.parse(own, at, registry.schema(at)))
        captured = {table: x for table, x in topics.latest_announcements().items() if x.change != "dropped"}
        tables = choose(patterns, list(filter(ledger.lake.layouts.mirrors, captured)))

        def read(
            source: ConsistentSnapshot, jdbc: Jdbc, name: TableName
        ) -> tuple[SchemaVersion, DataFrame, int]:
            if name not in source.tables:
                raise SetupError(f"The source has no table {name} among postgres.tables.")
            version, table = version_of(captured[name].schema_id), source.table(name)
            return version, read_source(own, jdbc, table, version), len(table.ranges)

        # A trial, so that a table that cannot be read keeps the mirror that it has.
        with open_snapshot() as source, jdbc_access(source.access, config) as jdbc:
            check_origin(ledger.state, source)
            for name in tables:
                read(source, jdbc, name)

        # This skips what Kafka holds so far, so the source's snapshot must be taken after it.
        reload_tables(ledger, topics, tables)
        with open_snapshot() as source, jdbc_access(source.access, config) as jdbc:
            for name in tables:
                version, rows, ranges = read(source, jdbc, name)
                count = load_table(
                    ledger, name, version, rows, source.lsn, functools.partial(_check_unchanged, source, name)
                )
                yield Loaded(name, count, ranges, source.lsn)


def _check_unchanged(source: ConsistentSnapshot, name: TableName) -> None:
    if source.has_changed(name):
        raise OutOfStep(
            f"{name} was altered or truncated while it was read, so its mirror is still incomplete.",
            "Run the load again.",
        )
