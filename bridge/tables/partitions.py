"""What follows for a table from the relations that hold its rows."""

from collections.abc import Iterable
from dataclasses import replace

from bridge.tables.schema import Partition, TableSchema


def with_partitions(schema: TableSchema, partitions: Iterable[Partition]) -> TableSchema:
    """A key that all partitions share is the table's, also where the root has none, as under pg_partman."""
    ordered = tuple(sorted(partitions, key=lambda part: part.id))
    identities = {frozenset(part.identity_columns) for part in ordered}
    key = schema.key
    if len(identities) == 1 and all(part.published != "inserts" for part in ordered):
        shared = identities.pop()
        if shared and shared != set(key) and shared <= {column.name for column in schema.columns}:
            key = ordered[0].identity_columns
    return replace(schema, partitions=ordered, key=key)


def unpublished(schema: TableSchema) -> list[Partition]:
    return [part for part in schema.partitions if part.published == "nothing"]


def only_awaits_enrolment(old: TableSchema, new: TableSchema) -> bool:
    """Whether all that is unpublished are new partitions. The topic has none of their rows, so the rest go on."""
    late = {part.id for part in unpublished(new)}
    published = {part.id for part in old.partitions if part.published != "nothing"}
    return old.id == new.id and bool(late) and late.isdisjoint(published)


def has_lent_identity(schema: TableSchema, relation_id: int) -> bool:
    """Published with no identity of its own: see `postgres/sql/install/identity.sql`."""
    return any(
        part.id == relation_id
        and part.published == "all"
        and part.identity != "f"
        and not part.identity_columns
        for part in schema.partitions
    )


def has_children(schema: TableSchema) -> bool:
    """Whether its `partitions` are the table itself and those that inherit from it."""
    return not schema.partitioned and len(schema.partitions) > 1
