"""Booleans, integers, floats, numeric and money."""

import math
import re
import struct
from collections.abc import Callable
from decimal import Decimal

from bridge.records.types.values.reader import Printer, Reader

_INTEGER = re.compile(r"-?[0-9]+")
_FLOAT = re.compile(r"-?(?:[0-9]+(?:\.[0-9]+)?(?:e[+-]?[0-9]+)?|Infinity)|NaN")
_NUMERIC = re.compile(r"(-?)([0-9]+)(?:\.([0-9]+))?")
_MONEY = re.compile(r"(-?)\$([0-9,]+)\.([0-9]{2})")
_FLOAT4 = struct.Struct("<f")

_NUMERIC_SIGNS = {0x0000: "", 0x4000: "-"}
_NUMERIC_SPECIALS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}


def parse_bool(text: str) -> bool:
    return {"t": True, "f": False}[text]


def read_bool(reader: Reader) -> bool:
    return (False, True)[reader.integer(1, signed=False)]


def print_bool(reader: Reader) -> str:
    return "t" if read_bool(reader) else "f"


def integer_parser(size: int, *, signed: bool = True) -> Callable[[str], int]:
    low = -(1 << (8 * size - 1)) if signed else 0
    high = low + (1 << 8 * size)

    def parse(text: str) -> int:
        if not _INTEGER.fullmatch(text) or not low <= (value := int(text)) < high:
            raise ValueError("not an integer in range")
        return value

    return parse


def integer_printer(size: int, *, signed: bool = True) -> Printer:
    return lambda reader: str(reader.integer(size, signed=signed))


def parse_float8(text: str) -> float:
    if not _FLOAT.fullmatch(text):
        raise ValueError("not a float")
    return float(text)


def parse_float4(text: str) -> float:
    wide = parse_float8(text)
    narrow = _narrow(wide)
    if narrow == wide or math.isnan(wide):
        return narrow
    # Rounding twice goes wrong only where the double lies halfway between two floats.
    other = 2 * wide - narrow
    if abs(other) < 2.0**128 and _narrow(other) == other and Decimal(text) != Decimal(wide):
        return max(narrow, other) if Decimal(text) > Decimal(wide) else min(narrow, other)
    return narrow


def read_float4(reader: Reader) -> float:
    return _one_nan(reader.unpack("f")[0])


def read_float8(reader: Reader) -> float:
    return _one_nan(reader.unpack("d")[0])


def float4_text(value: float) -> str:
    return _float_text(value, bits=24, lowest_exponent=-149, fixed_below=6)


def float8_text(value: float) -> str:
    if 1e-4 <= abs(value) < 1e15:
        return repr(value).removesuffix(".0")
    return _float_text(value, bits=53, lowest_exponent=-1074, fixed_below=15)


def print_float4(reader: Reader) -> str:
    return float4_text(read_float4(reader))


def print_float8(reader: Reader) -> str:
    return float8_text(read_float8(reader))


def numeric_modifier(typmod: int) -> tuple[int, int] | None:
    """Precision and scale, if the column declares them. The scale is a signed number of 11 bits."""
    if typmod < 4:
        return None
    return (typmod - 4) >> 16, (((typmod - 4) & 0x7FF) ^ 0x400) - 0x400


def parse_numeric(text: str) -> tuple[int, int] | None:
    """The digits as an integer, and the display scale. None for NaN and the infinities."""
    if text in _NUMERIC_SPECIALS.values():
        return None
    match = _NUMERIC.fullmatch(text)
    if not match:
        raise ValueError("not a numeric")
    fraction = match[3] or ""
    magnitude = _long_integer(match[2] + fraction)
    return -magnitude if match[1] else magnitude, len(fraction)


def print_numeric(reader: Reader) -> str:
    count, weight, sign, scale = reader.unpack("HhHH")
    groups = reader.unpack(f"{count}H")
    if sign in _NUMERIC_SPECIALS:
        return _NUMERIC_SPECIALS[sign]
    if scale > 0x3FFF or any(group > 9999 for group in groups):
        raise ValueError("not a numeric")
    digits = "".join(f"{group:04}" for group in groups)
    point = 4 * (weight + 1)
    digits = "0" * -point + digits.ljust(point, "0")
    point = max(point, 0)
    whole = _NUMERIC_SIGNS[sign] + (digits[:point].lstrip("0") or "0")
    return f"{whole}.{digits[point : point + scale].ljust(scale, '0')}" if scale else whole


def parse_money(text: str) -> int:
    """The stored integer, which the C locale prints as cents."""
    match = _MONEY.fullmatch(text)
    if not match:
        raise ValueError("not money in the C locale")
    return int(match[1] + match[2].replace(",", "") + match[3])


def print_money(reader: Reader) -> str:
    cents = reader.integer(8)
    return f"{'-' if cents < 0 else ''}${abs(cents) // 100:,}.{abs(cents) % 100:02}"


def twos_complement(value: int) -> bytes:
    """The shortest big-endian form, which is what Java's BigInteger writes."""
    return value.to_bytes((value if value >= 0 else ~value).bit_length() // 8 + 1, "big", signed=True)


def _long_integer(digits: str) -> int:
    """A numeric may have 147,455 digits. `int` takes quadratic time, and refuses more than 4,300."""
    if len(digits) <= 600:
        return int(digits)
    half = len(digits) // 2
    return int(_long_integer(digits[:-half]) * 10**half + _long_integer(digits[-half:]))


def _narrow(value: float) -> float:
    return float(_FLOAT4.unpack(_FLOAT4.pack(value))[0])


def _one_nan(value: float) -> float:
    """Text has a single NaN, so binary must not tell NaNs apart either."""
    return math.nan if math.isnan(value) else value


def _float_text(value: float, *, bits: int, lowest_exponent: int, fixed_below: int) -> str:
    if math.isnan(value):
        return "NaN"
    sign = "-" if math.copysign(1, value) < 0 else ""
    if value == 0 or math.isinf(value):
        return sign + ("Infinity" if value else "0")
    significand, power = _shortest_digits(abs(value), bits, lowest_exponent)
    digits = str(significand)
    exponent = power + len(digits) - 1
    if -4 <= exponent < fixed_below:
        return f"{sign}{Decimal(f'{digits}e{power}'):f}"
    return f"{sign}{digits[0]}{'.' if digits[1:] else ''}{digits[1:]}e{exponent:+03}"


def _shortest_digits(value: float, bits: int, lowest_exponent: int) -> tuple[int, int]:
    """The fewest digits, with their power of ten, that lie strictly nearer to `value` than to a neighbour.

    `repr` also accepts digits exactly halfway, so it prints 1e+23 where PostgreSQL does not.
    """
    exponent = max(math.frexp(value)[1] - bits, lowest_exponent)
    mantissa = int(math.ldexp(value, -exponent))
    # In quarters of the last place. Below a power of two, the neighbour is half as far away.
    middle = 4 * mantissa
    low = middle - (1 if mantissa == 1 << (bits - 1) and exponent > lowest_exponent else 2)
    high = middle + 2
    power = math.floor(math.log10(value)) + 1
    while True:
        step = 10 ** max(power, 0) << max(2 - exponent, 0)
        quarter = 10 ** max(-power, 0) << max(exponent - 2, 0)
        first, last = low * quarter // step + 1, (high * quarter - 1) // step
        if first <= last:
            nearest, remainder = divmod(middle * quarter, step)
            nearest += 2 * remainder + nearest % 2 > step
            return min(max(nearest, first), last), power
        power -= 1
