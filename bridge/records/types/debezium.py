"""The debezium profile: the types and values of Debezium 3.6, for all but decimals and times.

Where Debezium's value loses something, it is the stand-in, and the exact text goes to `overflow`.
"""

import base64
import binascii
import json
import re
import struct
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bridge.records.types import connect, conversion, native
from bridge.records.types.codec import Fast, Modes
from bridge.records.types.conversion import Conversion, Rule, Unfit, always, then
from bridge.records.types.values import containers, geometric, numbers, vectors
from bridge.records.types.values.reader import Printer, Reader
from bridge.records.types.values.strings import parse_bytea
from bridge.tables.schema import PgType

UNAVAILABLE = "__debezium_unavailable_value"
TEXT = replace(conversion.TEXT, placeholder=UNAVAILABLE)

_UNAVAILABLE_UUID = "b68a35a7-17ad-35b3-af2a-ae46edb4545a"
_EMPTY_COLLECTION = bytes.fromhex("010700000000000000")
_LARGEST_INT16 = 2**15 - 1
_ESCAPE = re.compile(r"\\(?:u(....)|.)")
_BINARY_SPELLINGS: dict[str, tuple[Callable[[bytes], str], Fast]] = {
    "base64": (lambda raw: base64.b64encode(raw).decode(), Fast.BASE64),
    "base64-url-safe": (lambda raw: base64.urlsafe_b64encode(raw).decode(), Fast.BASE64_URL_SAFE),
    "hex": (bytes.hex, Fast.HEX),
}


def tagged_text(name: str) -> Rule:
    return always(replace(TEXT, schema=connect.semantic("string", name)))


def enum(pg_type: PgType, _: Modes) -> Conversion:
    return replace(
        TEXT, schema=connect.semantic("string", "data.Enum", {"allowed": ",".join(pg_type.labels)})
    )


def array(element_type: PgType, element: Conversion, printer: Printer | None) -> Conversion:
    built_in = element_type.name if element_type.schema == "pg_catalog" else None
    placeholder = None if element.placeholder is None else [element.placeholder]
    if built_in in ("int4", "int8", "date") and element.fast is not Fast.DATE_ISO:
        placeholder = list(UNAVAILABLE.encode())
    elif built_in == "date":
        placeholder = [UNAVAILABLE]
    elif built_in == "uuid":
        placeholder = [_UNAVAILABLE_UUID]
    listed = conversion.array(element, printer, element_type.delimiter, nulls=element_type.kind != "enum")
    return replace(listed, placeholder=placeholder)


def bytea(_: PgType, modes: Modes) -> Conversion:
    if modes.binary == "bytes":
        return replace(conversion.BYTES, placeholder=UNAVAILABLE.encode())
    spell, fast = _BINARY_SPELLINGS[modes.binary]
    return replace(TEXT, from_text=then(parse_bytea, spell), from_binary=then(Reader.rest, spell), fast=fast)


def spelled(raw: bytes, modes: Modes) -> bytes | str:
    """Bytes that are in no column, as the binary mode has them."""
    return raw if modes.binary == "bytes" else _BINARY_SPELLINGS[modes.binary][0](raw)


def hstore(_: PgType, modes: Modes) -> Conversion:
    unavailable = f'"{UNAVAILABLE}"=>"{UNAVAILABLE}"'
    if modes.hstore == "map":
        schema = {"type": "map", "values": ["null", "string"]}
        return Conversion(schema, _hstore_map, zero={}, placeholder=_hstore_map(unavailable))
    schema = connect.semantic("string", "data.Json")
    return Conversion(schema, _hstore_json, zero="{}", placeholder=_hstore_json(unavailable))


def bits(pg_type: PgType, _: Modes) -> Conversion:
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


def spatial(pg_type: PgType, _: Modes) -> Conversion:
    name = pg_type.name.capitalize()
    return Conversion(
        connect.struct(f"data.geometry.{name}", name, wkb="bytes", srid=["null", "int"]),
        _spatial,
        zero={"wkb": _EMPTY_COLLECTION, "srid": None},
        always_optional=name == "Geometry",
    )


def halfvec(pg_type: PgType, modes: Modes) -> Conversion:
    floats = native.halfvec(pg_type, modes)
    return replace(floats, schema=connect.semantic(floats.schema, "data.FloatVector"), zero=[])


def _hstore_map(text: str) -> dict[str, str | None]:
    """Debezium lists the keys in the order of a Java HashMap."""
    pairs = containers.parse_hstore(text)
    buckets = 16
    while len(pairs) > buckets * 3 // 4:
        buckets *= 2
    return dict(sorted(pairs.items(), key=lambda pair: _java_hash(pair[0]) % buckets))


def _hstore_json(text: str) -> str:
    document = json.dumps(_hstore_map(text), ensure_ascii=False, separators=(",", ":"))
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
point = always(Conversion(_POINT_SCHEMA, _point, zero=_point("(0,0)")))
vector = always(
    Conversion(connect.semantic({"type": "array", "items": "double"}, "data.DoubleVector"), _vector, zero=[])
)
sparsevec = always(
    Conversion(_SPARSE_SCHEMA, _sparsevec, can_overflow=True, zero={"dimensions": 0, "vector": []})
)
