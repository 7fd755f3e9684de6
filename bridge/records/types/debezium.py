"""The debezium profile: the types and values of Debezium 3.6 with its default settings.

Where Debezium's value loses something, it is the stand-in, and the exact text goes to `overflow`.
"""

import binascii
import json
import re
import struct
from dataclasses import replace
from typing import Any

from bridge.records.types import connect, conversion, native
from bridge.records.types.codec import Fast
from bridge.records.types.conversion import Conversion, Rule, Unfit, always
from bridge.records.types.values import containers, geometric, numbers, vectors
from bridge.records.types.values.reader import Printer
from bridge.tables.schema import PgType

UNAVAILABLE = "__debezium_unavailable_value"
TEXT = replace(conversion.TEXT, placeholder=UNAVAILABLE)

_UNAVAILABLE_UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
_EMPTY_COLLECTION = bytes.fromhex("010700000000000000")
_LARGEST_INT16 = 2**15 - 1
_ESCAPE = re.compile(r"\\(?:u(....)|.)")


def tagged_text(name: str) -> Rule:
    return always(replace(TEXT, schema=connect.semantic("string", name)))


def enum(pg_type: PgType) -> Conversion:
    return replace(
        TEXT, schema=connect.semantic("string", "data.Enum", {"allowed": ",".join(pg_type.labels)})
    )


def array(element_type: PgType, element: Conversion, printer: Printer | None) -> Conversion:
    built_in = element_type.name if element_type.schema == "pg_catalog" else None
    placeholder = None if element.placeholder is None else [element.placeholder]
    if built_in in ("int4", "int8", "date"):
        placeholder = list(UNAVAILABLE.encode())
    elif built_in == "uuid":
        placeholder = [_UNAVAILABLE_UUID]
    listed = conversion.array(element, printer, element_type.delimiter, nulls=element_type.kind != "enum")
    return replace(listed, placeholder=placeholder)


def numeric(pg_type: PgType) -> Conversion:
    modifier = numbers.numeric_modifier(pg_type.typmod)
    if modifier:
        return conversion.decimal(connect.decimal(*modifier), *modifier)
    schema = connect.struct(
        "data.VariableScaleDecimal", "Variable scaled decimal", scale="int", value="bytes"
    )
    return Conversion(schema, _variable_scale, can_overflow=True, zero=_variable_scale("0"))


def bits(pg_type: PgType) -> Conversion:
    has_fixed_length = pg_type.name == "bit" and pg_type.typmod > 0
    if pg_type.typmod == 1:
        values = {"0": False, "1": True, "": Unfit()}
        return Conversion("boolean", values.__getitem__, can_overflow=not has_fixed_length, zero=False)

    def from_text(text: str) -> object:
        number = int(text or "0", 2)
        value = number.to_bytes((number.bit_length() + 7) // 8, "little")
        return Unfit(value) if text.startswith("0") and not has_fixed_length else value

    length = pg_type.typmod if pg_type.typmod > 0 else 2**31 - 1
    schema = connect.semantic("bytes", "data.Bits", {"length": str(length)})
    return Conversion(schema, from_text, can_overflow=not has_fixed_length, zero=b"")


def spatial(pg_type: PgType) -> Conversion:
    name = pg_type.name.capitalize()
    return Conversion(
        connect.struct(f"data.geometry.{name}", name, wkb="bytes", srid=["null", "int"]),
        _spatial,
        zero={"wkb": _EMPTY_COLLECTION, "srid": None},
        always_optional=name == "Geometry",
    )


def halfvec(pg_type: PgType) -> Conversion:
    floats = native.halfvec(pg_type)
    return replace(floats, schema=connect.semantic(floats.schema, "data.FloatVector"), zero=[])


def _variable_scale(text: str) -> object:
    trimmed = text.rstrip("0").rstrip(".") if "." in text else text
    parsed = numbers.parse_numeric(trimmed)
    if parsed is None:
        return Unfit()
    value = {"scale": parsed[1], "value": numbers.twos_complement(parsed[0])}
    return value if trimmed == text else Unfit(value)


def _hstore(text: str) -> str:
    """Debezium lists the keys in the order of a Java HashMap."""
    pairs = containers.parse_hstore(text)
    batches = 16
    while len(pairs) > batches * 3 // 4:
        batches *= 2
    ordered = sorted(pairs.items(), key=lambda pair: _java_hash(pair[0]) % batches)
    document = json.dumps(dict(ordered), ensure_ascii=False, separators=(",", ":"))
    # Jackson writes the hex digits of a control character in capitals.
    return _ESCAPE.sub(lambda found: f"\\u{found[1].upper()}" if found[1] else found[0], document)


def _java_hash(key: str) -> int:
    code = 0
    for (unit,) in struct.iter_unpack(">H", key.encode("utf-16-be")):
        code = (31 * code + unit) & 0xFFFFFFFF
    return code ^ code >> 16


def _point(text: str) -> dict[str, Any]:
    x, y = geometric.parse_point(text)
    return {"x": x, "y": y, "wkb": struct.pack("<BIdd", 1, 1, x, y), "srid": None}


def _spatial(text: str) -> object:
    ewkb = binascii.unhexlify(text)
    return {"wkb": ewkb, "srid": geometric.srid_of(ewkb)}


def _vector(text: str) -> object:
    return [numbers.parse_float8(item) for item in vectors.split_vector(text)]


def _sparsevec(text: str) -> object:
    dimensions, elements = vectors.split_sparsevec(text)
    if dimensions > _LARGEST_INT16:
        return Unfit()
    entries = [{"key": index, "value": numbers.parse_float8(value)} for index, value in elements]
    return {"dimensions": dimensions, "vector": entries}


_POINT_SCHEMA = connect.struct(
    "data.geometry.Point",
    "Geometry (POINT)",
    x="double",
    y="double",
    wkb=["null", "bytes"],
    srid=["null", "int"],
)
_SPARSE_ENTRY = {
    "type": "record",
    "name": "MapEntry",
    "namespace": "io.confluent.connect.avro",
    "fields": [connect.field("key", connect.INT16), connect.field("value", "double")],
}
_SPARSE_SCHEMA = connect.struct(
    "data.SparseDoubleVector",
    "Sparse double vector",
    dimensions=connect.INT16,
    vector={"type": "array", "items": _SPARSE_ENTRY},
)

text = always(TEXT)
int2 = always(conversion.integer(connect.INT16, 2, Fast.INT2))
money = always(conversion.money(connect.decimal(None, 2)))
bytea = always(replace(conversion.BYTES, placeholder=UNAVAILABLE.encode()))
point = always(Conversion(_POINT_SCHEMA, _point, zero=_point("(0,0)")))
hstore = always(
    Conversion(
        connect.semantic("string", "data.Json"),
        _hstore,
        zero="{}",
        placeholder=_hstore(f'"{UNAVAILABLE}"=>"{UNAVAILABLE}"'),
    )
)
vector = always(
    Conversion(connect.semantic({"type": "array", "items": "double"}, "data.DoubleVector"), _vector, zero=[])
)
sparsevec = always(
    Conversion(_SPARSE_SCHEMA, _sparsevec, can_overflow=True, zero={"dimensions": 0, "vector": []})
)
