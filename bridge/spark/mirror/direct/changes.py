"""Checks and decodes one table's records. Its twin in Spark SQL is `staging`."""

import functools
import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import fastavro

from bridge.kafka.formats import HEADER
from bridge.spark.mirror.direct.jobs import Declined, Job, WriterSchema

# The partition, the offset, and the value, which is None in a tombstone.
Record = tuple[int, int, bytes | None]

_MOST_BYTES = 32 << 20


@dataclass(slots=True)
class Change:
    """Values and overflow are by column number. Dates and times are integers, as Python cannot hold them all."""

    op: str
    lsn: int
    order: int
    time: int
    values: dict[int, Any]
    overflow: dict[int, str]
    missing: list[int]


def decode(job: Job, records: Iterable[Record]) -> list[Change]:
    """In the source's order. Declines unless the records are the very ones that the manifests count."""
    counts: Counter[int] = Counter()
    changes, size = [], 0
    for partition, offset, value in records:
        if offset < job.partitions[partition].start:
            raise Declined("a record is in no manifest")
        counts[partition] += 1
        if value is not None:
            if (size := size + len(value)) > _MOST_BYTES:
                raise Declined("its records are large")
            changes.append(_change(job, value))
    if counts != {number: expected.records for number, expected in job.partitions.items()}:
        raise Declined("its records are not those of the manifests")
    # A delete that shares its position with an insert is the first half of an update.
    changes.sort(key=lambda change: (change.lsn, change.order, change.op != "d"))
    if changes and changes[-1].lsn >= job.end_lsn:
        raise Declined("its records are later than their manifests")
    return changes


def _change(job: Job, value: bytes) -> Change:
    stream = io.BytesIO(value)
    magic, schema_id = HEADER.unpack(stream.read(HEADER.size))
    if magic or schema_id not in job.schemas:
        raise Declined("a record is in an unknown schema")
    avro, numbers = _parsed(job.schemas[schema_id])
    envelope: Any = fastavro.schemaless_reader(stream, avro)
    op, source = envelope["op"], envelope["source"]
    if op not in ("c", "u", "d", "r", "t"):
        raise Declined("a record has an unknown operation")
    image, overflow = ("before", "before_overflow") if op == "d" else ("after", "overflow")
    return Change(
        op,
        source["commit_lsn"],
        envelope["transaction"]["total_order"],
        source["ts_us"],
        {} if op == "t" else dict(zip(numbers.values(), envelope[image].values(), strict=True)),
        {numbers[name]: text for name, text in (envelope[overflow] or {}).items()},
        [numbers[name] for name in envelope["unchanged"] or ()],
    )


@functools.lru_cache(maxsize=2000)
def _parsed(schema: WriterSchema) -> tuple[Any, dict[str, int]]:
    return fastavro.parse_schema(json.loads(schema.avro, object_hook=_plain)), dict(schema.columns)


def _plain(node: dict[str, Any]) -> dict[str, Any]:
    node.pop("default", None)
    if node.get("logicalType") != "decimal":
        node.pop("logicalType", None)
    return node
