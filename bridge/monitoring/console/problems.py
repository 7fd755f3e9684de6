"""What needs a person's attention, in words that hold no key and no value of a row."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from bridge.monitoring.stats import Stats
from bridge.tables.lifecycle import Status
from bridge.tables.state import TableState

# An error about a row may quote its key or a value.
_ABOUT_A_ROW = "A row could not be published. `walbridge status` names it."


class Problem(NamedTuple):
    level: Literal["failed", "warning"]
    title: str
    cause: str = ""
    remedy: str = ""
    # Seconds since 1970.
    at: float | None = None


def problems_of(stats: Stats) -> list[Problem]:
    """The worst first."""
    found = [*_of_the_bridge(stats)]
    found += filter(None, (table_problem(state) for _, state in sorted(stats.tables.copy().items())))
    return sorted(found, key=lambda problem: problem.level != "failed")


def table_problem(state: TableState) -> Problem | None:
    if state.status is Status.SET_ASIDE:
        cause, _, remedy = state.reason.partition("\n")
        return Problem(
            "failed", f"{state.table} is set aside", _ABOUT_A_ROW if state.failed_under else cause, remedy
        )
    if state.status is Status.REFUSED:
        return Problem("failed", f"{state.table} cannot be captured", remedy=_sentence(state.reason))
    if state.unmended and not state.wants_snapshot:
        return Problem(
            "failed",
            f"{state.table} has {state.unmended.count:,} dead letter(s)",
            "Its topic lacks those changes.",
            "See them with `walbridge dead-letters`, remove the cause, and run `walbridge mend`.",
        )
    if state.incomplete and not state.wants_snapshot:
        return Problem("warning", f"{state.table} is incomplete", remedy=_sentence(state.incomplete))
    return None


def _sentence(clause: str) -> str:
    return clause[:1].upper() + clause[1:]


def _of_the_bridge(stats: Stats) -> Iterator[Problem]:
    for part, (cause, remedy) in stats.troubles.copy().items():
        yield Problem("failed", part, cause, remedy)
    checkpoint = stats.checkpoint
    if checkpoint and (stop := checkpoint.last_stop):
        cause = _ABOUT_A_ROW if stop.names_a_row else stop.cause
        if checkpoint.unresolved_stop:
            yield Problem("failed", "The bridge stopped", cause, stop.remedy, stop.at / 1e6)
        else:
            yield Problem("warning", "The bridge stopped, and has gone on since", cause, at=stop.at / 1e6)
    if stats.phase == "stopped" and checkpoint and not checkpoint.unresolved_stop:
        yield Problem(
            "failed",
            "No bridge is running",
            "PostgreSQL keeps the WAL for it meanwhile.",
            "Start it with `walbridge run`, or retire it with `walbridge drop`.",
        )
