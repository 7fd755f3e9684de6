"""Splits a batch's schemas of one table wherever earlier rows cannot be carried into the next schema."""

from collections.abc import Callable
from dataclasses import dataclass

from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.mirror.plan import TableWork
from bridge.spark.topics import Position
from bridge.spark.versions import Field, SchemaVersion, wider


@dataclass
class SchemaEpoch:
    """Consecutive schemas of a table whose rows one Iceberg table can hold: same table, same key, like types."""

    versions: list[SchemaVersion]
    # The changes after this position belong to it. None for the epoch that the batch begins in.
    start: Position | None = None
    # The offset of the manifest that began it, and the column, before and after, if a type change did.
    announced_at: int = 0
    retyped: tuple[Field, Field] | None = None

    def definition(self, metadata: tuple[Column, ...]) -> TableDefinition:
        types = ((field.number, field.type) for version in self.versions for field in version.fields)
        return TableDefinition.of(self.versions[-1], metadata).widened(types)


def schema_epochs(work: TableWork, version_of: Callable[[int], SchemaVersion]) -> list[SchemaEpoch]:
    epochs = [] if work.first_schema_id is None else [SchemaEpoch([version_of(work.first_schema_id)])]
    for event, offset in work.events:
        version = version_of(event.schema_id)
        if not epochs:
            epochs.append(SchemaEpoch([version]))
            continue
        previous = epochs[-1].versions[-1]
        if event.change == "added" or _identity(previous) != _identity(version):
            epochs.append(SchemaEpoch([version], event.position, offset))
        elif retyped := _retyped(previous, version):
            epochs.append(SchemaEpoch([version], event.position, offset, retyped))
        else:
            epochs[-1].versions.append(version)
    return epochs


def _identity(version: SchemaVersion) -> tuple[int | None, set[int]]:
    return version.table_id, {field.number for field in version.key}


def _retyped(old: SchemaVersion, new: SchemaVersion) -> tuple[Field, Field] | None:
    before = {field.number: field for field in old.fields}
    for now in new.fields:
        if (was := before.get(now.number)) and wider(was.type, now.type) is None:
            return was, now
    return None
