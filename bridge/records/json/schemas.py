"""A schema as JsonConverter writes it beside each payload, with the members in its order."""

from typing import Any

from bridge.records.json.native import text_writer
from bridge.records.json.values import json_string, json_writer, plain_json
from bridge.records.types.connect import default_of, is_map_entry, non_null, type_name

_CONNECT_TYPES = {"int": "int32", "long": "int64", "record": "struct", "null": "bytes"}


def schema_json(schema: Any, field: str | None = None) -> str:
    """`field` is its name in the struct that holds it."""
    if schema is None:
        return "null"
    optional = schema == "null" or (isinstance(schema, list) and "null" in schema)
    plain = non_null(schema)
    described = {"type": plain} if isinstance(plain, str) else plain
    members = _structure(described) | {"optional": plain_json(optional)}
    members |= {name: plain_json(value) for name, value in _labels(described).items() if value is not None}
    if (default := default_of(described)) is not None:
        members["default"] = json_writer(described)(default)
    if field is not None:
        members["field"] = json_string(field)
    return "{" + ",".join(f'"{name}":{text}' for name, text in members.items()) + "}"


def _structure(schema: dict[str, Any]) -> dict[str, str]:
    kind = type_name(schema)
    if text_writer(schema):
        return {"type": '"string"'}
    if kind == "record":
        fields = ",".join(schema_json(field["type"], field["name"]) for field in schema["fields"])
        return {"type": '"struct"', "fields": f"[{fields}]"}
    if kind == "map":
        return {"type": '"map"', "keys": schema_json("string"), "values": schema_json(schema["values"])}
    if kind == "array" and is_map_entry(schema["items"]):
        keys, values = (schema_json(field["type"]) for field in schema["items"]["fields"])
        return {"type": '"map"', "keys": keys, "values": values}
    if kind == "array":
        return {"type": '"array"', "items": schema_json(schema["items"])}
    return {"type": json_string(schema.get("connect.type") or _CONNECT_TYPES.get(kind, kind))}


def _labels(schema: dict[str, Any]) -> dict[str, object]:
    if "connect.name" in schema or "logicalType" not in schema:
        labels = {name: schema.get(f"connect.{name}") for name in ("name", "version", "doc", "parameters")}
        is_ours = schema.get("namespace") == "walbridge" and labels["name"] is None
        return labels | {"name": f"walbridge.{schema['name']}"} if is_ours else labels
    parameters = {name: str(schema[name]) for name in ("precision", "scale") if name in schema}
    return {"name": f"walbridge.{schema['logicalType']}", "parameters": parameters or None}
