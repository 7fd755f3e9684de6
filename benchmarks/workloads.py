"""Each workload: its size, who takes part, and the order of the runs."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from benchmarks import datasets, stopwatch
from benchmarks.arena import Arena, Database, timed
from benchmarks.contestants import CONTESTANTS, DEBEZIUM, Contestant, Course, Walbridge
from benchmarks.datasets import Dataset
from benchmarks.releases import LAST_RELEASE
from benchmarks.stopwatch import FINISH, Sample
from benchmarks.waiting import Failure
from bridge.errors import BridgeError
from bridge.local.downloads.cache import say

WARM_UP_ROWS = 200_000
_RIVALS = ("walbridge", *DEBEZIUM)
# pg_recvlogical shows how fast the server can send at all.
_WITH_CEILING = (*_RIVALS, "pg_recvlogical")
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"


@dataclass
class Heat:
    """One workload as it is run."""

    meeting: "Meeting"
    name: str
    rows: int
    rounds: int
    contestants: Sequence[str]
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    @property
    def arena(self) -> Arena:
        return self.meeting.arena

    def turns(self) -> list[tuple[int, str]]:
        """Every other round runs backwards, so that no contestant always follows the same one."""
        return [
            (number, name)
            for number in range(self.rounds)
            for name in (reversed(self.contestants) if number % 2 else self.contestants)
        ]

    def take(self, name: str, measure: Callable[[], Sample], cost: str = "seconds") -> None:
        if self._has_lost(name, cost):
            return
        try:
            sample = measure()
        except (Failure, BridgeError) as failure:
            self.failures.append(f"{name}: {failure}")
            say(f"  {self.name}, {name}: FAILED. {failure}")
        else:
            self.samples.setdefault(name, []).append(sample)
            say(f"  {self.name}, {name}: " + ", ".join(f"{key} {value:.4g}" for key, value in sample.items()))

    def _has_lost(self, name: str, cost: str) -> bool:
        """Once both of Debezium's converters have run, one that is clearly slower runs no more."""
        if name not in DEBEZIUM or not all(each in self.samples for each in DEBEZIUM):
            return False
        costs = {each: statistics.median(run[cost] for run in self.samples[each]) for each in DEBEZIUM}
        return costs[name] > 1.05 * min(costs.values())


@dataclass(frozen=True)
class Workload:
    rows: int
    contestants: Sequence[str]
    run: Callable[[Heat], None]
    # Takes a minute a round, so it has a number of rounds of its own.
    is_long: bool = False


class Meeting:
    """What the workloads of one command share."""

    def __init__(self, arena: Arena, scale: float) -> None:
        self.arena, self.scale = arena, scale
        self._warm: set[str] = set()

    def scaled(self, rows: int) -> int:
        return max(round(rows * self.scale / 20), 1) * 20

    @cached_property
    def large_database(self) -> Database:
        database = self.arena.resources.enter_context(Database(self.arena))
        datasets.create_orders(database)
        return database

    def large_orders(self, rows: int) -> Database:
        if not self.large_database.sql("SELECT 1 FROM orders LIMIT 1"):
            datasets.orders(100).write(self.large_database, rows)
        return self.large_database

    def run(self, name: str, contestants: Sequence[str], rounds: int) -> Heat:
        workload = WORKLOADS[name]
        if cold := [each for each in contestants if each in DEBEZIUM and each not in self._warm]:
            self._warm.update(cold)
            backlog(datasets.orders(100), Heat(self, "warm-up", self.scaled(WARM_UP_ROWS), 1, cold))
        heat = Heat(self, name, self.scaled(workload.rows), rounds, contestants)
        try:
            workload.run(heat)
        finally:
            self.arena.delete_topics()
        return heat


def _line_up(
    heat: Heat, course: Course, write: Callable[[Database, int], object], names: Sequence[str]
) -> list[Callable[[], Sample]]:
    """These runs take their place in the WAL, then one backlog is written for all of them."""
    database = course.database
    database.sql(f"DROP TABLE IF EXISTS {FINISH}; CREATE TABLE {FINISH} (id bigint PRIMARY KEY)")
    course = replace(course, tables=[*course.tables, FINISH])
    contestants = [CONTESTANTS[name](course) for name in names]
    set_up = [timed(contestant.enter) for contestant in contestants]
    course.mark_origin()
    write(database, heat.rows)
    database.sql(f"INSERT INTO {FINISH} VALUES (1)")
    ((end_lsn,),) = database.sql("SELECT pg_current_wal_flush_lsn()::text")
    database.settle()

    def drain(contestant: Contestant, init_seconds: float) -> Sample:
        return stopwatch.drain(contestant, heat.rows, end_lsn) | {"init_seconds": init_seconds}

    return [partial(drain, *entry) for entry in zip(contestants, set_up, strict=True)]


def _race(heat: Heat, course: Course, write: Callable[[Database, int], object]) -> None:
    names = [name for _, name in heat.turns()]
    for name, run in zip(names, _line_up(heat, course, write, names), strict=True):
        heat.take(name, run)
    course.database.drop_slots()


