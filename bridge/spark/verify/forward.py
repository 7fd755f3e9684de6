"""The mirror as it will be at a position ahead of it: a cut, and the changes in Kafka up to there.

Nothing is written, so it does not matter whether a mirror job is running.
"""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.errors import BridgeError, Unavailable
from bridge.lsn import format_lsn
from bridge.spark.mirror import rows as row_ops
from bridge.spark.mirror import staging
from bridge.spark.mirror.amendments import Amendments
from bridge.spark.mirror.branches import latest
from bridge.spark.mirror.cuts import Cut
from bridge.spark.mirror.definition import MIRROR, TableDefinition
from bridge.spark.mirror.epochs import schema_epochs
from bridge.spark.mirror.modes import source_rows
from bridge.spark.mirror.next_columns import as_finished
from bridge.spark.mirror.plan import TableWork, plan, reload_remedy
from bridge.spark.mirror.state import TableEntry
from bridge.spark.mirror.stored import BASE, BATCH
from bridge.spark.source.checks import OutOfStep
from bridge.spark.sql import cast
from bridge.spark.topics import Manifest, Topics
from bridge.spark.verify.digests import digest
from bridge.spark.versions import SchemaVersion
from bridge.tables.schema import TableName

_CATCH_UP = "Run `walbridge mirror --until-caught-up` first."
_POLL_SECONDS = 0.05


@dataclass(frozen=True)
class Mirrored:
    """One table as the mirror will have it, reduced to digests of its rows."""

    version: SchemaVersion
    definition: TableDefinition
    digests: DataFrame


class MirrorAhead:
    """Rolls the tables of a cut forward to `lsn`, in Spark alone."""

    def __init__(
        self, cut: Cut, topics: Topics, version_of: Callable[[int], SchemaVersion], lsn: int
    ) -> None:
        self._cut = cut
        self._topics = topics
        self._version_of = version_of
        self._lsn = lsn
        self._manifests = self._manifests_up_to(lsn)
        # The last manifest may go past the position.
        earlier = [
            replace(one, tables=tuple(event for event in one.tables if event.position.commit_lsn < lsn))
            for one in self._manifests
        ]
        _, works = plan(cut._state, earlier, cut._lake.namespace, topics.commits, cut._lake.layouts.mirrors)
        self._works = {work.entry.table: work for work in works if work.entry.live}

    @property
    def tables(self) -> list[TableName]:
        return list(self._works)

    def announced_since(self) -> set[TableName]:
        """The tables that the bridge has found to be altered or incomplete after the position."""
        later = self._topics.manifests(self._manifests[-1].offset + 1)
        return {event.table for manifest in later for event in manifest.tables}

    def _manifests_up_to(self, lsn: int) -> list[Manifest]:
        """The bridge has committed that far, but a broker may show it a moment later."""
        deadline = time.monotonic() + self._topics.timeout_seconds
        manifests: list[Manifest] = []
        start = self._cut._state.next_offset
        while time.monotonic() < deadline:
            for manifest in self._topics.manifests(start):
                manifests.append(manifest)
                start = manifest.offset + 1
                if manifest.end_lsn >= lsn:
                    return manifests
            time.sleep(_POLL_SECONDS)
        raise Unavailable(
            f"{self._topics.commits} does not reach {format_lsn(lsn)}, which the slot has confirmed.",
            "Check that [kafka] names the cluster that the bridge writes to.",
        )

    @contextmanager
    def table(self, name: TableName) -> Iterator[Mirrored]:
        work = self._ready(name)
        epoch, *later = schema_epochs(work, self._version_of)
        if later:
            raise BridgeError(
                "The mirror has yet to apply a change of its key, a type or the table.", _CATCH_UP
            )
        stored = source_rows(self._stored(work.entry), epoch.versions[0], work.entry.mode)
        held = {column.name: column.dataType for column in stored.schema}
        # The Iceberg table may have kept a wider type.
        definition = epoch.definition(MIRROR).widened(
            (field.number, held[f"c{field.number}"]) for field in epoch.versions[0].fields
        )
        rows = stored.selectExpr(
            *(f"{cast(c.slot if c.slot in held else 'NULL', c.type)} AS {c.slot}" for c in definition.all)
        )
        amendments = epoch.amendments
        rows = amendments.amended(rows, definition)
        if not work.ranges:
            yield Mirrored(epoch.versions[-1], definition, digest(rows, definition))
            return
        ids = {version.id for version in epoch.versions} | work.skipped_schema_ids
        ids |= {event.schema_id for event in self._manifests[-1].tables if event.table == name}
        versions = [self._version_of(schema_id) for schema_id in sorted(ids)]
        entry = work.entry
        records = self._topics.read(entry.topic, staging.spans_of(entry, work.ranges, self._topics))
        staged = staging.stage(records, versions).persist()
        try:
            found = staging.summarize(staged, versions, inserts_are_new=False)
            staging.check(found, entry, work.ranges, records, staged)
            changes = staged.where(f"_commit_lsn >= {entry.loaded_lsn} AND _commit_lsn < {self._lsn}")
            yield Mirrored(
                epoch.versions[-1], definition, _apply(rows, changes, versions, definition, found, amendments)
            )
        finally:
            staged.unpersist()

    def _ready(self, name: TableName) -> TableWork:
        """Raises unless the mirror and the topic add up to the whole table at the position."""
        if (work := self._works.get(name)) is None:
            raise OutOfStep("The bridge has not captured it yet.", "`walbridge status` lists the tables.")
        entry, (*before, last) = work.entry, self._manifests
        if entry.topic in last.incomplete:
            raise BridgeError(
                "It is incomplete: a snapshot has yet to fill it.",
                "`walbridge status` says why, and how far the snapshot has got.",
            )
        if entry.snapshot_id is None and not entry.waiting:
            raise BridgeError("It is not in the mirror yet.", _CATCH_UP)
        if entry.waiting:
            table = shlex.quote(str(name))
            raise BridgeError(
                "Its mirror is incomplete: it waits to be filled afresh.",
                f"Run `walbridge snapshot {table}` and the mirror, or `walbridge load {table}`.",
            )
        was_whole = entry.topic not in before[-1].incomplete if before else entry.complete or entry.loaded_lsn
        if not was_whole or any(x.table == name and x.change == "snapshot_done" for x in last.tables):
            raise OutOfStep("A snapshot was filling it at that position.", "Try again.")
        return work

    def _stored(self, entry: TableEntry) -> DataFrame:
        """The table just before the mirror's next batch: the cut, and whatever else has written to it."""
        lake = self._cut._lake
        if (table := lake.find(entry.target)) is None:
            raise BridgeError(f"The Iceberg table {entry.target} is gone.", reload_remedy(entry.table))
        chosen = snapshot = latest(table, filling=entry.filling)[1]
        while snapshot is not None and snapshot.snapshotId() != entry.snapshot_id:
            is_batch = snapshot.summary().containsKey(BATCH)
            earlier = snapshot.summary().get(BASE) or snapshot.parentId()
            snapshot = None if earlier is None else table.snapshot(int(earlier))
            chosen = snapshot if is_batch else chosen
        if snapshot is None:
            raise OutOfStep(
                f"The Iceberg table {entry.target} no longer has the cut: it was rolled back or has expired.",
                reload_remedy(entry.table),
            )
        return as_finished(lake.read(entry.target, chosen.snapshotId()))


