"""What /healthz and /readyz answer."""

import time
from typing import NamedTuple

from bridge.config import Config
from bridge.monitoring.stats import Stats

# A step may wait for several servers in turn, and the pause before a retry is not a setting.
_TIMEOUTS_IN_A_ROW = 4
_LEAST_PATIENCE_SECONDS = 90


class Answer(NamedTuple):
    ok: bool
    text: str


class Probes:
    """Tells an orchestrator whether to restart the process, and whether it is doing its job."""

    def __init__(self, config: Config, stats: Stats) -> None:
        longest_wait = max(config.postgres.timeout_seconds, config.kafka.timeout_seconds)
        self.patience_seconds = max(_TIMEOUTS_IN_A_ROW * longest_wait, _LEAST_PATIENCE_SECONDS)
        self._stats = stats
        self._started_at = time.monotonic()

    def health(self) -> Answer:
        """Fails only where a restart would help. A bridge that keeps retrying an absent server is healthy."""
        silence = time.monotonic() - (self._stats.alive_at or self._started_at)
        if silence > self.patience_seconds:
            return Answer(False, f"stuck for {silence:.0f} s while {self._stats.phase}")
        return Answer(True, "ok")

    def readiness(self) -> Answer:
        """A standby counts as ready, or a rolling update would wait for it for ever."""
        health = self.health()
        phase = self._stats.phase
        return Answer(phase in ("streaming", "standby"), phase) if health.ok else health
