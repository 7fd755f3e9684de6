"""What counts as a difference between two states of a table."""

from collections.abc import Collection

from bridge.tables.drift import Drift
from bridge.tables.schema import TableSchema
from bridge.tables.state import TableState


def relation_ids(schema: TableSchema) -> set[int]:
    return {schema.id, *(part.id for part in schema.partitions)}


def structure(schema: TableSchema) -> object:
    columns = [(column.number, column.name, column.stamp) for column in schema.columns]
    return (
        columns,
        schema.key,
        [(part.id, part.identity, part.published) for part in schema.partitions],
    )


def outline(state: TableState) -> object:
    columns = [(column.number, column.name, column.type) for column in state.schema.columns]
    return columns, state.schema.key, relation_ids(state.schema)


def republished(old: TableState, new: TableState) -> Drift | None:
    """What the same rows would now put on the topic, that they did not before."""

    def numbers(state: TableState, names: Collection[str]) -> set[int]:
        return {column.number for column in state.schema.columns if column.name in names}

    # An output that has only just taken the table, or another topic, is filled by a snapshot of its own.
    if old.key_schema_id != new.key_schema_id and old.topic == new.topic:
        return Drift("its Kafka key changed", reset=True)
    lasting_columns = {column.number for column in old.schema.columns} & numbers(new, set(new.columns))
    rehashed = (numbers(old, old.hashed) ^ numbers(new, new.hashed)) & lasting_columns
    if old.hash_key_fingerprint != new.hash_key_fingerprint:
        rehashed |= numbers(new, new.hashed) & lasting_columns
    if rehashed:
        return Drift(
            "its hashed columns changed",
            reset=bool(rehashed & numbers(new, new.schema.key + new.message_key)),
        )
    return (
        Drift("more of its columns are published")
        if lasting_columns - numbers(old, set(old.columns))
        else None
    )
