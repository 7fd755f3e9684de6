"""Plain values as text: as Connect's StringConverter writes a key or a value, and as it writes a header."""

from base64 import b64encode
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

from bridge.records.json.native import text_writer
from bridge.records.json.numbers import java_decimal, java_double, java_float
from bridge.records.json.values import plain_json
from bridge.records.types.connect import non_null, type_name
from bridge.records.types.values.temporal import FIRST_DAY, LAST_DAY

_DAY_MS = 86_400_000
_YEARS_1_TO_9999 = range(FIRST_DAY * _DAY_MS, (LAST_DAY + 1) * _DAY_MS)
# Connect's own types of time, with the milliseconds in their unit.
_CONNECT_TIMES = {
    "org.apache.kafka.connect.data.Date": _DAY_MS,
    "org.apache.kafka.connect.data.Time": 1,
    "org.apache.kafka.connect.data.Timestamp": 1,
}


def plain_text(schema: Any, value: Any) -> str:
    """Java's `toString`, but bytes are base64. `value` is not None."""
    if schema is None:
        return value if isinstance(value, str) else plain_json(value)
    schema = non_null(schema)

    def inner(part: Any, item: object) -> str:
        return "null" if item is None else plain_text(part, item)

    if isinstance(value, list):
        return "[" + ", ".join(inner(schema["items"], item) for item in value) + "]"
    if isinstance(value, dict) and type_name(schema) == "map":
        return "{" + ", ".join(f"{key}={inner(schema['values'], value[key])}" for key in value) + "}"
    if isinstance(value, dict):
        present = [field for field in schema["fields"] if value.get(field["name"]) is not None]
        members = (f"{field['name']}={inner(field['type'], value[field['name']])}" for field in present)
        return "Struct{" + ",".join(members) + "}"
    return _scalar(schema, value, _java_date)[0]


def header_text(schema: Any, value: object) -> bytes | None:
    """As SimpleHeaderConverter has it. A struct looks like JSON, but only `"` and `\\` are escaped in it."""
    if value is None:
        return None
    if schema is None:
        return plain_text(None, value).encode()
    is_scalar = not isinstance(value, list | dict)
    return (
        _scalar(non_null(schema), value, _connect_time)[0] if is_scalar else _embedded(schema, value)
    ).encode()


def _embedded(schema: Any, value: object) -> str:
    schema = non_null(schema)
    if value is None:
        return "null"
    if isinstance(value, list):
        return "[" + ",".join(_embedded(schema["items"], item) for item in value) + "]"
    if isinstance(value, dict):
        if type_name(schema) == "map":
            types = dict.fromkeys(value, schema["values"])
        else:
            types = {field["name"]: field["type"] for field in schema["fields"]}
        return (
            "{" + ",".join(f"{_quoted(name)}:{_embedded(types[name], value[name])}" for name in types) + "}"
        )
    text, is_string = _scalar(schema, value, _connect_time)
    return _quoted(text) if is_string else text


def _scalar(schema: Any, value: Any, write_time: Callable[[int], str]) -> tuple[str, bool]:
    """The text, and whether it needs quotes inside a struct or a list."""
    if isinstance(value, str):
        return value, True
    if as_text := text_writer(schema):
        return as_text(value), True
    name = schema.get("connect.name") if isinstance(schema, dict) else None
    if name == "org.apache.kafka.connect.data.Decimal":
        return java_decimal(value, schema["scale"]), False
    if name in _CONNECT_TIMES:
        milliseconds = value * _CONNECT_TIMES[name]
        return (write_time if milliseconds in _YEARS_1_TO_9999 else str)(milliseconds), False
    if isinstance(value, bytes):
        return b64encode(value).decode(), True
    if isinstance(value, float):
        return java_float(value) if type_name(schema) == "float" else java_double(value), False
    return plain_json(value), False


def _connect_time(milliseconds: int) -> str:
    """Connect goes by the value, not its type, to choose among a time, a date and a timestamp."""
    day, _, clock = _moment(milliseconds).isoformat(timespec="milliseconds").partition("T")
    if milliseconds < _DAY_MS:
        return f"{clock}Z"
    return f"{day}T{clock}Z" if milliseconds % _DAY_MS else day


def _java_date(milliseconds: int) -> str:
    moment = _moment(milliseconds)
    # Unlike strftime, ctime ignores the locale.
    weekday, month, *_ = moment.ctime().split()
    return f"{weekday} {month} {moment:%d %H:%M:%S} UTC {moment.year}"


def _moment(milliseconds: int) -> datetime:
    return datetime(1970, 1, 1) + timedelta(milliseconds=milliseconds)


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
