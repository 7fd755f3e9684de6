"""Commits one table's changes to Iceberg as a single snapshot, by the cheapest way that is right."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.spark.mirror import rows as row_ops
from bridge.spark.mirror.amendments import Amendments, within
from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.staging import ChangeSummary
from bridge.spark.sql import cast, quoted, text
from bridge.spark.topics import Position
from bridge.spark.versions import SchemaVersion


@dataclass(frozen=True)
class Changes:
    """One table's decoded records in a batch, with their schemas and their summary."""

    staged: DataFrame
    versions: Sequence[SchemaVersion]
    found: ChangeSummary
    # No inserted key is in the mirror already.
    inserts_are_new: bool


@dataclass(frozen=True)
class TableWriter:
    """Writes changes to a mirror or history table by an append, an overwrite or a merge."""

    lake: Lake
    target: str
    definition: TableDefinition
    changes: Changes
    amendments: Amendments

    @property
    def _exact(self) -> bool:
        return self.changes.found.has_overflow

    @property
    def _same(self) -> list[str]:
        return row_ops.identity(self.definition, exact=self._exact)

    @property
    def _only_adds(self) -> bool:
        operations = self.changes.found.operations - {"t"}
        if self.definition.key:
            return operations <= {"c"} and self.changes.inserts_are_new
        return operations <= {"c", "r"}

    def mirror(self, *, replace: bool, empty: bool) -> None:
        """`replace` discards the table's rows; `empty` says that it has none."""
        rows = self.amendments.surviving(self._project(), self.definition)
        fresh = replace or empty
        if self._only_adds:
            self._write(rows, replace)
        elif not self.definition.key:
            held = rows if fresh else self._with_held(rows, rows.where("op = 'd'"))
            spans = row_ops.lifetimes(held, self.definition, self._same)
            alive = "_valid_to_lsn IS NULL"
            if fresh:
                self._write(spans.where(alive), replace)
            else:
                self._merge_by_position(spans.where(f"(op = 'b') <> ({alive})"), "DELETE")
        else:
            if self.changes.found.has_unchanged:
                needy = rows.where("_missing IS NOT NULL OR op = 'd'")
                rows = self._fill(rows if fresh else self._with_held(rows, needy))
            last = row_ops.latest(rows, self._same)
            if fresh:
                self._write(last.where("op <> 'd'"), replace)
            else:
                self._merge_by_key(last)

    def history(self, truncates: Sequence[tuple[Position, int]]) -> None:
        rows = self._project()
        purges = self._purges(truncates)
        if self._only_adds and not purges:
            self._write(rows.selectExpr("*", "NULL AS _valid_to_lsn", "NULL AS _valid_to"), replace=False)
            return
        held = self._held_that_may_end(rows, bool(truncates))
        spans = self._ended(self._lifetimes(rows, held, purges), purges)
        # Leave out versions that their own transaction replaced: no other transaction saw them.
        visible = "IF(op = 'b', _valid_to_lsn IS NOT NULL, NOT _valid_to_lsn <=> _commit_lsn)"
        self._merge_by_position(
            spans.where(visible),
            "UPDATE SET _valid_to_lsn = s._valid_to_lsn, _valid_to = s._valid_to",
            pruned=not purges,
        )

    def _lifetimes(self, changes: DataFrame, held: DataFrame, purges: str | None) -> DataFrame:
        """The versions of rows, each with the change that ended it, if one did."""
        if purges:
            earlier = "p.lsn < _commit_lsn OR p.lsn = _commit_lsn AND p.order < _total_order"
            changes = changes.withColumn("_generation", f.expr(f"size(filter({purges}, p -> {earlier}))"))
        rows = changes.unionByName(row_ops.as_base(held, changes))
        if self.changes.found.has_unchanged:
            rows = self._fill(rows)
        return row_ops.lifetimes(rows, self.definition, self._same)

    def _ended(self, spans: DataFrame, purges: str | None) -> DataFrame:
        """Ends each version that no change ended at the next purge, if there is one."""
        if not purges:
            return spans
        next_purge = f"get({purges}, _generation)"
        return spans.withColumns(
            {
                "_valid_to_lsn": f.expr(f"coalesce(_valid_to_lsn, {next_purge}.lsn)"),
                "_valid_to": f.expr(f"coalesce(_valid_to, timestamp_micros({next_purge}.time))"),
            }
        )

    def _purges(self, truncates: Sequence[tuple[Position, int]]) -> str | None:
        """The SQL for an array of the truncates and removals that take a row away, in order."""
        purges = [(position, time, "true") for position, time in truncates]
        for removal in self.amendments.removals:
            purges.append((removal.position, removal.commit_time, within(removal, self.definition)))
        listed = [
            f"named_struct('lsn', {lsn}L, 'order', {order}L, 'time', {time}L, 'applies', {applies})"
            for (lsn, order), time, applies in sorted(purges)
        ]
        return f"filter(array({', '.join(listed)}), p -> p.applies)" if purges else None

    def _held_that_may_end(self, changes: DataFrame, truncated: bool) -> DataFrame:
        if truncated or not self.amendments.removals:
            return self._held_rows(None if truncated else changes)
        removed = self.amendments.removed(self.definition)
        changed = self._held_rows(changes).where(f"NOT coalesce({removed}, false)")
        return self._held_rows(None).where(removed).unionByName(changed)

    def _project(self) -> DataFrame:
        changes, defaults = self.changes, self.amendments.defaults
        return row_ops.project(changes.staged, changes.versions, self.definition, changes.found, defaults)

    def _fill(self, rows: DataFrame) -> DataFrame:
        return row_ops.fill_unchanged(rows, self.definition, self._same, moves=self.changes.found.has_moves)

    def _with_held(self, rows: DataFrame, about: DataFrame) -> DataFrame:
        return rows.unionByName(row_ops.as_base(self._held_rows(about), rows))

    def _held_rows(self, about: DataFrame | None) -> DataFrame:
        """The table's present rows: those that `about` has changes for, or else all."""
        stored = self.lake.read(self.target).alias("t")
        conditions = self._present() + ([] if about is None else self._within_bounds())
        held = self.definition.to_slots(stored.where(" AND ".join(["true", *conditions])))
        if about is not None:
            held = row_ops.among(held, about, self._same, exact=self._exact)
        return held

    def _present(self) -> list[str]:
        is_history = any(column.slot == "_valid_to_lsn" for column in self.definition.metadata)
        return ["t._valid_to_lsn IS NULL"] if is_history else []

    def _within_bounds(self) -> list[str]:
        """Lets Iceberg skip the files, and Parquet the row groups, that no changed key can be in."""
        conditions = []
        for column in self.definition.key:
            if bounds := self.changes.found.bounds.get(column.number):
                low, high = (cast(text(edge), column.type) for edge in bounds)
                inside = f"{_held(column)} >= {low} AND {_held(column)} <= {high}"
                conditions.append(f"({inside} OR {_held(column)} IS NULL)" if self._exact else inside)
        return conditions

    def _write(self, rows: DataFrame, replace: bool) -> None:
        writer = self.definition.to_names(rows).writeTo(self.lake.name(self.target))
        if replace:
            writer.overwrite(f.lit(True))
        else:
            writer.append()

    def _merge_by_key(self, last: DataFrame) -> None:
        held = row_ops.identity(self.definition, exact=self._exact, name=_held)
        new = row_ops.identity(self.definition, exact=self._exact, name=lambda column: f"s.{column.slot}")
        # Null-safe equality would cost the changes a second shuffle.
        equal = "<=>" if self._exact else "="
        same = [f"{left} {equal} {right}" for left, right in zip(held, new, strict=True)]
        values = ", ".join(f"{_held(column)} = s.{column.slot}" for column in self.definition.all)
        matched = f"WHEN MATCHED AND s.op = 'd' THEN DELETE WHEN MATCHED THEN UPDATE SET {values}"
        self._merge(last, same + self._within_bounds(), matched)

    def _merge_by_position(self, spans: DataFrame, action: str, *, pruned: bool = True) -> None:
        """The position of the change that wrote a row is the only identity that every row has."""
        position = [c for c in self.definition.metadata if c.slot in ("_commit_lsn", "_total_order")]
        same = ["s.op = 'b'", *(f"{_held(column)} = s.{column.slot}" for column in position)]
        bounds = self._within_bounds() if pruned else []
        self._merge(spans, same + self._present() + bounds, f"WHEN MATCHED THEN {action}")

    def _merge(self, source: DataFrame, conditions: list[str], matched: str) -> None:
        spark = self.lake.spark
        view = f"walbridge_{uuid.uuid4().hex}"
        names = ", ".join(quoted(column.name) for column in self.definition.all)
        values = ", ".join(f"s.{column.slot}" for column in self.definition.all)
        if self.lake.copies_on_write:
            # Such a merge runs its source twice, and Spark 4.1 cannot plan it if that reads a table through a view.
            source = source.localCheckpoint()
        source.createTempView(view)
        try:
            spark.sql(
                f"MERGE INTO {self.lake.name(self.target)} t USING {view} s ON {' AND '.join(conditions)} "
                f"{matched} WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT ({names}) VALUES ({values})"
            )
        finally:
            spark.catalog.dropTempView(view)
            if self.lake.copies_on_write:
                source._jdf.logicalPlan().rdd().unpersist(False)


def _held(column: Column) -> str:
    return f"t.{quoted(column.name)}"
