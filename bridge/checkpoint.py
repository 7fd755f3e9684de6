"""The commit record (checkpoint and manifest) and the catalog record, to and from bytes."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from bridge.catalog.state import QUIET_CHANGES, TableChange, TableState
from bridge.events import Begin, Plugin
from bridge.formats import FORMAT_VERSION, decode_fixed, encode_fixed


@dataclass(frozen=True)
class Checkpoint:
    """How far the source has been published. `schemas/commit.avsc` describes the fields."""

    sequence: int
    phase: Literal["preparing", "streaming", "dropped"]
    bridge_id: str
    plugin: Plugin
    profile: str
    system_id: str
    database: str
    timeline: int
    end_lsn: int
    last_transaction: Begin | None = None
    written_at: int = 0
    table_count: int = 0

    def is_of(self, system_id: str, database: str) -> bool:
        return (self.system_id, self.database) == (system_id, database)


class Range(NamedTuple):
    topic: str
    partition: int
    start: int
    end: int
    records: int


@dataclass(frozen=True)
class TableEvent:
    change: TableChange
    state: TableState
    commit_lsn: int
    total_order: int

    def summary(self) -> dict[str, Any]:
        state = self.state
        return {
            "schema": state.shape.schema,
            "table": state.shape.name,
            "change": self.change,
            "topic": state.topic.name if state.topic else None,
            "value_schema_id": state.value_schema_id,
            "commit_lsn": self.commit_lsn,
            "total_order": self.total_order,
        }


def encode_commit(
    schema_id: int,
    checkpoint: Checkpoint,
    ranges: list[Range],
    events: list[TableEvent],
    incomplete: list[str],
) -> bytes:
    last = checkpoint.last_transaction
    record = vars(checkpoint) | {
        "format_version": FORMAT_VERSION,
        "last_transaction": last
        and {"commit_lsn": last.commit_lsn, "commit_time": last.commit_time, "xid": last.xid},
        "ranges": [written._asdict() for written in ranges],
        "tables": [event.summary() for event in events if event.change not in QUIET_CHANGES],
        "incomplete": incomplete,
    }
    return encode_fixed("commit", schema_id, record)


def decode_checkpoint(framed: bytes) -> Checkpoint:
    record = decode_fixed("commit", framed)
    if record["last_transaction"]:
        record["last_transaction"] = Begin(**record["last_transaction"])
    return Checkpoint(**{name: record[name] for name in Checkpoint.__dataclass_fields__})


def encode_table_event(schema_id: int, event: TableEvent) -> bytes:
    state = event.state
    published = set(state.columns)
    record = event.summary() | {
        "format_version": FORMAT_VERSION,
        "columns": [
            {"name": column.name, "number": column.number, "type": column.type_name}
            for column in state.shape.columns
            if column.name in published
        ],
        "key": list(state.shape.key),
        "incomplete": state.incomplete,
        "state": _state_json().dump_json(state, exclude_defaults=True).decode(),
    }
    return encode_fixed("catalog", schema_id, record)


def decode_table_state(framed: bytes) -> TableState:
    return _state_json().validate_json(decode_fixed("catalog", framed)["state"])


@cache
def _state_json() -> TypeAdapter[TableState]:
    return TypeAdapter(TableState)
