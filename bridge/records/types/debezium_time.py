"""Dates, times and intervals in the debezium profile."""

import math
from collections.abc import Callable

from bridge.records.types import connect
from bridge.records.types.codec import Fast
from bridge.records.types.conversion import Conversion, Unfit, always, then
from bridge.records.types.values import temporal
from bridge.records.types.values.reader import Reader
from bridge.records.types.values.temporal import DAY, SECOND
from bridge.tables.schema import PgType

# Debezium's numbers for the infinities. They are also real dates and times, so the text goes with them.
_INFINITE_DATES = {math.inf: -2147472692, -math.inf: -2147472691}
_INFINITE_TIMESTAMPS = {math.inf: 9223372036825200000, -math.inf: -9223372036832400000}
_DAYS_IN_A_MONTH = 365.25 / 12


def time(pg_type: PgType) -> Conversion:
    forms = temporal.parse_time, temporal.read_time
    if _in_milliseconds(pg_type):
        return _counted("int", "Time", *forms, Fast.TIME_MILLIS, unit=1000)
    return _counted("long", "MicroTime", *forms, Fast.TIME_MICROS)


def timestamp(pg_type: PgType) -> Conversion:
    forms = temporal.parse_timestamp, temporal.read_timestamp
    if _in_milliseconds(pg_type):
        return _counted("long", "Timestamp", *forms, Fast.TIMESTAMP_MILLIS, _INFINITE_TIMESTAMPS, unit=1000)
    return _counted("long", "MicroTimestamp", *forms, Fast.TIMESTAMP_MICROS, _INFINITE_TIMESTAMPS)


def timestamptz(pg_type: PgType) -> Conversion:
    digits = 6 if pg_type.typmod < 0 else pg_type.typmod

    def iso(micros: float) -> str:
        if not isinstance(micros, int):
            return temporal.infinity_text(micros)
        year, month, day = temporal.calendar_day(micros // DAY)
        sign = "-" if year < 0 else "+" if year > 9999 else ""
        return f"{sign}{abs(year):04}-{month:02}-{day:02}T{temporal.clock_text(micros % DAY, digits)}Z"

    return Conversion(
        connect.semantic("string", "time.ZonedTimestamp"),
        then(temporal.parse_timestamptz, iso),
        then(temporal.read_timestamp, iso),
        Fast.TIMESTAMPTZ_ISO,
        scale=digits,
        zero="1970-01-01T00:00:00Z",
    )


def _in_milliseconds(pg_type: PgType) -> bool:
    return 0 <= pg_type.typmod <= 3


def _counted(
    avro_type: str,
    name: str,
    parse: Callable[[str], float],
    read: Callable[[Reader], float],
    fast: Fast,
    infinities: dict[float, int] | None = None,
    unit: int = 1,
) -> Conversion:
    limit = 2**31 if avro_type == "int" else 2**63

    def fit(value: float) -> object:
        if infinities and value in infinities:
            return Unfit(infinities[value])
        count, lost = divmod(value, unit)
        if not -limit <= count < limit:
            return Unfit()
        return Unfit(count) if lost else count

    schema = connect.semantic(avro_type, f"time.{name}")
    return Conversion(schema, then(parse, fit), then(read, fit), fast, can_overflow=bool(infinities), zero=0)


def _timetz(text: str) -> object:
    micros, offset = temporal.parse_timetz(text)
    if not offset:
        return temporal.clock_text(micros) + "Z"
    return Unfit(temporal.clock_text((micros - offset * SECOND) % DAY) + "Z")


def _interval(value: temporal.Interval) -> object:
    if value in temporal.INFINITE_INTERVALS:
        return Unfit()
    # Debezium sums in floating point, so only the same steps give the same number.
    hours, rest = temporal.toward_zero(value.microseconds, 3600 * SECOND)
    minutes, rest = temporal.toward_zero(rest, 60 * SECOND)
    seconds, rest = temporal.toward_zero(rest, SECOND)
    days = value.months * _DAYS_IN_A_MONTH + value.days
    total = int((((days * 24 + hours) * 60 + minutes) * 60 + (seconds + rest / SECOND)) * 1e6)
    total = min(max(total, -(2**63)), 2**63 - 1)
    return total if value == (0, 0, total) else Unfit(total)


date = always(_counted("int", "Date", temporal.parse_date, temporal.read_date, Fast.DATE, _INFINITE_DATES))
timetz = always(
    Conversion(connect.semantic("string", "time.ZonedTime"), _timetz, can_overflow=True, zero="00:00:00Z")
)
interval = always(
    Conversion(
        connect.semantic("long", "time.MicroDuration"),
        then(temporal.parse_interval, _interval),
        then(temporal.read_interval, _interval),
        can_overflow=True,
        zero=0,
    )
)
