"""What a check says, and how findings with one cause become one."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from bridge.errors import BridgeError

Level: TypeAlias = Literal["ok", "warning", "failed"]

_SUBJECTS_SHOWN = 8


class Finding(NamedTuple):
    level: Level
    text: str
    remedy: str = ""
    # The tables or topics that it is about. `text` and `remedy` then name none, and so serve for all of them.
    subjects: tuple[str, ...] = ()
    # Statements or commands to run, in order.
    steps: tuple[str, ...] = ()

    @property
    def lines(self) -> list[str]:
        lines = self.text.splitlines()
        if self.subjects:
            more = len(self.subjects) - _SUBJECTS_SHOWN
            lines[-1] += f": {', '.join(self.subjects[:_SUBJECTS_SHOWN])}{f' and {more} more' * (more > 0)}."
        return [*lines, *self.remedy.splitlines(), *(f"  {step}" for step in self.steps)]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def require(holds: object, good: str, bad: str, remedy: str) -> Finding:
    return Finding("ok", good) if holds else Finding("failed", bad, remedy)


def advise(holds: object, good: str, bad: str, remedy: str) -> Finding:
    return Finding("ok", good) if holds else Finding("warning", bad, remedy)


def guarded(checks: Iterator[Finding]) -> Iterator[Finding]:
    """An error ends these checks with a finding, and leaves the others to run."""
    try:
        yield from checks
    except BridgeError as error:
        yield Finding("failed", error.cause, error.remedy)


def grouped(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each cause, in the place of its first."""
    causes: dict[tuple[str, str, str], list[Finding]] = {}
    for finding in findings:
        causes.setdefault((finding.level, finding.text, finding.remedy), []).append(finding)
    return [
        alike[0]._replace(
            subjects=tuple(dict.fromkeys(subject for one in alike for subject in one.subjects)),
            steps=tuple(dict.fromkeys(step for one in alike for step in one.steps)),
        )
        for alike in causes.values()
    ]
