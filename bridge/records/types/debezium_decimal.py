"""`numeric` and `money` in the debezium profile."""

import math
from dataclasses import replace

from bridge.records.types import connect, conversion
from bridge.records.types.codec import Fast, Modes
from bridge.records.types.conversion import Conversion, Unfit, then
from bridge.records.types.debezium import UNAVAILABLE
from bridge.records.types.values import numbers
from bridge.tables.schema import PgType

_SPECIAL_STRINGS = {"NaN": "NAN", "Infinity": "POSITIVE_INFINITY", "-Infinity": "NEGATIVE_INFINITY"}


def numeric(pg_type: PgType, modes: Modes) -> Conversion:
    modifier = numbers.numeric_modifier(pg_type.typmod)
    if modes.decimal == "double":
        return Conversion("double", _double, fast=Fast.NUMERIC_DOUBLE, can_overflow=True, zero=0.0)
    if modes.decimal == "string":
        return _string(max(modifier[1], 0) if modifier else None)
    if modifier:
        return _marked(conversion.decimal(connect.decimal(*modifier), *modifier), modes)
    schema = connect.struct(
        "data.VariableScaleDecimal", "Variable scaled decimal", scale="int", value="bytes"
    )
    return Conversion(schema, _variable_scale, can_overflow=True, zero=_variable_scale("0"))


def money(_: PgType, modes: Modes) -> Conversion:
    if modes.decimal == "double":
        return Conversion("double", then(_money_as_numeric, _double), zero=0.0)
    if modes.decimal == "string":
        return Conversion("string", _money_as_numeric, zero="0.00")
    return _marked(conversion.money(connect.decimal(None, 2)), modes)


def _marked(precise: Conversion, modes: Modes) -> Conversion:
    if modes.decimal == "precise":
        return precise
    return replace(precise, schema=precise.schema | {connect.JSON_NUMBER: True})


def _money_as_numeric(text: str) -> str:
    cents = numbers.parse_money(text)
    return f"{'-' if cents < 0 else ''}{abs(cents) // 100}.{abs(cents) % 100:02}"


def _double(text: str) -> object:
    """Rounding is what the mode asks for. Only a number that is too large is unfit."""
    if numbers.parse_numeric(text) is None:
        return math.nan if text == "NaN" else float(text)
    # Java's decimals have no negative zero.
    value = float(text) + 0.0
    return value if math.isfinite(value) else Unfit(value)


def _string(places: int | None) -> Conversion:
    def from_text(text: str) -> object:
        if numbers.parse_numeric(text) is None:
            return _SPECIAL_STRINGS[text]
        if places is None:
            return text
        # A value has the column's places already. The literal of a default need not.
        whole, _, fraction = text.partition(".")
        fraction = fraction.rstrip("0").ljust(places, "0")
        if len(fraction) > places:
            return Unfit()
        return f"{whole}.{fraction}" if places else whole

    scale = -1 if places is None else places
    return Conversion(
        "string",
        from_text,
        None,
        Fast.DECIMAL_TEXT,
        scale=scale,
        zero=from_text("0"),
        placeholder=UNAVAILABLE,
    )


def _variable_scale(text: str) -> object:
    trimmed = text.rstrip("0").rstrip(".") if "." in text else text
    parsed = numbers.parse_numeric(trimmed)
    if parsed is None:
        return Unfit()
    value = {"scale": parsed[1], "value": numbers.twos_complement(parsed[0])}
    return value if trimmed == text else Unfit(value)
