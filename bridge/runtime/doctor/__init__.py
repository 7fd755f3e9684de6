"""Checks every precondition in one pass, and changes nothing."""

from collections.abc import Collection, Iterator

from bridge.config import Config
from bridge.runtime.doctor import aftermath, database, hooks, lake, streams
from bridge.runtime.doctor.findings import Finding, grouped, guarded


def examine(config: Config, *, leave_out: Collection[str] = ()) -> Iterator[tuple[str, Finding]]:
    """Each finding with the part that it is about. A server that is away does not hide the others' faults."""
    parts = {
        "PostgreSQL": database.examine,
        "Kafka": streams.examine_kafka,
        "Registry": streams.examine_registry,
        "Hooks": hooks.examine,
        "Bridge": aftermath.examine,
        "Spark": lake.examine,
    }
    for part, checks in parts.items():
        for finding in () if part in leave_out else grouped(guarded(checks(config))):
            yield part, finding
