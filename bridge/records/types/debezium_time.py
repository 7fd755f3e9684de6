"""Dates, times and intervals in the debezium profile."""

import math
from collections.abc import Callable
from decimal import ROUND_DOWN, Decimal
from typing import Any, NamedTuple

from bridge.records.types import connect
from bridge.records.types.codec import Fast, Modes
from bridge.records.types.conversion import Conversion, Unfit, always, then
from bridge.records.types.values import temporal
from bridge.records.types.values.reader import Reader
from bridge.records.types.values.temporal import DAY, SECOND
from bridge.tables.schema import PgType

_DAYS_IN_A_MONTH = 365.25 / 12


class _Source(NamedTuple):
    """How a type is read, as days or microseconds."""

    parse: Callable[[str], float]
    read: Callable[[Reader], float]
    # Debezium's numbers for the infinities. They are also real dates and times, so the text goes with them.
    infinities: dict[float, int]


_DATE = _Source(temporal.parse_date, temporal.read_date, {math.inf: -2147472692, -math.inf: -2147472691})
_TIME = _Source(temporal.parse_time, temporal.read_time, {})
_TIMESTAMP = _Source(
    temporal.parse_timestamp,
    temporal.read_timestamp,
    {math.inf: 9223372036825200000, -math.inf: -9223372036832400000},
)


def date(_: PgType, modes: Modes) -> Conversion:
    if modes.time == "isostring":
        return _spelled("IsoDate", _DATE, lambda days: _iso_date(days) + "Z", Fast.DATE_ISO)
    schema = connect.logical("int", "Date", "date") if modes.time == "connect" else _named("int", "Date")
    return _counted(schema, _DATE, Fast.DATE)


def time(pg_type: PgType, modes: Modes) -> Conversion:
    if modes.time == "isostring":
        return _spelled("IsoTime", _TIME, _iso_time, Fast.TIME_ISO)
    if modes.time == "connect":
        schema = connect.logical("int", "Time", "time-millis")
        return _counted(schema, _TIME, Fast.TIME_MILLIS, per=1000)
    if modes.time == "nanoseconds":
        return _counted(_named("long", "NanoTime"), _TIME, Fast.TIME_NANOS, times=1000)
    if modes.time == "adaptive" and _in_milliseconds(pg_type):
        return _counted(_named("int", "Time"), _TIME, Fast.TIME_MILLIS, per=1000)
    return _counted(_named("long", "MicroTime"), _TIME, Fast.TIME_MICROS)


