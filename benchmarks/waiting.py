"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 600


class Failure(Exception):
    """A run cannot be counted."""


def wait_for(condition: Callable[[], T | None], what: str, every: float = 0.05) -> T:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Failure(f"Waited {PATIENCE_SECONDS} s in vain for {what}.")
        time.sleep(every)
    return result
