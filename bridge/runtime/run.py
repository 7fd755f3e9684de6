"""The retry policy: what is tried again, how soon, and what ends the process."""

import gc
import logging
import random
from contextlib import suppress

import tenacity

from bridge.config import Config
from bridge.credentials.rotation import RotationGrace
from bridge.errors import BridgeError, DataError, Fenced, TextValuesNeeded, Unavailable
from bridge.kafka.stops import record_stop
from bridge.postgres.errors import Locked
from bridge.postgres.leadership import Stance
from bridge.postgres.open_transactions.reassembly import Reconnect
from bridge.runtime.allocator import collect_garbage_less_often, keep_freed_memory
from bridge.runtime.connections import open_connections
from bridge.runtime.hooks import load_hooks
from bridge.runtime.process import ProcessState, Stopped
from bridge.runtime.session import stream_changes
from bridge.runtime.status import other_leader
from bridge.tables.error_policy import TableFailed

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0


def run_bridge(
    config: Config, process_state: ProcessState, *, until_caught_up: bool = False, standby: bool = False
) -> None:
    """Every retry is a new start from the committed checkpoint, so no error needs a recovery of its own."""
    keep_freed_memory()
    collect_garbage_less_often()
    load_hooks(config)
    failures = 0
    grace = RotationGrace(config)

    def attempt() -> None:
        stance: Stance = "wait" if standby else "give way" if process_state.has_led else "take over"
        if failures:
            # What is left of the last attempt is old, and might wait for days.
            gc.collect()
        with open_connections(config, process_state, stance) as connections:
            stream_changes(connections, until_caught_up=until_caught_up)

    def worth_retrying(error: BaseException) -> bool:
        if isinstance(error, TableFailed):
            process_state.holds[error.held_table] = error.hold
            return True
        if isinstance(error, Reconnect):
            process_state.streaming_paused_at = error.paused_at
            return True
        if isinstance(error, TextValuesNeeded):
            if process_state.needs_text or config.postgres.values == "binary":
                raise DataError(error.cause, 'Set postgres.values = "text".')
            process_state.needs_text = True
            return True
        if isinstance(error, Locked) or (process_state.has_streamed and grace.covers(error)):
            return True
        # A server that cannot be reached at the first start is more likely a mistake than an outage.
        return isinstance(error, Unavailable) and (process_state.has_streamed or standby)

    def pause(state: tenacity.RetryCallState) -> float:
        nonlocal failures
        failures = 1 if process_state.has_recovered else failures + 1
        doubled = _FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 10)
        return min(doubled, _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1)

    def report(state: tenacity.RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        process_state.enter("retrying", error if isinstance(error, Unavailable) else None)
        why = " ".join(str(error).split())
        log.warning(
            "starting again from the checkpoint", extra={"why": why, "pause": round(state.upcoming_sleep, 1)}
        )
        if error:
            # The traceback's frames hold the last attempt's clients and buffers.
            error.__traceback__ = error.__context__ = None

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(worth_retrying),
        wait=pause,
        before_sleep=report,
        sleep=process_state.sleep,
    )
    try:
        retrying(attempt)
    except Stopped:
        log.info("stopped")
    except Exception as error:
        if process_state.has_fenced and not isinstance(error, Fenced):
            _explain_stop(config, process_state.instance, error)
        raise


def _explain_stop(config: Config, instance: str, error: Exception) -> None:
    """Leaves the cause in Kafka, for `status` and `doctor`."""
    with suppress(BridgeError):
        # Writing it would fence an instance that has taken over meanwhile, and that one says why if it stops.
        if other_leader(config, instance):
            return
    if not isinstance(error, BridgeError):
        error = BridgeError(
            f"An internal error: {type(error).__name__}.", "The bridge's log has the details."
        )
    try:
        record_stop(config, error)
    except BridgeError as failure:
        log.warning("the stop could not be recorded", extra={"why": failure.cause})
