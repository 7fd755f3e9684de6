"""The retry policy: what is tried again, how soon, and what ends the process."""

import logging
import random

import tenacity

from bridge.config import Config
from bridge.errors import DataError, TextValuesNeeded, Unavailable
from bridge.postgres.leadership import Stance
from bridge.service.lifetime import Lifetime, Stopped
from bridge.service.link import open_link
from bridge.service.session import stream_changes

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0


def run_bridge(
    config: Config, lifetime: Lifetime, *, until_caught_up: bool = False, standby: bool = False
) -> None:
    """Every retry is a new start from the committed checkpoint, so no error needs a recovery of its own."""
    stats = lifetime.stats
    failures = commits_seen = 0

    def attempt() -> None:
        stance: Stance = "wait" if standby else "give way" if lifetime.has_led else "take over"
        with open_link(config, lifetime, stance) as link:
            stream_changes(link, until_caught_up=until_caught_up)

    def worth_retrying(error: BaseException) -> bool:
        if isinstance(error, TextValuesNeeded):
            if lifetime.needs_text or config.postgres.values == "binary":
                raise DataError(error.cause, 'Set postgres.values = "text".')
            lifetime.needs_text = True
            return True
        # A server that cannot be reached at the first start is more likely a mistake than an outage.
        return isinstance(error, Unavailable) and (lifetime.has_streamed or standby)

    def pause(state: tenacity.RetryCallState) -> float:
        nonlocal failures, commits_seen
        # A standby commits nothing, but having stood by shows just as well that the last trouble had passed.
        recovered = stats.kafka_commits > commits_seen or stats.phase == "standby"
        failures = 1 if recovered else failures + 1
        commits_seen = stats.kafka_commits
        doubled = _FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 10)
        return min(doubled, _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)

    def report(state: tenacity.RetryCallState) -> None:
        stats.phase = "retrying"
        stats.retries += 1
        error = state.outcome.exception() if state.outcome else None
        why = " ".join(str(error).split())
        log.warning(
            "starting again from the checkpoint", extra={"why": why, "pause": round(state.upcoming_sleep, 1)}
        )
        if error:
            # Its frames hold the last attempt's clients and buffers.
            error.__traceback__ = error.__context__ = None

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(worth_retrying),
        wait=pause,
        before_sleep=report,
        sleep=lifetime.sleep,
    )
    try:
        retrying(attempt)
    except Stopped:
        log.info("stopped")
