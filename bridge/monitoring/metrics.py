"""Turns the bridge's counts into Prometheus metrics when they are scraped, so that rows cost nothing."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric, SummaryMetricFamily
from prometheus_client.registry import Collector

from bridge import __version__
from bridge.config import Config
from bridge.monitoring.stats import Stats
from bridge.tables.lifecycle import Status

_Labels = TypeVar("_Labels", bound=tuple[str, ...])
_PHASES = ("starting", "standby", "streaming", "retrying")
_OPERATIONS = {"c": "insert", "u": "update", "d": "delete", "r": "snapshot", "t": "truncate"}


class BridgeCollector(Collector):
    """Makes metrics that have the label `bridge`."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _gauge(self, name: str, meaning: str, values: Mapping[_Labels, float], *labels: str) -> Metric:
        return self._fill(GaugeMetricFamily(f"walbridge_{name}", meaning, labels=["bridge", *labels]), values)

    def _counter(self, name: str, meaning: str, values: Mapping[_Labels, float], *labels: str) -> Metric:
        return self._fill(
            CounterMetricFamily(f"walbridge_{name}", meaning, labels=["bridge", *labels]), values
        )

    def _fill(
        self, family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[_Labels, float]
    ) -> Metric:
        for labels, value in values.items():
            family.add_metric([self._name, *labels], value)
        return family


class StatsCollector(BridgeCollector):
    """Runs on the server's threads while the main thread counts.

    So it copies a dictionary before walking it; `dict.copy` is one step under the interpreter's lock.
    """

    def __init__(self, config: Config, stats: Stats) -> None:
        super().__init__(config.name)
        self._slot = config.slot
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        phase = self._stats.phase
        yield self._gauge(
            "info",
            "Always 1; the labels describe the bridge.",
            {(__version__, self._slot): 1},
            "version",
            "slot",
        )
        yield self._gauge(
            "phase",
            "1 for the phase that this instance is in.",
            {(name,): name == phase for name in _PHASES},
            "phase",
        )
        yield from self._totals()
        # What a standby last saw is out of date, and would raise alerts about a healthy leader.
        if phase != "standby":
            yield from self._position()
            yield from self._tables()

    def _totals(self) -> Iterator[Metric]:
        stats = self._stats
        rows = {
            (str(table), _OPERATIONS[operation]): count
            for (table, operation), count in dict.copy(stats.rows).items()
        }
        yield self._counter("rows", "Changes committed to Kafka.", rows, "table", "operation")
        yield self._counter(
            "source_transactions",
            "PostgreSQL transactions committed to Kafka.",
            {(): stats.source_transactions},
        )
        yield self._counter("retries", "New starts after a server was away.", {(): stats.retries})
        commits = SummaryMetricFamily(
            "walbridge_kafka_commit_seconds", "Time spent committing Kafka transactions.", labels=["bridge"]
        )
        commits.add_metric([self._name], stats.kafka_commits, stats.kafka_commit_seconds)
        yield commits

    def _position(self) -> Iterator[Metric]:
        slot, lsn = self._stats.slot, self._stats.checkpoint_lsn
        figures = [
            ("checkpoint_lsn", "The WAL position of the last checkpoint.", lsn or None),
            (
                "lag_seconds",
                "Everything committed in PostgreSQL longer ago than this is in Kafka.",
                self._stats.lag_seconds,
            ),
            ("lag_bytes", "WAL written and not yet confirmed.", slot.lag_bytes if slot else None),
            (
                "retained_wal_bytes",
                "WAL that PostgreSQL keeps for the slot.",
                slot.retained_bytes if slot else None,
            ),
            (
                "wal_room_bytes",
                "WAL that may still be written before the slot is lost. Absent where there is no limit.",
                slot.room_bytes if slot else None,
            ),
        ]
        for name, meaning, value in figures:
            yield self._gauge(name, meaning, {} if value is None else {(): value})

    def _tables(self) -> Iterator[Metric]:
        tables = {
            (str(name),): state for name, state in self._stats.tables.copy().items() if not state.dropped
        }
        captured = {table: state for table, state in tables.items() if state.captured}
        incomplete = {table: state for table, state in captured.items() if state.incomplete}
        running = {table: state.progress for table, state in captured.items() if state.wants_snapshot}
        yield self._gauge("tables", "Tables that are captured.", {(): len(captured)})
        by_table: list[tuple[str, str, Mapping[tuple[str], float]]] = [
            (
                "table_refused",
                "1 for each selected table that cannot be captured.",
                {table: 1 for table, state in tables.items() if state.status is Status.REFUSED},
            ),
            (
                "table_set_aside",
                "1 for each table whose changes are skipped because of an error.",
                {table: 1 for table, state in tables.items() if state.status is Status.SET_ASIDE},
            ),
            (
                "table_dead_letters",
                "Dead letters that wait to be mended, for each table that has any.",
                {table: state.unmended.count for table, state in tables.items() if state.unmended},
            ),
            (
                "table_incomplete",
                "1 for each captured table whose topic lacks some of its rows.",
                dict.fromkeys(incomplete, 1),
            ),
            (
                "snapshot_rows_done",
                "Rows read so far, for each table whose snapshot is queued or running.",
                {table: progress.rows_done for table, progress in running.items()},
            ),
            (
                "snapshot_rows_estimated",
                "PostgreSQL's estimate of the rows that the snapshot will read.",
                {table: progress.rows_estimated for table, progress in running.items()},
            ),
        ]
        for name, meaning, values in by_table:
            yield self._gauge(name, meaning, values, "table")
