"""Commits one table's changes to Iceberg as a single snapshot, by the cheapest way that is right."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.spark.mirror import rows as row_ops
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
        rows = self._project()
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
        listed = ", ".join(f"struct({lsn}L, {order}L)" for (lsn, order), _ in truncates)
        earlier = "t.col1 < _commit_lsn OR t.col1 = _commit_lsn AND t.col2 < _total_order"
        generation = f"size(filter(array({listed}), t -> {earlier}))" if truncates else "0"
        rows = self._project(generation)
        if self._only_adds and not truncates:
            self._write(rows.selectExpr("*", "NULL AS _valid_to_lsn", "NULL AS _valid_to"), replace=False)
            return
        rows = self._with_held(rows, None if truncates else rows)
        if self.changes.found.has_unchanged:
            rows = self._fill(rows)
        spans = row_ops.lifetimes(rows, self.definition, self._same)
        if truncates:
            lsns = f.lit([position.commit_lsn for position, _ in truncates])
            times = f.lit([micros for _, micros in truncates])
            spans = spans.withColumns(
                {
                    "_valid_to_lsn": f.coalesce("_valid_to_lsn", f.get(lsns, "_generation")),
                    "_valid_to": f.coalesce("_valid_to", f.timestamp_micros(f.get(times, "_generation"))),
                }
            )
        # Leave out versions that their own transaction replaced: no other transaction saw them.
        visible = "IF(op = 'b', _valid_to_lsn IS NOT NULL, NOT _valid_to_lsn <=> _commit_lsn)"
        self._merge_by_position(
            spans.where(visible),
            "UPDATE SET _valid_to_lsn = s._valid_to_lsn, _valid_to = s._valid_to",
            pruned=not truncates,
        )

    def _project(self, generation: str = "0") -> DataFrame:
        changes = self.changes
        return row_ops.project(changes.staged, changes.versions, self.definition, changes.found, generation)

    def _fill(self, rows: DataFrame) -> DataFrame:
        return row_ops.fill_unchanged(rows, self.definition, self._same, moves=self.changes.found.has_moves)

    def _with_held(self, rows: DataFrame, about: DataFrame | None) -> DataFrame:
        """Adds the table's present rows: those that `about` has changes for, or else all."""
        stored = self.lake.read(self.target).alias("t")
        conditions = self._present() + ([] if about is None else self._within_bounds())
        held = self.definition.to_slots(stored.where(" AND ".join(["true", *conditions])))
        if about is not None:
            held = row_ops.among(held, about, self._same, exact=self._exact)
        return rows.unionByName(row_ops.as_base(held, rows))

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
        source.createTempView(view)
        try:
            spark.sql(
                f"MERGE INTO {self.lake.name(self.target)} t USING {view} s ON {' AND '.join(conditions)} "
                f"{matched} WHEN NOT MATCHED AND s.op <> 'd' THEN INSERT ({names}) VALUES ({values})"
            )
        finally:
            spark.catalog.dropTempView(view)


def _held(column: Column) -> str:
    return f"t.{quoted(column.name)}"
