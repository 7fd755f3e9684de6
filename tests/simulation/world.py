"""One run: the clock, the schedule of faults, and the bridge's instances, all drawn from one seed."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from typing import Any

from bridge.errors import Fenced, GapError, Unavailable
from bridge.tables.error_policy import Hold, TableFailed
from bridge.tables.schema import TableName
from tests.simulation.checker import Checker
from tests.simulation.database import Database, SlotState
from tests.simulation.instance import Instance
from tests.simulation.kafka import Broker, Registry
from tests.simulation.scenario import Scenario
from tests.simulation.violation import require
from tests.simulation.workload import Workload

_STATEMENTS = 70
_STEPS_TO_LINGER = 30
_DELICATE_CALLS = ("confirm", "mark", "open_chunk", "read_piece")
_START_TIME = 1_800_000_000.0
# Once faults and writes have stopped.
_STEPS_TO_CATCH_UP = 5_000
_SECONDS_TO_RELEASE_WAL = 10.0
# Each call takes time, so this also ends a step that never returns.
_MOST_CALLS = 100_000


class Crash(Exception):
    """The process is gone."""


class World:
    def __init__(self, seed: int, **fixed: Any) -> None:
        """`fixed` takes the place of what the seed would draw for those fields of the scenario."""
        self.random = Random(seed)
        self.scenario = replace(Scenario.draw(self.random), **fixed)
        self.config = self.scenario.config()
        # How often each risky situation came up.
        self.seen: Counter[str] = Counter()
        self.has_faults = True
        self.holds: dict[TableName, Hold] = {}
        self._now = 0.0
        self._calls = 0
        self.database = Database(self.random, self.seen, self.time)
        self._workload = Workload(self.database, self.scenario, self.random, self.seen)
        self.registry = Registry()
        self.checker = Checker(self.database, self.registry, self.scenario, self.seen)
        self._workload.may_swap_unseen = self.checker.first_snapshots_began
        self.broker = Broker(self.checker.check_commit)
        self._leader: Instance | None = None
        self._zombies: list[Instance] = []
        self._stop_asked = self._rebuild_due = False

    def monotonic(self) -> float:
        return self._now

    def time(self) -> float:
        return _START_TIME + self._now

    def sleep(self, seconds: float, /) -> None:
        self.pass_time(seconds)

    def pass_time(self, seconds: float) -> None:
        self._now += seconds
        self._calls += 1
        require(self._calls < _MOST_CALLS, "liveness: the run does not end")
        if self.has_faults:
            # Otherwise the application would be done before the bridge has started.
            activity = self.scenario.activity * (1 if self.checker.first_snapshots_began() else 0.4)
            for _ in range(int(self.random.expovariate(1 / activity) + self.random.random())):
                self._workload.step()
            if self.random.random() < 0.02:
                self._workload.announce()

    def aim_at(self, table: str) -> None:
        if self.has_faults and self.random.random() < self.scenario.aim:
            self._workload.aim_at(table)

    def interrupt(self, instance: Instance, call: str) -> None:
        self.pass_time(self.random.expovariate(1 / self.scenario.latency))
        rate = self.scenario.fault_rate * (3 if call in _DELICATE_CALLS else 1)
        if not self.has_faults or instance is not self._leader or self.random.random() >= rate:
            return
        faults = self.scenario.faults
        match self.random.choices(list(faults), list(faults.values()))[0]:
            case "crash":
                self.seen[f"a crash at {call}"] += 1
                self.holds = {}
                raise Crash
            case "outage":
                raise Unavailable("A server is away.")
            case "takeover" if instance.pipeline and not self._zombies:
                self._take_over(instance)
            case "stop":
                self._stop_asked = True
            case "server_crash":
                self.seen["the slot moves back"] += self.database.slot is not None
                self.database.crash()
            case "slot_lost" if instance.pipeline:
                self._lose_slot()

    def run(self) -> Counter[str]:
        while self._workload.statements < _STATEMENTS:
            self._step_any()
            self._switch_outputs_if_due()
        # The bridge lags, and its snapshots are still to come. They too shall meet faults and aimed writes.
        self._workload.paused = True
        for _ in range(_STEPS_TO_LINGER):
            self._step_any()
        self.has_faults = self._stop_asked = False
        self._workload.finish()
        self._workload.announce()
        self._catch_up()
        self._release_wal()
        return self.seen

    def _switch_outputs_if_due(self) -> None:
        """Takes effect at the next start, which a stop brings about."""
        period = self.scenario.output_period
        wanted = bool(period) and min(self._workload.statements // period, 3) % 2 == 1
        if wanted != bool(self.config.outputs):
            self.config = self.scenario.config(with_added_output=wanted)
            self._stop_asked = True

    def _step_any(self) -> None:
        if self._zombies and self.random.random() < 0.5:
            with self._ending(self._zombies[0]) as zombie:
                zombie.pipeline.step()
        else:
            self._step_leader()

    def _step_leader(self) -> None:
        if self._leader is None:
            self._leader = Instance(self)
        with self._ending(self._leader) as leader:
            if leader.pipeline is None:
                leader.start(rebuild=self._rebuild_due)
                self._rebuild_due = False
            elif self._stop_asked:
                self._stop_asked = False
                leader.pipeline.finish()
                self.seen["a clean stop"] += 1
                raise Crash
            else:
                leader.pipeline.step()

    @contextmanager
    def _ending(self, instance: Instance) -> Iterator[Instance]:
        """Only the errors that the model has caused end an instance. Any other ends the run."""
        try:
            yield instance
        except (Crash, Unavailable, Fenced):
            self._retire(instance)
        except TableFailed as failure:
            self.seen["a row sets its table aside"] += 1
            self.holds[failure.held_table] = failure.hold
            self._retire(instance)
        except GapError:
            if not self.checker.slot_lost:
                raise
            self.seen["a lost slot is noticed"] += 1
            self._rebuild_due = True
            self._retire(instance)

    def _retire(self, instance: Instance) -> None:
        readers = self.database.readers
        self.database.readers = {one: table for one, table in readers.items() if one[0] is not instance}
        if instance is self._leader:
            self._leader = None
        else:
            self._zombies.remove(instance)

    def _take_over(self, frozen: Instance) -> None:
        """The leader freezes in the middle of a call, and wakes when another has been at work."""
        self._zombies.append(frozen)
        self._leader = None
        for _ in range(self.random.randint(1, 6)):
            self._step_leader()

    def _lose_slot(self) -> None:
        database = self.database
        database.generation += 1
        end = database.pad()
        database.slot = self.random.choice((None, SlotState(end, end)))
        self.checker.slot_lost = True

    def _catch_up(self) -> None:
        asked, present = None, 0
        for _ in range(_STEPS_TO_CATCH_UP):
            self._step_leader()
            leader = self._leader
            if leader is None or leader.pipeline is None:
                continue
            if leader is not asked:
                with self._ending(leader):
                    present = self.database.lsn
                    leader.pipeline.mark_present()
                    asked = leader
            elif leader.pipeline.caught_up and not self.checker.waits_for_readmission():
                self.checker.check_caught_up(present)
                return
        require(False, "liveness: the bridge does not catch up")

    def _release_wal(self) -> None:
        end, deadline = self.database.pad(), self._now + _SECONDS_TO_RELEASE_WAL
        while self.database.slot.confirmed < end:
            require(self._now < deadline, "liveness: an idle slot holds back WAL")
            self._step_leader()


def simulate(seed: int) -> Counter[str]:
    """Raises if the core breaks a promise. Otherwise says what it went through."""
    try:
        period = None if seed % 4 else _STATEMENTS // (2 + seed % 3)
        return World(seed, output_period=period, snapshot_workers=seed % 5).run()
    except Exception as error:
        error.add_note(f"Seed {seed} failed. Again: python -m tests.simulation --first {seed} --seeds 1")
        raise