def _apply(
    held: DataFrame,
    staged: DataFrame,
    versions: Sequence[SchemaVersion],
    definition: TableDefinition,
    found: staging.ChangeSummary,
    amendments: Amendments,
) -> DataFrame:
    """The digests of the rows after the changes."""
    if "t" in found.operations and (truncates := staging.truncates(staged)):
        held, staged = held.limit(0), staged.where(staging.after(truncates[-1][0]))
    changes = row_ops.project(staged, versions, definition, found, amendments.defaults)
    changes = amendments.surviving(changes, definition)
    if not definition.key:
        return digest(held, definition).unionByName(digest(changes, definition, "IF(op = 'd', -1, 1)"))
    same = row_ops.identity(definition, exact=True)
    if found.has_unchanged:
        needy = changes.where("_missing IS NOT NULL OR op = 'd'")
        earlier = row_ops.as_base(row_ops.among(held, needy, same, exact=True), changes)
        changes = row_ops.fill_unchanged(
            changes.unionByName(earlier), definition, same, moves=found.has_moves
        )
    # Digests first, so that only keys and hashes are shuffled.
    last = digest(row_ops.latest(changes, same), definition, "IF(op = 'd', 0, 1)")
    stored, touched = digest(held, definition), last.select("key")
    # A merge changes every copy of a key, so a row that is there twice stays there twice.
    copies = stored.join(touched, "key", "left_semi").groupBy("key").agg(f.expr("count(*) AS copies"))
    changed = last.where("weight = 1").join(copies, "key", "left")
    changed = changed.withColumn("weight", f.expr("coalesce(copies, 1)")).drop("copies")
    return stored.join(touched, "key", "left_anti").unionByName(changed)
