"""The columns of a mirror table, and how an Iceberg table is brought to match them.

Inside the job a source column is `c<number>`, whatever its name and however often that changes.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.types import (
    ArrayType,
    DataType,
    IntegerType,
    LongType,
    MapType,
    StringType,
    StructField,
    StructType,
    TimestampType,
)

from bridge.errors import DataError
from bridge.spark.iceberg_catalog import is_hive
from bridge.spark.mirror.dropping import drop_columns
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.stored import COLUMN_NUMBERS, decode_column_numbers, encode_column_numbers
from bridge.spark.session import jvm
from bridge.spark.sql import cast, quoted
from bridge.spark.versions import SchemaVersion, wider


@dataclass(frozen=True)
class Column:
    """A column of a mirror or history table: one of the source's, or metadata."""

    # Its name in the job's DataFrames.
    slot: str
    # Its name in Iceberg.
    name: str
    type: DataType
    # The rest describes the source's column. A metadata column has number 0.
    number: int = 0
    source_name: str = ""
    declared: str = ""


def _metadata(slot: str, kind: DataType, name: str = "") -> Column:
    return Column(slot, name or slot, kind)


_ROW_METADATA = (
    _metadata("_total_order", LongType()),
    _metadata("_overflow", MapType(IntegerType(), StringType())),
    _metadata("_missing", ArrayType(IntegerType())),
)
MIRROR = (_metadata("_commit_lsn", LongType()), _metadata("_commit_time", TimestampType()), *_ROW_METADATA)
HISTORY = (
    _metadata("_commit_lsn", LongType(), "_valid_from_lsn"),
    _metadata("_valid_to_lsn", LongType()),
    _metadata("_commit_time", TimestampType(), "_valid_from"),
    _metadata("_valid_to", TimestampType()),
    *_ROW_METADATA,
)
SOFT_DELETE = (
    *MIRROR,
    _metadata("_valid_to_lsn", LongType(), "_deleted_lsn"),
    _metadata("_valid_to", TimestampType(), "_deleted_at"),
)
LOG = (*MIRROR, _metadata("op", StringType(), "_op"), _metadata("_batch", LongType()))
_ICEBERG_OWN = ("_file", "_pos", "_deleted", "_spec_id", "_partition", "_row_id")
_RESERVED = {
    *(column.name for column in (*MIRROR, *HISTORY)),
    *_ICEBERG_OWN,
    "_last_updated_sequence_number",
    "__row_operation",
    "__row_id",
    "__row_from_source",
    "__row_from_target",
}


@dataclass(frozen=True)
class TableDefinition:
    """The columns and key that an Iceberg table should have, and the renaming between slots and names."""

    columns: tuple[Column, ...]
    key: tuple[Column, ...]
    metadata: tuple[Column, ...] = MIRROR
    # The names of further columns, which only earlier rows have values in.
    retired: tuple[str, ...] = ()

    @classmethod
    def of(cls, version: SchemaVersion, metadata: tuple[Column, ...] = MIRROR) -> "TableDefinition":
        """The columns under the names that they have in Iceberg at `version`."""
        taken = _RESERVED | {column.name for column in metadata}
        columns = {}
        for field in sorted(version.fields, key=lambda field: field.number):
            name = field.name
            while taken & (forms := _forms(name, field.type)):
                name += f"_{field.number}"
            taken |= forms
            columns[field.number] = Column(
                f"c{field.number}", name, field.type, field.number, field.name, field.declared
            )
        return cls(tuple(columns.values()), tuple(columns[field.number] for field in version.key), metadata)

    @property
    def all(self) -> tuple[Column, ...]:
        return self.columns + self.metadata

    def widened(self, types: Iterable[tuple[int, DataType]]) -> "TableDefinition":
        """A definition whose columns are also wide enough for `types`, which are given by column number."""
        widest = {column.number: column.type for column in self.columns}
        for number, kind in types:
            if number in widest:
                if (both := wider(widest[number], kind)) is None:
                    raise DataError(
                        f"The mirror holds column {number} as {kind.simpleString()}, "
                        f"and its records as {widest[number].simpleString()}."
                    )
                widest[number] = both
        columns = {c.number: Column(**{**vars(c), "type": widest[c.number]}) for c in self.columns}
        return TableDefinition(
            tuple(columns.values()), tuple(columns[c.number] for c in self.key), self.metadata
        )

    def to_slots(self, stored: DataFrame) -> DataFrame:
        return stored.selectExpr(*(f"{quoted(column.name)} AS {column.slot}" for column in self.all))

    def to_names(self, rows: DataFrame) -> DataFrame:
        values = [f"{cast(c.slot, c.type)} AS {quoted(c.name)}" for c in self.all]
        return rows.selectExpr(*values, *(f"NULL AS {quoted(name)}" for name in self.retired))


