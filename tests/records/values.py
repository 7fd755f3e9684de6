"""Column types, each with a maker of random values as PostgreSQL sends them, edges included."""

import datetime
import struct
import uuid
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from bridge.events import Datum
from bridge.tables.schema import PgType

# Gives one value's text form and its binary form.
Maker = Callable[[Random, str], tuple[bytes, bytes]]

_DAY_US = 86_400_000_000
_EPOCH = datetime.datetime(2000, 1, 1)
_FIRST_DAY, _LAST_DAY = -730_119, 2_921_939


class Kind(NamedTuple):
    type: PgType
    make: Maker

    def datum(self, rng: Random, binary: bool, encoding: str = "utf-8") -> Datum:
        return Datum(binary, self.make(rng, encoding)[binary])


def builtin(name: str, typmod: int = -1) -> PgType:
    return PgType(0, "pg_catalog", name, typmod=typmod)


def numeric_type(precision: int, scale: int) -> PgType:
    return builtin("numeric", (precision << 16 | scale & 0x7FF) + 4)


def binary_numeric(unscaled: int, scale: int) -> bytes:
    places = -(-scale // 4)
    rest, digits = abs(unscaled) * 10 ** (4 * places - scale), []
    while rest:
        rest, digit = divmod(rest, 10_000)
        digits.insert(0, digit)
    weight = len(digits) - 1 - places if digits else 0
    while digits and not digits[-1]:
        digits.pop()
    return struct.pack(f">HhHH{len(digits)}H", len(digits), weight, 0x4000 * (unscaled < 0), scale, *digits)


def mutated(rng: Random, data: bytes) -> bytes:
    at = rng.randrange(len(data) + 1)
    noise = rng.choice(
        [rng.randbytes(1), bytes([rng.choice(b"0159-+.e :\0\1\x7f\x80\xffnutbiKON")]), b"\xff" * 4]
    )
    return rng.choice(
        [
            data[:at],
            data[:at] + data[at + 1 :],
            data[:at] + noise + data[at:],
            data[:at] + noise + data[at + len(noise) :],
            data[:at] + noise + data[at + len(noise) :],
        ]
    )


def _between(rng: Random, low: int, high: int) -> int:
    """Favours the bounds, and the neighbours of powers of two and ten."""
    power = rng.choice([2 ** rng.randrange(high.bit_length() + 1), 10 ** rng.randrange(len(str(high)))])
    near = rng.choice([power, -power]) + rng.randint(-1, 1)
    return max(low, min(high, rng.choice([low, high, near, near, near * 7, rng.randint(low, high)])))


def _bool(rng: Random, _: str) -> tuple[bytes, bytes]:
    return rng.choice([(b"t", b"\1"), (b"f", b"\0")])


def _integer(size: int, signed: bool = True) -> Maker:
    low = -(1 << 8 * size - 1) if signed else 0

    def make(rng: Random, _: str) -> tuple[bytes, bytes]:
        number = _between(rng, low, low + (1 << 8 * size) - 1)
        return b"%d" % number, number.to_bytes(size, signed=signed)

    return make


def _float(code: str, digits: int) -> Maker:
    def make(rng: Random, _: str) -> tuple[bytes, bytes]:
        edge = rng.choice([0.0, -0.0, 1e-45, 5e-324, 1 / 3, 1e15, float("inf"), float("-inf"), float("nan")])
        short = rng.choice([1, -1, 25, rng.randrange(10**6)]) * 10.0 ** rng.randint(-9, 9)
        number = rng.choice([edge, short, 2.0 ** rng.randint(-120, 120)])
        raw = rng.choice([struct.pack(code, number), rng.randbytes(struct.calcsize(code))])
        text = f"{struct.unpack(code, raw)[0]:.{digits}g}"
        return text.replace("inf", "Infinity").replace("nan", "NaN").encode(), raw

    return make


def _numeric(precision: int, scales: range) -> Maker:
    def make(rng: Random, _: str) -> tuple[bytes, bytes]:
        if rng.random() < 0.05:
            return b"NaN", struct.pack(">4H", 0, 0, 0xC000, 0)
        unscaled, scale = _between(rng, 1 - 10**precision, 10**precision - 1), rng.choice(scales)
        whole, fraction = divmod(abs(unscaled), 10**scale)
        text = "-" * (unscaled < 0) + str(whole) + (f".{fraction:0{scale}}" if scale else "")
        return text.encode(), binary_numeric(unscaled, scale)

    return make


def _text(prefix: bytes = b"") -> Maker:
    def make(rng: Random, encoding: str) -> tuple[bytes, bytes]:
        controls = "a" * 40 + "/\x7f\u2028" + "".join(map(chr, range(1, 33)))
        alphabet = rng.choice(['ab "\\', "aé", controls, "a" * 30 + "é名😀\ud7ff\U0010ffff"])
        text = "".join(rng.choices(alphabet, k=rng.choice([0, 1, 7, 8, 33, 70, 200])))
        data = text.encode(encoding, "ignore")
        return data, prefix + data

    return make


def _uuid(rng: Random, _: str) -> tuple[bytes, bytes]:
    raw = rng.randbytes(16)
    return str(uuid.UUID(bytes=raw)).encode(), raw


def _bytea(rng: Random, _: str) -> tuple[bytes, bytes]:
    raw = rng.randbytes(rng.choice([0, 1, 5, 100]))
    return b"\\x" + raw.hex().encode(), raw


def _day(rng: Random) -> int:
    year = rng.choice([1, 4, 100, 400, 1582, 1900, 1970, 2000, 2024, 2100, 9999])
    turn = (datetime.datetime(year, rng.choice([1, 3]), 1) - _EPOCH).days - rng.randint(0, 1)
    return max(_FIRST_DAY, rng.choice([turn, _between(rng, _FIRST_DAY, _LAST_DAY)]))


def _time_of_day(rng: Random, digits: int) -> tuple[str, int]:
    unit = 10 ** (6 - rng.randint(0, digits))
    micros = _between(rng, 0, _DAY_US - 1) // unit * unit
    clock = (_EPOCH + datetime.timedelta(microseconds=micros)).time().isoformat("microseconds")
    return clock.rstrip("0").rstrip("."), micros


def _date(rng: Random, _: str) -> tuple[bytes, bytes]:
    day = _day(rng)
    text = (_EPOCH + datetime.timedelta(day)).date().isoformat()
    if rng.random() < 0.15:
        text, day = rng.choice(
            [("infinity", 2**31 - 1), ("0001-12-31 BC", _FIRST_DAY - 1), ("10000-01-01", _LAST_DAY + 1)]
        )
    return text.encode(), struct.pack(">i", day)


def _time(digits: int) -> Maker:
    def make(rng: Random, _: str) -> tuple[bytes, bytes]:
        text, micros = ("24:00:00", _DAY_US) if rng.random() < 0.1 else _time_of_day(rng, digits)
        return text.encode(), struct.pack(">q", micros)

    return make


def _timestamp(digits: int, zone: str = "") -> Maker:
    def make(rng: Random, _: str) -> tuple[bytes, bytes]:
        day, (clock, micros) = _day(rng), _time_of_day(rng, digits)
        text = f"{(_EPOCH + datetime.timedelta(day)).date().isoformat()} {clock}{zone}"
        micros += day * _DAY_US
        if rng.random() < 0.15:
            late = (f"10000-01-01 00:00:00{zone}", (_LAST_DAY + 1) * _DAY_US)
            text, micros = rng.choice([("infinity", 2**63 - 1), ("-infinity", -(2**63)), late])
        return text.encode(), struct.pack(">q", micros)

    return make


def _one_of(*values: tuple[bytes, bytes]) -> Maker:
    return lambda rng, _: rng.choice(values)


_INT4 = PgType(23, "pg_catalog", "int4")

KINDS = {
    "bool": Kind(builtin("bool"), _bool),
    "int2": Kind(builtin("int2"), _integer(2)),
    "int4": Kind(_INT4, _integer(4)),
    "int8": Kind(builtin("int8"), _integer(8)),
    "oid": Kind(builtin("oid"), _integer(4, signed=False)),
    "float4": Kind(builtin("float4"), _float(">f", 9)),
    "float8": Kind(builtin("float8"), _float(">d", 17)),
    "numeric": Kind(builtin("numeric"), _numeric(45, range(50))),
    **{
        f"numeric({precision},{scale})": Kind(
            numeric_type(precision, scale), _numeric(precision, range(scale, scale + 1))
        )
        for precision, scale in [
            (12, 2),
            (1, 0),
            (5, 5),
            (9, 3),
            (20, 8),
            (38, 0),
            (38, 37),
            (38, 38),
            (50, 10),
        ]
    },
    "text": Kind(builtin("text"), _text()),
    "jsonb": Kind(builtin("jsonb"), _text(b"\1")),
    "uuid": Kind(builtin("uuid"), _uuid),
    "bytea": Kind(builtin("bytea"), _bytea),
    "date": Kind(builtin("date"), _date),
    "time": Kind(builtin("time"), _time(6)),
    "time(3)": Kind(builtin("time", 3), _time(3)),
    "timestamp": Kind(builtin("timestamp"), _timestamp(6)),
    "timestamp(3)": Kind(builtin("timestamp", 3), _timestamp(3)),
    "timestamptz": Kind(builtin("timestamptz"), _timestamp(6, "+00")),
    "timestamptz(0)": Kind(builtin("timestamptz", 0), _timestamp(0, "+00")),
    "timestamptz(3)": Kind(builtin("timestamptz", 3), _timestamp(3, "+00")),
    # The rest have no compiled conversion, at least from binary.
    "inet": Kind(builtin("inet"), _one_of((b"10.0.0.1", bytes([2, 32, 0, 4, 10, 0, 0, 1])))),
    "point": Kind(builtin("point"), _one_of((b"(1,2.5)", struct.pack(">dd", 1, 2.5)))),
    "interval": Kind(
        builtin("interval"),
        _one_of(
            (b"1 mon -2 days", struct.pack(">qii", 0, -2, 1)), (b"00:00:01", struct.pack(">qii", 10**6, 0, 0))
        ),
    ),
    "int4[]": Kind(
        PgType(1007, "pg_catalog", "_int4", "array", element=_INT4),
        _one_of(
            (b"{}", struct.pack(">3i", 0, 0, 23)),
            (b"{7,NULL}", struct.pack(">8i", 1, 1, 23, 2, 1, 4, 7, -1)),
            (b"{{7}}", struct.pack(">9i", 2, 0, 23, 1, 1, 1, 1, 4, 7)),
        ),
    ),
}
