"""The Avro default for a column that was added with a constant: what a reader sees in the older records."""

import math
from typing import Any

from bridge.records.types.codec import Options
from bridge.records.types.conversion import Unfit
from bridge.records.types.table import conversion_for
from bridge.tables.schema import PgType


def avro_default(pg_type: PgType, text: str, options: Options) -> object:
    """The value in Avro's JSON form, or None if a default cannot state it exactly."""
    conversion = conversion_for(pg_type, options)
    try:
        return _as_json(conversion.from_text(text), conversion.schema)
    except (ValueError, LookupError, ArithmeticError):
        return None


def _as_json(value: object, schema: Any) -> object:
    if isinstance(schema, list):
        # Before Avro 1.12, a default must be of a union's first type, at any depth.
        if (value is None) != (schema[0] == "null"):
            raise ValueError("not of the union's first type")
        return None if value is None else _as_json(value, schema[0])
    if isinstance(value, Unfit) or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("no exact form")
    if isinstance(value, bytes):
        return value.decode("latin-1")
    if isinstance(value, list):
        return [_as_json(item, schema["items"]) for item in value]
    if isinstance(value, dict) and schema["type"] == "map":
        return {key: _as_json(item, schema["values"]) for key, item in value.items()}
    if isinstance(value, dict):
        return {field["name"]: _as_json(value[field["name"]], field["type"]) for field in schema["fields"]}
    return value
