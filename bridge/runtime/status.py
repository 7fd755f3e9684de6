"""Gathers what `status` shows."""

from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from bridge.config import Config
from bridge.kafka.state import read_state
from bridge.lsn import format_lsn
from bridge.postgres import slots
from bridge.postgres.connection import connect
from bridge.postgres.leadership import leader
from bridge.tables.state import TableState


def gather_status(config: Config) -> dict[str, Any]:
    checkpoint, states = read_state(config)
    with closing(connect(config)) as connection:
        slot = slots.find_slot(connection, config.slot)
        usage = slots.slot_usage(connection, config.slot)[1]
        running = leader(connection, config) is not None
    last = checkpoint.last_transaction if checkpoint else None
    return {
        "name": config.name,
        "phase": checkpoint.phase if checkpoint else "not set up",
        "running": running,
        "slot": slot
        and {
            "name": slot.name,
            "plugin": slot.plugin,
            "active": slot.active_pid is not None,
            "confirmed_lsn": format_lsn(slot.confirmed_lsn),
            "invalid": slot.invalid,
            "lag_bytes": usage and usage.lag_bytes,
            "retained_bytes": usage and usage.retained_bytes,
            "room_bytes": usage and usage.room_bytes,
        },
        "checkpoint": checkpoint
        and {
            "lsn": format_lsn(checkpoint.end_lsn),
            "written_at": _moment(checkpoint.written_at),
            "source_commit_at": last and _moment(last.commit_time),
        },
        "tables": [table_status(state) for _, state in sorted(states.items()) if not state.dropped],
    }


def table_status(state: TableState) -> dict[str, Any]:
    progress = state.progress
    return {
        "table": str(state.table),
        "topic": state.topic and state.topic.name,
        "state": "snapshot" if state.wants_snapshot else state.status.value,
        "incomplete": state.incomplete,
        "snapshot": {"rows_done": progress.rows_done, "rows_estimated": progress.rows_estimated}
        if state.wants_snapshot
        else None,
    }


def _moment(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).isoformat(timespec="milliseconds")


def is_running(config: Config) -> bool:
    with closing(connect(config)) as connection:
        return leader(connection, config) is not None
