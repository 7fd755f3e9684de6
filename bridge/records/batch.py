"""Kafka records, gathered by partition, and the partitioner."""

import struct
from dataclasses import dataclass, field
from typing import TypeAlias

from bridge.tables.schema import TableName

Headers: TypeAlias = list[tuple[str, bytes]]

# A record's share of a Kafka batch, beyond its key and value.
RECORD_OVERHEAD = 128
_SEED = 0x9747B28C
_MULTIPLIER = 0x5BD1E995
_UINT32 = 0xFFFFFFFF


@dataclass(slots=True)
class PartitionBatch:
    """The records for one partition, in order. A value of None is a tombstone."""

    # None for logical messages.
    table: TableName | None
    topic: str
    partition: int
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    # By the record's index. Only the records of a key change have headers.
    headers: dict[int, Headers] = field(default_factory=dict)
    # Changes by `op`. Tombstones are not counted, and a truncate only in partition 0.
    operations: dict[str, int] = field(default_factory=dict)
    # The bytes of the largest record's key, value and headers.
    largest: int = 0

    def append(self, key: bytes | None, value: bytes | None, headers: Headers | None = None) -> None:
        if headers:
            self.headers[len(self.keys)] = headers
        self.keys.append(key)
        self.values.append(value)
        self.largest = max(self.largest, record_size(key, value, headers))

    def count(self, op: str, changes: int = 1) -> None:
        self.operations[op] = self.operations.get(op, 0) + changes


class BatchBuffer:
    """The records that have been encoded and not yet given to the producer."""

    def __init__(self) -> None:
        self._batches: dict[tuple[str, int], PartitionBatch] = {}

    def batch(self, table: TableName | None, topic: str, partition: int) -> PartitionBatch:
        batch = self._batches.get((topic, partition))
        if batch is None:
            batch = self._batches[topic, partition] = PartitionBatch(table, topic, partition)
        return batch

    def drain(self) -> list[PartitionBatch]:
        batches, self._batches = self._batches, {}
        return list(batches.values())


def record_size(key: bytes | None, value: bytes | None, headers: Headers | None) -> int:
    return len(key or b"") + len(value or b"") + sum(len(name) + len(data) for name, data in headers or ())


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
