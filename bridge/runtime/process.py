"""What one process keeps from one connection to the next."""

import secrets
import time
from dataclasses import dataclass, field

from bridge.pipeline.stats import Stats

# How long a stop waits for a commit that is under way.
_GRACE_SECONDS = 5.0


class Stopped(Exception):
    """A wait was cut short because the process was asked to stop."""


@dataclass
class ProcessState:
    instance: str = field(default_factory=lambda: secrets.token_hex(4))
    stats: Stats = field(default_factory=lambda: Stats(alive_at=time.monotonic()))
    # Has led at some time, and has streamed at some time.
    has_led: bool = False
    has_streamed: bool = False
    # A type with no binary decoder has turned up.
    needs_text: bool = False
    stop_asked_at: float | None = None

    def ask_to_stop(self) -> None:
        """Safe in a signal handler: it takes no lock."""
        if self.stop_asked_at is None:
            self.stop_asked_at = time.monotonic()

    def pulse(self) -> None:
        """Called from every wait."""
        self.stats.alive_at = now = time.monotonic()
        grace = _GRACE_SECONDS if self.stats.phase == "streaming" else 0.0
        if self.stop_asked_at is not None and now - self.stop_asked_at >= grace:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.pulse()
            time.sleep(min(left, 0.1))
