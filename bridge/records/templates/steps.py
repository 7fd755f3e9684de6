"""From a value that holds slots, and its schema, to a template in one format."""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from bridge.records.avro.writer import AvroWriter
from bridge.records.json.native import text_writer
from bridge.records.json.values import json_string, json_writer
from bridge.records.templates.slots import CellSlot, NoTemplateError, Slot, Source
from bridge.records.text import plain_text
from bridge.records.types.codec import Fast
from bridge.records.types.connect import JSON_NUMBER, non_null, type_name


class Format(IntEnum):
    AVRO = 0
    JSON = 1
    # As in a header, or a key of the encoding `text`.
    PLAIN = 2


class Step(NamedTuple):
    """Some fixed bytes, then one value."""

    literal: bytes
    source: Source = Source.NOTHING
    # The rest is for a cell; `null` and `write` are also for an overflow map.
    position: int = 0
    branch: int | None = None
    fast: Fast = Fast.NONE
    precision: int = 0
    scale: int = 0
    # Whether an ISO string ends in `Z`.
    zoned: bool = True
    # For NULL or an empty map. None where a NULL is an error.
    null: bytes | None = None
    # For a datum that `fast` does not cover, and the overflow map. Or for that map alone.
    write: Callable[..., bytes] | None = None


class Template(NamedTuple):
    format: Format
    # Only the last can have no source.
    steps: tuple[Step, ...]


Part: TypeAlias = bytes | Step


class _LazyWriter:
    """Few steps ever need their writer, and thousands of tables have many steps."""

    __slots__ = ("_form", "_schema", "_value", "_write")

    def __init__(self, schema: Any, form: Format, value: Callable[..., object]) -> None:
        self._schema, self._form, self._value = schema, form, value
        self._write: Callable[[object], bytes] | None = None

    def __call__(self, *arguments: object) -> bytes:
        if self._write is None:
            self._write = _writer(self._schema, self._form)
        return self._write(self._value(*arguments))


# The native profile's logical types are strings in JSON.
_AS_STRING = {
    Fast.DATE: Fast.DATE_ISO,
    Fast.TIME_MICROS: Fast.TIME_ISO,
    Fast.TIMESTAMP_MICROS: Fast.TIMESTAMP_ISO,
    Fast.TIMESTAMPTZ_MICROS: Fast.TIMESTAMPTZ_ISO,
}
_ALSO_PLAIN = {Fast.BOOL, Fast.INT2, Fast.INT4, Fast.INT8, Fast.OID}
# With more, BigDecimal writes a small number with an exponent.
_MOST_PLAIN_PLACES = 6


def constant(data: bytes) -> Template:
    return Template(Format.PLAIN, (Step(data),))


def template_of(schema: Any, value: object, form: Format, start: bytes = b"", end: bytes = b"") -> Template:
    return joined((start, *parts_of(schema, value, form), end), form)


def joined(parts: Iterable[Part], form: Format) -> Template:
    steps, literal = [], b""
    for part in parts:
        if isinstance(part, bytes):
            literal += part
        else:
            steps.append(part._replace(literal=literal))
            literal = b""
    return Template(form, (*steps, Step(literal)))


def checks_of(slots: list[CellSlot]) -> Template:
    """Its result is of no use. It fails, or finds an overflow, where the twin would."""
    steps = [
        _converting(slot, None, b"" if slot.takes_null else None, partial(_check, slot)) for slot in slots
    ]
    return Template(Format.AVRO, tuple(steps))


def slots_in(value: object) -> Iterator[Slot]:
    if isinstance(value, Slot):
        yield value
    for member in value.values() if isinstance(value, dict) else ():
        yield from slots_in(member)


def _check(slot: CellSlot, *arguments: Any) -> bytes:
    slot.value(*arguments)
    return b""


