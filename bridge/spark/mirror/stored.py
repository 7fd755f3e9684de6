"""Everything that the mirror stores in Iceberg besides rows: properties, summaries, tags and cuts.

This is the stored format. Its names never change, and nor do the models' defaults, because a field that has
its default is not written. A new field needs a default that is right for every cut written before it.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import BaseModel

from bridge.errors import DataError
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.tables.schema import TableName

FORMAT_VERSION = 1

# A property of every table: the name of the bridge that it belongs to.
OWNER = "walbridge.owner"
# A property of each mirror and history table: the source's number for each of its columns.
COLUMN_NUMBERS = "walbridge.columns"
# A property of a table while it is filled: the ids of the fields that only its main branch still uses.
RETIRED = "walbridge.retired"
# Meanwhile, the end of the name of a column that is to take a retired one's name.
NEXT = "__walbridge_next"
# Followed by a field id: a dropped column that an old partition spec needs. Then the property that lists them.
REMNANT = "_walbridge_dropped_"
REMNANTS = "walbridge.remnants"
# Properties of a table that has had a layout: the mode of its last write, and an `AppliedLayout`.
MODE = "walbridge.mode"
LAYOUT = "walbridge.layout"
# Followed by a mode and a batch: a tag on the last snapshot that had what a change of mode or table took away.
KEPT_MODE = "walbridge.last-"
# In the summary of a batch's last snapshot: the batch or, in the table of cuts, the cut. Also a table property.
BATCH = "walbridge.batch"
# Beside it, if the batch took several snapshots: the one before them.
BASE = "walbridge.base"
# The branch that a snapshot fills, and how the branch of one attempt at a write begins.
FILLING = "walbridge_filling"
DRAFT = "walbridge_draft_"
# A tag on the snapshots of the last complete cut. No name that a user gives a cut has a dot.
LAST_COMPLETE = "walbridge.last-complete"

# Properties of the table of cuts. The first is the random token of the one job that may write.
WRITER = "walbridge.writer"
# The batch that was last begun, and the offset in the commits topic at which it ends.
PENDING = "walbridge.pending"
# In seconds since 1970.
LAST_UPKEEP = "walbridge.upkeep-at"
# Followed by a cut's name. The value is the cut's number.
KEPT = "walbridge.kept."
# Followed by a batch, a dot, and the name that an Iceberg table had before it. The value is the new name.
RENAMED = "walbridge.renamed."

CUT_COLUMNS = (
    "cut bigint, as_of timestamp, commit_lsn bigint, commit_time timestamp, end_lsn bigint, "
    "complete boolean, incomplete array<string>, snapshots map<string, bigint>, state string"
)


class AppliedLayout(BaseModel):
    """What `[mirror.layout]` last did to a table, so that it can be followed through DDL, and be undone."""

    digest: str = ""
    # For each entry of `partition_by` and `sort_by`, the number of its column.
    columns: dict[str, int] = {}
    properties: list[str] = []


class _Entry(BaseModel):
    table: tuple[str, str]
    topic: str
    schema_id: int
    target: str
    snapshot_id: int | None = None
    batch: int = 0
    offsets: dict[int, int] = {}
    dropped: bool = False
    complete: bool = False
    waiting: bool = False
    skip_below: int = 0
    loaded_lsn: int = 0
    loaded_time: int = 0
    history: str | None = None
    history_snapshot_id: int | None = None
    histories: int = 0
    filling: bool = False
    defined: str = ""
    set_aside: str = ""
    excluded: bool = False
    mode: str = "current"
    layout: str = ""


class _State(BaseModel):
    cut: int = 0
    batch: int = 0
    next_offset: int = 0
    sequence: int | None = 0
    source: str = ""
    end_lsn: int = 0
    commit_lsn: int = 0
    commit_time: int = 0
    as_of: int = 0
    entries: list[_Entry] = []


def encode_cut(state: MirrorState) -> dict[str, Any]:
    """A row of `CUT_COLUMNS`, with `as_of` in milliseconds and `commit_time` in microseconds."""
    live = [entry for entry in state.entries if entry.live]
    incomplete = [str(entry.table) for entry in live if not entry.complete]
    return {
        "cut": state.cut,
        "as_of": state.as_of,
        "commit_lsn": state.commit_lsn,
        "commit_time": state.commit_time,
        "end_lsn": state.end_lsn,
        "complete": bool(live) and not incomplete,
        "incomplete": incomplete,
        "snapshots": {str(entry.table): entry.snapshot_id for entry in live if entry.complete},
        "state": encode_state(state),
    }


def encode_state(state: MirrorState) -> str:
    stored = _State(
        cut=state.cut,
        batch=state.batch,
        next_offset=state.next_offset,
        sequence=state.sequence,
        source=state.source,
        end_lsn=state.end_lsn,
        commit_lsn=state.commit_lsn,
        commit_time=state.commit_time,
        as_of=state.as_of,
        entries=[_store_entry(entry) for entry in state.entries],
    )
    fields = stored.model_dump(mode="json", exclude_defaults=True)
    return json.dumps({"format_version": FORMAT_VERSION, **fields}, separators=(",", ":"))


def decode_state(text: str) -> MirrorState:
    fields = json.loads(text)
    if (version := fields.pop("format_version")) != FORMAT_VERSION:
        raise DataError(
            f"The mirror has format version {version}, and this release reads {FORMAT_VERSION}.",
            "Run the release that wrote it, or a later one.",
        )
    stored = _State.model_validate(fields)
    return MirrorState(
        cut=stored.cut,
        batch=stored.batch,
        next_offset=stored.next_offset,
        sequence=stored.sequence,
        source=stored.source,
        end_lsn=stored.end_lsn,
        commit_lsn=stored.commit_lsn,
        commit_time=stored.commit_time,
        as_of=stored.as_of,
        entries=[_load_entry(entry) for entry in stored.entries],
    )


def encode_pending(batch: int, end_offset: int) -> str:
    return f"{batch}:{end_offset}"


def decode_pending(properties: Mapping[str, str]) -> tuple[int, int]:
    """The batch and its end. Both are 0 if no batch was ever begun."""
    batch, end_offset = (properties.get(PENDING) or "0:0").split(":")
    return int(batch), int(end_offset)


def encode_column_numbers(pairs: Iterable[tuple[int, int]]) -> str:
    """Each pair is an Iceberg field id and the source's number for that column."""
    return ",".join(f"{field_id}:{number}" for field_id, number in pairs)


