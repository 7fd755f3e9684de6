"""For a schema, the function that writes its values as compact JSON, with Jackson's choice of escapes."""

import json
import math
import re
from binascii import b2a_base64
from collections.abc import Callable, Mapping
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any, TypeAlias

from bridge.records.json.native import text_writer
from bridge.records.json.numbers import java_decimal, java_double, java_float
from bridge.records.types.connect import JSON_NUMBER, is_map_entry, type_name

Writer: TypeAlias = Callable[[Any], str]

# Jackson writes these as \u escapes in capitals, where Python writes lower case or no escape.
_ESCAPED_OTHERWISE = re.compile("[\x0b\x0e\x0f\x1a-\x1f\ud800-\udfff\U00010000-\U0010ffff]")
_TO_REWRITE = re.compile(r"\\u[0-9a-f]{4}|\\.|" + "[\ud800-\udfff\U00010000-\U0010ffff]")


def json_writer(schema: Any) -> Writer:
    if schema is None:
        return plain_json
    if isinstance(schema, list):
        return _union(schema)
    if as_text := text_writer(schema):
        return lambda value: f'"{as_text(value)}"'
    if isinstance(schema, dict) and JSON_NUMBER in schema:
        return lambda value: java_decimal(value, schema["scale"])
    match type_name(schema):
        case "record":
            return _record(schema["fields"])
        case "array" if is_map_entry(schema["items"]):
            key, item = (json_writer(field["type"]) for field in schema["items"]["fields"])
            return _array(lambda entry: f"[{key(entry['key'])},{item(entry['value'])}]")
        case "array":
            return _array(json_writer(schema["items"]))
        case "map":
            return _map(json_writer(schema["values"]))
        case primitive:
            return _PRIMITIVES[primitive]


def json_string(text: str) -> str:
    quoted = encode_basestring(text)
    return _TO_REWRITE.sub(_as_jackson, quoted) if _ESCAPED_OTHERWISE.search(text) else quoted


def plain_json(value: object) -> str:
    """For a value that has no schema. Raises ValueError for one that JSON has no form for."""
    match value:
        case None:
            return "null"
        case str():
            return json_string(value)
        case bool() | int():
            return json.dumps(value)
        case float():
            return _double(value)
        case Decimal():
            return str(value) if value.is_finite() else f'"{value}"'
        case bytes():
            return _base64(value)
        case list() | tuple():
            return "[" + ",".join(map(plain_json, value)) + "]"
        case Mapping() if all(isinstance(key, str) for key in value):
            return _map(plain_json)(value)
    raise ValueError(f"JSON has no form for a value of type {type(value).__name__}")


def _as_jackson(found: re.Match[str]) -> str:
    text = found[0]
    if text.startswith("\\"):
        return text[:2] + text[2:].upper()
    units = text.encode("utf-16-be", "surrogatepass").hex(" ", 2).upper().split()
    return "".join(f"\\u{unit}" for unit in units)


def _union(branches: list[Any]) -> Writer:
    write = json_writer(next((branch for branch in branches if branch != "null"), "null"))

    def write_any(value: object) -> str:
        if value is None:
            return "null"
        # A value that its type cannot hold may stand here as PostgreSQL's text.
        return json_string(value) if type(value) is str else write(value)

    return write_any


def _record(fields: list[dict[str, Any]]) -> Writer:
    members = [
        (field["name"], json_string(field["name"]) + ":", json_writer(field["type"])) for field in fields
    ]

    def write_record(value: dict[str, object]) -> str:
        written = [label + write(value[name]) for name, label, write in members if name in value]
        return "{" + ",".join(written) + "}"

    return write_record


def _array(write: Writer) -> Writer:
    return lambda items: "[" + ",".join(map(write, items)) + "]"


def _map(write: Writer) -> Writer:
    return lambda pairs: "{" + ",".join([f"{json_string(key)}:{write(pairs[key])}" for key in pairs]) + "}"


def _base64(value: bytes) -> str:
    return f'"{b2a_base64(value, newline=False).decode()}"'


def _float(value: float) -> str:
    return java_float(value) if math.isfinite(value) else f'"{java_float(value)}"'


def _double(value: float) -> str:
    return java_double(value) if math.isfinite(value) else f'"{java_double(value)}"'


_PRIMITIVES: dict[str, Writer] = {
    "null": lambda _: "null",
    "boolean": lambda value: "true" if value else "false",
    "int": str,
    "long": str,
    "float": _float,
    "double": _double,
    "bytes": _base64,
    "string": json_string,
}