def parts_of(schema: Any, value: object, form: Format) -> Iterator[Part]:
    if isinstance(value, CellSlot):
        yield _cell_step(schema, value, form)
    elif isinstance(value, Slot) and value.source in (Source.OVERFLOW, Source.BEFORE_OVERFLOW):
        write = _LazyWriter(schema, form, lambda texts: texts)
        yield Step(b"", value.source, null=_encoded(schema, {}, form), write=write)
    elif isinstance(value, Slot):
        yield _branch_byte(schema, form)
        yield Step(b"", value.source)
    elif isinstance(value, dict) and type_name(non_null(schema)) == "record":
        yield _branch_byte(schema, form)
        yield from _record_parts(non_null(schema)["fields"], value, form)
    else:
        yield _encoded(schema, value, form)


def _record_parts(fields: list[dict[str, Any]], value: dict[str, object], form: Format) -> Iterator[Part]:
    if form is Format.AVRO:
        for field in fields:
            yield from parts_of(field["type"], value[field["name"]], form)
        return
    is_json = form is Format.JSON
    present = [f for f in fields if f["name"] in value and (is_json or value[f["name"]] is not None)]
    yield b"{" if is_json else b"Struct{"
    for index, field in enumerate(present):
        label = json_string(field["name"]) + ":" if is_json else field["name"] + "="
        yield ("," * bool(index) + label).encode()
        yield from parts_of(field["type"], value[field["name"]], form)
    yield b"}"


def _converting(slot: CellSlot, branch: int | None, null: bytes | None, write: Callable[..., bytes]) -> Step:
    codec, position = slot.field.codec, slot.field.position
    fast, precision, scale = codec.fast, codec.precision, codec.scale
    return Step(b"", slot.source, position, branch, fast, precision, scale, null=null, write=write)


def _cell_step(schema: Any, slot: CellSlot, form: Format) -> Step:
    if form is Format.PLAIN and slot.takes_null:
        # A null changes the text around it.
        raise NoTemplateError
    null = _encoded(schema, slot.null, form) if slot.takes_null else None
    step = _converting(slot, _branch(schema, form), null, _LazyWriter(schema, form, slot.value))
    if slot.is_masked:
        return step._replace(fast=Fast.NONE)
    if form is Format.PLAIN and type_name(non_null(schema)) != "string" and step.fast not in _ALSO_PLAIN:
        return step._replace(fast=Fast.NONE)
    if form is Format.JSON and step.fast is Fast.DECIMAL and JSON_NUMBER in non_null(schema):
        return step._replace(fast=Fast.DECIMAL_NUMBER if step.scale <= _MOST_PLAIN_PLACES else Fast.NONE)
    if form is not Format.JSON or not text_writer(non_null(schema)):
        return step
    if step.fast is Fast.DECIMAL:
        return step._replace(fast=Fast.DECIMAL_TEXT)
    zoned = step.fast is Fast.TIMESTAMPTZ_MICROS
    return step._replace(fast=_AS_STRING.get(step.fast, Fast.NONE), scale=6, zoned=zoned)


def _branch(schema: Any, form: Format) -> int | None:
    """The branch of an Avro union that holds a value."""
    return schema.index(non_null(schema)) if form is Format.AVRO and isinstance(schema, list) else None


def _branch_byte(schema: Any, form: Format) -> bytes:
    branch = _branch(schema, form)
    return b"" if branch is None else bytes([2 * branch])


def _encoded(schema: Any, value: object, form: Format) -> bytes:
    """The common constants spare fastavro the parsing of a schema, which thousands of tables would feel."""
    if form is Format.AVRO and value is None and isinstance(schema, list):
        return bytes([2 * schema.index("null")])
    if form is Format.AVRO and isinstance(value, str):
        return _branch_byte(schema, form) + _STRINGS.encode(value)
    if form is Format.AVRO and value in ([], {}):
        return _branch_byte(schema, form) + b"\0"
    return b"null" if form is Format.JSON and value is None else _writer(schema, form)(value)


def _writer(schema: Any, form: Format) -> Callable[[object], bytes]:
    if form is Format.AVRO:
        return AvroWriter(schema).encode
    write = json_writer(schema) if form is Format.JSON else partial(plain_text, schema)
    return lambda value: write(value).encode()


_STRINGS = AvroWriter("string")
