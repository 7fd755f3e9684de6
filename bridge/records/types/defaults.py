"""The Avro default that Debezium gives a column. It is part of the key's schema, and so of the key."""

import math
import re

from bridge.records.types.conversion import Conversion, Unfit
from bridge.tables.schema import PgType

_CALL = re.compile(r"\(?[A-Za-z0-9_.]+\(.*\)")
_LITERAL = re.compile(r"'((?:[^']|'')*)'")
_CLOCKS = {"current_timestamp", "current_time", "current_date", "localtime", "localtimestamp"}

# Only these types have defaults. Each has a value that stands for the result of any function.
_FOR_A_CALL = {
    **dict.fromkeys(("int2", "int4", "int8", "float4", "float8", "varbit"), "0"),
    **dict.fromkeys(("text", "varchar", "bpchar", "xml"), ""),
    **dict.fromkeys(("json", "jsonb"), "{}"),
    "numeric": "0.0",
    "bool": "false",
    "bit": "0",
    "uuid": "00000000-0000-0000-0000-000000000000",
    "date": "1970-01-01",
    "time": "00:00:00",
    "timestamp": "1970-01-01 00:00:00",
    "timestamptz": "1970-01-01 00:00:00+00",
    "interval": "00:00:00",
}


def default_value(pg_type: PgType, expression: str | None, conversion: Conversion) -> object:
    """A value of the conversion's schema, or None if Debezium gives the column no default."""
    text = _default_text(pg_type, expression)
    if text is None:
        return None
    if pg_type.kind == "base" and pg_type.name == "bool":
        return text.lower() == "true"
    try:
        # A float's default is written with the digits of the literal, not those of the nearest float4.
        value = float(text) if conversion.schema == "float" else conversion.from_text(text)
    except (ValueError, LookupError, ArithmeticError):
        return None
    if isinstance(value, Unfit):
        value = value.stand_in
    if isinstance(value, dict) or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def _default_text(pg_type: PgType, expression: str | None) -> str | None:
    if expression is None or expression.startswith("NULL::") or pg_type.declared_oid:
        return None
    if pg_type.kind == "enum":
        literal = _LITERAL.match(expression)
        return literal[1] if literal else None
    if pg_type.schema != "pg_catalog" or pg_type.name not in _FOR_A_CALL:
        return None
    if _CALL.match(expression) or expression.lower() in _CLOCKS:
        return _FOR_A_CALL[pg_type.name]
    literal = _LITERAL.search(expression)
    return literal[1].replace("''", "'") if literal else expression
