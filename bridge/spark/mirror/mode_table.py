"""Writes a table that is in the mode `soft_delete` or `log`, or that enters or leaves one.

Such a table must keep its rows where another is emptied and read again. So at a change of mode, key or type,
all of them are carried into the new columns and written afresh. Any other batch writes only its changes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.spark.mirror import modes, next_columns
from bridge.spark.mirror.branches import Draft
from bridge.spark.mirror.definition import MIRROR, Column, TableDefinition
from bridge.spark.mirror.dropping import drop_columns
from bridge.spark.mirror.epochs import SchemaEpoch
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.layout import arrange
from bridge.spark.mirror.modes import METADATA, Truncate
from bridge.spark.mirror.state import TableEntry
from bridge.spark.mirror.stored import FILLING, KEPT_MODE, MODE, NEXT
from bridge.spark.mirror.writes import Changes
from bridge.spark.sql import cast
from bridge.spark.topics import Position
from bridge.spark.versions import SchemaVersion, wider

_OF_MODES = {column.name for columns in METADATA.values() for column in columns if column not in MIRROR}


@dataclass(frozen=True)
class Stretch:
    """A batch's changes in one schema epoch."""

    epoch: SchemaEpoch
    changes: Changes
    truncates: Sequence[Truncate]
    # Where the rows from before it end, unless they go on.
    start: Truncate | None
    # The earlier rows may be another table's, so that only names say which column is which.
    by_name: bool


@dataclass
class ModeTable:
    """One write to the table whose last snapshot is `base`."""

    lake: Lake
    entry: TableEntry
    base: Any
    batch: int

    def __post_init__(self) -> None:
        self.mode = self.lake.layouts.of(self.entry.table).mode
        # A table that becomes `current` is worked out with its deleted rows, which are then left out.
        self._working = "log" if self.mode == "log" else "soft_delete"
        self._loses_data = self.entry.mode not in ("current", self.mode)

    def write(self, stretches: Sequence[Stretch]) -> Draft:
        first, *later = stretches
        goes_on = not (later or first.start)
        if goes_on and self.entry.mode == self.mode and not first.epoch.amendments.defaults:
            draft, definition = self._draft(first.epoch.definition(METADATA[self.mode]), reset=False)
            if first.changes.found.operations or first.epoch.removals:
                self._writer(draft.name, definition, first).write()
            return draft
        rows, definition = self._held(first.epoch.versions[0], is_current=first.start is None)
        for stretch in stretches:
            if stretch.start:
                rows = modes.emptied(rows, self._working, stretch.start, self.batch)
            wanted = stretch.epoch.definition(METADATA[self._working])
            rows, definition = self._carried(rows, definition, wanted, by_name=stretch.by_name)
            rows = self._writer("", definition, stretch).applied_to(_with_defaults(rows, definition, stretch))
        return self._overwrite(rows, definition, stretches[-1].epoch.versions[-1], reset=not goes_on)

    def load(self, version: SchemaVersion, loaded: DataFrame, lsn: int, time: int) -> Draft:
        """As a truncate at `lsn`, and a snapshot that read the rows `loaded` there."""
        rows, held = self._held(version, is_current=False)
        # An earlier load at the same position read the same rows.
        rows = rows.where(f"_commit_lsn <> {lsn}")
        rows = modes.emptied(rows, self._working, (Position(lsn, -1), time), self.batch)
        wanted = TableDefinition.of(version, METADATA[self._working])
        rows, definition = self._carried(rows, held, wanted, by_name=True)
        loaded = loaded.selectExpr(
            *(f"{cast(c.slot, c.type)} AS {c.slot}" for c in (*definition.columns, *MIRROR))
        )
        loaded = modes.as_read(loaded, self._working, self.batch)
        return self._overwrite(
            modes.with_loaded(rows, loaded, definition, self._working), definition, version, reset=True
        )

    def fill_with(self, draft: Draft) -> None:
        """Makes the draft the branch that is being filled."""
        entry = self.entry
        entry.snapshot_id = draft.become(
            FILLING,
            self.batch,
            lambda transaction: transaction.updateProperties().set(MODE, self.mode).commit(),
        )
        entry.filling, entry.batch, entry.mode = True, self.batch, self.mode

    def _writer(
        self, target: str, definition: TableDefinition, stretch: Stretch
    ) -> modes.LogWriter | modes.SoftDeleteWriter:
        kind = modes.LogWriter if self.mode == "log" else modes.SoftDeleteWriter
        amendments = stretch.epoch.amendments
        return kind(self.lake, target, definition, stretch.changes, amendments, stretch.truncates, self.batch)

    def _held(self, version: SchemaVersion, *, is_current: bool) -> tuple[DataFrame, TableDefinition]:
        """The table's rows in the working mode. `is_current` says that `version` describes them."""
        before, metadata = self.entry.mode, METADATA[self._working]
        # A log cannot be replayed without its key.
        if self.base is None or (before == "log" != self._working and not is_current):
            definition = TableDefinition.of(version, metadata)
            return modes.no_rows(self.lake.spark, definition), definition
        stored = next_columns.as_finished(self.lake.read(self.entry.target, self.base.snapshotId()))
        columns = _source_columns(stored)
        key = tuple(columns[field.number] for field in version.key) if is_current else ()
        definition = TableDefinition(tuple(columns.values()), key, METADATA[before])
        rows = definition.to_slots(stored)
        if before != self._working:
            rows = modes.as_read(modes.present_rows(rows, definition), self._working, self.entry.batch)
        return rows, replace(definition, metadata=metadata)

    def _carried(
        self, rows: DataFrame, held: TableDefinition, wanted: TableDefinition, *, by_name: bool
    ) -> tuple[DataFrame, TableDefinition]:
        pairs = modes.counterparts(held, wanted, by_name=by_name)
        self._loses_data |= by_name and self.entry.mode != "current" and len(pairs) < len(held.columns)
        wanted = wanted.widened(
            (now.number, was.type) for was, now in pairs.items() if wider(was.type, now.type)
        )
        return modes.carried(rows, modes.counterparts(held, wanted, by_name=by_name), wanted), wanted

    def _overwrite(
        self, rows: DataFrame, working: TableDefinition, version: SchemaVersion, *, reset: bool
    ) -> Draft:
        if self.mode == "current":
            rows = modes.present_rows(rows, working)
        types = ((column.number, column.type) for column in working.columns)
        draft, definition = self._draft(
            TableDefinition.of(version, METADATA[self.mode]).widened(types), reset=reset
        )
        definition.to_names(rows).writeTo(self.lake.name(draft.name)).overwrite(f.lit(True))
        return draft

    def _draft(self, wanted: TableDefinition, *, reset: bool) -> tuple[Draft, TableDefinition]:
        lake, target = self.lake, self.entry.target
        if table := lake.find(target):
            tag = f"{KEPT_MODE}{self.entry.mode}-{self.entry.batch}"
            if self._loses_data and self.base is not None and not table.refs().containsKey(tag):
                table.manageSnapshots().createTag(tag, self.base.snapshotId()).commit()
            drop_other_modes_columns(table, wanted.metadata)
        # Without a key, the table loses its identifier fields: here a key may be null, or be there twice.
        table, definition = next_columns.define_next(lake, target, replace(wanted, key=()), reset=reset)
        columns = {column.number: column for column in definition.columns}
        definition = replace(
            definition,
            key=tuple(columns[column.number] for column in wanted.key),
            metadata=_add_metadata_columns(lake, table, definition),
        )
        arrange(lake, table, self.entry.table, definition)
        return Draft(target, table, self.base), definition


