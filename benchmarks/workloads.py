"""Each workload: its size, who takes part, and what they are given."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from benchmarks import datasets, stopwatch
from benchmarks.arena import Arena, Database, timed
from benchmarks.contestants import DEBEZIUM, PEER, SERVER_ALONE, Contestant, Course, Style, contestant_for
from benchmarks.datasets import Dataset
from benchmarks.heat import Heat
from benchmarks.network import DELAYED, DIRECT, Link, Network, round_trip_ms
from benchmarks.releases import LAST_RELEASE, commit_of
from benchmarks.stopwatch import FINISH, Sample
from benchmarks.waiting import Failure
from bridge.errors import BridgeError
from bridge.local.stack import PostgresServer

WARM_UP_ROWS = 200_000
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"
_ORDERS = datasets.orders(100)

# Makes this many changes.
Write = Callable[[Database, int], object]


@dataclass(frozen=True)
class Workload:
    rows: int
    contestants: Sequence[str]
    run: Callable[["Meeting", Heat], None]
    # Takes a minute a round, so it has a number of rounds of its own.
    is_long: bool = False
    style: Style | None = None
    # To the database, if that is on another host.
    link: Link | None = None


class Meeting:
    """What the workloads of one command share."""

    def __init__(self, arena: Arena, scale: float, network: Network | None = None) -> None:
        self.arena, self.scale, self._network = arena, scale, network
        self._warm: set[tuple[str, bool]] = set()
        self._large: dict[str | None, Database] = {}
        # These are of the workload at hand.
        self._style: Style | None = None
        self._server: PostgresServer | None = None
        self._databases = ExitStack()

    def run(self, name: str, contestants: Sequence[str], rounds: int) -> Heat:
        workload = WORKLOADS[name]
        heat = Heat(name, self._scaled(workload.rows), rounds, contestants)
        self._style, self._server = workload.style, None
        try:
            self._warm_up([each for each in contestants if each in DEBEZIUM])
            if workload.link:
                assert self._network
                self._server = self._network.server(self.arena, workload.link)
                heat.note = f"A round trip to the database took {round_trip_ms(self._server):.2f} ms."
            with self._databases:
                workload.run(self, heat)
        finally:
            self.arena.delete_topics()
        return heat

    def course(self, dataset: Dataset) -> Course:
        """With all tables of a new database, which lasts as long as the workload."""
        database = self._databases.enter_context(Database(self.arena, self._server))
        dataset.create(database)
        return Course(self.arena, database, [name for (name,) in database.sql(_TABLES)], style=self._style)

    def large_database(self, team: Sequence[str]) -> Database:
        """It outlasts the workload, since filling it takes a minute."""
        commit = commit_of(team[0])
        if commit not in self._large:
            self._large[commit] = self.arena.resources.enter_context(Database(self.arena))
            datasets.create_orders(self._large[commit])
        return self._large[commit]

    def large_orders(self, team: Sequence[str], rows: int) -> Database:
        database = self.large_database(team)
        if not database.sql("SELECT 1 FROM orders LIMIT 1"):
            _ORDERS.write(database, rows)
        return database

    def _scaled(self, rows: int) -> int:
        return max(round(rows * self.scale / 20), 1) * 20

    def _warm_up(self, converters: list[str]) -> None:
        """A transform is code that the JVM has not yet compiled, too."""
        is_flat = self._style == "flat"
        if cold := [name for name in converters if (name, is_flat) not in self._warm]:
            self._warm.update((name, is_flat) for name in cold)
            with self._databases:
                _backlog(_ORDERS, self, Heat("warm-up", self._scaled(WARM_UP_ROWS), 1, cold))


def _line_up(
    heat: Heat, course: Course, write: Write, team: Sequence[str]
) -> dict[str, list[Callable[[], Sample]]]:
    """Each run takes its place in the WAL, then one backlog is written for all of them."""
    database = course.database
    database.sql(f"DROP TABLE IF EXISTS {FINISH}; CREATE TABLE {FINISH} (id bigint PRIMARY KEY)")
    course = replace(course, tables=[*course.tables, FINISH])
    entries: dict[str, list[tuple[Contestant, float]]] = {}
    for name in team:
        try:
            runs = [contestant_for(name, course) for _ in range(heat.rounds)]
            entries[name] = [(run, timed(run.enter)) for run in runs]
        except (Failure, BridgeError) as failure:
            heat.fail(name, failure)
    course.mark_origin()
    write(database, heat.rows)
    database.sql(f"INSERT INTO {FINISH} VALUES (1)")
    ((end_lsn,),) = database.sql("SELECT pg_current_wal_flush_lsn()::text")
    database.settle()

    def drain(contestant: Contestant, init_seconds: float) -> Sample:
        return stopwatch.drain(contestant, heat.rows, end_lsn) | {"init_seconds": init_seconds}

    return {name: [partial(drain, *entry) for entry in entered] for name, entered in entries.items()}


def _race(heat: Heat, course_for: Callable[[Sequence[str]], Course], write: Write) -> None:
    courses, runs = [], {}
    for team in heat.teams():
        courses.append(course_for(team))
        runs |= _line_up(heat, courses[-1], write, team)
    for name in heat.turns():
        if name in runs:
            heat.take(name, runs[name].pop(0))
    for course in courses:
        course.database.drop_slots()


def _backlog(dataset: Dataset, meeting: Meeting, heat: Heat) -> None:
    _race(heat, lambda _: meeting.course(dataset), dataset.write)


def _many_tables(tables: int, meeting: Meeting, heat: Heat) -> None:
    dataset = datasets.many_orders(max(round(tables * min(meeting.scale, 1)), 1))
    _race(heat, lambda _: replace(meeting.course(dataset), partitions=1, times_set_up=True), dataset.write)


def _tenfold(meeting: Meeting, heat: Heat) -> None:
    _race(heat, lambda team: Course(meeting.arena, meeting.large_database(team), ["orders"]), _ORDERS.write)


def _one_transaction(meeting: Meeting, heat: Heat) -> None:
    dataset = datasets.copy_of_orders()

    def course_for(team: Sequence[str]) -> Course:
        database = meeting.large_orders(team, heat.rows)
        dataset.create(database)
        return Course(meeting.arena, database, ["orders_again"])

    _race(heat, course_for, dataset.write)


def _one_by_one(
    heat: Heat,
    course_for: Callable[[Sequence[str]], Course],
    measure: Callable[[Contestant], Sample],
    cost: str = "seconds",
) -> None:
    """For workloads with no backlog: a contestant enters at its turn."""
    courses: dict[str, Course] = {}
    for team in heat.teams():
        courses |= dict.fromkeys(team, course_for(team))

    def run(name: str) -> Sample:
        courses[name].mark_origin()
        contestant = contestant_for(name, courses[name])
        contestant.enter()
        return measure(contestant)

    for name in heat.turns(cost):
        heat.take(name, partial(run, name))
        courses[name].database.drop_slots()


def _snapshot(meeting: Meeting, heat: Heat) -> None:
    def course_for(_: Sequence[str]) -> Course:
        course = meeting.course(_ORDERS)
        datasets.orders(heat.rows).write(course.database, heat.rows)
        course.database.sql("VACUUM orders")
        course.database.settle()
        return replace(course, snapshot=True)

    _one_by_one(heat, course_for, partial(stopwatch.snapshot, rows=heat.rows))


def _large_snapshot(meeting: Meeting, heat: Heat) -> None:
    databases = {name: meeting.large_orders([name], heat.rows) for name in heat.contestants}
    for database in databases.values():
        database.sql("VACUUM ANALYZE orders")
        database.settle()

    def run(name: str, is_first: bool) -> Sample:
        bridge = contestant_for(name, Course(meeting.arena, databases[name], ["orders"], snapshot=is_first))
        bridge.enter()
        return stopwatch.snapshot(bridge, heat.rows)

    for name in heat.turns():
        heat.take(name, partial(run, name, is_first=True))
        if name == "walbridge":
            heat.take("copy", partial(stopwatch.copy_to_nowhere, databases[name]))
            heat.take("walbridge-online", partial(run, name, is_first=False))


def _latency(rate: int, meeting: Meeting, heat: Heat) -> None:
    def course_for(_: Sequence[str]) -> Course:
        course = meeting.course(_ORDERS)
        datasets.create_order_writer(course.database)
        return replace(course, low_latency=True)

    _one_by_one(heat, course_for, partial(stopwatch.latency, rows=heat.rows, rate=rate), cost="p99_ms")


def _idle(meeting: Meeting, heat: Heat) -> None:
    seconds = max(round(15 * min(meeting.scale, 1)), 2)
    _one_by_one(heat, lambda _: meeting.course(_ORDERS), partial(stopwatch.idle, seconds=seconds))


_RIVALS = ("walbridge", *DEBEZIUM)
_WITH_CEILINGS = (*_RIVALS, "pg_recvlogical", SERVER_ALONE)
_IN_JSON = ("walbridge", "debezium-json")
_RELEASE = f"walbridge-{LAST_RELEASE}"
_VARIANTS = ("walbridge-pgoutput", "walbridge-monitored", "pg_recvlogical-pgoutput", PEER)
_orders = partial(_backlog, _ORDERS)
WORKLOADS = {
    "orders": Workload(500_000, (*_WITH_CEILINGS, *_VARIANTS), _orders),
    "network": Workload(500_000, _WITH_CEILINGS, _orders, link=DIRECT),
    "network-delay": Workload(500_000, ("walbridge", "pg_recvlogical"), _orders, link=DELAYED),
    "orders-json": Workload(500_000, _IN_JSON, _orders, style="json"),
    "orders-flat": Workload(500_000, _IN_JSON, _orders, style="flat"),
    "ourselves": Workload(500_000, (_RELEASE, "walbridge-unattended", "walbridge"), _orders),
    "single": Workload(100_000, _WITH_CEILINGS, partial(_backlog, datasets.orders(1))),
    "pgbench": Workload(100_000, _RIVALS, partial(_backlog, datasets.pgbench())),
    "wide": Workload(20_000, _RIVALS, partial(_backlog, datasets.wide())),
    "jsonb": Workload(1_500, _WITH_CEILINGS, partial(_backlog, datasets.documents())),
    "snapshot": Workload(500_000, _RIVALS, _snapshot),
    "latency-10": Workload(120, _RIVALS, partial(_latency, 10)),
    "latency": Workload(8_000, _RIVALS, partial(_latency, 1_000)),
    "latency-10000": Workload(60_000, _RIVALS, partial(_latency, 10_000)),
    "idle": Workload(0, ["walbridge"], _idle, is_long=True),
    "tenfold": Workload(5_000_000, ["walbridge"], _tenfold, is_long=True),
    "large-snapshot": Workload(5_000_000, ["walbridge"], _large_snapshot, is_long=True),
    "transaction": Workload(5_000_000, ["walbridge"], _one_transaction, is_long=True),
    "tables-200": Workload(500_000, ["walbridge"], partial(_many_tables, 200), is_long=True),
    "tables-2000": Workload(500_000, ["walbridge", _RELEASE], partial(_many_tables, 2000), is_long=True),
}
