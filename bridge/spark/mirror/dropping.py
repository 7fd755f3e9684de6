"""Drops columns from an Iceberg table that may be partitioned or sorted by them.

Iceberg 1.12 fails every MERGE into a table with a partition spec, even an old one, whose column is gone. So such a
column stays as a remnant, under another name, until the spec has expired with its last snapshot.
"""

import json
from collections.abc import Sequence
from typing import Any

from bridge.spark.mirror.stored import REMNANT, REMNANTS


def drop_columns(transaction: Any, names: Sequence[str]) -> None:
    if not names:
        return
    table = transaction.table()
    leaving = {table.schema().findField(name).fieldId(): name for name in names}
    _release(transaction, set(leaving))
    needed = _in_partition_specs(table)
    update = transaction.updateSchema()
    for field_id, name in leaving.items():
        if field_id in needed:
            update.updateColumnDoc(name, f"was {name}").renameColumn(name, f"{REMNANT}{field_id}")
        else:
            update.deleteColumn(name)
    update.commit()
    new = [f"{REMNANT}{field_id}" for field_id in leaving if field_id in needed]
    for name in new:
        if (last := list(table.schema().columns())[-1].name()) != name:
            transaction.updateSchema().moveAfter(name, last).commit()
    before = remnants(table)
    if (after := [name for name in before if name not in names] + new) != before:
        transaction.updateProperties().set(REMNANTS, json.dumps(after)).commit()


def remnants(table: Any) -> list[str]:
    """Their names. New rows have null there."""
    return list(json.loads(table.properties().get(REMNANTS) or "[]"))


def drop_unneeded_remnants(transaction: Any) -> None:
    table = transaction.table()
    if names := remnants(table):
        needed = {f"{REMNANT}{field_id}" for field_id in _in_partition_specs(table)}
        drop_columns(transaction, [name for name in names if name not in needed])


def _in_partition_specs(table: Any) -> set[int]:
    return {field.sourceId() for spec in table.specs().values() for field in spec.fields()}


def _release(transaction: Any, field_ids: set[int]) -> None:
    """Iceberg refuses to drop a column that the table is partitioned or sorted by now."""
    table = transaction.table()
    if fields := [field.name() for field in table.spec().fields() if field.sourceId() in field_ids]:
        update = transaction.updateSpec()
        for name in fields:
            update.removeField(name)
        update.commit()
    if any(field.sourceId() in field_ids for field in table.sortOrder().fields()):
        transaction.replaceSortOrder().commit()