def _source_columns(stored: DataFrame) -> dict[int, Column]:
    """By number, as their comments give it. Of two with one number, the first is retired."""
    columns = {}
    for field in stored.schema:
        if found := re.match(r"column (\d+):", field.metadata.get("comment", "")):
            number = int(found[1])
            columns[number] = Column(f"c{number}", field.name, field.dataType, number)
    return columns


def _with_defaults(rows: DataFrame, definition: TableDefinition, stretch: Stretch) -> DataFrame:
    defaults = stretch.epoch.amendments.defaults
    is_row = "op <> 't'" if "op" in rows.columns else "true"
    return rows.withColumns(
        {
            column.slot: f.expr(f"IF({is_row}, {cast(defaults[column.number], column.type)}, NULL)")
            for column in definition.columns
            if column.number in defaults
        }
    )


def drop_other_modes_columns(table: Any, metadata: Sequence[Column]) -> None:
    """While main has rows, they are only retired: without them, its deleted rows would seem to be the source's."""
    schema, unwanted = table.schema(), _OF_MODES - {column.name for column in metadata}
    fields = [schema.findField(name) for name in unwanted if schema.findField(name) is not None]
    fields += filter(None, [schema.findField(field.name() + NEXT) for field in fields])
    # The source's columns have comments.
    leaving = {field.fieldId(): field.name() for field in fields if field.doc() is None}
    if not leaving:
        return
    if table.currentSnapshot() is not None:
        next_columns.retire_fields(table, list(leaving))
        return
    transaction = table.newTransaction()
    drop_columns(transaction, list(leaving.values()))
    transaction.commitTransaction()


def _add_metadata_columns(lake: Lake, table: Any, definition: TableDefinition) -> tuple[Column, ...]:
    """Returns them under the names that they have until the branch is published."""
    metadata = tuple(
        replace(column, name=column.name + NEXT * (column.name in definition.retired))
        for column in definition.metadata
    )
    schema = table.schema()
    if lacking := [column for column in metadata if schema.findField(column.name) is None]:
        update = table.updateSchema()
        for column in lacking:
            update.addColumn(None, column.name, lake.iceberg_type(column.type))
        update.commit()
    return metadata
