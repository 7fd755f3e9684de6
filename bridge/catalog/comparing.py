"""What counts as a difference between two states of a table."""

from collections.abc import Collection

from bridge.catalog.drift import Drift
from bridge.catalog.shape import TableShape
from bridge.catalog.state import TableState


def relation_ids(shape: TableShape) -> set[int]:
    return {shape.id, *(part.id for part in shape.partitions)}


def structure(shape: TableShape) -> object:
    columns = [(column.number, column.name, column.stamp) for column in shape.columns]
    return columns, shape.key, [(part.id, part.identity, part.published) for part in shape.partitions]


def outline(state: TableState) -> object:
    columns = [(column.number, column.name, column.type) for column in state.shape.columns]
    return columns, state.shape.key, relation_ids(state.shape)


def republished(old: TableState, new: TableState) -> Drift | None:
    """What the same rows would now put on the topic, that they did not before."""

    def numbers(state: TableState, names: Collection[str]) -> set[int]:
        return {column.number for column in state.shape.columns if column.name in names}

    if old.key_schema_id != new.key_schema_id:
        return Drift("its Kafka key changed", reset=True)
    lasting_columns = {column.number for column in old.shape.columns} & numbers(new, set(new.columns))
    rehashed = (numbers(old, old.hashed) ^ numbers(new, new.hashed)) & lasting_columns
    if old.hash_key_fingerprint != new.hash_key_fingerprint:
        rehashed |= numbers(new, new.hashed) & lasting_columns
    if rehashed:
        return Drift(
            "its hashed columns changed", reset=bool(rehashed & numbers(new, new.shape.key + new.message_key))
        )
    return (
        Drift("more of its columns are published")
        if lasting_columns - numbers(old, set(old.columns))
        else None
    )
