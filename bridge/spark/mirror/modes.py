"""The rows of a table that keeps more than the source has: its deleted rows (`soft_delete`), or each change (`log`).

Frames here are in slots. A soft-deleted row has the slots in which a history says when a version ended.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import BinaryType

from bridge.spark.mirror import rows as row_ops
from bridge.spark.mirror.definition import LOG, MIRROR, SOFT_DELETE, Column, TableDefinition
from bridge.spark.mirror.staging import after
from bridge.spark.mirror.writes import TableWriter
from bridge.spark.sql import any_of, case, cast
from bridge.spark.topics import Position
from bridge.spark.versions import SchemaVersion, wider

METADATA = {"current": MIRROR, "soft_delete": SOFT_DELETE, "log": LOG}
# A position, and its commit time in microseconds.
Truncate = tuple[Position, int]

_ALIVE = "_valid_to_lsn IS NULL"


def source_rows(stored: DataFrame, version: SchemaVersion, mode: str) -> DataFrame:
    """The rows that the source has, going by an Iceberg table in that mode."""
    definition = TableDefinition.of(version, METADATA[mode])
    return present_rows(definition.to_slots(stored), definition)


def present_rows(rows: DataFrame, definition: TableDefinition) -> DataFrame:
    """What the mode `current` would hold in place of `rows`."""
    if definition.metadata == MIRROR:
        return rows
    is_log = any(column.slot == "op" for column in definition.metadata)
    present = _replayed(rows, definition) if is_log else rows.where(_ALIVE)
    return present.select(*(column.slot for column in (*definition.columns, *MIRROR)))


def _replayed(log: DataFrame, definition: TableDefinition) -> DataFrame:
    # The batch comes first, because LSNs start again when the source is rebuilt.
    [(last,)] = log.where("op = 't'").selectExpr("max(struct(_batch, _commit_lsn, _total_order))").collect()
    if last:
        batch, *position = last
        log = log.where(f"_batch > {batch} OR _batch = {batch} AND {after(Position(*position))}")
    changes, same = log.withColumn("_generation", f.lit(0)), row_ops.identity(definition, exact=True)
    if not definition.key:
        return row_ops.lifetimes(changes, definition, same).where(_ALIVE)
    return row_ops.latest(row_ops.fill_unchanged(changes, definition, same, moves=True), same).where(
        "op <> 'd'"
    )


def as_read(present: DataFrame, mode: str, batch: int) -> DataFrame:
    """The source's rows as a table in that mode holds them when a snapshot has just read them."""
    if mode == "log":
        return present.selectExpr("*", "'r' AS op", f"{batch}L AS _batch")
    return present.selectExpr(
        "*", "CAST(NULL AS bigint) AS _valid_to_lsn", "CAST(NULL AS timestamp) AS _valid_to"
    )


def emptied(rows: DataFrame, mode: str, truncate: Truncate, batch: int) -> DataFrame:
    """The table's rows after a truncate."""
    if mode == "log":
        return rows.unionByName(_truncate_rows(rows, [truncate], batch))
    (lsn, _), time = truncate
    ends = {"_valid_to_lsn": f"{lsn}L", "_valid_to": f"timestamp_micros({time}L)"}
    return rows.withColumns({slot: f.expr(f"coalesce({slot}, {end})") for slot, end in ends.items()})


def _truncate_rows(like: DataFrame, truncates: Sequence[Truncate], batch: int) -> DataFrame:
    listed = ", ".join(
        f"named_struct('lsn', {lsn}L, 'place', {order}L, 'time', {time}L)" for (lsn, order), time in truncates
    )
    values = {
        "op": "'t'",
        "_batch": f"{batch}L",
        "_commit_lsn": "lsn",
        "_total_order": "place",
        "_commit_time": "timestamp_micros(time)",
    }
    rows = like.sparkSession.range(1, numPartitions=1).selectExpr(f"inline(array({listed}))")
    return rows.selectExpr(
        *(f"{cast(values.get(x.name, 'NULL'), x.dataType)} AS {x.name}" for x in like.schema)
    )


def with_loaded(held: DataFrame, loaded: DataFrame, definition: TableDefinition, mode: str) -> DataFrame:
    """An emptied table's rows, and those that a load has read."""
    if mode == "log":
        return held.unionByName(loaded)
    both = held.withColumn("op", f.lit("b")).unionByName(loaded.withColumn("op", f.lit("r")))
    return _marking_replaced(both, definition).where("NOT _replaced")


def _marking_replaced(versions: DataFrame, definition: TableDefinition) -> DataFrame:
    """Adds `_replaced`, which says that the batch has a later version under the same key."""
    if not definition.key:
        return versions.withColumn("_replaced", f.lit(False))
    own = "IF(op = 'b', NULL, struct(_commit_lsn, _total_order))"
    newest = f"max({own}) OVER (PARTITION BY {', '.join(row_ops.identity(definition, exact=True))})"
    return versions.withColumn("_replaced", f.expr(f"NOT {own} <=> {newest}"))


def counterparts(old: TableDefinition, new: TableDefinition, *, by_name: bool) -> dict[Column, Column]:
    """For the old columns that go on, the new ones. Numbers mean nothing across two tables."""
    now = {column.name if by_name else column.number: column for column in new.columns}
    return {was: now[key] for was in old.columns if (key := was.name if by_name else was.number) in now}


