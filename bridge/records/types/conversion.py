"""From one PostgreSQL type to one Avro type, and the conversions that both profiles build on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from bridge.records.types.codec import Fast, Modes
from bridge.records.types.values import numbers
from bridge.records.types.values.containers import read_list, split_list
from bridge.records.types.values.reader import Printer, Reader
from bridge.records.types.values.strings import parse_bytea
from bridge.tables.schema import PgType

T = TypeVar("T")

# The widest decimal that Spark and Iceberg have.
WIDEST_DECIMAL = 38


@dataclass(frozen=True)
class Unfit:
    """What a conversion gives for a value that its Avro type cannot hold exactly."""

    stand_in: object = None


@dataclass(frozen=True)
class Conversion:
    schema: Any
    from_text: Callable[[str], object]
    # A shorter way than printing binary as text and converting that. The result is the same.
    from_binary: Callable[[Reader], object] | None = None
    fast: Fast = Fast.NONE
    precision: int = 0
    scale: int = 0
    can_overflow: bool = False
    # The rest serves the debezium profile: what a required field holds when it has no value, what
    # stands for an unchanged TOAST value, and whether even a NOT NULL column's field is optional.
    zero: object = None
    placeholder: object = None
    always_optional: bool = False

    def reading(self, printer: Printer) -> Callable[[Reader], object]:
        return self.from_binary or (lambda reader: self.from_text(printer(reader)))


Rule: TypeAlias = Callable[[PgType, Modes], Conversion]


def always(conversion: Conversion) -> Rule:
    return lambda _type, _modes: conversion


def then(first: Callable[[T], Any], second: Callable[[Any], object]) -> Callable[[T], object]:
    return lambda value: second(first(value))


def integer(schema: Any, size: int, fast: Fast, *, signed: bool = True) -> Conversion:
    parse = numbers.integer_parser(size, signed=signed)
    return Conversion(schema, parse, lambda reader: reader.integer(size, signed=signed), fast, zero=0)


def decimal(schema: Any, precision: int, scale: int) -> Conversion:
    def from_text(text: str) -> object:
        parsed = numbers.parse_numeric(text)
        if parsed is None:
            return Unfit()
        digits, display_scale = parsed
        shift = scale - display_scale
        unscaled, lost = divmod(digits * 10 ** max(shift, 0), 10 ** max(-shift, 0))
        return Unfit() if lost or abs(unscaled) >= 10**precision else numbers.twos_complement(unscaled)

    fast = Fast.DECIMAL if 0 <= scale <= precision <= WIDEST_DECIMAL else Fast.NONE
    return Conversion(schema, from_text, None, fast, precision, scale, can_overflow=True, zero=b"\0")


def money(schema: Any) -> Conversion:
    return Conversion(schema, then(numbers.parse_money, numbers.twos_complement), zero=b"\0")


def array(element: Conversion, printer: Printer | None, delimiter: str, *, nulls: bool = True) -> Conversion:
    """One dimension that starts at 1. `printer` is the element's; `nulls` allows NULL elements."""

    def gather(values: list[object] | None) -> object:
        if values is None or (not nulls and None in values):
            return Unfit()
        unfit = [value for value in values if isinstance(value, Unfit)]
        if not unfit:
            return values
        if any(value.stand_in is None for value in unfit):
            return Unfit()
        return Unfit([value.stand_in if isinstance(value, Unfit) else value for value in values])

    def from_text(text: str) -> object:
        items = split_list(text, delimiter)
        if items is None:
            return Unfit()
        return gather([None if item is None else element.from_text(item) for item in items])

    read = element.reading(printer) if printer else None
    return Conversion(
        {"type": "array", "items": ["null", element.schema] if nulls else element.schema},
        from_text,
        (lambda reader: gather(read_list(reader, read))) if read else None,
        can_overflow=True,
        zero=[],
    )


TEXT = Conversion("string", str, fast=Fast.TEXT_IF_TEXT, zero="")
BOOLEAN = Conversion("boolean", numbers.parse_bool, numbers.read_bool, Fast.BOOL, zero=False)
INT4 = integer("int", 4, Fast.INT4)
INT8 = integer("long", 8, Fast.INT8)
UNSIGNED = integer("long", 4, Fast.OID, signed=False)
FLOAT4 = Conversion("float", numbers.parse_float4, numbers.read_float4, Fast.FLOAT4, zero=0.0)
FLOAT8 = Conversion("double", numbers.parse_float8, numbers.read_float8, Fast.FLOAT8, zero=0.0)
BYTES = Conversion("bytes", parse_bytea, Reader.rest, Fast.BYTEA, zero=b"")
