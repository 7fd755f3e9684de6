"""Dates, times and intervals. Dates count from 1970; the infinities are `math.inf` and its negative."""

import math
import re
from datetime import date
from typing import NamedTuple

from bridge.records.types.values.reader import Reader

SECOND = 1_000_000
DAY = 86_400 * SECOND

_UNIX_ORDINAL = date(1970, 1, 1).toordinal()
_POSTGRES_EPOCH = date(2000, 1, 1).toordinal() - _UNIX_ORDINAL
_DAYS_IN_400_YEARS = 146_097
_INFINITIES = {"infinity": math.inf, "-infinity": -math.inf}

# The days that Python's `date`, and so Confluent's Python deserializer, can hold.
FIRST_DAY = date.min.toordinal() - _UNIX_ORDINAL
LAST_DAY = date.max.toordinal() - _UNIX_ORDINAL

_DATE = r"(?P<year>\d{4,7})-(?P<month>\d\d)-(?P<day>\d\d)"
_CLOCK = r"(?P<hours>\d{2,10}):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d)(?:\.(?P<fraction>\d{1,6}))?"
_OFFSET = r"(?P<offset>[+-]\d\d(?::\d\d){0,2})"
_ERA = r"(?P<bc> BC)?"
_DATE_TEXT = re.compile(_DATE + _ERA, re.ASCII)
_TIME_TEXT = re.compile(_CLOCK, re.ASCII)
_TIMETZ_TEXT = re.compile(_CLOCK + _OFFSET, re.ASCII)
_TIMESTAMP_TEXT = re.compile(f"{_DATE} {_CLOCK}{_ERA}", re.ASCII)
_TIMESTAMPTZ_TEXT = re.compile(f"{_DATE} {_CLOCK}{_OFFSET}{_ERA}", re.ASCII)
_INTERVAL_TEXT = re.compile(
    r"(?=.)(?:(?P<years>[+-]?\d+) years? ?)?(?:(?P<months>[+-]?\d+) mons? ?)?"
    rf"(?:(?P<days>[+-]?\d+) days? ?)?(?:(?P<sign>[+-]?){_CLOCK})?",
    re.ASCII,
)


class Interval(NamedTuple):
    months: int
    days: int
    microseconds: int


# Since PostgreSQL 17.
INFINITE_INTERVALS = {
    Interval(2**31 - 1, 2**31 - 1, 2**63 - 1): "infinity",
    Interval(-(2**31), -(2**31), -(2**63)): "-infinity",
}


def calendar_day(days: int) -> tuple[int, int, int]:
    """Year, month and day in the proleptic Gregorian calendar, where 1 BC is year 0."""
    cycles, ordinal = divmod(days + _UNIX_ORDINAL - 1, _DAYS_IN_400_YEARS)
    day = date.fromordinal(ordinal + 1)
    return day.year + 400 * cycles, day.month, day.day


def clock_text(micros: int, least_digits: int = 0) -> str:
    seconds, rest = divmod(micros, SECOND)
    fraction = f"{rest:06}".rstrip("0").ljust(least_digits, "0")
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction}" if fraction else clock


def toward_zero(value: int, unit: int) -> tuple[int, int]:
    """`divmod` as C does it: both results have the sign of `value`."""
    whole, rest = divmod(abs(value), unit)
    return (whole, rest) if value >= 0 else (-whole, -rest)


def parse_date(text: str) -> float:
    return _INFINITIES.get(text) or _days(_match(_DATE_TEXT, text))


def parse_time(text: str) -> int:
    return _time_of_day(_micros(_match(_TIME_TEXT, text)))


def parse_timetz(text: str) -> tuple[int, int]:
    """The local time, and its offset in seconds east of UTC."""
    match = _match(_TIMETZ_TEXT, text)
    return _time_of_day(_micros(match)), _offset(match)


def parse_timestamp(text: str) -> float:
    if text in _INFINITIES:
        return _INFINITIES[text]
    match = _match(_TIMESTAMP_TEXT, text)
    return _days(match) * DAY + _time_of_day(_micros(match))


def parse_timestamptz(text: str) -> float:
    if text in _INFINITIES:
        return _INFINITIES[text]
    match = _match(_TIMESTAMPTZ_TEXT, text)
    return _days(match) * DAY + _time_of_day(_micros(match)) - _offset(match) * SECOND


