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
_ADDITIONS = ("unchanged", "overflow", "before_overflow", "commit_lsn")
_MESSAGES = "io.debezium.connector.postgresql"


@dataclass(frozen=True)
class AvroSchemas:
    key: AvroSchema | None
    value: AvroSchema
    # Both by column name, in the order of the row's fields.
    fields: dict[str, str]
    codecs: dict[str, Codec]


@dataclass(frozen=True)
class TableSchemas:
    """Every record in them is written out in full, so they are not yet what a registry takes."""

    key: AvroSchema | None
    row: AvroSchema
    fields: dict[str, str]
    codecs: dict[str, Codec]


class MessageSchemas(NamedTuple):
    key: AvroSchema
    value: AvroSchema


def avro_schemas(layout: Layout, options: Options) -> AvroSchemas:
    schemas = table_schemas(layout, options)
    value = envelope_schema(namespace(layout.topic), schemas.row)
    return AvroSchemas(define_once(schemas.key), define_once(value), schemas.fields, schemas.codecs)


def codecs_of(layout: Layout, options: Options) -> dict[str, Codec]:
    defaults = dict(layout.defaults)
    return {
        column.name: codec_for(
            column, options, hashed=column.name in layout.hashed, announced=column.number in defaults
        )
        for column in layout.columns
    }


def table_schemas(layout: Layout, options: Options) -> TableSchemas:
    names = field_names(layout.columns, options.profile)
    fields = {column.name: names[column.name] for column in layout.columns}
    defaults, codecs = dict(layout.defaults), codecs_of(layout, options)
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

    row = record_schema(space, "Value", [row_field(column) for column in layout.columns])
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
    key = record_schema(
        space, "Key", [column_field(name, codecs[name].key_schema) for name in layout.message_key]
    )
    return TableSchemas(key if layout.message_key else None, row, fields, codecs)


def message_schemas(options: Options) -> MessageSchemas:
    """They are Debezium's in both profiles."""
    content = "bytes" if options.modes.binary == "bytes" else "string"
    prefix = field("prefix", _OPTIONAL_STRING)
    message = record_schema(_MESSAGES, "Message", [prefix, field("content", ["null", content])], version=1)
    fields = [
        field("op", "string"),
        field("ts_ms", _OPTIONAL_LONG),
        field("source", load_schema("source")),
        field("transaction", ["null", load_schema("transaction")]),
        field("message", message),
    ]
    return MessageSchemas(
        record_schema(_MESSAGES, "MessageKey", [prefix], version=1),
        record_schema(_MESSAGES, "MessageValue", fields, version=1),
    )


def envelope_schema(space: str, row: AvroSchema) -> AvroSchema:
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
    return record_schema(space, "Envelope", fields, version=2)


def without_additions(value: AvroSchema) -> AvroSchema:
    """The schema of an envelope or a logical message as Debezium has it, with none of our own fields."""
    fields = [
        described | {"type": without_additions(described["type"])}
        if described["name"] == "source"
        else described
        for described in value["fields"]
        if described["name"] not in _ADDITIONS
    ]
    return value | {"fields": fields}


def record_schema(
    space: str, name: str, fields: list[dict[str, Any]], version: int | None = None
) -> AvroSchema:
    record: AvroSchema = {"type": "record", "name": name, "namespace": space, "fields": fields}
    if version:
        record["connect.version"] = version
    return record | {"connect.name": f"{space}.{name}"}


def define_once(schema: Any) -> Any:
    """The schema with a record's name in its place wherever it has been defined before. The two share parts."""
    return _define_once(schema, set())


def _define_once(schema: Any, defined: set[str]) -> Any:
    if isinstance(schema, list):
        return [item if isinstance(item, str) else _define_once(item, defined) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if schema["type"] == "record":
        name = f"{schema['namespace']}.{schema['name']}"
        if name in defined:
            return name
        defined.add(name)
    for key in ("type", "fields", "items", "values"):
        if key in schema and not isinstance(schema[key], str):
            schema = schema | {key: _define_once(schema[key], defined)}
    return schema
