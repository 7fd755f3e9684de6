"""The text that the native profile gives the types which JSON lacks. Each is exact."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any

_EPOCH = datetime(1970, 1, 1)
_EPOCH_ORDINAL = _EPOCH.toordinal()


def text_writer(schema: Any) -> Callable[[Any], str] | None:
    """For a logical type of the native profile. Debezium's types, which have Connect's names, get None."""
    if not isinstance(schema, dict) or "connect.name" in schema:
        return None
    if schema.get("logicalType") == "decimal":
        scale = schema["scale"]
        return lambda value: _decimal(value, scale)
    return _TEMPORAL.get(schema.get("logicalType", ""))


def _decimal(value: bytes, scale: int) -> str:
    unscaled = int.from_bytes(value, "big", signed=True)
    if not scale:
        return str(unscaled)
    whole, fraction = divmod(abs(unscaled), 10**scale)
    return f"{'-' if unscaled < 0 else ''}{whole}.{fraction:0{scale}}"


def _timestamp(microseconds: int) -> str:
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="microseconds")


_TEMPORAL: dict[str, Callable[[int], str]] = {
    "date": lambda days: date.fromordinal(_EPOCH_ORDINAL + days).isoformat(),
    "time-micros": lambda microseconds: _timestamp(microseconds).partition("T")[2],
    "local-timestamp-micros": _timestamp,
    "timestamp-micros": lambda microseconds: _timestamp(microseconds) + "Z",
}
