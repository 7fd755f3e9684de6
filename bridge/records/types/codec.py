"""What the transcoder needs to know about one column."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple, TypeAlias

from bridge.events import Datum

Profile: TypeAlias = Literal["native", "debezium"]


@dataclass(frozen=True)
class Modes:
    """Debezium's choices for five families of types, and the native profile's for `bigint`."""

    decimal: Literal["precise", "double", "string", "number"] = "precise"
    time: Literal[
        "adaptive", "adaptive_time_microseconds", "connect", "microseconds", "nanoseconds", "isostring"
    ] = "adaptive"
    binary: Literal["bytes", "base64", "base64-url-safe", "hex"] = "bytes"
    interval: Literal["numeric", "string"] = "numeric"
    hstore: Literal["json", "map"] = "json"
    bigint: Literal["number", "string"] = "number"


@dataclass(frozen=True)
class Options:
    name: str
    profile: Profile
    database: str
    # The name of a Python codec: what `python_encoding` gives for the database's encoding.
    encoding: str = "utf-8"
    hash_key: bytes = field(default=b"", repr=False)
    modes: Modes = Modes()


class Overflow(NamedTuple):
    """A value that the field's Avro type cannot hold exactly.

    `text` goes into the envelope's overflow map. The field holds `stand_in` if there is one, and
    otherwise null, or the codec's `filler` where the field cannot be null.
    """

    text: str
    # Debezium's own inexact value, such as an interval's length in microseconds.
    stand_in: object = None


class Fast(IntEnum):
    """A conversion that compiled code can do, with the same result as `Codec.decode`.

    Each member names its ordinary values. For any other value, and for malformed bytes, compiled
    code calls `Codec.decode`. Unless a member says otherwise, it covers text and binary input.
    """

    NONE = 0
    # `t`, `f`, or one byte that is 0 or 1, to boolean.
    BOOL = 1
    # To int.
    INT2 = 2
    INT4 = 3
    # To long; an oid is unsigned.
    INT8 = 4
    OID = 5
    # Finite values, to float and double. Text is rounded once, as by `strtof` and `strtod`.
    FLOAT4 = 6
    FLOAT8 = 7
    # To string: the bytes themselves, if they are valid UTF-8 in a UTF-8 database, or ASCII in any.
    TEXT = 8
    # As TEXT for text input. No binary value is ordinary.
    TEXT_IF_TEXT = 9
    # As TEXT, but binary input starts with the version byte 1, which is dropped.
    JSONB = 10
    # Binary: 16 bytes, to a string of 36 characters in lower case. Text: as TEXT.
    UUID = 11
    # To bytes. Text is `\x` and pairs of hex digits.
    BYTEA = 12
    # Finite values, to bytes: value * 10**scale, big-endian, in the shortest two's complement (one
    # byte for zero). 0 <= scale <= precision <= 38. Ordinary values give an integer of at most
    # `precision` digits with nothing rounded away.
    DECIMAL = 13
    # Binary: finite values, to a string as PostgreSQL prints them, with the display scale. Text: as TEXT.
    NUMERIC_TEXT = 14
    # Years 1 to 9999, to days since 1970-01-01.
    DATE = 15
    # Times before 24:00, since midnight. Milliseconds are rounded down.
    TIME_MICROS = 16
    TIME_MILLIS = 17
    # Years 1 to 9999, since 1970-01-01 00:00. Milliseconds are rounded down.
    TIMESTAMP_MICROS = 18
    TIMESTAMP_MILLIS = 19
    # As TIMESTAMP_MICROS; ordinary text ends in `+00`.
    TIMESTAMPTZ_MICROS = 20
    # The same values, to the string `YYYY-MM-DDTHH:MM:SS[.fraction]Z`. The fraction loses its
    # trailing zeros but keeps at least `scale` digits; with no digits there is no point.
    TIMESTAMPTZ_ISO = 21
    # Values as for DATE, TIME_MICROS and TIMESTAMP_MICROS, to such a string or its part, with the `Z`.
    DATE_ISO = 22
    TIME_ISO = 23
    TIMESTAMP_ISO = 24
    # Values as for microseconds, of those that a long can hold.
    TIME_NANOS = 25
    TIMESTAMP_NANOS = 26
    # Finite values, to the nearest double.
    NUMERIC_DOUBLE = 27
    # Finite values, to a string as PostgreSQL prints them. Ordinary ones have `scale` places, unless that is -1.
    DECIMAL_TEXT = 28
    # As BYTEA, to a string.
    BASE64 = 29
    BASE64_URL_SAFE = 30
    HEX = 31
    # As INT8, to a string.
    INT8_TEXT = 32
    # Values as for DECIMAL, to a JSON number with `scale` places. Only a template chooses it.
    DECIMAL_NUMBER = 33


@dataclass(frozen=True)
class Codec:
    """How one column is written.

    Values are plain: dates are ints and decimals are bytes, whatever logical type the schema names.
    Inside a value, every union is of null and one other type. `decode` and `text` raise ValueError
    for malformed bytes, without quoting them, and TextValuesNeeded for binary that they cannot read.
    """

    # The type of the row's field, complete in itself: it refers to no name that it does not define.
    schema: Any
    # The branches of that union; both are None where the field is required.
    null_index: int | None
    value_index: int | None
    # The type of a value: `schema` without its union.
    value_schema: Any
    # The type of the key's field, and its branches for null, for a value and for `Overflow.text`.
    # With no text branch, a key holds `Overflow.stand_in`; with neither, it cannot be written.
    key_schema: Any
    key_null_index: int | None
    key_value_index: int | None
    key_text_index: int | None
    fast: Fast
    precision: int
    scale: int
    # A value of `value_schema`, or an Overflow. Never None.
    decode: Callable[[Datum], object]
    # PostgreSQL's text form under the pinned session settings. For a hashed column, the hash.
    text: Callable[[Datum], str]
    # What the field holds for an unchanged TOAST value. None is null; a required field never has None.
    placeholder: object = None
    # What a required field holds when there is no value for it, as in a key-only image. Else None.
    filler: object = None
