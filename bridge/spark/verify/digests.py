"""Reduces rows to hashes, and finds where two sets of them differ.

The first pass sums the hashes of rows over ranges of the hashed key, which no collation affects.
Only if some sums differ does a second pass read both sides again, and match the rows of those ranges.
"""

from collections.abc import Callable

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as f
from pyspark.sql.types import ArrayType, DataType, MapType

from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.sql import exact_json
from bridge.spark.verify.report import Difference, Outcome
from bridge.tables.schema import TableName

_RANGES = 4096
_SHOWN_CHARACTERS = 80


def digest(rows: DataFrame, definition: TableDefinition, weight: str = "1") -> DataFrame:
    """`rows` has the definition's slots, `_overflow` and `_missing`. A weight of -1 takes a row away."""

    def each(build: Callable[[Column], str], columns: tuple[Column, ...], kind: str) -> str:
        return f"CAST(array({', '.join(map(build, columns))}) AS array<{kind}>)"

    hashed = rows.selectExpr(
        f"{each(_hash, definition.columns, 'bigint')} AS columns",
        f"{each(_text, definition.key or definition.columns, 'string')} AS texts",
        f"{weight} AS weight",
    )
    return hashed.selectExpr(
        "to_json(texts) AS key" if definition.key else "CAST(xxhash64(columns) AS string) AS key",
        f"transform(texts, t -> left(t, {_SHOWN_CHARACTERS})) AS shown",
        "xxhash64(columns) AS hash",
        "columns",
        "weight",
    )


def _hash(column: Column) -> str:
    # A hash skips nulls, also inside an array, and takes -0.0 for 0.0. Text does neither.
    inexact = column.type.typeName() in ("float", "double", "array", "map", "struct")
    value = _as_text(column) if inexact else column.slot
    missing = f"coalesce(array_contains(_missing, {column.number}), false)"
    return f"xxhash64({column.slot} IS NULL, {value}, {missing}, {_overflow(column)})"


def _text(column: Column) -> str:
    return f"coalesce({_overflow(column)}, {_as_text(column)})"


def _overflow(column: Column) -> str:
    return f"try_element_at(_overflow, {column.number})"


def _as_text(column: Column) -> str:
    if column.type.typeName() in ("array", "map", "struct"):
        return exact_json(_ordered(column.slot, column.type))
    return f"hex({column.slot})" if column.type.typeName() == "binary" else f"CAST({column.slot} AS string)"


def _ordered(value: str, kind: DataType) -> str:
    """A map's entries come in any order."""
    if isinstance(kind, MapType):
        return f"array_sort(map_entries({value}))"
    if isinstance(kind, ArrayType) and "map<" in kind.simpleString():
        item = f"{value}_item"
        return f"transform({value}, {item} -> {_ordered(item, kind.elementType)})"
    return value


def compare(
    table: TableName, lsn: int, source: DataFrame, mirror: DataFrame, definition: TableDefinition, limit: int
) -> Outcome:
    """Both frames are digests. The driver gets a sum for each range, and at most `limit` keys."""
    sides = source.withColumn("ours", f.lit(False)).unionByName(mirror.withColumn("ours", f.lit(True)))
    both = sides.withColumn("range", f.pmod(f.xxhash64("key"), f.lit(_RANGES)))
    counts = [
        f.expr("sum(IF(ours, 0, weight)) AS in_source"),
        f.expr("sum(IF(ours, weight, 0)) AS in_mirror"),
    ]
    balance = f.expr("sum(CAST(hash AS decimal(20, 0)) * IF(ours, -weight, weight)) <> 0 AS differs")
    totals = (
        both.groupBy("range")
        .agg(*counts, balance)
        .selectExpr("sum(in_source)", "collect_list(IF(differs OR in_source <> in_mirror, range, NULL))")
    )
    rows, suspects = totals.collect()[0]
    if not suspects:
        return Outcome(table, lsn, rows or 0)

    by_key = (
        both.where(f"range IN ({', '.join(map(str, suspects))})")
        .groupBy("key")
        .agg(
            *counts,
            f.expr("first(shown) AS shown"),
            f.expr("first(IF(ours, NULL, columns), true) AS wanted"),
            f.expr("first(IF(ours, columns, NULL), true) AS held"),
        )
    )
    # The mirror ignores the delete of a row that it never had.
    surplus = "greatest(in_mirror, 0) - in_source"
    differing = by_key.selectExpr(
        f"CASE WHEN {surplus} > 0 THEN 'extra' WHEN {surplus} < 0 THEN 'missing' "
        "WHEN in_source > 0 AND wanted <> held THEN 'altered' END AS kind",
        f"greatest(abs({surplus}), 1) AS copies",
        "shown",
        "zip_with(wanted, held, (a, b) -> a <> b) AS differs",
    ).where("kind IS NOT NULL")
    differing.persist()
    try:
        found = dict(map(tuple, differing.groupBy("kind").sum("copies").collect()))
        # The shorter first, so that numbers sort as numbers.
        first = differing.orderBy("kind", f.length(f.get("shown", 0)), "shown").take(limit)
    finally:
        differing.unpersist()
    return Outcome(table, lsn, rows or 0, found, tuple(_difference(row, definition) for row in first))


def _difference(row: Row, definition: TableDefinition) -> Difference:
    names = (column.source_name for column in definition.key or definition.columns)
    pairs = zip(definition.columns, row.differs, strict=True) if row.kind == "altered" else iter(())
    columns = tuple(column.source_name for column, differs in pairs if differs)
    return Difference(row.kind, dict(zip(names, row.shown, strict=True)), columns, row.copies)
