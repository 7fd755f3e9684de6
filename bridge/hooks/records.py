"""A Kafka record of a hook's own making."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

Headers: TypeAlias = Mapping[str, str | bytes | None]


@dataclass(frozen=True)
class Record:
    """Its key and value are written in the output's encoding, but for `bytes`, which go out as they are."""

    # None is a tombstone.
    value: object
    _: KW_ONLY
    # None is the row's own key, as the output writes it.
    key: object = None
    # None is the output's topic for the table.
    topic: str | None = None
    headers: Headers = field(default_factory=dict)
    partition: int | None = None
    timestamp_ms: int | None = None


@dataclass(frozen=True)
class Avro:
    """A key or value with its Avro schema, which is registered for the record's topic.

    An output in another encoding writes the value alone.
    """

    schema: Any
    value: object
