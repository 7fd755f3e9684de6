"""What each figure is held against."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.contestants import PEER, SERVER_ALONE
from benchmarks.releases import LAST_RELEASE, commit_of
from benchmarks.results import Figure, Results

_RELEASE = f"walbridge-{LAST_RELEASE}"
_CPU = "µs of CPU a row"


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


def _rates(title: str, workload: str, at_least: dict[str, float | None]) -> list[Target]:
    return [Target(title, workload, "rows/s", rival, bound) for rival, bound in at_least.items()]


def _variant(title: str, workload: str, variant: str, rival: str, at_least: float) -> Target:
    return Target(title, workload, "rows/s", rival, at_least, contestant=f"walbridge-{variant}")


def _latencies(rate: int, workload: str) -> list[Target]:
    title = f"Latency at {rate:,} commits/s"
    return [Target(title, workload, measure, "debezium", at_most=1) for measure in ("p50 ms", "p99 ms")]


def _scaling(title: str, workload: str, measure: str, base: str, at_most: float | None) -> Target:
    return Target(title, workload, measure, "walbridge", at_most=at_most, rival_workload=base)


_NEAR_THE_LIMIT = {"debezium": None, "pg_recvlogical": None, SERVER_ALONE: 0.85}
TARGETS = [
    *_rates("Orders, across a network", "network", {"debezium": None, "pg_recvlogical": 1.75}),
    *_rates("Orders, across a network", "network", {SERVER_ALONE: None}),
    *_rates("The same with 1 ms of delay", "network-delay", {"pg_recvlogical": 1}),
    *_rates(
        "Orders on loopback", "orders", {"debezium": 5, PEER: 1, "pg_recvlogical": 1, SERVER_ALONE: None}
    ),
    _variant("Orders on pgoutput", "orders", "pgoutput", "pg_recvlogical-pgoutput", 1),
    _variant("Orders on pgoutput", "orders", "pgoutput", "walbridge", 0.9),
    *_rates("Orders as JSON", "orders-json", {"debezium": 4}),
    *_rates("Orders as flat JSON", "orders-flat", {"debezium": 4}),
    *_rates("Orders, 1 a transaction", "single", _NEAR_THE_LIMIT),
    *_rates("pgbench", "pgbench", {"debezium": 4}),
    *_rates("200 columns", "wide", {"debezium": 3}),
    *_rates("100 kB of jsonb", "jsonb", _NEAR_THE_LIMIT),
    *_rates("First snapshot", "snapshot", {"debezium": 6}),
    *_rates("Large first snapshot", "large-snapshot", {"copy": 0.4}),
    _variant("Large online snapshot", "large-snapshot", "online", "walbridge", 0.5),
    Target("Orders across a network: the sender is busy", "network", "% of the time", None),
    Target("Orders on loopback: the sender is busy", "orders", "% of the time", None),
    Target("Orders, 1 a transaction: the sender is busy", "single", "% of the time", None),
    Target("Orders across a network: CPU", "network", _CPU, "debezium"),
    Target("Orders across a network: peak memory", "network", "MiB", "debezium"),
    Target("Orders: CPU", "orders", _CPU, "debezium", at_most=0.2),
    Target("Orders: peak memory", "orders", "MiB", "debezium", at_most=0.2),
    Target("Orders: peak memory", "orders", "MiB", None, at_most=200),
    Target("Orders as JSON: peak memory", "orders-json", "MiB", None, at_most=200),
    Target("Orders as flat JSON: peak memory", "orders-flat", "MiB", None, at_most=200),
    Target("One large transaction: peak memory", "transaction", "MiB", None, at_most=200),
    *_latencies(10, "latency-10"),
    *_latencies(1_000, "latency"),
    *_latencies(10_000, "latency-10000"),
    _scaling("Ten times the backlog", "tenfold", "µs a row", "orders", 1.2),
    _scaling("Ten times the backlog", "tenfold", "MiB", "orders", 1.2),
    _scaling("Ten times the tables", "tables-2000", "µs a row", "tables-200", 1.5),
    _scaling("Ten times the tables", "tables-2000", _CPU, "tables-200", None),
    _scaling("Ten times the tables", "tables-2000", "µs of the broker's CPU a row", "tables-200", None),
    _scaling("Ten times the tables", "tables-2000", "MiB", "tables-200", 10),
    _scaling("Ten times the tables", "tables-2000", "s to set up", "tables-200", 10),
    _scaling("Ten times the tables", "tables-2000", "s to start", "tables-200", 10),
    Target("2,000 tables beside the last release", "tables-2000", "s to set up", _RELEASE, at_most=0.33),
    Target("Orders beside the last release", "ourselves", "rows/s", _RELEASE, at_least=0.95),
    Target("Orders beside the last release", "ourselves", _CPU, _RELEASE, at_most=0.6),
    _variant("Orders with metrics and JSON logs", "orders", "monitored", "walbridge", 0.98),
    _variant("Orders with the unattended settings", "ourselves", "unattended", "walbridge", 0.97),
    Target("Idle", "idle", "% of a core", None, at_most=1),
]


def judge(results: Results) -> list[Verdict]:
    """Targets whose figures were not measured are left out."""
    verdicts = []
    for target in [*TARGETS, *_beside_revisions(results)]:
        ours = results.figure(target.workload, target.contestant, target.measure)
        base = target.rival_workload or target.workload
        theirs = results.figure(base, target.rival, target.measure) if target.rival else None
        # A short run can use less CPU time than the clock shows, which gives no ratio.
        has_rival = theirs.median if theirs else not target.rival
        if ours and has_rival and results.are_comparable(base, target.workload):
            verdicts.append(Verdict(target, ours, theirs))
    return verdicts


def _beside_revisions(results: Results) -> Iterator[Target]:
    """Comparisons with each revision that took part, where no target makes them."""
    made = {(target.workload, target.measure, target.rival) for target in TARGETS}
    for workload, saved in results.workloads.items():
        measures = ("p50 ms", "p99 ms") if workload.startswith("latency") else ("rows/s", _CPU, "MiB")
        for rival in filter(commit_of, saved["samples"]):
            for measure in ("% of a core",) if workload == "idle" else measures:
                if (workload, measure, rival) not in made:
                    yield Target(f"`{workload}` beside {commit_of(rival)}", workload, measure, rival)
