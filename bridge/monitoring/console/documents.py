"""The JSON of the routes that are answered from memory. The manual's page on the console describes it."""

import time
from collections import Counter
from typing import Any

from bridge import __version__
from bridge.config import Config
from bridge.lsn import format_lsn
from bridge.monitoring.console.history import History, Sample
from bridge.monitoring.console.problems import problems_of, table_problem
from bridge.monitoring.stats import Stats
from bridge.tables.state import TableState

_PROBLEMS_LISTED = 50


def status(config: Config, stats: Stats, history: History) -> dict[str, Any]:
    # What a standby last saw is out of date.
    known = Stats(phase="standby") if stats.phase == "standby" else stats
    checkpoint, slot, problems = known.checkpoint, known.slot, problems_of(known)
    states = [state for state in known.tables.copy().values() if not state.dropped]
    rates = history.output_rates
    return {
        "name": config.name,
        "version": __version__,
        "now": time.time(),
        "phase": stats.phase,
        "rows_per_second": history.rows_per_second,
        "lag_seconds": known.lag_seconds,
        "checkpoint": checkpoint
        and {
            "database": checkpoint.database,
            "plugin": checkpoint.plugin,
            "lsn": format_lsn(checkpoint.end_lsn),
        },
        "slot": slot
        and {
            "name": config.slot,
            "lag_bytes": slot.lag_bytes,
            "retained_bytes": slot.retained_bytes,
            "room_bytes": slot.room_bytes,
            "seconds_left": history.seconds_until_slot_is_lost(),
        },
        "outputs": [
            {
                "name": output.name,
                "encoding": output.encoding,
                "shape": output.shape,
                "records_per_second": None if rates is None else round(rates.get(output.name, 0), 1),
            }
            for output in config.all_outputs
        ],
        "tables": Counter(state.stage for state in states),
        "problems": [problem._asdict() for problem in problems[:_PROBLEMS_LISTED]],
        "problem_count": len(problems),
    }


def tables(stats: Stats, history: History) -> dict[str, Any]:
    states = {} if stats.phase == "standby" else stats.tables.copy()
    rates = history.table_rates
    return {
        "tables": [
            _table(state, None if rates is None else round(rates.get(name, 0), 1))
            for name, state in states.items()
            if not state.dropped
        ]
    }


def samples(history: History) -> dict[str, Any]:
    taken = history.samples
    return {name: [sample[at] for sample in taken] for at, name in enumerate(Sample._fields)}


def _table(state: TableState, rate: float | None) -> dict[str, Any]:
    progress, problem = state.progress, table_problem(state)
    return {
        "table": str(state.table),
        "state": state.stage,
        "rows_per_second": rate,
        "topics": [topic.name for topic in state.topics],
        "snapshot": {"rows_done": progress.rows_done, "rows_estimated": progress.rows_estimated}
        if state.wants_snapshot
        else None,
        "problem": problem and problem._asdict(),
    }
