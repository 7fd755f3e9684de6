"""A server's password and our copy of it never change at the same instant. This waits out the gap."""

import time

from bridge.config import Config
from bridge.config.secrets import RenewedSecret
from bridge.errors import LoginRefused

# Kubernetes takes a minute or two to bring a changed Secret to a pod.
GRACE_SECONDS = 300.0
# Longer than any pause between retries, so a refusal after this much quiet belongs to a new change.
_QUIET_SECONDS = 120.0


class RotationGrace:
    """Decides whether a process that has logged in before should try a refused login again."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._first = self._last = float("-inf")

    def covers(self, error: BaseException) -> bool:
        if not (isinstance(error, LoginRefused) and can_change(self._config, error.section)):
            return False
        now = time.monotonic()
        if now - self._last > _QUIET_SECONDS:
            self._first = now
        self._last = now
        return now - self._first < GRACE_SECONDS


def can_change(config: Config, section: str) -> bool:
    """Whether the next login to that section's server may have other credentials than the last."""
    settings = dict(getattr(config, section))
    return bool(settings.get("aws_iam")) or any(isinstance(x, RenewedSecret) for x in settings.values())
