"""Applies what the bridge announced in place of a snapshot: new columns' defaults, and removed partitions.

Rows that a table holds are amended in the batch's draft, before its changes are written there.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import DateType, TimestampNTZType, TimestampType

from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.staging import after
from bridge.spark.sql import any_of, cast, quoted, text
from bridge.spark.topics import Removal
from bridge.tables.bounds import Interval, OneOf


def _slot(column: Column) -> str:
    return column.slot


@dataclass(frozen=True)
class Amendments:
    """What one batch announces for one schema epoch of a table."""

    # By column number, the SQL for the value that earlier rows have in a column that the batch adds.
    defaults: Mapping[int, str] = field(default_factory=dict)
    removals: Sequence[Removal] = ()

    def removed(self, definition: TableDefinition, name: Callable[[Column], str] = _slot) -> str:
        """A condition that holds for the rows of any removed partition. It may be null for the others."""
        return any_of([within(removal, definition, name) for removal in self.removals])

    def surviving(self, changes: DataFrame, definition: TableDefinition) -> DataFrame:
        """Leaves out the changes to a partition that came before its removal.

        The bridge announces bounds only on key columns, or in a table without a key, so every image has them.
        """
        if not self.removals:
            return changes
        undone = [f"NOT {after(one.position)} AND {within(one, definition)}" for one in self.removals]
        return changes.where(f"NOT coalesce({any_of(undone)}, false)")

    def amended(self, held: DataFrame, definition: TableDefinition) -> DataFrame:
        """Rows from before the batch, in slots, as the amendments leave them."""
        filled = held.withColumns(self._values(definition))
        return filled.where(f"NOT coalesce({self.removed(definition)}, false)")

    def fill_defaults(self, lake: Lake, target: str, definition: TableDefinition) -> None:
        if not any(column.number in self.defaults for column in definition.columns):
            return
        rows = definition.to_slots(lake.read(target)).withColumns(self._values(definition))
        definition.to_names(rows).writeTo(lake.name(target)).overwrite(f.lit(True))

    def delete_removed(self, lake: Lake, target: str, definition: TableDefinition) -> None:
        if self.removals:
            removed = self.removed(definition, lambda column: quoted(column.name))
            lake.spark.sql(f"DELETE FROM {lake.name(target)} WHERE {removed}")

    def _values(self, definition: TableDefinition) -> dict[str, SparkColumn]:
        return {
            column.slot: f.expr(cast(self.defaults[column.number], column.type))
            for column in definition.columns
            if column.number in self.defaults
        }


def within(removal: Removal, definition: TableDefinition, name: Callable[[Column], str] = _slot) -> str:
    """A condition that holds for the rows of the removed partitions. It may be null for the others."""
    columns = {column.number: column for column in definition.columns}

    def meets(condition: Interval | OneOf) -> str:
        column = columns[condition.column]
        if isinstance(condition, Interval):
            return _in_interval(condition, column, name(column))
        return _in_list(condition, column, name(column))

    return any_of([" AND ".join(map(meets, part.conditions)) for part in removal.partitions])


def _overflow(column: Column) -> str | None:
    """A date or time that its column cannot hold is null there, and has its text here."""
    can_overflow = isinstance(column.type, DateType | TimestampType | TimestampNTZType)
    return f"try_element_at(_overflow, {column.number})" if can_overflow else None


def _in_list(condition: OneOf, column: Column, value: str) -> str:
    listed = [cast(text(one), column.type) for one in condition.values if one is not None]
    choices = [f"{value} IN ({', '.join(listed)})"] if listed else []
    if None in condition.values:
        overflow = _overflow(column)
        choices.append(f"{value} IS NULL" + (f" AND {overflow} IS NULL" if overflow else ""))
    return any_of(choices)


def _in_interval(condition: Interval, column: Column, value: str) -> str:
    edges = ((">=", condition.low), ("<", condition.high))
    limits = [f"{value} {sign} {cast(text(edge), column.type)}" for sign, edge in edges if edge is not None]
    choices = [" AND ".join(limits) or f"{value} IS NOT NULL"]
    if overflow := _overflow(column):
        # Bounds lie within the years 1 to 9999, and such a value lies before or after all of them.
        early = f"({overflow} = '-infinity' OR endswith({overflow}, 'BC'))"
        choices += [early] * (condition.low is None) + [f"NOT {early}"] * (condition.high is None)
    return any_of(choices)