def parse_interval(text: str) -> Interval:
    for interval, name in INFINITE_INTERVALS.items():
        if text == name:
            return interval
    match = _match(_INTERVAL_TEXT, text)
    micros = _micros(match) if match["hours"] else 0
    months, days = 12 * int(match["years"] or 0) + int(match["months"] or 0), int(match["days"] or 0)
    micros = -micros if match["sign"] == "-" else micros
    if not (-(2**31) <= months < 2**31 and -(2**31) <= days < 2**31 and -(2**63) <= micros < 2**63):
        raise ValueError("the interval is out of range")
    return Interval(months, days, micros)


def read_date(reader: Reader) -> float:
    days = reader.integer(4)
    return {2**31 - 1: math.inf, -(2**31): -math.inf}.get(days, days + _POSTGRES_EPOCH)


def read_time(reader: Reader) -> int:
    return _time_of_day(reader.integer(8))


def read_timestamp(reader: Reader) -> float:
    micros = reader.integer(8)
    return {2**63 - 1: math.inf, -(2**63): -math.inf}.get(micros, micros + _POSTGRES_EPOCH * DAY)


def read_interval(reader: Reader) -> Interval:
    micros, days, months = reader.unpack("qii")
    return Interval(months, days, micros)


def print_date(reader: Reader) -> str:
    days = read_date(reader)
    return _date_text(days) if isinstance(days, int) else infinity_text(days)


def print_time(reader: Reader) -> str:
    return clock_text(read_time(reader))


def print_timetz(reader: Reader) -> str:
    clock, west = print_time(reader), reader.integer(4)
    offset = clock_text(abs(west) * SECOND).removesuffix(":00").removesuffix(":00")
    return f"{clock}{'-' if west > 0 else '+'}{offset}"


def print_timestamp(reader: Reader, zone: str = "") -> str:
    micros = read_timestamp(reader)
    if not isinstance(micros, int):
        return infinity_text(micros)
    return _date_text(micros // DAY, f" {clock_text(micros % DAY)}{zone}")


def print_timestamptz(reader: Reader) -> str:
    return print_timestamp(reader, "+00")


def print_interval(reader: Reader) -> str:
    interval = read_interval(reader)
    if interval in INFINITE_INTERVALS:
        return INFINITE_INTERVALS[interval]
    parts = []
    # A positive part has a sign only right after a negative one.
    plus = ""
    amounts = (*toward_zero(interval.months, 12), interval.days)
    for amount, unit in zip(amounts, ("year", "mon", "day"), strict=True):
        if amount:
            parts.append(f"{plus if amount > 0 else ''}{amount} {unit}{'' if amount == 1 else 's'}")
            plus = "+" if amount < 0 else ""
    if interval.microseconds or not parts:
        parts.append(("-" if interval.microseconds < 0 else plus) + clock_text(abs(interval.microseconds)))
    return " ".join(parts)


def infinity_text(value: float) -> str:
    return "infinity" if value > 0 else "-infinity"


def _date_text(days: int, time: str = "") -> str:
    year, month, day = calendar_day(days)
    return f"{year if year > 0 else 1 - year:04}-{month:02}-{day:02}{time}{'' if year > 0 else ' BC'}"


def _match(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    match = pattern.fullmatch(text)
    if not match:
        raise ValueError("not in the style of the pinned settings")
    return match


def _days(match: re.Match[str]) -> int:
    year = 1 - int(match["year"]) if match["bc"] else int(match["year"])
    cycles, year = divmod(year - 1, 400)
    ordinal = date(year + 1, int(match["month"]), int(match["day"])).toordinal()
    return ordinal + cycles * _DAYS_IN_400_YEARS - _UNIX_ORDINAL


def _micros(match: re.Match[str]) -> int:
    seconds = int(match["hours"]) * 3600 + int(match["minutes"]) * 60 + int(match["seconds"])
    return seconds * SECOND + int((match["fraction"] or "").ljust(6, "0"))


def _offset(match: re.Match[str]) -> int:
    parts = match["offset"][1:].split(":")
    seconds = sum(int(part) * unit for part, unit in zip(parts, (3600, 60, 1), strict=False))
    return -seconds if match["offset"][0] == "-" else seconds


def _time_of_day(micros: int) -> int:
    if not 0 <= micros <= DAY:
        raise ValueError("the time is out of range")
    return micros
