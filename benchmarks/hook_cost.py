"""What a hook costs a row: `python -m benchmarks.hook_cost`.

Bridges that differ only in their hook drain one backlog of `orders` by turns, as flat JSON rows. What counts is the
CPU time of the bridge's process, from when it streams until a consumer has the last row.
"""

import argparse
import statistics
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import tomli_w

from benchmarks import datasets, stopwatch
from benchmarks.arena import Arena, Database, open_arena
from benchmarks.command import run_command
from benchmarks.contestants import Course, Walbridge
from benchmarks.stopwatch import FINISH


class Case(NamedTuple):
    name: str
    # Functions of sample_hooks.py: for `orders`, and for the table whose one row ends the backlog.
    hook: str | None = None
    other_hook: str | None = None


CASES = (
    Case("No hook"),
    Case("A hook on another table", other_hook="unchanged"),
    Case("Returns the change", "unchanged"),
    Case("A filter that every row passes", "filtered"),
    Case("Edits a column", "edited"),
    Case("Returns a `Record` of three fields", "reshaped"),
)


def _output(table: str, hook: str | None) -> dict[str, object]:
    keys: dict[str, object] = {"tables": [table], "encoding": "json", "shape": "flat"}
    if hook:
        keys |= {"transform": f"sample_hooks:{hook}", "transform_folder": str(Path(__file__).parent)}
    return keys


def _entered(course: Course, case: Case) -> Walbridge:
    bridge = Walbridge(course, "pgoutput", sections={"format": _output("orders", case.hook)})
    last = _output(FINISH, case.other_hook) | {"name": "last", "topic": "{name}.{schema}.{table}"}
    config = tomllib.loads(bridge.config_file.read_text())
    bridge.config_file.write_text(tomli_w.dumps(config | {"outputs": [last]}))
    bridge.enter()
    return bridge


def measure(arena: Arena, rows: int, rounds: int) -> dict[Case, list[float]]:
    """The microseconds of CPU time for a row, in each round."""
    costs: dict[Case, list[float]] = {case: [] for case in CASES}
    dataset = datasets.orders(100)
    for _ in range(rounds):
        with Database(arena) as database:
            dataset.create(database)
            database.sql(f"CREATE TABLE {FINISH} (id bigint PRIMARY KEY)")
            bridges = {case: _entered(Course(arena, database, ["orders", FINISH]), case) for case in CASES}
            dataset.write(database, rows)
            database.sql(f"INSERT INTO {FINISH} VALUES (1)")
            for case, bridge in bridges.items():
                costs[case].append(stopwatch.drain(bridge, rows, "")["cpu_seconds"] / rows * 1e6)
        arena.delete_topics()
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hook_cost", description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="in the backlog (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case (default: %(default)s)")
    parser.add_argument("--stack", type=Path, metavar="DIR", help="use this running stack, and start none")
    options = parser.parse_args()
    if min(options.rows, options.rounds) <= 0 or options.rows % 100:
        parser.error("--rounds must be positive, and --rows a positive multiple of 100")
    with open_arena(options.stack) as arena:
        costs = measure(arena, options.rows, options.rounds)
    print("| Hook | CPU time for a row |\n|---|---|")
    for case, microseconds in costs.items():
        print(f"| {case.name} | {statistics.median(microseconds):.1f} µs |")
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
