"""Reads exactly the records that manifests list, and proves that they are all there."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyspark.sql import DataFrame

from bridge.errors import DataError, Unavailable
from bridge.spark.session import explained
from bridge.spark.streams.stretches import Listed, lost_position
from bridge.spark.topics import Span, Topics

_POLL_SECONDS = 0.05
_HEADERS = "array<struct<key: string, value: binary>>"


@contextmanager
def listed_records(topics: Topics, partitions: Mapping[tuple[str, int], Listed]) -> Iterator[DataFrame]:
    """Cached until the block ends, so Kafka is read once however often they are used."""
    if not partitions:
        yield topics.spark.range(0).selectExpr(
            "X'' AS value",
            "'' AS topic",
            "0 AS `partition`",
            "id AS `offset`",
            f"CAST(NULL AS {_HEADERS}) AS headers",
        )
        return
    spans: dict[str, dict[int, Span]] = {}
    for (topic, number), listed in partitions.items():
        spans.setdefault(topic, {})[number] = listed.span
    with explained():
        for topic, wanted in spans.items():
            _wait_until_committed(topics, topic, wanted)
        records = (
            topics.read_exactly(spans).select("value", "topic", "partition", "offset", "headers").persist()
        )
    try:
        with explained():
            _check_counts(records, partitions)
        yield records
    finally:
        records.unpersist()


def _wait_until_committed(topics: Topics, topic: str, wanted: Mapping[int, Span]) -> None:
    """Kafka marks the partitions of a transaction one by one, so a manifest can be visible first."""
    deadline = time.monotonic() + topics.timeout_seconds
    while True:
        held = topics.extent(topic)
        for number, span in wanted.items():
            if number not in held or held[number].start > span.start:
                raise lost_position(f"{topic}, partition {number}, has lost offset {span.start}.")
        behind = [number for number, span in wanted.items() if held[number].end < span.end]
        if not behind:
            return
        if time.monotonic() > deadline:
            raise Unavailable(
                f"{topic}, partition {behind[0]}, is committed only up to offset {held[behind[0]].end}, "
                f"and the stream needs it up to {wanted[behind[0]].end}.",
                "An open transaction holds it back until it times out. Start the stream again.",
            )
        time.sleep(_POLL_SECONDS)


def _check_counts(records: DataFrame, partitions: Mapping[tuple[str, int], Listed]) -> None:
    counts = {(row[0], row[1]): row[2] for row in records.groupBy("topic", "partition").count().collect()}
    for (topic, number), (span, listed) in partitions.items():
        found = counts.get((topic, number), 0)
        evidence = (
            f"{topic}, partition {number}, has {found} record(s) at offsets {span.start} to {span.end - 1}, "
            f"and the bridge wrote {listed}."
        )
        if found < listed:
            raise lost_position(f"{evidence} A compacted topic does not keep whole transactions.")
        if found > listed:
            raise DataError(
                evidence,
                'Only the bridge may write to its topics. To go on, start with a new checkpoint and start="latest", '
                "then have the bridge snapshot the tables.",
            )
