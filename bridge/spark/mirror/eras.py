"""Splits a table's schemas where the rows before cannot simply carry over into the rows after."""

from collections.abc import Callable
from dataclasses import dataclass

from bridge.spark.mirror.definition import Column, Definition
from bridge.spark.mirror.plan import Work
from bridge.spark.topics import Position
from bridge.spark.versions import Field, Version, wider


@dataclass
class Era:
    """A stretch of changes that one Iceberg schema can hold."""

    versions: list[Version]
    # The changes after this position belong to it. None for the era that the batch begins in.
    start: Position | None = None
    # The offset of the manifest that began it, and the column, before and after, if a type change did.
    announced_at: int = 0
    retyped: tuple[Field, Field] | None = None

    def definition(self, metadata: tuple[Column, ...]) -> Definition:
        types = ((field.number, field.type) for version in self.versions for field in version.fields)
        return Definition.of(self.versions[-1], metadata).widened(types)


def eras_of(work: Work, version_of: Callable[[int], Version]) -> list[Era]:
    eras = [] if work.first_schema_id is None else [Era([version_of(work.first_schema_id)])]
    for event, offset in work.events:
        version = version_of(event.schema_id)
        if not eras:
            eras.append(Era([version]))
            continue
        previous = eras[-1].versions[-1]
        if event.change == "added" or _identity(previous) != _identity(version):
            eras.append(Era([version], event.position, offset))
        elif retyped := _retyped(previous, version):
            eras.append(Era([version], event.position, offset, retyped))
        else:
            eras[-1].versions.append(version)
    return eras


def _identity(version: Version) -> tuple[int | None, set[int]]:
    return version.table_id, {field.number for field in version.key}


def _retyped(old: Version, new: Version) -> tuple[Field, Field] | None:
    before = {field.number: field for field in old.fields}
    for now in new.fields:
        if (was := before.get(now.number)) and wider(was.type, now.type) is None:
            return was, now
    return None
