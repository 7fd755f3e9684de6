"""Manifests to batches, and a batch to the work of each table. Nothing here touches Spark or Kafka."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from bridge.errors import ConfigError, GapError
from bridge.kafka.checkpoint import Range
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.topics import Announcement, Manifest
from bridge.tables.schema import TableName


@dataclass
class TableWork:
    """What one batch holds for one table: changes of schema, and ranges of records."""

    entry: TableEntry
    # The schema before `events`. None for a table that they introduce.
    first_schema_id: int | None
    # Each with the offset of its manifest.
    events: list[tuple[Announcement, int]] = field(default_factory=list)
    ranges: list[Range] = field(default_factory=list)
    # Schemas of records that lie in `ranges` and are skipped.
    skipped_schema_ids: set[int] = field(default_factory=set)
    # The table was complete throughout the batch, so an inserted key cannot be in the mirror already.
    inserts_are_new: bool = False
    # Every change in `ranges` committed below this.
    end_lsn: int = 0
    # The bridge has the whole table at the batch's end. For a dropped table: it had when the table was dropped.
    ends_whole: bool = False
    # The offsets of the manifests at which the bridge was reading the table, or had that to do.
    read_at: set[int] = field(default_factory=set)
    # The batch drops the table, or its name.
    drops: bool = False
    # The table was renamed: its Iceberg table goes to the new name, or has come from the old one.
    hands_over: bool = False
    takes_over: bool = False

    @property
    def publishes(self) -> bool:
        """Whether the branch that is being filled becomes main in this batch."""
        return self.entry.filling and self.ends_whole and not self.entry.waiting


def reload_remedy(table: object) -> str:
    return f"To fill it afresh and go on: `walbridge mirror --refill {shlex.quote(str(table))}`."


def set_aside_remedy(table: object) -> str:
    return f"Once the cause is gone, this brings it back: `walbridge snapshot {shlex.quote(str(table))}`."


def batches(state: MirrorState, manifests: Sequence[Manifest], most_records: int) -> Iterator[list[Manifest]]:
    """Groups whole manifests, and so whole transactions. A rebuild, which restarts LSNs, starts a new batch."""
    batch: list[Manifest] = []
    records = 0
    for manifest in manifests:
        if manifest.offset < state.next_offset:
            continue
        size = sum(written.records for written in manifest.ranges)
        if batch and ((records and records + size > most_records) or _restarts(batch[-1], manifest)):
            yield batch
            batch, records = [], 0
        batch.append(manifest)
        records += size
    if batch:
        yield batch


def _restarts(previous: Manifest | MirrorState, manifest: Manifest) -> bool:
    return manifest.source != previous.source or manifest.end_lsn < previous.end_lsn


def plan(
    before: MirrorState,
    batch: Sequence[Manifest],
    namespace: str,
    commits: str,
    mirrors: Callable[[TableName], bool] = lambda _: True,
) -> tuple[MirrorState, list[TableWork]]:
    """The state after the batch, as far as manifests tell it, and the tables that have work."""
    state = before.copy()
    entries = state.tables
    for entry in state.entries:
        entry.select(mirrored=mirrors(entry.table), below=state.next_offset)
    by_topic = {entry.topic: entry for entry in sorted(state.entries, key=lambda entry: not entry.dropped)}
    works = {
        table: TableWork(entry, entry.schema_id, inserts_are_new=entry.complete)
        for table, entry in entries.items()
    }
    for manifest in batch:
        _check(state, manifest, commits)
        if state.source and _restarts(state, manifest):
            state.commit_lsn = 0
            for entry in state.entries:
                # Forget the LSN of a load from before the rebuild. A later load's LSN is still valid.
                if manifest.offset >= entry.skip_below:
                    entry.loaded_lsn = 0
        for table in manifest.withdrawn & entries.keys():
            entries[table].dropped = True
        for event in manifest.tables:
            if event.table not in entries:
                entries[event.table] = state.add(namespace, event.table, event.topic, event.schema_id)
                entries[event.table].select(mirrored=mirrors(event.table), below=manifest.offset)
                works[event.table] = TableWork(entries[event.table], None, inserts_are_new=True)
            by_topic[event.topic] = entries[event.table]
            _follow_announcement(works[event.table], event, manifest)
            works[event.table].drops |= event.change == "dropped"
            if event.change == "snapshot_done":
                works[event.table].read_at.add(manifest.offset)
            if event.change in ("added", "altered", "dropped"):
                state.commit_lsn = max(state.commit_lsn, event.position.commit_lsn)
        for written in manifest.ranges:
            # The message topic has no table.
            if (owner := by_topic.get(written.topic)) and not _skips(owner, manifest):
                works[owner.table].ranges.append(written)
                works[owner.table].end_lsn = manifest.end_lsn
        for topic in manifest.incomplete & by_topic.keys():
            works[by_topic[topic].table].inserts_are_new = False
            works[by_topic[topic].table].read_at.add(manifest.offset)
        state.next_offset, state.sequence = manifest.offset + 1, manifest.sequence
        state.source, state.end_lsn = manifest.source, manifest.end_lsn
    for work in works.values():
        work.ends_whole = work.inserts_are_new if work.entry.dropped else _is_whole(work.entry, batch[-1])
    return state, list(works.values())


def _is_whole(entry: TableEntry, manifest: Manifest) -> bool:
    return entry.topic not in manifest.incomplete and manifest.phase != "preparing"


def _skips(entry: TableEntry, manifest: Manifest) -> bool:
    return entry.excluded or manifest.offset < entry.skip_below or 0 < manifest.end_lsn <= entry.loaded_lsn


def _follow_announcement(work: TableWork, event: Announcement, manifest: Manifest) -> None:
    entry = work.entry
    if _skips(entry, manifest) or event.position.commit_lsn < entry.loaded_lsn:
        work.skipped_schema_ids |= {entry.schema_id}
        work.first_schema_id = event.schema_id
    elif (
        event.change == "added"
        or event.removal
        or event.schema_id != entry.schema_id
        or work.first_schema_id is None
    ):
        work.events.append((event, manifest.offset))
    if event.topic != entry.topic:
        entry.offsets = {}
    entry.topic, entry.schema_id = event.topic, event.schema_id
    # A table that is set aside as it takes a dropped one's name exists, and no complete cut may lack it.
    entry.dropped = event.change == "dropped" or (
        entry.dropped and event.change not in ("added", "set_aside")
    )


def _check(state: MirrorState, manifest: Manifest, commits: str) -> None:
    if (
        manifest.profile != "native"
        and state.entries
        and manifest.offset >= min(entry.skip_below for entry in state.entries)
    ):
        raise ConfigError(
            "The bridge has stopped writing the native Avro envelopes that the mirror reads.",
            "Give the bridge such an output again. Then run `walbridge mirror --refill '*.*'`.",
        )
    if state.sequence is not None and manifest.sequence != state.sequence + 1:
        raise lost_manifests(
            f"{commits}, partition 0, offset {manifest.offset} has commit record {manifest.sequence}, "
            f"and the mirror needs {state.sequence + 1} next."
        )


def lost_manifests(evidence: str) -> GapError:
    return GapError(
        f"Kafka no longer has the commit records that the mirror needs. {evidence}",
        "To fill every table afresh: `walbridge mirror --refill '*.*'`.",
    )


def update_completeness(state: MirrorState, last: Manifest) -> None:
    """Says which tables are complete, once each has the batch that ends in `last`."""
    for entry in state.entries:
        if 0 < entry.loaded_lsn <= last.end_lsn and last.offset >= entry.skip_below:
            # The loaded rows may hold any change up to there.
            state.commit_lsn = max(state.commit_lsn, entry.loaded_lsn - 1)
            state.commit_time = max(state.commit_time, entry.loaded_time)
            entry.loaded_lsn = 0
        unfilled = entry.waiting or entry.loaded_lsn or entry.snapshot_id is None
        entry.complete = not (unfilled or entry.filling) and _is_whole(entry, last)