def _forms(name: str, kind: DataType) -> set[str]:
    """Each spelling under which Spark, Iceberg or Parquet could take the column for another."""
    inner = {"array": ["element"], "map": ["key", "value"]}.get(kind.typeName(), [])
    inner = kind.names if isinstance(kind, StructType) else inner
    return {form.casefold() for form in (name, parquet_name(name), *(f"{name}.{part}" for part in inner))}


def parquet_name(name: str) -> str:
    """As Iceberg spells a column in a data file."""
    return re.sub(r"\W", lambda found: f"_x{ord(found[0]):X}", re.sub(r"^(?=\d)", "_", name))


def define(lake: Lake, target: str, wanted: TableDefinition, *, reset: bool) -> tuple[Any, TableDefinition]:
    """Creates or alters the table. Returns it, and its definition, which keeps any wider type.

    With `reset` the caller replaces all rows, so a column may take any type.
    """
    table = lake.find(target)
    if table is None:
        schema = StructType([StructField(column.name, column.type) for column in wanted.all])
        table = lake.create(target, schema, {})
    if not table.properties().containsKey(COLUMN_NUMBERS):
        _number_columns(lake, table, wanted)
    lake.apply_settings(table)
    held = held_columns(lake, table)
    if not reset:
        wanted = wanted.widened((number, column.type) for number, column in held.items())
    if _described(held.values()) != _described(wanted.columns):
        _alter(lake, table, held, wanted)
    return table, wanted


def _number_columns(lake: Lake, table: Any, wanted: TableDefinition) -> None:
    """Reads the field ids of a new table back, because each catalog hands them out in an order of its own."""
    fields = json.loads(jvm(lake.spark).org.apache.iceberg.SchemaParser.toJson(table.schema()))["fields"]
    numbers = {column.name: column.number for column in wanted.all}
    # After a crash the table may have been made for other columns. Under numbers below 0, they are dropped.
    pairs = ((field["id"], numbers.get(field["name"], -field["id"])) for field in fields)
    encoded = encode_column_numbers(pair for pair in pairs if pair[1])
    table.updateProperties().set(COLUMN_NUMBERS, encoded).commit()


def _described(columns: Iterable[Column]) -> set[tuple[int, str, DataType, str]]:
    return {(column.number, column.name, column.type, _comment(column)) for column in columns}


def _comment(column: Column) -> str:
    if not column.source_name:
        return column.declared
    return f"column {column.number}: {column.source_name} {column.declared}"


def held_columns(lake: Lake, table: Any) -> dict[int, Column]:
    """The source columns that the table has, each with its comment in `declared`."""
    iceberg = jvm(lake.spark).org.apache.iceberg
    schema = table.schema()
    ids = [field["id"] for field in json.loads(iceberg.SchemaParser.toJson(schema))["fields"]]
    fields = StructType.fromJson(json.loads(iceberg.spark.SparkSchemaUtil.convert(schema).json()))
    by_id = dict(zip(ids, fields, strict=True))
    return {
        number: Column("", field.name, field.dataType, number, "", field.metadata.get("comment", ""))
        for field_id, number in decode_column_numbers(table.properties()).items()
        if (field := by_id.get(field_id))
    }


def _alter(lake: Lake, table: Any, held: dict[int, Column], wanted: TableDefinition) -> None:
    """Alters the table in one commit, so that its schema and its list of column numbers always agree."""
    kept = {
        column.number: column
        for column in wanted.columns
        if column.number in held and wider(held[column.number].type, column.type) == column.type
    }
    # Hive compares columns by position, so there a new one stays at the end.
    in_order = not is_hive(lake.spark, lake.iceberg_catalog)
    transaction = table.newTransaction()
    # Drop, rename and add in separate steps, because a step may take a name that the one before freed.
    drop_columns(transaction, [old.name for number, old in held.items() if number not in kept])
    update = transaction.updateSchema()
    for number, old in held.items():
        if number in kept and old.type != kept[number].type:
            kind = kept[number].type
            path, kind = (
                (f"{old.name}.element", kind.elementType) if isinstance(kind, ArrayType) else (old.name, kind)
            )
            update.updateColumn(path, lake.iceberg_type(kind))
    update.commit()
    update = transaction.updateSchema()
    for number, column in kept.items():
        if held[number].name != column.name:
            update.renameColumn(held[number].name, column.name)
    update.commit()
    update = transaction.updateSchema()
    for column in wanted.columns:
        if column.number not in kept:
            update.addColumn(None, column.name, lake.iceberg_type(column.type))
    update.commit()
    update = transaction.updateSchema()
    for column in wanted.columns:
        update.updateColumnDoc(column.name, _comment(column))
        if in_order:
            update.moveBefore(column.name, wanted.metadata[0].name)
    update.commit()
    schema = transaction.table().schema()
    numbers = ((schema.findField(column.name).fieldId(), column.number) for column in wanted.columns)
    transaction.updateProperties().set(COLUMN_NUMBERS, encode_column_numbers(numbers)).commit()
    transaction.commitTransaction()
    table.refresh()
