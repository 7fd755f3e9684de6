"""PostgreSQL's text of a value as the Python value that a hook sees, and back."""

from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

from bridge.hooks.python_json import dump_json, load_json
from bridge.records.types.values import containers, numbers, temporal
from bridge.records.types.values.strings import parse_bytea
from bridge.tables.schema import PgType

# The most digits that `numeric` has before its point.
_LARGEST_EXPONENT = 131_072


class PythonType(NamedTuple):
    # What a hook may put in such a column, in words and as classes.
    name: str
    classes: tuple[type, ...]
    from_text: Callable[[str], object]
    to_text: Callable[[Any], str]

    def text_of(self, value: object) -> str:
        """Raises ValueError for a value that the type does not take."""
        # A bool is an int and a datetime is a date, but neither is meant as one.
        mistaken = any(isinstance(value, kind) and kind not in self.classes for kind in (bool, datetime))
        if object not in self.classes and (mistaken or not isinstance(value, self.classes)):
            raise ValueError(f"it takes {self.name}, not {type(value).__name__}")
        return self.to_text(value)


def python_type(pg_type: PgType) -> PythonType:
    if pg_type.kind == "array" and pg_type.element:
        return _array(python_type(pg_type.element), pg_type.element.delimiter)
    if pg_type.extension == "hstore" and pg_type.name == "hstore":
        return _HSTORE
    return _BUILT_IN.get(pg_type.name, TEXT) if pg_type.schema == "pg_catalog" else TEXT


def _temporal(kind: Any, parse: Callable[[str], object], to_text: Callable[[Any], str]) -> PythonType:
    """What Python cannot hold, such as `infinity`, a year BC or `24:00:00`, stays text."""

    def from_text(text: str) -> object:
        try:
            # From 3.14, Python would take 24:00 for midnight.
            return text if text.startswith("24:") or text.endswith("BC") else kind.fromisoformat(text)
        except ValueError:
            return text

    def checked(value: object) -> str:
        text = value if isinstance(value, str) else to_text(value)
        parse(text)
        return text

    return PythonType(f"a {kind.__name__}", (kind, str), from_text, checked)


def _clock(value: datetime | time, *, zoned: bool) -> str:
    if (value.utcoffset() is not None) != zoned:
        raise ValueError(f"it takes a {type(value).__name__} with{'' if zoned else 'out'} a time zone")
    if isinstance(value, datetime) and zoned:
        return _clock(value.astimezone(UTC).replace(tzinfo=None), zoned=False) + "+00"
    text = value.replace(tzinfo=None).isoformat().replace("T", " ")
    offset = value.isoformat()[len(text) :].removesuffix(":00")
    return (text.rstrip("0") if value.microsecond else text) + offset


def _numeric_text(value: Decimal | int) -> str:
    number = Decimal(value)
    if abs(number.adjusted()) > _LARGEST_EXPONENT:
        raise ValueError("the number is out of range")
    return "NaN" if number.is_nan() else format(number if number else number.copy_abs(), "f")


def _money_text(value: Decimal | int) -> str:
    whole, _, cents = _numeric_text(value).lstrip("-").partition(".")
    if cents[2:].strip("0") or not whole.isdigit():
        raise ValueError("it takes whole cents")
    return f"{'-' * (value < 0)}${int(whole):,}.{cents[:2]:0<2}"


def _quoted(text: str | None) -> str:
    return "NULL" if text is None else '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _hstore_text(pairs: dict[object, object]) -> str:
    return ", ".join(
        f"{_quoted(TEXT.text_of(key))}=>{_quoted(None if value is None else TEXT.text_of(value))}"
        for key, value in pairs.items()
    )


def _array(element: PythonType, delimiter: str) -> PythonType:
    """An array with several dimensions, or one that does not start at 1, stays text."""

    def from_text(text: str) -> object:
        items = containers.split_list(text, delimiter)
        return (
            text if items is None else [item if item is None else element.from_text(item) for item in items]
        )

    def to_text(items: list[object]) -> str:
        texts = (None if item is None else element.text_of(item) for item in items)
        return "{" + delimiter.join(map(_quoted, texts)) + "}"

    return PythonType("a list", (list, tuple), from_text, to_text)


TEXT = PythonType("a str", (str,), str, str.__str__)
JSON = PythonType("JSON", (object,), load_json, dump_json)
_HSTORE = PythonType("a dict", (dict,), containers.parse_hstore, _hstore_text)
_INT = PythonType("an int", (int,), int, int.__repr__)
_FLOAT = PythonType("a float", (float, int), float, lambda value: numbers.float8_text(float(value)))
_BUILT_IN = {
    "bool": PythonType("a bool", (bool,), numbers.parse_bool, lambda value: "t" if value else "f"),
    **dict.fromkeys(("int2", "int4", "int8", "oid"), _INT),
    **dict.fromkeys(("float4", "float8"), _FLOAT),
    **dict.fromkeys(("json", "jsonb"), JSON),
    "numeric": PythonType("a Decimal", (Decimal, int), Decimal, _numeric_text),
    "money": PythonType(
        "a Decimal", (Decimal, int), lambda text: Decimal(f"{numbers.parse_money(text)}E-2"), _money_text
    ),
    "bytea": PythonType("bytes", (bytes, bytearray), parse_bytea, lambda value: "\\x" + value.hex()),
    "uuid": PythonType("a UUID", (UUID,), UUID, str),
    "date": _temporal(date, temporal.parse_date, date.isoformat),
    "time": _temporal(time, temporal.parse_time, lambda value: _clock(value, zoned=False)),
    "timetz": _temporal(time, temporal.parse_timetz, lambda value: _clock(value, zoned=True)),
    "timestamp": _temporal(datetime, temporal.parse_timestamp, lambda value: _clock(value, zoned=False)),
    "timestamptz": _temporal(datetime, temporal.parse_timestamptz, lambda value: _clock(value, zoned=True)),
}
