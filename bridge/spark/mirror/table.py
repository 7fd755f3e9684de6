"""One table's part of a batch: read it, check it, and write the history and the mirror."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.errors import DataError, GapError
from bridge.spark.mirror import staging
from bridge.spark.mirror.branches import MAIN, Draft, has_rows, last_batch, latest
from bridge.spark.mirror.definition import HISTORY, MIRROR, TableDefinition, define
from bridge.spark.mirror.epochs import SchemaEpoch, schema_epochs
from bridge.spark.mirror.layout import arrange
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.mode_table import ModeTable, Stretch, drop_other_modes_columns
from bridge.spark.mirror.modes import source_rows
from bridge.spark.mirror.next_columns import as_finished, define_next
from bridge.spark.mirror.plan import TableWork, reload_remedy
from bridge.spark.mirror.staging import ChangeSummary, after
from bridge.spark.mirror.stored import FILLING, MODE
from bridge.spark.mirror.writes import Changes, TableWriter
from bridge.spark.topics import Position, Topics
from bridge.spark.versions import Field, SchemaVersion


@dataclass
class TableBatch:
    """Applies one batch to one table, and updates `work.entry`. Repeating it after a crash gives the same."""

    ledger: Ledger
    topics: Topics
    work: TableWork
    batch: int
    keeps_history: bool
    version_of: Callable[[int], SchemaVersion]

    def apply(self) -> ChangeSummary:
        entry = self.work.entry
        epochs = schema_epochs(self.work, self.version_of)
        with self._changes(epochs) as changes:
            truncates = staging.truncates(changes.staged) if "t" in changes.found.operations else []
            # A truncate makes everything before it irrelevant to the mirror.
            last = truncates[-1][0] if truncates else None
            resumes = entry.waiting
            # So does a type change for which the bridge reads the table again.
            restart = epochs[-1].start if epochs[-1].is_read_again and not resumes else None
            if restart:
                last = max(last or restart, restart)
            live = self._part(changes, after(last)) if last else changes
            entry.waiting = not (restart or self._can_follow(epochs, live, last))
            if self.keeps_history:
                self._write_history(epochs, changes, truncates, resumes)
            if entry.waiting or not self.keeps_history:
                entry.history = None
            mode = self.ledger.lake.layouts.of(entry.table).mode
            if (entry.mode, mode) == ("current", "current"):
                if not (entry.waiting or self.work.hands_over):
                    replaces = last is not None or len(epochs) > 1 or self.work.takes_over
                    self._write_mirror(epochs[-1], live, replace=replaces)
            # A table that begins to wait keeps the changes that came before.
            elif not entry.waiting or not (resumes or mode == "current"):
                self._write_in_mode(list(self._stretches(epochs, changes, truncates, resumes)), resumes)
            return changes.found

    @contextmanager
    def _changes(self, epochs: list[SchemaEpoch]) -> Iterator[Changes]:
        entry, ranges, inserts_are_new = self.work.entry, self.work.ranges, self.work.inserts_are_new
        ids = {version.id for epoch in epochs for version in epoch.versions} | self.work.skipped_schema_ids
        versions = [self.version_of(schema_id) for schema_id in sorted(ids)]
        if not ranges:
            nothing = self.ledger.lake.spark.range(0).selectExpr(
                "0 AS `partition`", "id AS `offset`", "X'' AS value"
            )
            yield Changes(staging.stage(nothing, versions), versions, ChangeSummary(), inserts_are_new)
            return
        spans = staging.spans_of(entry, ranges, self.topics)
        records = self.topics.read(entry.topic, spans)
        staged = staging.stage(records, versions).persist()
        try:
            found = staging.summarize(staged, versions, inserts_are_new=inserts_are_new)
            staging.check(found, entry, ranges, records, staged)
            if found.commit_lsn >= self.work.end_lsn:
                raise GapError(
                    f"{entry.topic} holds later changes than its manifests list: the topic was made again.",
                    reload_remedy(entry.table),
                )
            entry.offsets |= {number: span.end for number, span in spans.items()}
            changes = Changes(staged, versions, found, inserts_are_new)
            yield self._part(changes, f"_commit_lsn >= {entry.loaded_lsn}") if entry.loaded_lsn else changes
        finally:
            staged.unpersist()

    def _part(self, changes: Changes, condition: str) -> Changes:
        if not changes.found.operations:
            return changes
        part = changes.staged.where(condition)
        return replace(
            changes,
            staged=part,
            found=staging.summarize(part, changes.versions, inserts_are_new=changes.inserts_are_new),
        )

    def _can_follow(self, epochs: list[SchemaEpoch], live: Changes, truncate: Position | None) -> bool:
        """Whether the mirror can go on: no row from an earlier schema epoch is left at the batch's end."""
        entry, epoch = self.work.entry, epochs[-1]
        if entry.waiting and truncate is None:
            return False
        if epoch.start is None or (truncate is not None and truncate > epoch.start):
            return True
        emptied = truncate is not None or not self._had_rows()
        if emptied and not self._part(live, f"NOT {after(epoch.start)}").found.operations:
            return True
        # If the table or its key was replaced, the bridge will send a truncate. After a type change it may not.
        after_truncate = [
            epoch for epoch in epochs if epoch.start and (truncate is None or epoch.start >= truncate)
        ]
        if (columns := after_truncate[0].retyped) and all(epoch.retyped for epoch in after_truncate):
            raise self._retyped(after_truncate[0], *columns, live.staged)
        return False

    def _had_rows(self) -> bool:
        entry = self.work.entry
        if entry.snapshot_id is None:
            return False
        if entry.mode == "current" or self.work.first_schema_id is None:
            return not self.ledger.lake.read(entry.target, entry.snapshot_id).isEmpty()
        return not self._rows_before(self.version_of(self.work.first_schema_id)).isEmpty()

    def _rows_before(self, version: SchemaVersion) -> DataFrame:
        """The source's rows before this batch."""
        entry = self.work.entry
        stored = as_finished(self.ledger.lake.read(entry.target, entry.snapshot_id))
        return source_rows(stored, version, entry.mode)

    def _retyped(self, epoch: SchemaEpoch, old: Field, new: Field, staged: DataFrame) -> DataError:
        entry = self.work.entry
        first = staged.where(f.col("schema_id") == epoch.versions[0].id).select("partition", "offset")
        found = first.orderBy("partition", "offset").take(1)
        topic, (partition, offset) = (
            (entry.topic, found[0]) if found else (self.topics.commits, (0, epoch.announced_at))
        )
        return DataError(
            f"The column {new.name} of {entry.table} changed from {old.declared} to {new.declared}, "
            f"which Iceberg cannot follow: {topic}, partition {partition}, offset {offset}.",
            reload_remedy(entry.table),
        )

    def _write_mirror(self, epoch: SchemaEpoch, changes: Changes, *, replace: bool) -> None:
        """Leaves the batch on the branch that is being filled, which `BatchWriter` publishes."""
        entry, lake = self.work.entry, self.ledger.lake
        table = lake.find(entry.target)
        is_written, base = self._base(table, replace=replace)
        if is_written:
            return
        if table:
            # A crash may have left those of a mode that has since been taken back.
            drop_other_modes_columns(table, MIRROR)
        with self._naming_the_table():
            table, definition = define_next(lake, entry.target, epoch.definition(MIRROR), reset=replace)
        arrange(lake, table, entry.table, definition)
        draft = Draft(entry.target, table, base)
        amendments = epoch.amendments
        if not replace and has_rows(base):
            amendments.delete_removed(lake, draft.name, definition)
            amendments.fill_defaults(lake, draft.name, definition)
        if changes.found.operations or replace:
            writer = TableWriter(lake, draft.name, definition, changes, amendments)
            writer.mirror(replace=replace, empty=not has_rows(base))
        self.ledger.check_writer()
        entry.snapshot_id = draft.become(FILLING, self.batch)
        entry.filling, entry.batch = True, self.batch

    def _write_in_mode(self, stretches: list[Stretch], resumes: bool) -> None:
        """As `_write_mirror`, for a table that keeps its deleted rows or its changes, or has until now."""
        entry, lake = self.work.entry, self.ledger.lake
        is_written, base = self._base(lake.find(entry.target), replace=resumes)
        if is_written:
            return
        table = ModeTable(lake, entry, base, self.batch)
        with self._naming_the_table():
            draft = table.write(stretches)
        self.ledger.check_writer()
        table.fill_with(draft)

    def _base(self, table: Any, *, replace: bool) -> tuple[bool, Any]:
        """Whether an earlier attempt has written this batch, and the snapshot to go on from."""
        entry = self.work.entry
        branch, base = latest(table, filling=entry.filling, batch=self.batch) if table else (MAIN, None)
        written_by = last_batch(table, base)
        if base is not None and written_by == self.batch:
            entry.snapshot_id, entry.filling = base.snapshotId(), branch == FILLING
            entry.batch, entry.mode = self.batch, table.properties().get(MODE) or "current"
            return True, base
        is_lost = entry.snapshot_id is not None and base is None
        if not replace and (is_lost or written_by not in (None, entry.batch)):
            raise GapError(
                f"The Iceberg table {entry.target} is not as the mirror left it: it was dropped or rolled back.",
                reload_remedy(entry.table),
            )
        self.ledger.check_writer()
        return False, base

    def _stretches(
        self,
        epochs: list[SchemaEpoch],
        changes: Changes,
        truncates: list[tuple[Position, int]],
        resumes: bool,
    ) -> Iterator[Stretch]:
        """A table that `resumes` does so at its first truncate."""
        # An announcement has no time of its own.
        batch_time = changes.found.commit_time or time.time_ns() // 1000
        table_id, is_first = epochs[0].versions[0].table_id, True
        for epoch, following in zip(epochs, [*epochs[1:], None], strict=True):
            start, end = epoch.start, following.start if following else None
            if resumes and truncates:
                if end and end < truncates[0][0]:
                    continue
                start = max(start or truncates[0][0], truncates[0][0])
            inside = ([after(start)] if start else []) + ([f"NOT {after(end)}"] if end else [])
            yield Stretch(
                epoch,
                self._part(changes, " AND ".join(inside)) if inside else changes,
                [one for one in truncates if (not start or one[0] > start) and (not end or one[0] <= end)],
                (start, dict(truncates).get(start, batch_time)) if start else None,
                by_name=(resumes and is_first) or epoch.versions[0].table_id != table_id,
            )
            table_id, is_first = epoch.versions[0].table_id, False

    def _write_history(
        self,
        epochs: list[SchemaEpoch],
        changes: Changes,
        truncates: list[tuple[Position, int]],
        resumes: bool,
    ) -> None:
        """Each schema epoch has a history table of its own."""
        entry = self.work.entry
        for epoch, following in zip(epochs, [*epochs[1:], None], strict=True):
            start, end = epoch.start, following.start if following else None
            if resumes:
                if not truncates or (end and end < truncates[0][0]):
                    continue
                start = max(start or truncates[0][0], truncates[0][0])
            if following is None and entry.waiting:
                return
            inside = ([after(start)] if start else []) + ([f"NOT {after(end)}"] if end else [])
            part = self._part(changes, " AND ".join(inside)) if inside else changes
            if start:
                entry.history = None
            if following and entry.history is None and not part.found.operations:
                continue
            own = [
                (at, time) for at, time in truncates if (not start or at > start) and (not end or at <= end)
            ]
            self._extend_history(epoch, part, own, seeded=not start)

    def _extend_history(
        self, epoch: SchemaEpoch, changes: Changes, truncates: list[tuple[Position, int]], *, seeded: bool
    ) -> None:
        entry, lake = self.work.entry, self.ledger.lake
        starts = entry.history is None
        target = entry.history or entry.start_history()
        # Skip a name that is taken by the history table of a batch that a reload abandoned.
        while (
            starts
            and (found := lake.find(target))
            and last_batch(found, found.currentSnapshot()) not in (None, entry.batch, self.batch)
        ):
            target = entry.start_history()
        if seeded and starts and entry.snapshot_id is not None:
            self._seed_history(target, epoch.versions[0])
        table, definition = self._define_history(target, epoch.definition(HISTORY))
        base = table.currentSnapshot()
        if last_batch(table, base) == self.batch:
            entry.history_snapshot_id = base.snapshotId()
            return
        draft = Draft(target, table, base)
        amendments = epoch.amendments
        if has_rows(base):
            amendments.fill_defaults(lake, draft.name, definition)
        if changes.found.operations or amendments.removals:
            TableWriter(lake, draft.name, definition, changes, amendments).history(truncates)
        self.ledger.check_writer()
        entry.history_snapshot_id = draft.become(MAIN, self.batch)

    def _seed_history(self, target: str, version: SchemaVersion) -> None:
        """A history that starts late starts with the rows that the mirror has."""
        entry, lake = self.work.entry, self.ledger.lake
        if (found := lake.find(target)) and has_rows(found.currentSnapshot()):
            return
        rows = self._rows_before(version)
        types = ((field.number, rows.schema[f"c{field.number}"].dataType) for field in version.fields)
        table, definition = self._define_history(target, TableDefinition.of(version, HISTORY).widened(types))
        draft = Draft(target, table, table.currentSnapshot())
        current = definition.to_names(rows.selectExpr("*", "NULL AS _valid_to_lsn", "NULL AS _valid_to"))
        current.writeTo(lake.name(draft.name)).append()
        draft.become(MAIN, entry.batch)

    def _define_history(self, target: str, wanted: TableDefinition) -> tuple[Any, TableDefinition]:
        self.ledger.check_writer()
        with self._naming_the_table():
            return define(self.ledger.lake, target, wanted, reset=False)

    @contextmanager
    def _naming_the_table(self) -> Iterator[None]:
        try:
            yield
        except DataError as error:
            table = self.work.entry.table
            raise DataError(f"{table}: {error.cause}", reload_remedy(table)) from None
