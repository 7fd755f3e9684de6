"""The columns of `before` and `after`: those of all a table's versions, or fewer that stay the same."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyspark.sql.types import DataType, StringType, StructField, StructType

from bridge.errors import ConfigError
from bridge.spark.streams.folder import Folder
from bridge.spark.versions import Field, SchemaVersion, wider
from bridge.tables.schema import TableName


@dataclass
class ResultColumn:
    """A column of the result, and the field of each version that fills it."""

    name: str
    type: DataType
    fields: dict[int, Field] = field(default_factory=dict)
    # The table's id and the column's number, in each version that has them, newest first.
    identities: list[tuple[int | None, int]] = field(default_factory=list)

    def holds(self, kind: DataType) -> bool:
        return wider(self.type, kind) == self.type or self.type == StringType()


def all_columns(versions: Sequence[SchemaVersion]) -> list[ResultColumn]:
    """The present columns, then those that only older records have."""
    columns: dict[str, ResultColumn] = {}
    by_number: dict[tuple[int | None, int], ResultColumn] = {}
    for version in versions:
        seen_before = any(table_id == version.table_id for table_id, _ in by_number)
        for source in version.fields:
            column = by_number.get((version.table_id, source.number)) if source.number else None
            # Numbers say nothing across tables that had the same name, so there the names decide.
            if column is None and not (source.number and seen_before):
                column = columns.get(source.name)
            if column is None:
                name = source.name
                while name in columns:
                    name += f"_{source.number}"
                column = columns[name] = ResultColumn(name, source.type)
            column.type = wider(column.type, source.type) or column.type
            column.fields[version.id] = source
            if source.number:
                column.identities.append((version.table_id, source.number))
            by_number[version.table_id, source.number] = column
    return list(columns.values())


def row_type(columns: Sequence[ResultColumn]) -> StructType:
    return StructType([StructField(column.name, column.type) for column in columns])


def named_columns(
    table: TableName, columns: Sequence[ResultColumn], names: Sequence[str]
) -> list[ResultColumn]:
    by_name = {column.name: column for column in columns}
    if isinstance(names, str) or not names or len(set(names)) < len(names):
        raise ConfigError(
            "`columns` must be a list of different names.", f"{table} has: {', '.join(by_name)}."
        )
    if unknown := [name for name in names if name not in by_name]:
        raise ConfigError(f"{table} has no column {unknown[0]}.", f"It has: {', '.join(by_name)}.")
    return [by_name[name] for name in names]


def pinned_columns(
    folder: Folder, table: TableName, columns: Sequence[ResultColumn], names: Sequence[str] | None
) -> list[ResultColumn]:
    """The columns as the first call with this folder had them. Other `names` than its own pin those instead."""
    file = hashlib.sha256(table.sql.encode()).hexdigest()[:16] + ".json"
    if (content := folder.read(file)) is not None:
        pins = json.loads(content)["columns"]
        if names is None or list(names) == [pin["name"] for pin in pins]:
            return [_as_pinned(table, pin, columns) for pin in pins]
    chosen = list(columns) if names is None else named_columns(table, columns, names)
    pins = [
        StructField(column.name, column.type, metadata={"identities": column.identities[:1]}).jsonValue()
        for column in chosen
    ]
    folder.write(file, json.dumps({"format_version": 1, "table": table, "columns": pins}).encode())
    return chosen


def _as_pinned(table: TableName, pin: dict[str, Any], columns: Sequence[ResultColumn]) -> ResultColumn:
    stored = StructField.fromJson(pin)
    identities = [tuple(identity) for identity in stored.metadata["identities"]]
    tables = {table_id for column in columns for table_id, _ in column.identities}
    if identities and identities[0][0] in tables:
        found = next((column for column in columns if identities[0] in column.identities), None)
    else:
        found = next((column for column in columns if column.name == stored.name), None)
    if found is None:
        return ResultColumn(stored.name, stored.dataType)
    pinned = replace(found, name=stored.name, type=stored.dataType)
    present = next(iter(found.fields.values())).type
    if not pinned.holds(present):
        raise ConfigError(
            f"The column {stored.name} of {table} is now {present.simpleString()}, and this checkpoint "
            f"has it as {stored.dataType.simpleString()}.",
            "Spark cannot convert a query's state. Start with a new checkpoint or, if the state does not "
            "hold that column, leave out `checkpoint` and give `columns`.",
        )
    return pinned
