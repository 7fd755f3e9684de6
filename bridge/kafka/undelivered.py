"""Says when to wait for the producer without flushing it.

librdkafka has one batch of a partition in flight at a time. During a flush, its thread spins for as long as another
waits behind that one. A full batch needs no flush.
"""

from collections import deque
from typing import TypeAlias

# A topic and a partition.
Place: TypeAlias = tuple[str, int]


class Undelivered:
    """For each delivery report that is awaited, the bytes of the run of records that it ends."""

    def __init__(self, batch_bytes: int) -> None:
        self._batch_bytes = batch_bytes
        self._runs: dict[Place, deque[int]] = {}
        self._full: set[Place] = set()

    @property
    def has_full_batch(self) -> bool:
        """If so, a report will come without a flush."""
        return bool(self._full)

    def __contains__(self, place: Place) -> bool:
        return place in self._runs

    def queued(self, place: Place, size: int) -> None:
        self._runs.setdefault(place, deque()).append(size)
        self._judge(place)

    def reported(self, place: Place) -> None:
        self._runs[place].popleft()
        self._judge(place)

    def _judge(self, place: Place) -> None:
        runs = self._runs[place]
        # All of the oldest run but its last record may have been delivered.
        if runs and sum(runs) - runs[0] > self._batch_bytes:
            self._full.add(place)
        else:
            self._full.discard(place)
        if not runs:
            del self._runs[place]
