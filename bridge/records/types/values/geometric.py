"""PostgreSQL's own geometric types, and PostGIS's."""

import struct

from bridge.records.types.values.numbers import parse_float8, print_float8
from bridge.records.types.values.reader import Reader

_HAS_SRID = 0x20000000


def parse_point(text: str) -> tuple[float, float]:
    x, y = text.removeprefix("(").removesuffix(")").split(",")
    return parse_float8(x), parse_float8(y)


def print_point(reader: Reader) -> str:
    return f"({print_float8(reader)},{print_float8(reader)})"


def print_line(reader: Reader) -> str:
    return "{" + ",".join(print_float8(reader) for _ in range(3)) + "}"


def print_lseg(reader: Reader) -> str:
    return f"[{_points(reader, 2)}]"


def print_box(reader: Reader) -> str:
    return _points(reader, 2)


def print_path(reader: Reader) -> str:
    closed = reader.integer(1)
    points = _points(reader, reader.count())
    return f"({points})" if closed else f"[{points}]"


def print_polygon(reader: Reader) -> str:
    return f"({_points(reader, reader.count())})"


def print_circle(reader: Reader) -> str:
    return f"<{print_point(reader)},{print_float8(reader)}>"


def print_ewkb(reader: Reader) -> str:
    return reader.rest().hex().upper()


def srid_of(ewkb: bytes) -> int | None:
    order = "<" if ewkb[0] else ">"
    if not struct.unpack_from(order + "I", ewkb, 1)[0] & _HAS_SRID:
        return None
    return int(struct.unpack_from(order + "i", ewkb, 5)[0])


def _points(reader: Reader, count: int) -> str:
    return ",".join(print_point(reader) for _ in range(count))
