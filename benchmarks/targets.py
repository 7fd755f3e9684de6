"""What each figure is held against."""

from dataclasses import dataclass

from benchmarks.releases import LAST_RELEASE
from benchmarks.results import Figure, Results


@dataclass(frozen=True)
class Target:
    title: str
    workload: str
    measure: str
    # The bound is on the ratio to this contestant's figure, or without one on the figure itself.
    # With no bound, the ratio is only shown.
    rival: str | None
    at_least: float | None = None
    at_most: float | None = None
    contestant: str = "walbridge"
    rival_workload: str | None = None


@dataclass(frozen=True)
class Verdict:
    target: Target
    ours: Figure
    theirs: Figure | None

    @property
    def value(self) -> float:
        return self.ours.median / self.theirs.median if self.theirs else self.ours.median

    @property
    def is_met(self) -> bool:
        least, most = self.target.at_least, self.target.at_most
        return (least is None or self.value >= least) and (most is None or self.value <= most)


def _scaling(title: str, workload: str, measure: str, base: str, at_most: float) -> Target:
    return Target(title, workload, measure, "walbridge", at_most=at_most, rival_workload=base)


TARGETS = [
    Target("Orders, 100 a transaction", "orders", "rows/s", "debezium", at_least=5),
    Target("Orders, 100 a transaction", "orders", "rows/s", "go-pq-cdc-kafka", at_least=1),
    Target("Orders, 100 a transaction", "orders", "rows/s", "pg_recvlogical", at_least=1),
    Target(
        "Orders on pgoutput", "orders", "rows/s", "pg_recvlogical-pgoutput", 1, None, "walbridge-pgoutput"
    ),
    Target("Orders on pgoutput", "orders", "rows/s", "walbridge", 0.9, None, "walbridge-pgoutput"),
    Target("Orders, 1 a transaction", "single", "rows/s", "debezium", at_least=4),
    Target("Orders, 1 a transaction", "single", "rows/s", "pg_recvlogical"),
    Target("pgbench", "pgbench", "rows/s", "debezium", at_least=4),
    Target("200 columns", "wide", "rows/s", "debezium", at_least=3),
    Target("100 kB of jsonb", "jsonb", "rows/s", "debezium", at_least=3),
    Target("100 kB of jsonb", "jsonb", "rows/s", "pg_recvlogical"),
    Target("First snapshot", "snapshot", "rows/s", "debezium", at_least=5),
    Target("Large first snapshot", "large-snapshot", "rows/s", "copy", at_least=0.4),
    Target("Large online snapshot", "large-snapshot", "rows/s", "walbridge", 0.5, None, "walbridge-online"),
    Target("Orders: CPU", "orders", "µs of CPU a row", "debezium", at_most=0.2),
    Target("Orders: peak memory", "orders", "MiB", "debezium", at_most=0.2),
    Target("Orders: peak memory", "orders", "MiB", None, at_most=200),
    Target("One large transaction: peak memory", "transaction", "MiB", None, at_most=200),
    Target("p99 latency at 1,000 commits/s", "latency", "ms", "debezium", at_most=0.5),
    _scaling("Ten times the backlog", "tenfold", "µs a row", "orders", 1.2),
    _scaling("Ten times the backlog", "tenfold", "MiB", "orders", 1.2),
    _scaling("Ten times the tables", "tables-2000", "µs a row", "tables-200", 1.2),
    _scaling("Ten times the tables", "tables-2000", "MiB", "tables-200", 10),
    _scaling("Ten times the tables", "tables-2000", "s to set up", "tables-200", 10),
    _scaling("Ten times the tables", "tables-2000", "s to start", "tables-200", 10),
    Target(
        "Orders with metrics and JSON logs",
        "orders",
        "rows/s",
        "walbridge",
        0.98,
        None,
        "walbridge-monitored",
    ),
    Target(
        "Orders beside the last release", "ourselves", "rows/s", f"walbridge-{LAST_RELEASE}", at_least=0.95
    ),
    Target(
        "Orders with the unattended settings",
        "ourselves",
        "rows/s",
        "walbridge",
        0.97,
        None,
        "walbridge-unattended",
    ),
    Target("Idle", "idle", "% of a core", None, at_most=1),
]


def judge(results: Results) -> list[Verdict]:
    """Targets whose figures were not measured are left out."""
    verdicts = []
    for target in TARGETS:
        ours = results.figure(target.workload, target.contestant, target.measure)
        base = target.rival_workload or target.workload
        theirs = results.figure(base, target.rival, target.measure) if target.rival else None
        if not ours or (target.rival and not theirs):
            continue
        if results.workloads[base]["scale"] == results.workloads[target.workload]["scale"]:
            verdicts.append(Verdict(target, ours, theirs))
    return verdicts
