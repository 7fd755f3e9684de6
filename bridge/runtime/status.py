"""Gathers what `status` shows."""

from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.reports import read_reports
from bridge.kafka.state import read_state
from bridge.lsn import format_lsn
from bridge.postgres import slots
from bridge.postgres.connection import connect
from bridge.postgres.inheritance import Inheritance, left_out_note
from bridge.postgres.leadership import leader, leader_application
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.standby_slots import held_back
from bridge.postgres.transactions import describe_transactions
from bridge.runtime.lake import describe_mirror, describe_verify
from bridge.tables.outputs import format_of, mirrored_output
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableState


def gather_status(config: Config) -> dict[str, Any]:
    checkpoint, states = read_state(config)
    with closing(connect(config)) as connection:
        slot = slots.find_slot(connection, config.slot)
        usage = slots.slot_usage(connection, config.slot)[1]
        running = leader(connection, config) is not None
        obstacle = held_back(connection, config.slot)
        left_out = Inheritance(connection, Selection(config, PGOUTPUT)).left_out()
        awaited = {xid for state in states.values() for xid in state.progress.waits_for}
        transactions = describe_transactions(connection, awaited)
    last = checkpoint.last_transaction if checkpoint else None
    named = checkpoint.named_topics if checkpoint else ()
    stop = checkpoint.last_stop if checkpoint else None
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
            "held_back": obstacle and str(obstacle),
            "lag_bytes": usage and usage.lag_bytes,
            "retained_bytes": usage and usage.retained_bytes,
            "room_bytes": usage and usage.room_bytes,
        },
        "checkpoint": checkpoint
        and {
            "lsn": format_lsn(checkpoint.end_lsn),
            "written_at": moment(checkpoint.written_at),
            "source_commit_at": last and moment(last.commit_time),
        },
        "last_stop": stop
        and {
            "at": moment(stop.at),
            "cause": stop.cause,
            "remedy": stop.remedy,
            "resumed": not (checkpoint and checkpoint.unresolved_stop),
        },
        "lake": _lake_status(config, checkpoint) if checkpoint and mirrored_output(config) else None,
        "outputs": [
            {
                "name": output.name,
                "format": format_of(output),
                "named_topics": sorted(topic for name, topic in named if name == output.name),
                "max_topics": output.max_topics,
            }
            for output in config.all_outputs
        ],
        "tables": [
            table_status(state, transactions, left_out.get(name, []))
            for name, state in sorted(states.items())
            if not state.dropped
        ],
    }


def _lake_status(config: Config, checkpoint: Checkpoint) -> dict[str, Any]:
    try:
        mirror, verify = read_reports(config)
    except BridgeError as error:
        return {"mirror": None, "verify": None, "unreadable": error.cause}
    return {
        "mirror": mirror and describe_mirror(mirror, checkpoint),
        "verify": verify and describe_verify(verify),
        "unreadable": None,
    }


def table_status(
    state: TableState, transactions: dict[str, str], children: list[TableName]
) -> dict[str, Any]:
    progress = state.progress
    return {
        "table": str(state.table),
        "topic": next((topic.name for topic in state.topics), None),
        "outputs": {output.name: output.topic and output.topic.name for output in state.outputs},
        "state": state.stage,
        "incomplete": state.incomplete,
        "left_out": left_out_note(state.table, children) if children else None,
        "dead_letters": state.unmended.count if state.unmended else 0,
        "snapshot": {
            "rows_done": progress.rows_done,
            "rows_estimated": progress.rows_estimated,
            "waits_for": [transactions[xid] for xid in progress.waits_for if xid in transactions],
        }
        if state.wants_snapshot
        else None,
    }


def moment(microseconds: int) -> str:
    return datetime.fromtimestamp(microseconds / 1e6, UTC).isoformat(timespec="milliseconds")


def is_running(config: Config) -> bool:
    with closing(connect(config)) as connection:
        return leader(connection, config) is not None


def other_leader(config: Config, instance: str) -> bool:
    """A connection that this instance has just closed may still hold the lead for a moment."""
    with closing(connect(config)) as connection:
        holder = leader(connection, config)
    return holder is not None and holder[1] != leader_application(config, instance)
