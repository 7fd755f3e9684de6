"""Types that hold other values: arrays, ranges, composites and hstore."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from bridge.errors import TextValuesNeeded
from bridge.records.types.values.reader import Printer, Reader
from bridge.records.types.values.strings import print_text

T = TypeVar("T")

_MOST_DIMENSIONS = 6
_EMPTY, _LOWER_INCLUSIVE, _UPPER_INCLUSIVE, _NO_LOWER, _NO_UPPER = 1, 2, 4, 8, 16

_QUOTED = r'"([^"\\]*+(?:\\.[^"\\]*+)*+)"'
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_HSTORE_PAIR = re.compile(rf"{_QUOTED}=>(?:{_QUOTED}|NULL)(?:, |\Z)", re.DOTALL)
_SPECIAL_IN_RANGE = re.compile(r'["\\()\[\],\s]', re.ASCII)
_SPECIAL_IN_COMPOSITE = re.compile(r'["\\(),\s]', re.ASCII)


def split_list(text: str, delimiter: str) -> list[str | None] | None:
    """An array's elements, or None unless it has one dimension that starts at 1."""
    if text.startswith(("[", "{{")):
        return None
    if text[0] + text[-1] != "{}":
        raise ValueError("not an array")
    if text == "{}":
        return []
    return [
        _unescape(match[1]) if match[1] is not None else None if match[2] == "NULL" else match[2]
        for match in _tile(_element_pattern(delimiter), text[1:-1])
    ]


def read_list(reader: Reader, read: Callable[[Reader], T]) -> list[T | None] | None:
    """As `split_list`, from binary."""
    bounds = _read_bounds(reader)
    if len(bounds) > 1 or any(lower != 1 for _, lower in bounds):
        reader.rest()
        return None
    return _read_elements(reader, bounds, read)


def array_printer(element: Printer, delimiter: str) -> Printer:
    special = re.compile(rf'["\\{{}}\s{re.escape(delimiter)}]|\A(?:null)?\Z', re.ASCII | re.IGNORECASE)

    def print_array(reader: Reader) -> str:
        bounds = _read_bounds(reader)
        items = [
            "NULL" if text is None else _quote(text) if special.search(text) else text
            for text in _read_elements(reader, bounds, element)
        ]
        if not items:
            return "{}"
        for size, _ in reversed(bounds):
            items = ["{" + delimiter.join(items[at : at + size]) + "}" for at in range(0, len(items), size)]
        if all(lower == 1 for _, lower in bounds):
            return items[0]
        return "".join(f"[{lower}:{lower + size - 1}]" for size, lower in bounds) + "=" + items[0]

    return print_array


def catalog_vector_printer(element: Printer) -> Printer:
    """For int2vector and oidvector: arrays in binary, and words in text."""
    return lambda reader: " ".join(map(str, _read_elements(reader, _read_bounds(reader), element)))


def range_printer(subtype: Printer) -> Printer:
    def print_range(reader: Reader) -> str:
        flags = reader.integer(1)
        if flags & _EMPTY:
            return "empty"
        lower, upper = (
            "" if flags & missing else _quote_by_doubling(reader.nested(subtype), _SPECIAL_IN_RANGE)
            for missing in (_NO_LOWER, _NO_UPPER)
        )
        opening, closing = "[" if flags & _LOWER_INCLUSIVE else "(", "]" if flags & _UPPER_INCLUSIVE else ")"
        return f"{opening}{lower},{upper}{closing}"

    return print_range


def multirange_printer(print_range: Printer) -> Printer:
    return lambda reader: "{" + ",".join(reader.nested(print_range) for _ in range(reader.count())) + "}"


def composite_printer(fields: Sequence[tuple[int, Printer]]) -> Printer:
    """`fields` gives each attribute's declared type, by oid, and its printer."""

    def expect(found: int, known: int) -> None:
        if found != known:
            raise TextValuesNeeded("A composite value has other attributes than its type is known to have.")

    def print_composite(reader: Reader) -> str:
        expect(reader.count(), len(fields))
        parts = []
        for oid, printer in fields:
            expect(reader.integer(4, signed=False), oid)
            text = reader.nullable(printer)
            parts.append("" if text is None else _quote_by_doubling(text, _SPECIAL_IN_COMPOSITE))
        return f"({','.join(parts)})"

    return print_composite


def parse_hstore(text: str) -> dict[str, str | None]:
    return {
        _unescape(match[1]): None if match[2] is None else _unescape(match[2])
        for match in _tile(_HSTORE_PAIR, text)
    }


def read_hstore(reader: Reader) -> dict[str, str | None]:
    return {reader.nested(print_text): reader.nullable(print_text) for _ in range(reader.count())}


def print_hstore(reader: Reader) -> str:
    pairs = read_hstore(reader).items()
    return ", ".join(f"{_quote(key)}=>{'NULL' if value is None else _quote(value)}" for key, value in pairs)


def _read_bounds(reader: Reader) -> list[tuple[int, ...]]:
    """Each dimension's size and lower bound."""
    dimensions, _has_nulls, _element_oid = reader.unpack("III")
    if dimensions > _MOST_DIMENSIONS:
        raise ValueError("too many dimensions")
    return [reader.unpack("Ii") for _ in range(dimensions)]


def _read_elements(
    reader: Reader, bounds: list[tuple[int, ...]], read: Callable[[Reader], T]
) -> list[T | None]:
    count = math.prod(size for size, _ in bounds) if bounds else 0
    return [reader.nullable(read) for _ in range(count)]


@cache
def _element_pattern(delimiter: str) -> re.Pattern[str]:
    escaped = re.escape(delimiter)
    return re.compile(rf'(?:{_QUOTED}|([^"{{}}{escaped}]++))(?:{escaped}(?!\Z)|\Z)', re.DOTALL)


def _tile(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    """Matches that cover `text` without a gap."""
    matches, at = [], 0
    while at < len(text):
        match = pattern.match(text, at)
        if not match:
            raise ValueError("malformed text")
        matches.append(match)
        at = match.end()
    return matches


def _unescape(text: str) -> str:
    return _ESCAPED.sub(r"\1", text) if "\\" in text else text


def _quote(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _quote_by_doubling(text: str, special: re.Pattern[str]) -> str:
    if text and not special.search(text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '""') + '"'
