"""The shape `outbox`: an event's topic, key, headers and value come from its columns."""

import logging
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import NamedTuple

from bridge.config.outputs import OutputConfig
from bridge.hooks.python_json import load_json
from bridge.records.json.values import json_string, json_writer
from bridge.records.shapes.drafts import Content, Draft, DraftHeaders, Form, Typed
from bridge.records.shapes.outbox_expansion import expand, form_of, struct_schema
from bridge.records.text import header_text, plain_text
from bridge.records.topics import TopicRule
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

log = logging.getLogger(__name__)

ID_HEADER = "id"
PAYLOAD_FIELD = "payload"
# What Java's `trim` removes.
_BLANK = "".join(map(chr, range(0x21)))


class Part(NamedTuple):
    """The value of one column of a row, or one member of a message."""

    form: Form
    value: object
    # The value is a string that holds JSON.
    is_json: bool = False


class OutboxEvent(NamedTuple):
    # c or r
    operation: str
    # For a message, its prefix is the name.
    table: TableName
    # Those of `OutboxRouter.columns` that the row or message has.
    parts: Mapping[str, Part]
    timestamp_ms: int | None
    # Names the event, for a warning.
    describe: Callable[[], str]
    # What comes before the topic's value in the name of a value with `fields`. None for a message.
    namespace: str | None = None


class OutboxRouter:
    """Does what Debezium's EventRouter does. Raises ValueError, with the reason, for an event that it cannot write."""

    def __init__(self, output: OutputConfig, options: Options) -> None:
        self._output = output
        self._keys = keys = output.outbox
        self._is_native = output.profile == "native"
        self._topic_for = lru_cache(maxsize=1024)(TopicRule.of(output, options).for_value)
        self._topic_column = str(output.route_column)
        self._always = {
            self._topic_column: "topic_column",
            keys.id_column: "outbox.id_column",
            keys.key_column: "outbox.key_column",
            keys.payload_column: "outbox.payload_column",
            **({keys.timestamp_column: "outbox.timestamp_column"} if keys.timestamp_column else {}),
        }
        placed = {
            **dict.fromkeys(keys.headers.values(), "outbox.headers"),
            **dict.fromkeys(keys.fields.values(), "outbox.fields"),
            **({keys.partition_column: "outbox.partition_column"} if keys.partition_column else {}),
        }
        # Each with the key that names it.
        self.columns = placed | self._always

    def missing(self, present: Container[str]) -> tuple[str, str] | None:
        """A column that an event needs and `present` lacks, and the key that names it."""
        needed = self.columns if self._keys.on_missing_column == "stop" else self._always
        return next(((column, key) for column, key in needed.items() if column not in present), None)

    def draft(self, event: OutboxEvent) -> Draft:
        keys, parts = self._keys, event.parts
        routed_by = self._routed_by(parts[self._topic_column])
        topic = self._topic_for(event.table, routed_by)
        if not topic:
            raise ValueError(f"its {self._topic_column!r} gives an empty topic")
        headers: DraftHeaders = tuple(
            (name, header_text(parts[column].form.schema, parts[column].value))
            for name, column in ((ID_HEADER, keys.id_column), *keys.headers.items())
            if column in parts
        )
        key = parts[keys.key_column]
        return Draft(
            event.operation,
            # JSON's `null` would be one key, with one partition and one survivor of compaction.
            None if key.value is None and self._is_native else self._content(key, self._output.keys_as),
            self._value(event, routed_by),
            headers,
            topic,
            self._partition(parts),
            event.timestamp_ms,
        )

    def _routed_by(self, part: Part) -> str:
        if part.value is None:
            raise ValueError(f"its {self._topic_column!r}, which picks the topic, is NULL")
        return plain_text(part.form.schema, part.value)

    def _partition(self, parts: Mapping[str, Part]) -> int | None:
        column = self._keys.partition_column
        number = parts[column].value if column and column in parts else None
        if number is None or (type(number) is int and 0 <= number < 2**31):
            return number
        raise ValueError(f"its {column!r} is not the number of a partition")

    def _value(self, event: OutboxEvent, routed_by: str) -> Content:
        keys, payload = self._keys, event.parts[self._keys.payload_column]
        is_blank = payload.value is None or (
            isinstance(payload.value, str) and not payload.value.strip(_BLANK)
        )
        if is_blank and keys.tombstone_on_empty:
            return None
        if keys.expand_json and isinstance(payload.value, str):
            payload = self._expanded(payload, payload.value, event)
        if not keys.fields:
            return self._content(payload, self._output.encoding)
        members = {PAYLOAD_FIELD: payload}
        members |= {
            name: event.parts[column] for name, column in keys.fields.items() if column in event.parts
        }
        if self._is_native and self._output.encoding in ("json", "text"):
            written = (f"{json_string(name)}:{_as_json(part)}" for name, part in members.items())
            return ("{" + ",".join(written) + "}").encode()
        name = routed_by if event.namespace is None else f"{event.namespace}.{routed_by}.Value"
        schema = struct_schema(name, {name: part.form.schema for name, part in members.items()})
        return Typed(form_of(schema), {name: part.value for name, part in members.items()})

    def _content(self, part: Part, encoding: str) -> Content:
        if self._is_native and encoding == "json" and part.is_json:
            return _as_json(part).encode()
        return Typed(part.form, part.value)

    def _expanded(self, payload: Part, text: str, event: OutboxEvent) -> Part:
        try:
            if not self._is_native:
                return Part(*expand(text, self._keys.payload_column, keep_nulls=self._keys.keep_json_nulls))
            if not payload.is_json:
                load_json(text)
            return payload._replace(is_json=True)
        except ValueError as error:
            log.warning("a payload stays one string", extra={"event": event.describe(), "why": str(error)})
            return payload


def _as_json(part: Part) -> str:
    if part.value is None:
        return "null"
    return str(part.value) if part.is_json else json_writer(part.form.schema)(part.value)


def checked_timestamp(milliseconds: float, column: str) -> int:
    if not (isinstance(milliseconds, int) and 0 < milliseconds < 2**63):
        raise ValueError(f"its {column!r} is infinite or not after 1970 began, as a timestamp must be")
    return milliseconds
