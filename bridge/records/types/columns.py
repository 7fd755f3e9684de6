"""A column's codec: its type's conversion, in the field that its profile gives it."""

import hmac
import struct
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

from bridge.errors import TextValuesNeeded
from bridge.events import Datum
from bridge.records.types import connect, debezium, euc
from bridge.records.types.codec import Codec, Fast, Options, Overflow
from bridge.records.types.conversion import Conversion, Unfit
from bridge.records.types.defaults import default_value
from bridge.records.types.table import conversion_for, entry_for
from bridge.records.types.values.reader import Reader
from bridge.tables.schema import Column, PgType

T = TypeVar("T")


class _Decoder(NamedTuple):
    conversion: Conversion
    fast: Fast
    has_binary: bool
    decode: Callable[[Datum], object]
    text: Callable[[Datum], str]


def has_binary(pg_type: PgType) -> bool:
    return entry_for(pg_type).printer is not None


def codec_for(column: Column, options: Options, *, hashed: bool = False, announced: bool = False) -> Codec:
    """`announced` says that the row's field gets a default, which must be of its union's first type."""
    return _codec(column.type, column.not_null, column.default, options, hashed, announced)


# Thousands of tables have few kinds of column between them.
@lru_cache(maxsize=4096)
def _codec(
    pg_type: PgType, not_null: bool, expression: str | None, options: Options, hashed: bool, announced: bool
) -> Codec:
    decoder = _decoder(pg_type, options)
    if hashed:
        decoder = _hashing(decoder, options.hash_key)
    conversion = decoder.conversion
    value_schema = conversion.schema
    filler = placeholder = None
    if options.profile == "native":
        branches = ["null", value_schema]
        key_branches = [value_schema] if not_null else [*branches]
        if conversion.can_overflow:
            key_branches.append("string")
    else:
        default = None if hashed else default_value(pg_type, expression, conversion)
        if default is not None:
            as_json = default.decode("latin-1") if isinstance(default, bytes) else default
            value_schema = connect.annotate(value_schema, {"connect.default": as_json})
        if not_null and not conversion.always_optional:
            branches = [value_schema]
            filler = conversion.zero if default is None else default
        else:
            # An Avro default is of the union's first type.
            branches = ["null", value_schema] if default is None else [value_schema, "null"]
        key_branches = branches
        placeholder = filler if conversion.placeholder is None else conversion.placeholder
    if announced:
        branches = sorted(branches, key=lambda branch: branch == "null")
    has_text_branch = options.profile == "native" and conversion.can_overflow
    return Codec(
        schema=_union(branches),
        null_index=_index(branches, "null"),
        value_index=_index(branches, value_schema),
        value_schema=value_schema,
        key_schema=_union(key_branches),
        key_null_index=_index(key_branches, "null"),
        key_value_index=_index(key_branches, value_schema),
        key_text_index=len(key_branches) - 1 if has_text_branch else None,
        fast=decoder.fast,
        precision=conversion.precision,
        scale=conversion.scale,
        decode=decoder.decode,
        text=decoder.text,
        placeholder=placeholder,
        filler=filler,
    )


def _union(branches: list[Any]) -> Any:
    return branches if len(branches) > 1 else branches[0]


def _index(branches: list[Any], schema: Any) -> int | None:
    return branches.index(schema) if len(branches) > 1 and schema in branches else None


@lru_cache(maxsize=1024)
def _decoder(pg_type: PgType, options: Options) -> _Decoder:
    entry = entry_for(pg_type)
    conversion = conversion_for(pg_type, options)
    printer = entry.printer or _refusal(pg_type)
    text = _from_either(str, printer, pg_type, options.encoding)
    read = conversion.reading(printer) if entry.printer else printer
    convert = _from_either(conversion.from_text, read, pg_type, options.encoding)

    def decode(datum: Datum) -> object:
        value = convert(datum)
        return Overflow(text(datum), value.stand_in) if isinstance(value, Unfit) else value

    fast = entry.fast_text if conversion.fast is Fast.TEXT_IF_TEXT else conversion.fast
    return _Decoder(conversion, fast, entry.printer is not None, decode, text)


def _from_either(
    from_text: Callable[[str], T], from_binary: Callable[[Reader], T], pg_type: PgType, encoding: str
) -> Callable[[Datum], T]:
    def convert(datum: Datum) -> T:
        # The original errors may quote the value, which must not reach a log.
        try:
            if datum.binary:
                return Reader(datum.data, encoding).whole(from_binary)
            return from_text(datum.data.decode(encoding))
        except UnicodeError:
            raise ValueError(f"its bytes are not valid {encoding.removeprefix(euc.PREFIX)}") from None
        except (ValueError, LookupError, ArithmeticError, struct.error):
            form = "binary" if datum.binary else "text"
            raise ValueError(f"it is not the {form} form of a value of type {pg_type.name}") from None

    return convert


def _refusal(pg_type: PgType) -> Callable[[Reader], str]:
    def refuse(_: Reader) -> str:
        raise TextValuesNeeded(f"The bridge reads the type {pg_type.schema}.{pg_type.name} only as text.")

    return refuse


def _hashing(decoder: _Decoder, key: bytes) -> _Decoder:
    def digest(datum: Datum) -> str:
        return hmac.digest(key, decoder.text(datum).encode(), "sha256").hex()

    return _Decoder(debezium.TEXT, Fast.NONE, decoder.has_binary, digest, digest)
