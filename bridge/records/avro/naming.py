"""Between the user's own names, which shapes and JSON keep, and the names that Avro allows."""

from collections.abc import Callable
from typing import Any

from bridge.kafka.formats import AvroSchema
from bridge.records.avro.schemas import define_once
from bridge.records.names import avro_name, namespace

# On a field: the legal name that its column has in every Avro record of its table.
AVRO_NAME = "walbridge.avro_name"
_NESTED = ("type", "items", "values")


def with_own_names(record: AvroSchema, space: str) -> AvroSchema:
    """A table's row or key, with its fields named as their columns are, in the namespace `space` as it is."""
    fields = [
        field | {"name": field.get("walbridge.column", field["name"]), AVRO_NAME: field["name"]}
        for field in record["fields"]
    ]
    return record | {"namespace": space, "fields": fields, "connect.name": f"{space}.{record['name']}"}


def registered_schema(schema: Any) -> Any:
    """What a registry and a reader get."""
    return define_once(_legal(schema, _legal_fields))


def writing_schema(schema: Any) -> Any:
    """It gives the same bytes, from values that have the user's names."""
    return define_once(_legal(schema, list))


def _legal(schema: Any, rename: Callable[[list[AvroSchema]], list[AvroSchema]]) -> Any:
    if isinstance(schema, list):
        return [_legal(branch, rename) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    legal = {key: _legal(value, rename) if key in _NESTED else value for key, value in schema.items()}
    if schema["type"] != "record":
        return legal
    legal["fields"] = rename([field | {"type": _legal(field["type"], rename)} for field in schema["fields"]])
    legal |= {
        "name": avro_name(schema["name"]),
        "namespace": schema["namespace"] and namespace(schema["namespace"]),
    }
    if "connect.name" in schema:
        legal["connect.name"] = namespace(schema["connect.name"])
    return legal


def _legal_fields(fields: list[AvroSchema]) -> list[AvroSchema]:
    """Columns keep the names that they have elsewhere, and any other field gives way to them."""
    taken = {field[AVRO_NAME] for field in fields if AVRO_NAME in field}
    legal = []
    for field in fields:
        name = field.get(AVRO_NAME)
        if name is None:
            name = avro_name(field["name"])
            while name in taken:
                name += "_"
            taken.add(name)
        legal.append({key: value for key, value in field.items() if key != AVRO_NAME} | {"name": name})
    return legal
