"""Splits a batch's schemas of one table wherever earlier rows cannot be carried into the next schema."""

from collections.abc import Callable
from dataclasses import dataclass, field

from bridge.spark.mirror.amendments import Amendments
from bridge.spark.mirror.definition import Column, TableDefinition
from bridge.spark.mirror.plan import TableWork
from bridge.spark.topics import Position, Removal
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
    removals: list[Removal] = field(default_factory=list)
    # The bridge reads the whole table again for that type change, so no earlier row is needed.
    is_read_again: bool = False

    @property
    def amendments(self) -> Amendments:
        known = {column.number for column in self.versions[0].fields}
        defaults = {}
        for column in (column for version in self.versions for column in version.fields):
            if column.number not in known and column.default:
                defaults[column.number] = column.default
            known.add(column.number)
        return Amendments(defaults, self.removals)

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
            epochs[-1].is_read_again = offset in work.read_at
        else:
            epochs[-1].versions.append(version)
        if event.removal:
            epochs[-1].removals.append(event.removal)
    return epochs


def _identity(version: SchemaVersion) -> tuple[int | None, set[int]]:
    return version.table_id, {field.number for field in version.key}


def _retyped(old: SchemaVersion, new: SchemaVersion) -> tuple[Field, Field] | None:
    before = {field.number: field for field in old.fields}
    for now in new.fields:
        if (was := before.get(now.number)) and wider(was.type, now.type) is None:
            return was, now
    return None