def decode_column_numbers(properties: Mapping[str, str]) -> dict[int, int]:
    pairs = (pair.split(":") for pair in properties[COLUMN_NUMBERS].split(",") if pair)
    return {int(field_id): int(number) for field_id, number in pairs}


def decode_kept_cuts(properties: Mapping[str, str]) -> dict[str, int]:
    """The number of each named cut."""
    return {key.removeprefix(KEPT): int(properties[key]) for key in properties if key.startswith(KEPT)}


def encode_rename(batch: int, old: str, new: str) -> tuple[str, str]:
    """A property's name and value."""
    return f"{RENAMED}{batch}.{old}", new


def with_present_names(state: MirrorState, properties: Mapping[str, str]) -> MirrorState:
    """Changes an earlier cut to name its Iceberg tables as they are named now."""
    keys = ((key, *key.removeprefix(RENAMED).split(".", 1)) for key in properties if key.startswith(RENAMED))
    for batch, old, new in sorted((int(batch), old, properties[key]) for key, batch, old in keys):
        for entry in state.entries:
            if entry.target == old and state.batch < batch:
                entry.target, entry.history = new, entry.history and new + entry.history.removeprefix(old)
    return state


def _store_entry(entry: TableEntry) -> _Entry:
    return _Entry(
        table=(entry.table.schema, entry.table.name),
        topic=entry.topic,
        schema_id=entry.schema_id,
        target=entry.target,
        snapshot_id=entry.snapshot_id,
        batch=entry.batch,
        offsets=entry.offsets,
        dropped=entry.dropped,
        complete=entry.complete,
        waiting=entry.waiting,
        skip_below=entry.skip_below,
        loaded_lsn=entry.loaded_lsn,
        loaded_time=entry.loaded_time,
        history=entry.history,
        history_snapshot_id=entry.history_snapshot_id,
        histories=entry.histories,
        filling=entry.filling,
        defined=entry.defined,
        set_aside=entry.set_aside,
        excluded=entry.excluded,
        mode=entry.mode,
        layout=entry.layout,
    )


def _load_entry(stored: _Entry) -> TableEntry:
    return TableEntry(
        table=TableName(*stored.table),
        topic=stored.topic,
        schema_id=stored.schema_id,
        target=stored.target,
        snapshot_id=stored.snapshot_id,
        batch=stored.batch,
        offsets=stored.offsets,
        dropped=stored.dropped,
        complete=stored.complete,
        waiting=stored.waiting,
        skip_below=stored.skip_below,
        loaded_lsn=stored.loaded_lsn,
        loaded_time=stored.loaded_time,
        history=stored.history,
        history_snapshot_id=stored.history_snapshot_id,
        histories=stored.histories,
        filling=stored.filling,
        defined=stored.defined,
        set_aside=stored.set_aside,
        excluded=stored.excluded,
        mode=stored.mode,
        layout=stored.layout,
    )
