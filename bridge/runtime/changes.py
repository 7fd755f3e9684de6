"""Decodes the table topics through the registry, for `tail`."""

import io
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any

import fastavro

from bridge.config import Config
from bridge.errors import DataError
from bridge.kafka import formats
from bridge.kafka.follow import Follower
from bridge.kafka.registry import Registry
from bridge.runtime.admin import matching_tables, prepared_state


def decoded_changes(
    config: Config, pattern: str, *, from_beginning: bool, follow: bool
) -> Iterator[dict[str, Any]]:
    """Envelopes, with rows under their columns' original names."""
    tables = matching_tables(prepared_state(config)[1], [pattern])
    follower = Follower(
        config, [state.topic.name for state in tables if state.topic], from_beginning=from_beginning
    )
    with closing(Registry(config.registry)) as registry:

        @cache
        def reader(schema_id: int) -> tuple[Any, dict[str, str]]:
            schema = registry.schema(schema_id)
            fields = schema["fields"][0]["type"][1]["fields"]
            names = {field["name"]: field.get("walbridge.column", field["name"]) for field in fields}
            return fastavro.parse_schema(schema), names

        for message in follower.records(until_end=not follow):
            value = None if message is None else message.value()
            if message is None or value is None:
                continue
            try:
                change = _decode(value, *reader(formats.schema_id_of(value)))
            except (
                DataError,
                LookupError,
                TypeError,
                ValueError,
                EOFError,
                OverflowError,
                MemoryError,
            ) as error:
                why = (
                    error.cause if isinstance(error, DataError) else "It is not one of the bridge's records."
                )
                raise DataError(
                    f"Cannot read {message.topic()}, partition {message.partition()}, offset {message.offset()}. {why}",
                    "Check registry.url, and that nothing else writes to the topic.",
                ) from None
            # Every partition has the truncate.
            if change["op"] != "t" or message.partition() == 0:
                yield change


def _decode(value: bytes, schema: Any, names: dict[str, str]) -> Any:
    change: Any = fastavro.schemaless_reader(io.BytesIO(value[formats.HEADER.size :]), schema, None)
    for image in ("before", "after"):
        change[image] = change[image] and {names[field]: cell for field, cell in change[image].items()}
    return change
