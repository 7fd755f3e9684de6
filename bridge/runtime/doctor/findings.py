"""What a check says."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from bridge.errors import BridgeError


class Finding(NamedTuple):
    level: Literal["ok", "warning", "failed"]
    text: str
    remedy: str = ""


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
