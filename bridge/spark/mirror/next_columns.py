"""The columns of a table while a branch is filled: Iceberg has one schema for all branches.

A column that main still needs is retired and not dropped, and the one that replaces it gets a name with a suffix.
`finish` drops the one and renames the other, in the commit that moves main.
"""

import json
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame

from bridge.spark.mirror.definition import Column, TableDefinition, define, held_columns
from bridge.spark.mirror.dropping import drop_columns, drop_unneeded_remnants, remnants
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.stored import (
    COLUMN_NUMBERS,
    NEXT,
    RETIRED,
    decode_column_numbers,
    encode_column_numbers,
)
from bridge.spark.sql import quoted
from bridge.spark.versions import SchemaVersion, record_in, wider

# An identifier is never null, so no value of its type may overflow. Iceberg also rules out floating point.
_NEVER_NULL = ("boolean", "int", "long", "string", "bytes")


def define_next(
    lake: Lake, target: str, wanted: TableDefinition, *, reset: bool
) -> tuple[Any, TableDefinition]:
    """As `define`, but main's rows keep their values. With `reset`, the branch is about to lose all its rows."""
    table = lake.find(target)
    if table is None or table.currentSnapshot() is None:
        table, definition = define(lake, target, wanted, reset=reset)
        return table, replace(definition, retired=tuple(remnants(table)))
    _retire(lake, table, wanted, reset)
    retired = _retired(table)
    taken = {name.casefold() for name in retired}
    columns = {
        column.number: replace(column, name=column.name + NEXT * (column.name.casefold() in taken))
        for column in wanted.columns
    }
    renamed = replace(
        wanted, columns=tuple(columns.values()), key=tuple(columns[column.number] for column in wanted.key)
    )
    table, definition = define(lake, target, renamed, reset=reset)
    return table, replace(definition, retired=(*retired, *remnants(table)))


def _retire(lake: Lake, table: Any, wanted: TableDefinition, reset: bool) -> None:
    now = {column.number: column for column in wanted.columns}
    held = held_columns(lake, table)
    numbers = decode_column_numbers(table.properties())
    schema_of_main = table.schemas().get(table.currentSnapshot().schemaId())
    leaving = [
        field_id
        for field_id, number in numbers.items()
        if number in held
        and not _carries_on(held[number], now.get(number), reset)
        and schema_of_main.findField(field_id) is not None
    ]
    identifiers = set(table.schema().identifierFieldIds())
    key = {column.number for column in wanted.key}
    loses_key = identifiers and {numbers.get(one) for one in identifiers.difference(leaving)} != key
    if not (leaving or loses_key):
        return
    transaction = table.newTransaction()
    if loses_key:
        _set_identifiers(transaction, [])
    properties = transaction.updateProperties()
    properties.set(COLUMN_NUMBERS, encode_column_numbers(x for x in numbers.items() if x[0] not in leaving))
    properties.set(RETIRED, json.dumps([*_retired_ids(table), *leaving])).commit()
    transaction.commitTransaction()


def retire_fields(table: Any, field_ids: list[int]) -> None:
    retired = _retired_ids(table)
    if new := [field_id for field_id in field_ids if field_id not in retired]:
        table.updateProperties().set(RETIRED, json.dumps([*retired, *new])).commit()


def _carries_on(held: Column, wanted: Column | None, reset: bool) -> bool:
    if wanted is None:
        return False
    # After a reset, the number may be that of another table's column.
    return not reset or (held.name == wanted.name and wider(held.type, wanted.type) == wanted.type)


def _retired_ids(table: Any) -> list[int]:
    return list(json.loads(table.properties().get(RETIRED) or "[]"))


def _retired(table: Any) -> list[str]:
    return [table.schema().findColumnName(field_id) for field_id in _retired_ids(table)]


def finish(transaction: Any, identifiers: list[str]) -> None:
    """Gives the table the columns that the branch was written for, and these identifier fields."""
    table = transaction.table()
    if retired := _retired(table):
        drop_columns(transaction, retired)
        update = transaction.updateSchema()
        taken = {name.casefold() for name in retired}
        for field in table.schema().columns():
            if field.name().endswith(NEXT) and (name := field.name().removesuffix(NEXT)).casefold() in taken:
                update.renameColumn(field.name(), name)
        update.commit()
        transaction.updateProperties().remove(RETIRED).commit()
    drop_unneeded_remnants(transaction)
    if set(table.schema().identifierFieldNames()) != set(identifiers):
        _set_identifiers(transaction, identifiers)


def _set_identifiers(transaction: Any, names: list[str]) -> None:
    update = transaction.updateSchema().allowIncompatibleChanges()
    for name in set(transaction.table().schema().identifierFieldNames()).difference(names):
        update.makeColumnOptional(name)
    for name in names:
        update.requireColumn(name)
    update.setIdentifierFields(names).commit()


def identifier_fields(version: SchemaVersion, mode: str) -> list[str]:
    """The names of the key's columns, or none if Iceberg cannot take one of them for an identifier."""
    before = next(field for field in version.schema["fields"] if field["name"] == "before")
    types = {field["name"]: field["type"] for field in record_in(before["type"])["fields"]}
    if mode == "current" and all(_is_never_null(types[field.slot]) for field in version.key):
        return [column.name for column in TableDefinition.of(version).key]
    return []


def _is_never_null(kind: Any) -> bool:
    if isinstance(kind, list):
        return all(branch == "null" or _is_never_null(branch) for branch in kind)
    if isinstance(kind, dict):
        return kind.get("logicalType") in (None, "uuid") and _is_never_null(kind["type"])
    return kind in _NEVER_NULL


def as_finished(rows: DataFrame) -> DataFrame:
    """Rows of a branch that is being filled, with each new column in the place of the one that it replaces."""
    names = {name: name.removesuffix(NEXT) for name in rows.columns}
    replaced = {final.casefold() for name, final in names.items() if name != final}
    if not replaced:
        return rows
    kept = {name: final for name, final in names.items() if name.casefold() not in replaced}
    return rows.selectExpr(*(f"{quoted(name)} AS {quoted(final)}" for name, final in kept.items()))
