"""JSON to and from Python's own values, with every digit of every number kept."""

import base64
import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from bridge.events import UNCHANGED
from bridge.hooks.results import BadResult

# Python refuses to convert a longer run of digits to an int.
_LONGEST_INT = 4300

_quote = json.JSONEncoder(ensure_ascii=False).encode


def load_json(text: str) -> Any:
    """A number with a fraction or an exponent is a Decimal. Raises ValueError, which quotes nothing of the text."""
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg} at character {error.pos + 1})") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    except ArithmeticError:
        raise ValueError("its JSON has a number that is out of range") from None


def dump_json(value: object) -> str:
    """Compact JSON. The standard library's encoder cannot write a Decimal as a number."""
    try:
        return _dump(value)
    except RecursionError:
        raise BadResult("returned a value that holds itself, or is nested too deeply") from None


def as_text(value: object) -> str:
    """The string that stands for a value for which JSON has no type."""
    match value:
        case str():
            return value
        case date() | time():
            return value.isoformat()
        case UUID() | Decimal():
            return str(value)
        case bytes() | bytearray():
            return base64.b64encode(value).decode()
    if value is UNCHANGED:
        raise BadResult(
            "returned a TOASTed value that PostgreSQL left out; leave out what is UNCHANGED, "
            "set REPLICA IDENTITY FULL on the table, or set `reread_toast` on the output"
        )
    raise BadResult(f"returned a value with a {type(value).__name__} in it, which cannot be written")


def _dump(value: object) -> str:
    match value:
        case str() | bool() | None:
            return _quote(value)
        case Enum() if value is not UNCHANGED:
            return _dump(value.value)
        case int():
            return str(Decimal(value))
        case float():
            return _quote(value) if math.isfinite(value) else f'"{_quote(value)}"'
        case Decimal():
            return str(value) if value.is_finite() else f'"{value}"'
        case Mapping():
            return "{" + ",".join([f"{_name(name)}:{_dump(item)}" for name, item in value.items()]) + "}"
        case list() | tuple():
            return "[" + ",".join([_dump(item) for item in value]) + "]"
    return _quote(as_text(value))


def _name(name: object) -> str:
    text = _dump(name)
    return text if text.startswith('"') else _quote(text)


def _integer(digits: str) -> int | Decimal:
    return int(digits) if len(digits) <= _LONGEST_INT else Decimal(digits)


def _refuse(constant: str) -> None:
    raise ValueError(f"it is not JSON, which has no {constant}")


_DECODER = json.JSONDecoder(parse_float=Decimal, parse_int=_integer, parse_constant=_refuse)
