"""What the bridge itself has reported: its last stop, tables that it set aside, and dead letters."""

from collections.abc import Iterator

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka.state import read_state
from bridge.runtime.doctor.findings import Finding
from bridge.runtime.status import moment
from bridge.tables.lifecycle import Status


def examine(config: Config) -> Iterator[Finding]:
    try:
        checkpoint, states = read_state(config)
    except BridgeError:
        # The checks of Kafka have said why.
        return
    if checkpoint and (stop := checkpoint.last_stop):
        if checkpoint.unresolved_stop:
            yield Finding("failed", f"The bridge stopped at {moment(stop.at)}: {stop.cause}", stop.remedy)
        else:
            yield Finding("ok", f"The bridge has gone on since it stopped at {moment(stop.at)}: {stop.cause}")
    for _, state in sorted(states.items()):
        if state.status is Status.SET_ASIDE:
            yield Finding("failed", f"{state.table} is set aside.", state.reason)
        elif state.unmended:
            yield Finding(
                "failed",
                f"{state.table} has {state.unmended.count} dead letter(s).",
                "List them with `walbridge dead-letters`, remove the cause, and run `walbridge mend`.",
            )
