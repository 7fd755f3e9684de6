"""The last hour's rates and lags, kept in memory."""

import time
from collections import Counter, deque
from typing import NamedTuple

from bridge.monitoring.stats import Stats
from bridge.tables.schema import TableName

SAMPLE_SECONDS = 5
_KEPT_SECONDS = 3600
# Retained WAL falls in steps, at PostgreSQL's checkpoints, so its growth is judged over several minutes.
_TREND_SECONDS = 600


class Sample(NamedTuple):
    at: float
    rows_per_second: float | None
    lag_seconds: float | None
    lag_bytes: int | None
    retained_bytes: int | None


class _Counts(NamedTuple):
    at: float
    tables: Counter[TableName]
    outputs: Counter[str]


class History:
    """One thread calls `sample`. Others may read meanwhile."""

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._samples: deque[Sample] = deque(maxlen=_KEPT_SECONDS // SAMPLE_SECONDS)
        self._counts: _Counts | None = None
        # For each second between the last two samples. None until there are two.
        self.table_rates: dict[TableName, float] | None = None
        self.output_rates: dict[str, float] | None = None

    @property
    def samples(self) -> list[Sample]:
        return list(self._samples.copy())

    @property
    def rows_per_second(self) -> float | None:
        return None if self.table_rates is None else round(sum(self.table_rates.values()), 1)

    def sample(self) -> None:
        stats = self._stats
        counts = _Counts(time.monotonic(), Counter(), Counter(dict.copy(stats.records)))
        for (table, _), count in dict.copy(stats.rows).items():
            counts.tables[table] += count
        if last := self._counts:
            seconds = counts.at - last.at
            self.table_rates = {name: n / seconds for name, n in (counts.tables - last.tables).items()}
            self.output_rates = {name: n / seconds for name, n in (counts.outputs - last.outputs).items()}
        self._counts = counts
        if stats.phase != "standby":
            slot, lag = stats.slot, stats.lag_seconds
            self._samples.append(
                Sample(
                    round(time.time(), 1),
                    self.rows_per_second,
                    None if lag is None else round(lag, 2),
                    slot.lag_bytes if slot else None,
                    slot.retained_bytes if slot else None,
                )
            )

    def seconds_until_slot_is_lost(self) -> int | None:
        """At the recent growth of the retained WAL. None where that has no limit, or does not grow."""
        slot, since = self._stats.slot, time.time() - _TREND_SECONDS
        recent = [
            (one.at, one.retained_bytes)
            for one in self.samples
            if one.at >= since and one.retained_bytes is not None
        ]
        if slot is None or slot.room_bytes is None or len(recent) < 2:
            return None
        (began, first), (ended, last) = recent[0], recent[-1]
        return max(0, round(slot.room_bytes * (ended - began) / (last - first))) if last > first else None
