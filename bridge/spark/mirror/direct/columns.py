"""An Iceberg table's columns in Arrow's terms. A row in Python is a dict by Iceberg's field id."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from bridge.spark.mirror.definition import HISTORY, MIRROR, parquet_name
from bridge.spark.mirror.direct.jobs import Target, Unsuited
from bridge.spark.mirror.stored import COLUMN_NUMBERS, decode_column_numbers

Row = dict[int, Any]

_FIELD_ID = b"PARQUET:field_id"
_PRIMITIVES = {
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamptz": pa.timestamp("us", "UTC"),
}


@dataclass(frozen=True)
class Columns:
    # Every column, by field id.
    fields: dict[int, pa.Field]
    # The field id of each source column by its number, and of each metadata column by its slot.
    by_number: dict[int, int]
    by_slot: dict[str, int]

    @staticmethod
    def of(target: Target) -> "Columns":
        return _columns(target.schema, target.properties[COLUMN_NUMBERS], target.is_history)

    def table(self, rows: Sequence[Row]) -> pa.Table:
        arrays = [pa.array([row.get(at) for row in rows], field.type) for at, field in self.fields.items()]
        return pa.Table.from_arrays(arrays, schema=pa.schema(self.fields.values()))

    def conformed(self, stored: pa.Table, ids: Iterable[int]) -> pa.Table:
        """Those columns of a file's rows, which may have been renamed, widened or added since."""
        held = {field_id(field): column for field, column in zip(stored.schema, stored.columns, strict=True)}
        wanted = {at: self.fields[at] for at in ids}
        arrays = [
            held[at].cast(field.type) if at in held else pa.nulls(stored.num_rows, field.type)
            for at, field in wanted.items()
        ]
        return pa.Table.from_arrays(arrays, schema=pa.schema(wanted.values()))


def rows_of(table: pa.Table) -> list[Row]:
    ids = [field_id(field) for field in table.schema]
    values = (as_stored(column).to_pylist() for column in table.columns)
    return [dict(zip(ids, row, strict=True)) for row in zip(*values, strict=True)]


def as_stored(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """With dates and times as the integers that Avro and Parquet hold."""
    kind = _stored_type(column.type)
    return column if kind == column.type else column.cast(kind)


def _stored_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(kind.value_field.with_type(_stored_type(kind.value_type)))
    if pa.types.is_timestamp(kind):
        return pa.int64()
    return pa.int32() if pa.types.is_date(kind) else kind


def field_id(field: pa.Field) -> int:
    return int(field.metadata[_FIELD_ID])


def arrow_field(name: str, number: int, kind: Any, required: bool) -> pa.Field:
    """`kind` is as in Iceberg's JSON."""
    return pa.field(name, _arrow_type(kind), nullable=not required, metadata={_FIELD_ID: str(number)})


@functools.lru_cache(maxsize=2000)
def _columns(schema: str, numbers: str, is_history: bool) -> Columns:
    fields = json.loads(schema)["fields"]
    ids = {field["name"]: field["id"] for field in fields}
    return Columns(
        {field["id"]: _member(field) for field in fields},
        {number: at for at, number in decode_column_numbers({COLUMN_NUMBERS: numbers}).items()},
        {column.slot: ids[column.name] for column in (HISTORY if is_history else MIRROR)},
    )


def _member(field: dict[str, Any]) -> pa.Field:
    if "initial-default" in field:
        raise Unsuited("a column has a default")
    return arrow_field(parquet_name(field["name"]), field["id"], field["type"], field["required"])


def _arrow_type(kind: Any) -> pa.DataType:
    if isinstance(kind, str):
        if decimal := re.fullmatch(r"decimal\((\d+), ?(\d+)\)", kind):
            return pa.decimal128(int(decimal[1]), int(decimal[2]))
        if kind not in _PRIMITIVES:
            raise Unsuited(f"a column is of type {kind}")
        return _PRIMITIVES[kind]

    def part(name: str) -> pa.Field:
        return arrow_field(name, kind[f"{name}-id"], kind[name], kind.get(f"{name}-required", True))

    if kind["type"] == "list":
        return pa.list_(part("element"))
    if kind["type"] == "map":
        return pa.map_(part("key"), part("value"))
    return pa.struct([_member(field) for field in kind["fields"]])
