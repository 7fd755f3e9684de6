"""Kafka records, gathered by partition, and the partitioner."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from bridge.tables.schema import TableName

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]

# A record's share of a Kafka batch, beyond its key and value.
RECORD_OVERHEAD = 128
_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_UINT32 = 0xFFFFFFFF


@dataclass(slots=True)
class PartitionBatch:
    """Records of one table for one partition, in order. A value of None is a tombstone."""

    # None for logical messages.
    table: TableName | None
    topic: str
    partition: int
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    # Both by the record's index. Few records have headers, or a time of their own in milliseconds.
    headers: dict[int, Headers] = field(default_factory=dict)
    timestamps: dict[int, int] = field(default_factory=dict)
    # Changes by `op`. Tombstones are not counted, and a truncate only in partition 0.
    operations: dict[str, int] = field(default_factory=dict)
    # The bytes of keys, values and headers: in all, and of the largest record.
    size: int = 0
    largest: int = 0

    def append(
        self,
        key: bytes | None,
        value: bytes | None,
        headers: Headers | None = None,
        timestamp_ms: int | None = None,
    ) -> None:
        if timestamp_ms is not None:
            self.timestamps[len(self.keys)] = timestamp_ms
        if headers:
            self.headers[len(self.keys)] = headers
        self.keys.append(key)
        self.values.append(value)
        size = record_size(key, value, headers)
        self.size += size
        self.largest = max(self.largest, size)

    def count(self, op: str, changes: int = 1) -> None:
        self.operations[op] = self.operations.get(op, 0) + changes


class BatchBuffer:
    """The records that have been encoded and not yet given to the producer."""

    def __init__(self) -> None:
        self._batches: list[PartitionBatch] = []
        self._last: dict[tuple[str, int], PartitionBatch] = {}

    def batch(self, table: TableName | None, topic: str, partition: int) -> PartitionBatch:
        """Where tables share a topic, a batch ends when another table's record follows it."""
        batch = self._last.get((topic, partition))
        if batch is None or batch.table != table:
            batch = self._last[topic, partition] = PartitionBatch(table, topic, partition)
            self._batches.append(batch)
        return batch

    def drain(self) -> list[PartitionBatch]:
        batches, self._batches, self._last = self._batches, [], {}
        return batches


def joined(batches: list[PartitionBatch]) -> list[PartitionBatch]:
    """One batch for each partition, because the producer pays for each. Joined ones keep only the records."""
    runs: dict[tuple[str, int], list[PartitionBatch]] = {}
    for batch in batches:
        runs.setdefault((batch.topic, batch.partition), []).append(batch)
    return [run[0] if len(run) == 1 else _join(run) for run in runs.values()]


def _join(run: list[PartitionBatch]) -> PartitionBatch:
    whole = PartitionBatch(None, run[0].topic, run[0].partition)
    for batch in run:
        start = len(whole.keys)
        whole.headers.update((start + index, found) for index, found in batch.headers.items())
        whole.timestamps.update((start + index, found) for index, found in batch.timestamps.items())
        whole.keys += batch.keys
        whole.values += batch.values
        whole.size += batch.size
        whole.largest = max(whole.largest, batch.largest)
    return whole


def record_size(key: bytes | None, value: bytes | None, headers: Headers | None) -> int:
    return (
        len(key or b"")
        + len(value or b"")
        + sum(len(name) + len(data or b"") for name, data in headers or ())
    )


def partition_for(key: bytes | None, partitions: int) -> int:
    """Where Java's producer puts this key. Records with no key share one partition, to stay in order."""
    return 0 if key is None else (murmur2(key) & 0x7FFFFFFF) % partitions


def murmur2(data: bytes) -> int:
    """The 32-bit MurmurHash2 with Kafka's seed, unsigned."""
    state = _SEED ^ len(data)
    whole = len(data) & ~3
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        word = word * _MULTIPLIER & _UINT32
        word = (word ^ word >> 24) * _MULTIPLIER & _UINT32
        state = (state * _MULTIPLIER & _UINT32) ^ word
    if whole < len(data):
        state = (state ^ int.from_bytes(data[whole:], "little")) * _MULTIPLIER & _UINT32
    state = (state ^ state >> 13) * _MULTIPLIER & _UINT32
    return state ^ state >> 15
