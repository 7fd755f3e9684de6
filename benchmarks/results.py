"""The saved measurements, and the figures that follow from them."""

import json
import os
import platform
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from benchmarks.waiting import Failure

_FORMAT = 1
# Each takes a run's sample and the workload's rows.
MEASURES: dict[str, Callable[[dict[str, float], int], float]] = {
    "rows/s": lambda run, rows: rows / run["seconds"],
    "µs a row": lambda run, rows: run["seconds"] / rows * 1e6,
    "µs of CPU a row": lambda run, rows: run["cpu_seconds"] / rows * 1e6,
    "µs of the broker's CPU a row": lambda run, rows: run["broker_seconds"] / rows * 1e6,
    "MiB": lambda run, _: run["peak_mib"],
    "p50 ms": lambda run, _: run["p50_ms"],
    "p99 ms": lambda run, _: run["p99_ms"],
    "s to start": lambda run, _: run["start_seconds"],
    "s to set up": lambda run, _: run["init_seconds"],
    "% of a core": lambda run, _: run["cpu_seconds"] / run["seconds"] * 100,
    "% of the time": lambda run, _: run["sender_seconds"] / run["seconds"] * 100,
}


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


@dataclass(frozen=True)
class Figure:
    contestant: str
    values: list[float]

    @property
    def median(self) -> float:
        return statistics.median(self.values)

    def __str__(self) -> str:
        if len(self.values) == 1:
            return f"{number(self.median)} (one run)"
        return f"{number(self.median)} ({number(min(self.values))} to {number(max(self.values))})"


def describe_machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = psutil.virtual_memory().total / 2**30
    return f"{len(os.sched_getaffinity(0))} cores ({models[0]}), {memory:.0f} GiB"


class Results:
    def __init__(self, file: Path) -> None:
        self.file = file
        saved = json.loads(file.read_text()) if file.exists() else {"format": _FORMAT, "workloads": {}}
        if saved.get("format") != _FORMAT:
            raise Failure(f"{file} does not hold results in format {_FORMAT}. Name another with --results.")
        self.workloads: dict[str, Any] = saved["workloads"]

    def put(self, workload: str, **measured: object) -> None:
        """Replaces the workload whole, so that rivals are always compared within one run."""
        self.workloads[workload] = {"date": f"{datetime.now(UTC):%Y-%m-%d}", **measured}
        self.save()

    def save(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        exact = json.dumps({"format": _FORMAT, "workloads": self.workloads})
        rounded = json.loads(exact, parse_float=lambda text: round(float(text), 4))
        self.file.write_text(json.dumps(rounded, indent=1) + "\n")

    def are_comparable(self, one: str, other: str) -> bool:
        """Whether two workloads were measured at one scale, with the same code on the same machine."""
        keys = ("scale", "revision", "setting")
        return all(self.workloads[one].get(key) == self.workloads[other].get(key) for key in keys)

    def figure(self, workload: str, contestant: str, measure: str) -> Figure | None:
        """The contestant `debezium` is whichever of its converters did better."""
        saved = self.workloads.get(workload, {"samples": {}})
        samples = saved["samples"]
        if contestant == "debezium" and (both := [name for name in samples if name.startswith("debezium-")]):
            cost = "p99_ms" if measure.endswith(" ms") else "seconds"
            contestant = min(both, key=lambda name: statistics.median(run[cost] for run in samples[name]))
        if contestant not in samples:
            return None
        try:
            return Figure(contestant, [MEASURES[measure](run, saved["rows"]) for run in samples[contestant]])
        except KeyError:
            # Saved before this measure was taken.
            return None
