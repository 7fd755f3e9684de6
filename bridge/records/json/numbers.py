"""Numbers as Java 19 and later print them. A float has the fewest digits that read back as the same value."""

import math
import struct
from decimal import Decimal

from bridge.records.types.values.numbers import parse_float4

_FLOAT = struct.Struct("f")
_MOST_FLOAT_DIGITS = 9


def java_double(value: float) -> str:
    if 1e-3 <= abs(value) < 1e7:
        return repr(value)
    if not value or not math.isfinite(value):
        return _special(value)
    digits = len(repr(abs(value)).partition("e")[0].replace(".", "").strip("0"))
    # Java always prints two digits, and so takes the nearest two where one would do.
    return _laid_out(f"{value:.1e}" if digits == 1 else repr(value))


def java_float(value: float) -> str:
    (value,) = _FLOAT.unpack(_FLOAT.pack(value))
    if not value or not math.isfinite(value):
        return _special(value)
    for digits in range(2, _MOST_FLOAT_DIGITS):
        nearest = f"{value:.{digits - 1}e}"
        if _reads_as(nearest, value):
            return _laid_out(nearest)
        # Below a power of two the floats are twice as dense, so the further candidate may be the one that fits.
        if abs(math.frexp(value)[0]) == 0.5 and _reads_as(further := _away_from_zero(nearest), value):
            return _laid_out(further)
    return _laid_out(f"{value:.{_MOST_FLOAT_DIGITS - 1}e}")


def java_decimal(unscaled: bytes, scale: int) -> str:
    """As BigDecimal prints itself, which for a very small number or a negative scale is with an exponent."""
    return str(Decimal(f"{int.from_bytes(unscaled, 'big', signed=True)}E{-scale}"))


def _reads_as(text: str, value: float) -> bool:
    try:
        return parse_float4(text) == value
    except (OverflowError, ValueError):
        return False


def _away_from_zero(text: str) -> str:
    mantissa, _, exponent = text.partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = int(whole + fraction)
    return f"{digits + (1 if digits > 0 else -1)}e{int(exponent) - len(fraction)}"


def _special(value: float) -> str:
    if math.isnan(value):
        return "NaN"
    return repr(value).replace("inf", "Infinity")


def _laid_out(text: str) -> str:
    """Plain from 0.001 up to 10 million, and otherwise as in `1.25E-7`."""
    number = Decimal(text)
    digits, exponent = "".join(map(str, number.as_tuple().digits)).rstrip("0"), number.adjusted()
    sign = "-" if number < 0 else ""
    if not -3 <= exponent < 7:
        return f"{sign}{digits[0]}.{digits[1:] or '0'}E{exponent}"
    if exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{sign}{digits[: exponent + 1].ljust(exponent + 1, '0')}.{digits[exponent + 1 :] or '0'}"