def timestamp(pg_type: PgType, modes: Modes) -> Conversion:
    if modes.time == "isostring":
        return _spelled("IsoTimestamp", _TIMESTAMP, _iso_timestamp, Fast.TIMESTAMP_ISO)
    if modes.time == "connect":
        schema = connect.logical("long", "Timestamp", "timestamp-millis")
        infinities = {value: micros // 1000 for value, micros in _TIMESTAMP.infinities.items()}
        return _counted(schema, _TIMESTAMP._replace(infinities=infinities), Fast.TIMESTAMP_MILLIS, per=1000)
    if modes.time == "nanoseconds":
        source = _TIMESTAMP._replace(infinities={math.inf: 2**63 - 1, -math.inf: -(2**63)})
        return _counted(_named("long", "NanoTimestamp"), source, Fast.TIMESTAMP_NANOS, times=1000)
    if modes.time != "microseconds" and _in_milliseconds(pg_type):
        return _counted(_named("long", "Timestamp"), _TIMESTAMP, Fast.TIMESTAMP_MILLIS, per=1000)
    return _counted(_named("long", "MicroTimestamp"), _TIMESTAMP, Fast.TIMESTAMP_MICROS)


def timestamptz(pg_type: PgType, _: Modes) -> Conversion:
    digits = 6 if pg_type.typmod < 0 else pg_type.typmod

    def iso(micros: float) -> str:
        return _iso_timestamp(micros, digits) if isinstance(micros, int) else temporal.infinity_text(micros)

    return Conversion(
        _named("string", "ZonedTimestamp"),
        then(temporal.parse_timestamptz, iso),
        then(temporal.read_timestamp, iso),
        Fast.TIMESTAMPTZ_ISO,
        scale=digits,
        zero="1970-01-01T00:00:00Z",
    )


def interval(_: PgType, modes: Modes) -> Conversion:
    is_string = modes.interval == "string"
    convert = _interval_string if is_string else _interval_micros
    return Conversion(
        _named("string", "Interval") if is_string else _named("long", "MicroDuration"),
        then(temporal.parse_interval, convert),
        then(temporal.read_interval, convert),
        can_overflow=True,
        zero=convert(temporal.Interval(0, 0, 0)),
    )


def _named(avro_type: str, name: str) -> dict[str, Any]:
    return connect.semantic(avro_type, f"time.{name}")


def _in_milliseconds(pg_type: PgType) -> bool:
    return 0 <= pg_type.typmod <= 3


def _counted(
    schema: dict[str, Any], source: _Source, fast: Fast, *, per: int = 1, times: int = 1
) -> Conversion:
    limit = 2**31 if schema["type"] == "int" else 2**63

    def fit(value: float) -> object:
        if value in source.infinities:
            return Unfit(source.infinities[value])
        # Only the mode `connect` meets fractions of a millisecond, and it asks for them to be dropped.
        count = value * times // per
        return count if -limit <= count < limit else Unfit()

    parse, read = then(source.parse, fit), then(source.read, fit)
    return Conversion(schema, parse, read, fast, can_overflow=bool(source.infinities), zero=0)


def _spelled(name: str, source: _Source, spell: Callable[[int], object], fast: Fast) -> Conversion:
    def fit(value: float) -> object:
        return spell(value) if isinstance(value, int) else Unfit(spell(source.infinities[value]))

    parse, read = then(source.parse, fit), then(source.read, fit)
    return Conversion(_named("string", name), parse, read, fast, can_overflow=True, zero=spell(0))


def _iso_date(days: int) -> str:
    year, month, day = temporal.calendar_day(days)
    sign = "-" if year < 0 else "+" if year > 9999 else ""
    return f"{sign}{abs(year):04}-{month:02}-{day:02}"


def _iso_time(micros: int) -> object:
    text = temporal.clock_text(micros % DAY) + "Z"
    return text if micros < DAY else Unfit(text)


def _iso_timestamp(micros: int, least_digits: int = 0) -> str:
    return f"{_iso_date(micros // DAY)}T{temporal.clock_text(micros % DAY, least_digits)}Z"


def _timetz(text: str) -> object:
    micros, offset = temporal.parse_timetz(text)
    if not offset:
        return temporal.clock_text(micros) + "Z"
    return Unfit(temporal.clock_text((micros - offset * SECOND) % DAY) + "Z")


def _clock_parts(micros: int) -> tuple[int, int, float]:
    """Hours, minutes and seconds. Debezium sums in floating point, so only the same steps give the same number."""
    hours, rest = temporal.toward_zero(micros, 3600 * SECOND)
    minutes, rest = temporal.toward_zero(rest, 60 * SECOND)
    seconds, rest = temporal.toward_zero(rest, SECOND)
    return hours, minutes, seconds + rest / SECOND


def _interval_micros(value: temporal.Interval) -> object:
    if value in temporal.INFINITE_INTERVALS:
        return Unfit()
    hours, minutes, seconds = _clock_parts(value.microseconds)
    days = value.months * _DAYS_IN_A_MONTH + value.days
    total = int((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1e6)
    total = min(max(total, -(2**63)), 2**63 - 1)
    return total if value == (0, 0, total) else Unfit(total)


def _interval_string(value: temporal.Interval) -> object:
    if value in temporal.INFINITE_INTERVALS:
        return Unfit()
    years, months = temporal.toward_zero(value.months, 12)
    hours, minutes, rounded = _clock_parts(value.microseconds)
    seconds = Decimal(repr(rounded)).quantize(Decimal("1e-9"), ROUND_DOWN).normalize()
    text = f"P{years}Y{months}M{value.days}DT{hours}H{minutes}M{seconds:f}S"
    return text if ((hours * 60 + minutes) * 60 + seconds) * SECOND == value.microseconds else Unfit(text)


timetz = always(Conversion(_named("string", "ZonedTime"), _timetz, can_overflow=True, zero="00:00:00Z"))