def _ourselves(heat: Heat) -> None:
    """Each contestant has a database with the same backlog, since releases install different objects."""
    dataset, names = datasets.orders(100), [name for _, name in heat.turns()]
    with ExitStack() as databases:
        runs = {}
        for name in dict.fromkeys(names):
            database = databases.enter_context(Database(heat.arena))
            dataset.create(database)
            course = Course(heat.arena, database, ["orders"])
            runs[name] = _line_up(heat, course, dataset.write, [name] * names.count(name))
        for name in names:
            heat.take(name, runs[name].pop())


def backlog(dataset: Dataset, heat: Heat, partitions: int = 3) -> None:
    with Database(heat.arena) as database:
        dataset.create(database)
        tables = [name for (name,) in database.sql(_TABLES)]
        _race(heat, Course(heat.arena, database, tables, partitions=partitions), dataset.write)


def _many_tables(tables: int, heat: Heat) -> None:
    backlog(datasets.many_orders(max(round(tables * min(heat.meeting.scale, 1)), 1)), heat, partitions=1)


def _tenfold(heat: Heat) -> None:
    _race(heat, Course(heat.arena, heat.meeting.large_database, ["orders"]), datasets.orders(100).write)


def _one_transaction(heat: Heat) -> None:
    database, dataset = heat.meeting.large_orders(heat.rows), datasets.copy_of_orders()
    dataset.create(database)
    _race(heat, Course(heat.arena, database, ["orders_again"]), dataset.write)


def _entrants(heat: Heat, course: Course) -> Iterator[tuple[str, Contestant]]:
    for _, name in heat.turns():
        course.mark_origin()
        yield name, CONTESTANTS[name](course)
        course.database.drop_slots()


def _entered(measure: Callable[[Contestant, int], Sample], contestant: Contestant, size: int) -> Sample:
    contestant.enter()
    return measure(contestant, size)


def _snapshot(heat: Heat) -> None:
    with Database(heat.arena) as database:
        datasets.create_orders(database)
        datasets.orders(heat.rows).write(database, heat.rows)
        database.sql("VACUUM orders")
        database.settle()
        for name, contestant in _entrants(heat, Course(heat.arena, database, ["orders"], snapshot=True)):
            heat.take(name, partial(_entered, stopwatch.snapshot, contestant, heat.rows))


def _large_snapshot(heat: Heat) -> None:
    database = heat.meeting.large_orders(heat.rows)
    database.sql("VACUUM ANALYZE orders")
    database.settle()
    for _ in range(heat.rounds):
        heat.take("copy", partial(stopwatch.copy_to_nowhere, database))
        for name, is_first in (("walbridge", True), ("walbridge-online", False)):
            bridge = Walbridge(Course(heat.arena, database, ["orders"], snapshot=is_first))
            heat.take(name, partial(_entered, stopwatch.snapshot, bridge, heat.rows))


def _latency(heat: Heat) -> None:
    with Database(heat.arena) as database:
        datasets.create_orders(database)
        database.sql("CREATE SEQUENCE ids")
        for name, contestant in _entrants(heat, Course(heat.arena, database, ["orders"], low_latency=True)):
            heat.take(name, partial(_entered, stopwatch.latency, contestant, heat.rows), cost="p99_ms")


def _idle(heat: Heat) -> None:
    with Database(heat.arena) as database:
        datasets.create_orders(database)
        seconds = max(round(15 * min(heat.meeting.scale, 1)), 2)
        for name, contestant in _entrants(heat, Course(heat.arena, database, ["orders"])):
            heat.take(name, partial(_entered, stopwatch.idle, contestant, seconds))


_OURSELVES = (f"walbridge-{LAST_RELEASE}", "walbridge-unattended", "walbridge")
WORKLOADS = {
    "orders": Workload(
        500_000,
        [name for name in CONTESTANTS if name not in _OURSELVES[:2]],
        partial(backlog, datasets.orders(100)),
    ),
    "ourselves": Workload(500_000, _OURSELVES, _ourselves),
    "single": Workload(100_000, _WITH_CEILING, partial(backlog, datasets.orders(1))),
    "pgbench": Workload(100_000, _RIVALS, partial(backlog, datasets.pgbench())),
    "wide": Workload(20_000, _RIVALS, partial(backlog, datasets.wide())),
    "jsonb": Workload(1_500, _WITH_CEILING, partial(backlog, datasets.documents())),
    "snapshot": Workload(500_000, _RIVALS, _snapshot),
    "latency": Workload(8_000, _RIVALS, _latency),
    "idle": Workload(0, ["walbridge"], _idle, is_long=True),
    "tenfold": Workload(5_000_000, ["walbridge"], _tenfold, is_long=True),
    "large-snapshot": Workload(5_000_000, ["walbridge"], _large_snapshot, is_long=True),
    "transaction": Workload(5_000_000, ["walbridge"], _one_transaction, is_long=True),
    "tables-200": Workload(500_000, ["walbridge"], partial(_many_tables, 200), is_long=True),
    "tables-2000": Workload(500_000, ["walbridge"], partial(_many_tables, 2000), is_long=True),
}
