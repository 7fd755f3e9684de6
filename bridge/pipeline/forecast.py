"""Foresees where a Kafka transaction's records will lie, so that its manifest can travel with them."""

from collections import Counter
from collections.abc import Sequence

from bridge.kafka.checkpoint import Range
from bridge.records.batch import RECORD_OVERHEAD, PartitionBatch

# A transaction's records are kept in case the forecast is wrong. A larger one gains little from a forecast.
_KEPT_BYTES = 1 << 20
# Each surprise makes a topic wait this many times longer for its next forecast.
_DISTRUST = 16


class RangeForecast:
    """A partition that only the bridge writes goes on one offset after its last record, past the marker.

    Another writer, or a marker that the coordinator wrote twice, breaks that rule. So a forecast is only a guess,
    and is made only for topics that have kept to the rule for a while.
    """

    def __init__(self) -> None:
        # All that the open transaction holds, unless it has grown too large.
        self.batches: list[PartitionBatch] = []
        self._bytes = 0
        self._next_starts: dict[tuple[str, int], int] = {}
        # By topic: the transactions that broke the rule, and those that have kept it since.
        self._surprises: Counter[str] = Counter()
        self._streaks: Counter[str] = Counter()

    def add(self, batch: PartitionBatch) -> None:
        self._bytes += len(batch.values) * (batch.largest + RECORD_OVERHEAD)
        if self._bytes <= _KEPT_BYTES:
            self.batches.append(batch)
        else:
            self.batches.clear()

    def ranges(self) -> list[Range]:
        """Those of the open transaction, in the order of their first records. Empty if any is in doubt."""
        counts: Counter[tuple[str, int]] = Counter()
        for batch in self.batches:
            counts[batch.topic, batch.partition] += len(batch.values)
        ranges = []
        for (topic, partition), records in counts.items():
            start = self._next_starts.get((topic, partition))
            if start is None or self._streaks[topic] < _DISTRUST ** self._surprises[topic]:
                return []
            ranges.append(Range(topic, partition, start, start + records, records))
        return ranges

    def ended(self, ranges: Sequence[Range]) -> None:
        """The transaction is committed or aborted, and its records lay there."""
        kept_rule: dict[str, bool] = {}
        for topic, partition, _, end, records in ranges:
            if (start := self._next_starts.get((topic, partition))) is not None:
                kept_rule[topic] = kept_rule.get(topic, True) and end == start + records
            self._next_starts[topic, partition] = end + 1
        for topic, kept in kept_rule.items():
            self._streaks[topic] = self._streaks[topic] + 1 if kept else 0
            self._surprises[topic] += not kept
        self.batches, self._bytes = [], 0
