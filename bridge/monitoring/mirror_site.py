"""The mirror job's metrics and probes."""

import contextlib
import time
from collections.abc import Iterator

from prometheus_client.core import Metric, SummaryMetricFamily

from bridge import __version__
from bridge.config import Config
from bridge.monitoring.metrics import BridgeCollector
from bridge.monitoring.mirror_stats import MirrorStats
from bridge.monitoring.probes import Answer
from bridge.monitoring.server import Site, registry_of, serve

_PHASES = ("starting", "mirroring", "retrying")
# Between two questions to Spark, the job may wait for Kafka several times.
_TIMEOUTS_IN_A_ROW = 4
_LEAST_PATIENCE_SECONDS = 300


@contextlib.contextmanager
def serving_mirror(config: Config, stats: MirrorStats) -> Iterator[int | None]:
    """Yields the port, or None where `mirror.listen` is not set."""
    if config.mirror.listen is None:
        yield None
        return
    probes = _Probes(config, stats)
    site = Site(
        registry_of(_Collector(config.name, stats)), {"/healthz": probes.health, "/readyz": probes.readiness}
    )
    with serve(config.mirror.listen, "mirror.listen", site) as port:
        yield port


class _Probes:
    def __init__(self, config: Config, stats: MirrorStats) -> None:
        self._patience_seconds = max(
            _TIMEOUTS_IN_A_ROW * config.kafka.timeout_seconds, _LEAST_PATIENCE_SECONDS
        )
        self._stats = stats

    def health(self) -> Answer:
        """A long batch is no fault: a restart would only begin it again."""
        alive_at = self._stats.alive_at
        if alive_at is not None and (silence := time.monotonic() - alive_at) > self._patience_seconds:
            return Answer(False, f"Spark has not answered for {silence:.0f} s")
        return Answer(True, "ok")

    def readiness(self) -> Answer:
        health, phase = self.health(), self._stats.phase
        return Answer(phase == "mirroring", phase) if health.ok else health


class _Collector(BridgeCollector):
    def __init__(self, name: str, stats: MirrorStats) -> None:
        super().__init__(name)
        self._stats = stats

    def collect(self) -> Iterator[Metric]:
        stats = self._stats
        yield self._gauge("mirror_info", "Always 1.", {(__version__,): 1}, "version")
        phases = {(name,): name == stats.phase for name in _PHASES}
        yield self._gauge("mirror_phase", "1 for the phase that the job is in.", phases, "phase")
        yield self._gauge(
            "mirror_lag_seconds",
            "Everything that reached Kafka longer ago than this is in a cut.",
            _age(stats.current_as_of),
        )
        yield self._gauge(
            "mirror_complete_cut_age_seconds",
            "Everything that reached Kafka longer ago than this is in a complete cut.",
            _age(stats.complete_as_of),
        )
        yield self._gauge("mirror_cut", "The number of the last cut.", {(): stats.cut})
        batches = SummaryMetricFamily(
            "walbridge_mirror_batch_seconds", "Time spent writing batches.", labels=["bridge"]
        )
        batches.add_metric([self._name], stats.batches, stats.batch_seconds)
        yield batches
        yield self._counter("mirror_records", "Kafka records in those batches.", {(): stats.records})
        yield self._counter("mirror_retries", "New starts after a server was away.", {(): stats.retries})
        yield self._gauge("mirror_tables", "Tables that are mirrored.", {(): stats.tables})
        for name, meaning, tables in (
            ("incomplete", "1 for each table that the last cut lacks.", stats.incomplete),
            ("set_aside", "1 for each table whose changes are skipped until a snapshot.", stats.set_aside),
        ):
            yield self._gauge(f"mirror_table_{name}", meaning, {(str(one),): 1 for one in tables}, "table")


def _age(moment: float | None) -> dict[tuple[()], float]:
    return {} if moment is None else {(): max(time.time() - moment, 0)}
