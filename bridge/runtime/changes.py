"""Decodes the outputs' topics, for `tail`."""

import io
import json
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import fastavro

from bridge.config import Config
from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError, DataError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.follow import Follower, Message
from bridge.kafka.registry import Registry
from bridge.runtime.admin import matching_tables, prepared_state
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_UNREADABLE = (DataError, LookupError, TypeError, ValueError, EOFError, OverflowError, MemoryError)


@dataclass(frozen=True)
class ShapedRecord:
    """A record that is not an envelope: a flat row, an outbox's event, or what a hook made."""

    topic: str
    partition: int
    timestamp_ms: int
    key: Any
    value: Any
    headers: dict[str, str | None]


def decoded_changes(
    config: Config, pattern: str, *, from_beginning: bool, follow: bool, output: str | None = None
) -> Iterator[dict[str, Any] | ShapedRecord]:
    """Envelopes have their rows under the columns' original names. Each table's first output is the default."""
    checkpoint, states = prepared_state(config)
    tables = matching_tables(states, [pattern]) if states or not output else []
    topics = _topics(config, checkpoint, tables, output)
    names = {state.table for state in tables}
    follower = Follower(config, list(topics), from_beginning=from_beginning)
    with ExitStack() as resources:
        decoder = _Decoder(config, resources)
        for message in follower.records(until_end=not follow):
            if message is None:
                continue
            try:
                change = decoder.read(message, topics[message.topic() or ""])
            except _UNREADABLE as error:
                why = (
                    error.cause if isinstance(error, DataError) else "It is not one of the bridge's records."
                )
                raise DataError(
                    f"Cannot read {message.topic()}, partition {message.partition()}, offset {message.offset()}. {why}",
                    "Check registry.url, and that nothing else writes to the topic.",
                ) from None
            if isinstance(change, ShapedRecord) or (change and _is_wanted(change, message, names)):
                yield change


def _is_wanted(change: dict[str, Any], message: Message, tables: set[TableName]) -> bool:
    """Other tables may share the topic, and every partition has the truncate."""
    table = change["source"]["schema"], change["source"]["table"]
    return table in tables and (change["op"] != "t" or message.partition() == 0)


def _topics(
    config: Config, checkpoint: Checkpoint, tables: list[TableState], wanted: str | None
) -> dict[str, OutputConfig]:
    outputs = {output.name: output for output in config.all_outputs}
    if wanted is not None and wanted not in outputs:
        raise ConfigError(f"There is no output named {wanted}.", f"Choose from {', '.join(outputs)}.")
    topics, chosen = {}, {wanted}
    for state in tables:
        known = [one for one in state.outputs if one.name in outputs and wanted in (None, one.name)]
        for one in known[:1]:
            chosen.add(one.name)
            if one.topic:
                topics[one.topic.name] = outputs[one.name]
    topics |= {topic: outputs[name] for name, topic in checkpoint.named_topics if name in chosen}
    if not topics:
        raise ConfigError(
            f"{f'The output {wanted} has no' if wanted else 'No output has a'} topic for these tables yet.",
            "`walbridge status` shows each table's topics.",
        )
    return topics


class _Decoder:
    def __init__(self, config: Config, resources: ExitStack) -> None:
        self._config = config
        self._resources = resources
        self._avro_schema = cache(self._fetch)

    def read(self, message: Message, output: OutputConfig) -> dict[str, Any] | ShapedRecord | None:
        """None for the tombstone after an envelope."""
        data = message.value()
        if output.shape != "envelope" or output.transform:
            headers: Any = message.headers() or ()
            return ShapedRecord(
                message.topic() or "",
                message.partition() or 0,
                message.timestamp()[1],
                self._decode(message.key(), output.keys_as),
                self._decode(data, output.encoding),
                {name: None if value is None else value.decode(errors="replace") for name, value in headers},
            )
        if data is None:
            return None
        change: dict[str, Any] = self._decode(data, output.encoding)
        if not {"schema", "table"} <= change["source"].keys():
            raise ValueError("not an envelope")
        if output.encoding == "avro":
            fields = self._registry.schema(formats.schema_id_of(data))["fields"][0]["type"][1]["fields"]
            names = {field["name"]: field.get("walbridge.column", field["name"]) for field in fields}
            for image in ("before", "after"):
                change[image] = change[image] and {
                    names[field]: cell for field, cell in change[image].items()
                }
        return change

    def _decode(self, data: bytes | None, encoding: str) -> Any:
        if data is None:
            return None
        if encoding == "avro":
            body = io.BytesIO(data[formats.HEADER.size :])
            return fastavro.schemaless_reader(body, self._avro_schema(formats.schema_id_of(data)), None)
        if encoding == "text":
            return data.decode(errors="replace")
        document = json.loads(data)
        return document["payload"] if encoding == "json_with_schema" else document

    def _fetch(self, schema_id: int) -> Any:
        return fastavro.parse_schema(self._registry.schema(schema_id))

    @cached_property
    def _registry(self) -> Registry:
        return self._resources.enter_context(closing(Registry(self._config.registry)))
