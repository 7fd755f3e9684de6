"""Says when the producer must be flushed, for two limits that librdkafka's settings cannot express.

It has one `batch.size` for all topics, and a queue that must admit the largest record would hold as many
bytes of small ones.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bridge.records.batch import PartitionBatch

# A batch's header and a request's, with room for a topic that compresses again, and for the worse.
BATCH_OVERHEAD = 1000
# The most that a record's lengths, deltas and attributes take.
_RECORD_OVERHEAD = 36
_HEADER_OVERHEAD = 10


class Pacer:
    """Counts the bytes that were queued since the last flush: in all, and for each partition."""

    def __init__(self, queue_bytes: int) -> None:
        self._queue_bytes = queue_bytes
        self._total = 0
        self._queued: Counter[tuple[str, int]] = Counter()

    def flushed(self) -> None:
        self._total = 0
        self._queued.clear()

    def pieces(self, batch: PartitionBatch, batch_bytes: int | None) -> Iterator[PartitionBatch | None]:
        """The records in order. None stands where the caller must flush. A record always fits an empty queue."""
        place = (batch.topic, batch.partition)
        sizes = _sizes(batch)
        start = 0
        while start < len(sizes):
            room = self._queue_bytes - self._total
            if batch_bytes is not None:
                room = min(room, batch_bytes - self._queued[place])
            stop, size = _fitting(sizes, start, room)
            if stop == start and self._total:
                yield None
                self.flushed()
                continue
            if stop == start:
                stop, size = start + 1, sizes[start]
            self._total += size
            self._queued[place] += size
            yield batch if stop - start == len(sizes) else _slice(batch, start, stop, size)
            start = stop


def _sizes(batch: PartitionBatch) -> list[int]:
    records = zip(batch.keys, batch.values, strict=True)
    sizes = [len(key or b"") + len(value or b"") + _RECORD_OVERHEAD for key, value in records]
    for index, headers in batch.headers.items():
        sizes[index] += sum(
            len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD for name, value in headers
        )
    return sizes


def _fitting(sizes: Sequence[int], start: int, room: int) -> tuple[int, int]:
    """Where the records from `start` that fit in `room` end, and their bytes."""
    total = 0
    for index in range(start, len(sizes)):
        if total + sizes[index] > room:
            return index, total
        total += sizes[index]
    return len(sizes), total


def _slice(batch: PartitionBatch, start: int, stop: int, size: int) -> PartitionBatch:
    headers = {index - start: found for index, found in batch.headers.items() if start <= index < stop}
    timestamps = {index - start: found for index, found in batch.timestamps.items() if start <= index < stop}
    return replace(
        batch,
        keys=batch.keys[start:stop],
        values=batch.values[start:stop],
        headers=headers,
        timestamps=timestamps,
        size=size - (stop - start) * _RECORD_OVERHEAD - _HEADER_OVERHEAD * sum(map(len, headers.values())),
    )
