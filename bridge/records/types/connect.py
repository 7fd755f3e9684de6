"""Kafka Connect's schemas, as Confluent's Avro converter writes them.

The registry gives another id to a schema whose properties differ even in their order, and the id is part
of every key's bytes. So the order here is the converter's.
"""

from typing import Any

_PROPERTY_ORDER = (
    "connect.doc",
    "connect.version",
    "connect.parameters",
    "connect.default",
    "connect.name",
    "connect.type",
    "logicalType",
)

# On a decimal that JSON has as a number, as under JsonConverter's `decimal.format=NUMERIC`.
JSON_NUMBER = "walbridge.json_number"
INT16 = {"type": "int", "connect.type": "int16"}


def annotate(schema: Any, properties: dict[str, Any]) -> dict[str, Any]:
    merged = ({"type": schema} if isinstance(schema, str) else schema) | properties
    structure = {key: value for key, value in merged.items() if key not in _PROPERTY_ORDER}
    return structure | {key: merged[key] for key in _PROPERTY_ORDER if key in merged}


def semantic(schema: Any, name: str, parameters: dict[str, str] | None = None) -> dict[str, Any]:
    """One of Debezium's types, which consumers know by its name."""
    properties: dict[str, Any] = {"connect.version": 1, "connect.name": f"io.debezium.{name}"}
    return annotate(schema, properties | ({"connect.parameters": parameters} if parameters else {}))


def logical(schema: Any, name: str, logical_type: str) -> dict[str, Any]:
    """One of Connect's own types of date and time, which Avro also has."""
    name = f"org.apache.kafka.connect.data.{name}"
    return annotate(schema, {"connect.version": 1, "connect.name": name, "logicalType": logical_type})


def struct(name: str, doc: str, /, **fields: Any) -> dict[str, Any]:
    namespace, _, simple_name = f"io.debezium.{name}".rpartition(".")
    record = {
        "type": "record",
        "name": simple_name,
        "namespace": namespace,
        "fields": [field(field_name, schema) for field_name, schema in fields.items()],
        "connect.doc": doc,
    }
    return semantic(record, name)


def field(name: str, schema: Any) -> dict[str, Any]:
    """A record's field, with the default that its type implies."""
    first = schema[0] if isinstance(schema, list) else schema
    described = {"name": name, "type": schema}
    if first == "null":
        return described | {"default": None}
    if isinstance(first, dict) and "connect.default" in first:
        return described | {"default": first["connect.default"]}
    return described


def decimal(precision: int | None, scale: int) -> dict[str, Any]:
    parameters = {"scale": str(scale)}
    if precision is not None:
        parameters["connect.decimal.precision"] = str(precision)
    schema = {
        "type": "bytes",
        "scale": scale,
        # The converter's choice where Connect names no precision.
        "precision": precision or 64,
        "connect.version": 1,
        "connect.parameters": parameters,
        "connect.name": "org.apache.kafka.connect.data.Decimal",
    }
    # Avro has no decimal with any other scale, and strict parsers refuse the whole schema.
    return schema | {"logicalType": "decimal"} if 0 <= scale <= (precision or 64) else schema


def non_null(schema: Any) -> Any:
    """A union's first type other than null, or else the schema itself."""
    if not isinstance(schema, list):
        return schema
    return next((branch for branch in schema if branch != "null"), "null")


def type_name(schema: Any) -> str:
    """Such as `long` or `record`, for a schema that is no union."""
    name: str = schema if isinstance(schema, str) else schema["type"]
    return name


def is_map_entry(schema: Any) -> bool:
    """Avro's maps have only strings as keys, so the converter writes any other as an array of these."""
    return isinstance(schema, dict) and schema.get("name") == "MapEntry"


def default_of(schema: Any) -> object:
    """The value that Connect puts in the place of a null, if the schema has one."""
    default = schema.get("connect.default") if isinstance(schema, dict) else None
    if isinstance(default, str) and schema["type"] == "bytes":
        return default.encode("latin-1")
    return default
