"""The native profile: exact values, in the Avro types that Spark reads without a cast."""

import binascii
from collections.abc import Callable
from dataclasses import replace

from bridge.records.types import conversion
from bridge.records.types.codec import Fast, Modes
from bridge.records.types.conversion import TEXT, WIDEST_DECIMAL, Conversion, Unfit, always, then
from bridge.records.types.values import containers, numbers, temporal, vectors
from bridge.records.types.values.reader import Reader
from bridge.records.types.values.temporal import DAY, FIRST_DAY, LAST_DAY
from bridge.tables.schema import PgType


def numeric(pg_type: PgType, _: Modes) -> Conversion:
    modifier = numbers.numeric_modifier(pg_type.typmod)
    if modifier is None:
        return TEXT
    # Avro wants 0 <= scale <= precision, so numeric(5,-2) is decimal(7,0) and numeric(3,5) is decimal(5,5).
    declared_precision, declared_scale = modifier
    scale = max(declared_scale, 0)
    precision = max(declared_precision - declared_scale, 0) + scale
    if precision > WIDEST_DECIMAL:
        return TEXT
    return conversion.decimal(_decimal_schema(precision, scale), precision, scale)


def int8(_: PgType, modes: Modes) -> Conversion:
    return replace(TEXT, fast=Fast.INT8_TEXT) if modes.bigint == "string" else conversion.INT8


def _decimal_schema(precision: int, scale: int) -> dict[str, object]:
    return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}


def _counted(
    avro_type: str,
    logical_type: str,
    parse: Callable[[str], float],
    read: Callable[[Reader], float],
    held: range,
    fast: Fast,
) -> Conversion:
    """Days or microseconds. Beyond `held`, stock deserializers fail on the whole record."""

    def fit(value: float) -> object:
        return value if held.start <= value < held.stop else Unfit()

    schema = {"type": avro_type, "logicalType": logical_type}
    return Conversion(schema, then(parse, fit), then(read, fit), fast, can_overflow=True)


def _interval(value: temporal.Interval) -> object:
    return Unfit() if value in temporal.INFINITE_INTERVALS else value._asdict()


def _floats(read: Callable[[Reader], list[float]]) -> Conversion:
    def from_text(text: str) -> object:
        return [numbers.parse_float4(item) for item in vectors.split_vector(text)]

    return Conversion({"type": "array", "items": "float"}, from_text, read)


_DAYS = range(FIRST_DAY, LAST_DAY + 1)
_MICROSECONDS = range(FIRST_DAY * DAY, (LAST_DAY + 1) * DAY)
_INTERVAL_SCHEMA = {
    "type": "record",
    "name": "Interval",
    "namespace": "walbridge",
    "fields": [
        {"name": "months", "type": "int"},
        {"name": "days", "type": "int"},
        {"name": "microseconds", "type": "long"},
    ],
}

int2 = always(conversion.integer("int", 2, Fast.INT2))
money = always(conversion.money(_decimal_schema(19, 2)))
uuid = always(replace(TEXT, schema={"type": "string", "logicalType": "uuid"}))
date = always(_counted("int", "date", temporal.parse_date, temporal.read_date, _DAYS, Fast.DATE))
time = always(
    _counted("long", "time-micros", temporal.parse_time, temporal.read_time, range(DAY), Fast.TIME_MICROS)
)
timestamp = always(
    _counted(
        "long",
        "local-timestamp-micros",
        temporal.parse_timestamp,
        temporal.read_timestamp,
        _MICROSECONDS,
        Fast.TIMESTAMP_MICROS,
    )
)
timestamptz = always(
    _counted(
        "long",
        "timestamp-micros",
        temporal.parse_timestamptz,
        temporal.read_timestamp,
        _MICROSECONDS,
        Fast.TIMESTAMPTZ_MICROS,
    )
)
interval = always(
    Conversion(
        _INTERVAL_SCHEMA,
        then(temporal.parse_interval, _interval),
        then(temporal.read_interval, _interval),
        can_overflow=True,
    )
)
hstore = always(
    Conversion({"type": "map", "values": ["null", "string"]}, containers.parse_hstore, containers.read_hstore)
)
ewkb = always(Conversion("bytes", binascii.unhexlify, Reader.rest))
vector = always(_floats(vectors.read_vector))
halfvec = always(_floats(vectors.read_halfvec))