def carried(rows: DataFrame, pairs: dict[Column, Column], new: TableDefinition) -> DataFrame:
    """Earlier rows in new columns. A value that its column can no longer hold goes to `_overflow`, as text."""
    fitting = {now.number: was.slot for was, now in pairs.items() if wider(was.type, now.type) == now.type}
    numbers = {was.number: str(now.number) for was, now in pairs.items()}
    texts = [
        f"named_struct('n', {now.number}, 'text', {_as_text(was)})"
        for was, now in pairs.items()
        if now.number not in fitting
    ]
    renumbered = f"named_struct('n', CAST({case('e.key', numbers)} AS int), 'text', e.value)"
    earlier = f"coalesce(transform(map_entries(_overflow), e -> {renumbered}), array())"
    entries = f"concat({earlier}, array({', '.join(texts)}))"
    entries = f"filter({entries}, e -> e.n IS NOT NULL AND e.text IS NOT NULL)"
    missing = f"array_compact(transform(_missing, n -> CAST({case('n', numbers)} AS int)))"
    metadata = {
        "_overflow": f"map_from_entries({row_ops.or_null(entries)})",
        "_missing": row_ops.or_null(missing),
    }
    return rows.selectExpr(
        *(f"{cast(fitting.get(c.number, 'NULL'), c.type)} AS {c.slot}" for c in new.columns),
        *(f"{metadata.get(c.slot, c.slot)} AS {c.slot}" for c in new.metadata),
    )


def _as_text(column: Column) -> str:
    if isinstance(column.type, BinaryType):
        return f"concat(chr(92), 'x', lower(hex({column.slot})))"
    return f"CAST({column.slot} AS string)"


def no_rows(spark: SparkSession, definition: TableDefinition) -> DataFrame:
    return spark.range(0).selectExpr(*(f"{cast('NULL', c.type)} AS {c.slot}" for c in definition.all))


@dataclass(frozen=True)
class LogWriter(TableWriter):
    """Adds a row for each change, for each truncate, and for each row that left with its partition."""

    truncates: Sequence[Truncate]
    batch: int

    def write(self) -> None:
        self._write(self._added(self._held_rows(None)), replace=False)

    def applied_to(self, held: DataFrame) -> DataFrame:
        return held.unionByName(self._added(held))

    def _added(self, held: DataFrame) -> DataFrame:
        changes = rows = self._project()
        if self.amendments.removals:
            rows = rows.unionByName(self._removed(changes, held))
        rows = rows.drop("_generation").withColumn("_batch", f.expr(f"{self.batch}L"))
        return rows.unionByName(_truncate_rows(rows, self.truncates, self.batch)) if self.truncates else rows

    def _removed(self, changes: DataFrame, held: DataFrame) -> DataFrame:
        inside = present_rows(held, self.definition).where(self.amendments.removed(self.definition))
        purges = self._purges(self.truncates)
        last = self._lifetimes(changes, inside, purges).where(_ALIVE)
        by_removal = any_of(
            [f"p.lsn = {one.position[0]} AND p.order = {one.position[1]}" for one in self.amendments.removals]
        )
        delete = {
            "op": "'d'",
            "_commit_lsn": "p.lsn",
            # Of two changes at one position the delete is the first, so this lies between them.
            "_total_order": "p.order + 1",
            "_commit_time": "timestamp_micros(p.time)",
        }
        removed = last.withColumn("p", f.expr(f"get({purges}, _generation)")).where(by_removal)
        return removed.selectExpr(*(f"{delete.get(name, name)} AS {name}" for name in changes.columns))

    @property
    def _exact(self) -> bool:
        return True


@dataclass(frozen=True)
class SoftDeleteWriter(TableWriter):
    """Keeps the last committed version of each key, and marks it when it is deleted."""

    truncates: Sequence[Truncate]
    batch: int

    def write(self) -> None:
        changes = self._project()
        versions = self._versions(changes, self._held_that_may_end(changes, bool(self.truncates)))
        touched = versions.where(f"IF(op = 'b', _replaced OR NOT (_was_deleted OR {_ALIVE}), NOT _replaced)")
        ends = (column for column in self.definition.metadata if column.slot.startswith("_valid_to"))
        marks = ", ".join(f"t.{column.name} = s.{column.slot}" for column in ends)
        same = ["s.op = 'b'", "t._commit_lsn = s._commit_lsn", "t._total_order = s._total_order"]
        bounds = [] if self._purges(self.truncates) else self._within_bounds()
        matched = f"WHEN MATCHED AND s._replaced THEN DELETE WHEN MATCHED THEN UPDATE SET {marks}"
        self._merge(touched, same + bounds, matched)

    def applied_to(self, held: DataFrame) -> DataFrame:
        kept = self._versions(self._project(), held).where("NOT _replaced")
        return kept.select(*(column.slot for column in self.definition.all))

    def _versions(self, changes: DataFrame, held: DataFrame) -> DataFrame:
        purges = self._purges(self.truncates)
        spans = self._ended(self._lifetimes(changes, held.where(_ALIVE), purges), purges)
        # No other transaction saw a version that its own replaced.
        seen = spans.where("op = 'b' OR NOT _valid_to_lsn <=> _commit_lsn")
        slots = [column.slot for column in self.definition.all]
        deleted = held.where(f"NOT {_ALIVE}").selectExpr(*slots, "'b' AS op", "true AS _was_deleted")
        both = seen.selectExpr(*slots, "op", "false AS _was_deleted").unionByName(deleted)
        return _marking_replaced(both, self.definition)

    def _present(self) -> list[str]:
        """A key that comes back takes its deleted row's place."""
        return []

    @property
    def _exact(self) -> bool:
        return True
