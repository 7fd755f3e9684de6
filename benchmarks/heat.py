"""One workload as it is run: whose turn it is, and what has been measured."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.contestants import DEBEZIUM
from benchmarks.releases import commit_of
from benchmarks.stopwatch import Sample
from benchmarks.waiting import Failure
from bridge.errors import BridgeError
from bridge.local.downloads.cache import say

# A converter whose cost is this many times the other's sits out.
_CLEARLY_SLOWER = 1.05


@dataclass
class Heat:
    name: str
    rows: int
    rounds: int
    contestants: Sequence[str]
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    # For the reader of the figures.
    note: str = ""

    def teams(self) -> list[list[str]]:
        """Those that can share a database. Each revision installs objects of its own."""
        shared = [name for name in self.contestants if not commit_of(name)]
        return [shared] * bool(shared) + [[name] for name in self.contestants if commit_of(name)]

    def turns(self, cost: str = "seconds") -> Iterator[str]:
        """Every other round runs backwards, so that no contestant always follows the same one.

        The slower of Debezium's converters sits out. Whichever leads in the end has had all its rounds.
        """
        taken: Counter[str] = Counter()
        for number in range(self.rounds):
            for name in reversed(self.contestants) if number % 2 else self.contestants:
                costs = self._converter_costs(cost)
                if name not in costs or costs[name] <= _CLEARLY_SLOWER * min(costs.values()):
                    taken[name] += 1
                    yield name
        while costs := self._converter_costs(cost):
            leader = min(costs, key=costs.__getitem__)
            if taken[leader] == self.rounds:
                return
            taken[leader] += 1
            yield leader

    def take(self, name: str, measure: Callable[[], Sample]) -> None:
        try:
            sample = measure()
        except (Failure, BridgeError) as failure:
            self.fail(name, failure)
        else:
            self.samples.setdefault(name, []).append(sample)
            say(f"  {self.name}, {name}: " + ", ".join(f"{key} {value:.4g}" for key, value in sample.items()))

    def fail(self, name: str, failure: Exception) -> None:
        self.failures.append(f"{name}: {failure}")
        say(f"  {self.name}, {name}: FAILED. {failure}")

    def _converter_costs(self, cost: str) -> dict[str, float]:
        return {
            name: statistics.median(run[cost] for run in self.samples[name])
            for name in DEBEZIUM
            if name in self.samples
        }
