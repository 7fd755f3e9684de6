"""The commit record (checkpoint and manifest) and the catalog record, to and from bytes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bridge.config.outputs import MAIN
from bridge.events import Begin, PluginName
from bridge.kafka.formats import FORMAT_VERSION, decode_fixed, encode_fixed
from bridge.kafka.stored_state import decode_state, encode_state
from bridge.tables.bounds import Interval, OneOf, RemovedPartition
from bridge.tables.lifecycle import QUIET_CHANGES
from bridge.tables.state import TableEvent, TableState


class Stop(NamedTuple):
    """An error that ended the bridge."""

    at: int
    cause: str
    remedy: str
    # So its cause may quote a key or a value.
    names_a_row: bool = True


class Lead(NamedTuple):
    """The output that the table events describe. Both are empty if there is none."""

    output: str
    profile: str


@dataclass(frozen=True)
class Checkpoint:
    """How far the source has been published. `schemas/commit.avsc` describes the fields."""

    sequence: int
    phase: Literal["preparing", "streaming", "dropped"]
    bridge_id: str
    plugin: PluginName
    profile: str
    system_id: str
    database: str
    timeline: int
    end_lsn: int
    last_transaction: Begin | None = None
    written_at: int = 0
    table_count: int = 0
    last_stop: Stop | None = None
    # None where it is the main output.
    lead: Lead | None = None
    # Each output with a topic that data or a hook has named.
    named_topics: tuple[tuple[str, str], ...] = ()

    @property
    def unresolved_stop(self) -> Stop | None:
        """The last stop, unless the bridge has committed since."""
        return self.last_stop if self.last_stop and self.last_stop.at == self.written_at else None

    def is_of(self, system_id: str, database: str) -> bool:
        return (self.system_id, self.database) == (system_id, database)


class Range(NamedTuple):
    topic: str
    partition: int
    start: int
    end: int
    records: int


def _summary(event: TableEvent) -> dict[str, Any]:
    state = event.state
    return {
        "schema": state.table.schema,
        "table": state.table.name,
        "change": event.change,
        "topic": state.topic.name if state.topic else None,
        "value_schema_id": state.value_schema_id,
        "commit_lsn": event.commit_lsn,
        "total_order": event.total_order,
    }


def _removed_partitions(event: TableEvent) -> list[dict[str, Any]]:
    def encoded(condition: Interval | OneOf) -> dict[str, Any]:
        column = next(one for one in event.state.schema.columns if one.number == condition.column)
        named = {"column": column.name, "number": column.number}
        if isinstance(condition, OneOf):
            return named | {"low": None, "high": None, "values": list(condition.values)}
        return named | {"low": condition.low, "high": condition.high, "values": None}

    return [{"name": part.name, "bounds": list(map(encoded, part.conditions))} for part in event.removed]


def decode_removed_partition(record: dict[str, Any]) -> RemovedPartition:
    conditions = (
        Interval(bound["number"], bound["low"], bound["high"])
        if bound["values"] is None
        else OneOf(bound["number"], tuple(bound["values"]))
        for bound in record["bounds"]
    )
    return RemovedPartition(record["name"], tuple(conditions))


def encode_commit(
    schema_id: int,
    checkpoint: Checkpoint,
    ranges: list[Range],
    events: list[TableEvent],
    incomplete: list[str],
    outputs: Mapping[str, str] | None = None,
) -> bytes:
    """`outputs` has the output of each topic, unless there is only the main one."""
    last, stop = checkpoint.last_transaction, checkpoint.last_stop
    listed = [event for event in events if event.change not in QUIET_CHANGES and not event.is_for_others]
    record = {
        "format_version": FORMAT_VERSION,
        "sequence": checkpoint.sequence,
        "phase": checkpoint.phase,
        "bridge_id": checkpoint.bridge_id,
        "plugin": checkpoint.plugin,
        "profile": checkpoint.profile,
        "system_id": checkpoint.system_id,
        "database": checkpoint.database,
        "timeline": checkpoint.timeline,
        "end_lsn": checkpoint.end_lsn,
        "written_at": checkpoint.written_at,
        "table_count": checkpoint.table_count,
        "last_transaction": last
        and {"commit_lsn": last.commit_lsn, "commit_time": last.commit_time, "xid": last.xid},
        "ranges": [
            {"topic": topic, "partition": partition, "start": start, "end": end, "records": records}
            for topic, partition, start, end, records in ranges
        ],
        "tables": [_summary(event) for event in listed],
        "incomplete": incomplete,
        "removals": [
            {"event": index, "commit_time": event.commit_time, "partitions": _removed_partitions(event)}
            for index, event in enumerate(listed)
            if event.removed
        ],
        "last_stop": stop and {"at": stop.at, "cause": stop.cause, "remedy": stop.remedy},
        "range_outputs": [outputs.get(written.topic, "") for written in ranges] if outputs else [],
        "lead": checkpoint.lead and checkpoint.lead._asdict(),
        "named_topics": [{"output": output, "topic": topic} for output, topic in checkpoint.named_topics],
        "stop_names_a_row": stop is None or stop.names_a_row,
    }
    return encode_fixed("commit", schema_id, record)


def decode_checkpoint(framed: bytes) -> Checkpoint:
    record = decode_fixed("commit", framed)
    last, stop = record["last_transaction"], record["last_stop"]
    return Checkpoint(
        sequence=record["sequence"],
        phase=record["phase"],
        bridge_id=record["bridge_id"],
        plugin=record["plugin"],
        profile=record["profile"],
        system_id=record["system_id"],
        database=record["database"],
        timeline=record["timeline"],
        end_lsn=record["end_lsn"],
        last_transaction=last and Begin(last["commit_lsn"], last["commit_time"], last["xid"]),
        written_at=record["written_at"],
        table_count=record["table_count"],
        last_stop=stop and Stop(stop["at"], stop["cause"], stop["remedy"], record["stop_names_a_row"]),
        lead=record["lead"] and Lead(**record["lead"]),
        named_topics=tuple((named["output"], named["topic"]) for named in record["named_topics"]),
    )


def lead_of(record: dict[str, Any]) -> Lead:
    """Of a decoded commit record."""
    return Lead(**record["lead"]) if record["lead"] else Lead(MAIN, record["profile"])


def lead_ranges(record: dict[str, Any]) -> tuple[Range, ...]:
    """A decoded commit record's ranges, without those of the other outputs."""
    outputs = record["range_outputs"] or [""] * len(record["ranges"])
    wanted = ("", lead_of(record).output)
    return tuple(
        Range(**one) for one, output in zip(record["ranges"], outputs, strict=True) if output in wanted
    )


def records_by_output(record: dict[str, Any]) -> Counter[str]:
    """Of a decoded commit record."""
    counts: Counter[str] = Counter()
    outputs = record["range_outputs"] or [MAIN] * len(record["ranges"])
    for written, output in zip(record["ranges"], outputs, strict=True):
        counts[output] += written["records"]
    return counts


def encode_table_event(schema_id: int, event: TableEvent) -> bytes:
    state = event.state
    published, defaults = set(state.columns), dict(state.defaults)
    record = _summary(event) | {
        "format_version": FORMAT_VERSION,
        "columns": [
            {"name": column.name, "number": column.number, "type": column.type_name}
            for column in state.schema.columns
            if column.name in published
        ],
        "key": list(state.schema.key),
        "defaults": [
            {"column": column.name, "number": column.number, "value": defaults[column.number]}
            for column in state.schema.columns
            if column.number in defaults
        ],
        "removed_partitions": _removed_partitions(event),
        "incomplete": state.incomplete,
        "state": encode_state(state),
    }
    return encode_fixed("catalog", schema_id, record)


def decode_table_state(framed: bytes) -> TableState:
    return decode_state(decode_fixed("catalog", framed)["state"])
