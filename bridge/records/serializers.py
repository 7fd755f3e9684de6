"""The last step of an encoder: drafts become records, in the output's encodings."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

from bridge.config.outputs import Encoding, OutputConfig
from bridge.errors import DataError
from bridge.kafka.formats import AvroSchema, header
from bridge.records.avro.naming import registered_schema, writing_schema
from bridge.records.avro.writer import AvroWriter
from bridge.records.json.schemas import schema_json
from bridge.records.json.values import json_writer
from bridge.records.routes import Record
from bridge.records.shapes.drafts import Content, Draft, Form, Text, Typed
from bridge.records.text import header_text, plain_text
from bridge.records.types.connect import non_null, type_name

Role: TypeAlias = Literal["key", "value"]
# Registers the Avro schema of a topic's keys or values, and gives its id.
Register: TypeAlias = Callable[[str, Role, AvroSchema], int]
_Write: TypeAlias = Callable[[Any, str], bytes | None]


class Serializer:
    """Writes the keys or the values of one output. It prepares for a form when it first meets it."""

    def __init__(self, encoding: Encoding, role: Role, register: Register) -> None:
        self.encoding = encoding
        self._role = role
        self._register = register
        # Weak, since a hook or an outbox may make a form for one record.
        self._writers: WeakKeyDictionary[Form, _Write] = WeakKeyDictionary()

    def write(self, content: Content, topic: str) -> bytes | None:
        if isinstance(content, Text):
            return header_text(*content)
        if not isinstance(content, Typed):
            return content
        form, value = content
        write = self._writers.get(form)
        if write is None:
            write = self._writers[form] = self._writer(form.schema)
        return write(value, topic)

    def frame(self, schema: Any, topic: str) -> tuple[bytes, bytes]:
        """What stands before and after every value of the schema."""
        if self.encoding == "avro":
            return header(self._register(topic, self._role, registered_schema(schema))), b""
        if self.encoding == "json_with_schema":
            return f'{{"schema":{schema_json(schema)},"payload":'.encode(), b"}"
        return b"", b""

    def _writer(self, schema: Any) -> _Write:
        if self.encoding == "avro":
            return self._avro(schema)
        if self.encoding == "text":
            return lambda value, _: _text(schema, value)
        write, (start, end) = json_writer(schema), self.frame(schema, "")
        return lambda value, _: start + (b"null" if value is None else write(value).encode()) + end

    def _avro(self, schema: Any) -> _Write:
        if schema is None:
            raise DataError(
                f"A {self._role} that has no schema cannot be written as Avro.",
                'Use `encoding = "json"` for that output.',
            )
        writer = AvroWriter(writing_schema(schema))
        frames: dict[str, bytes] = {}
        # Confluent's serializer writes these with no length.
        is_bare_bytes = not isinstance(schema, list) and type_name(schema) == "bytes"

        def write(value: Any, topic: str) -> bytes | None:
            if value is None:
                return None
            if topic not in frames:
                frames[topic] = self.frame(schema, topic)[0]
            return frames[topic] + (value if is_bare_bytes else writer.encode(value))

        return write


class Serializers:
    def __init__(self, output: OutputConfig, register: Register) -> None:
        self.keys = Serializer(output.keys_as, "key", register)
        self.values = Serializer(output.encoding, "value", register)

    def record(self, draft: Draft, own_topic: str) -> Record:
        topic, keys = draft.topic or own_topic, self.keys
        return Record(
            draft.operation,
            keys.write(draft.key, topic),
            self.values.write(draft.value, topic),
            [(name, keys.write(content, topic)) for name, content in draft.headers] or None,
            topic=draft.topic,
            partition=draft.partition,
            timestamp_ms=draft.timestamp_ms,
        )


def _text(schema: Any, value: object) -> bytes | None:
    if value is None:
        return None
    is_binary = isinstance(value, bytes) and "scale" not in non_null(schema or "bytes")
    return value if isinstance(value, bytes) and is_binary else plain_text(schema, value).encode()
