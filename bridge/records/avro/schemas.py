"""The Avro schemas of a table's topic, and of the topic of logical messages."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from bridge.kafka.formats import AvroSchema, load_schema
from bridge.records.names import field_names, namespace
from bridge.records.types.announced import avro_default
from bridge.records.types.codec import Codec, Options
from bridge.records.types.columns import codec_for
from bridge.records.types.connect import field
from bridge.tables.schema import Column, Layout

_OPTIONAL_LONG = ["null", "long"]
_OPTIONAL_STRING = ["null", "string"]
_MESSAGES = "io.debezium.connector.postgresql"


@dataclass(frozen=True)
class AvroSchemas:
    key: AvroSchema | None
    value: AvroSchema
    # Both by column name, in the order of the row's fields.
    fields: dict[str, str]
    codecs: dict[str, Codec]


class MessageSchemas(NamedTuple):
    key: AvroSchema
    value: AvroSchema


def avro_schemas(layout: Layout, options: Options) -> AvroSchemas:
    names = field_names(layout.columns, options.profile)
    fields = {column.name: names[column.name] for column in layout.columns}
    defaults = dict(layout.defaults)
    codecs = {
        column.name: codec_for(
            column, options, hashed=column.name in layout.hashed, announced=column.number in defaults
        )
        for column in layout.columns
    }
    space = namespace(layout.topic)
    is_native = options.profile == "native"

    def column_field(name: str, schema: Any) -> dict[str, Any]:
        original = {"walbridge.column": name} if is_native or fields[name] != name else {}
        return field(fields[name], schema) | original

    def row_field(column: Column) -> dict[str, Any]:
        described = column_field(column.name, codecs[column.name].schema)
        if column.number in defaults:
            default = avro_default(column.type, defaults[column.number], options)
            described |= {"default": default, "walbridge.announced_default": True}
        if is_native:
            described |= {"walbridge.number": column.number, "walbridge.type": column.type_name}
        return described | ({"walbridge.hashed": True} if column.name in layout.hashed else {})

    row = _record(space, "Value", [row_field(column) for column in layout.columns])
    if is_native:
        table_schema = layout.schema
        row |= {
            "walbridge.schema": table_schema.namespace,
            "walbridge.table": table_schema.name,
            "walbridge.table_id": table_schema.id,
            "walbridge.key": [*table_schema.key],
        }
    # The schema's id is part of a key's bytes, so a new key schema would move every row to a new Kafka key.
    # It therefore has no table id, column numbers or type names.
    key = _record(space, "Key", [column_field(name, codecs[name].key_schema) for name in layout.message_key])
    return AvroSchemas(
        key=_define_once(key, set()) if layout.message_key else None,
        value=_define_once(_envelope(space, row), set()),
        fields=fields,
        codecs=codecs,
    )


def message_schemas(options: Options) -> MessageSchemas:
    """They are Debezium's in both profiles."""
    prefix = field("prefix", _OPTIONAL_STRING)
    message = _record(_MESSAGES, "Message", [prefix, field("content", ["null", "bytes"])], version=1)
    fields = [
        field("op", "string"),
        field("ts_ms", _OPTIONAL_LONG),
        field("source", load_schema("source")),
        field("transaction", ["null", load_schema("transaction")]),
        field("message", message),
    ]
    return MessageSchemas(
        _record(_MESSAGES, "MessageKey", [prefix], version=1),
        _record(_MESSAGES, "MessageValue", fields, version=1),
    )


def _envelope(space: str, row: AvroSchema) -> AvroSchema:
    texts = {"type": "map", "values": "string"}
    fields = [
        field("before", ["null", row]),
        field("after", ["null", row]),
        field("source", load_schema("source")),
        field("transaction", ["null", load_schema("transaction")]),
        field("op", "string"),
        *(field(name, _OPTIONAL_LONG) for name in ("ts_ms", "ts_us", "ts_ns")),
        field("unchanged", {"type": "array", "items": "string"}) | {"default": []},
        field("overflow", texts) | {"default": {}},
        field("before_overflow", texts) | {"default": {}},
    ]
    return _record(space, "Envelope", fields, version=2)


def _record(space: str, name: str, fields: list[dict[str, Any]], version: int | None = None) -> AvroSchema:
    record: AvroSchema = {"type": "record", "name": name, "namespace": space, "fields": fields}
    if version:
        record["connect.version"] = version
    return record | {"connect.name": f"{space}.{name}"}


def _define_once(schema: Any, defined: set[str]) -> Any:
    """A copy that refers to a record by its name wherever it has been defined before."""
    if isinstance(schema, list):
        return [_define_once(item, defined) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        name = f"{schema['namespace']}.{schema['name']}"
        if name in defined:
            return name
        defined.add(name)
    nested = ("type", "fields", "items", "values")
    return {key: _define_once(value, defined) if key in nested else value for key, value in schema.items()}
