"""For a column's schema, its Spark type and the SQL that reads a value from its JSON text.

A record does not say which schema it was written in, so each reading gives null for a text that it cannot take whole.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from pyspark.sql import types as t

from bridge.records.json.native import text_writer
from bridge.records.types.connect import JSON_NUMBER, is_map_entry, non_null, type_name
from bridge.spark.sql import text

_LARGEST_PRECISION = 38
_TWO_TO_THE_64 = f"{2**64}BD"
_TIME = r"\d\d:\d\d:\d\d\.\d{6}"
_DATE = r"\d{4}-\d\d-\d\d"


class Reading(NamedTuple):
    type: t.DataType
    # From the SQL of a JSON string's content, or of any other JSON value's text.
    sql: Callable[[str], str]


def reading_of(schema: Any, depth: int = 0) -> Reading:
    plain = non_null(schema)
    described = {"type": plain} if isinstance(plain, str) else plain
    match type_name(plain):
        case "record":
            return _record(described, depth)
        case "array":
            return _array(reading_of(described["items"], depth + 1), depth)
        case "map":
            return _map(reading_of(described["values"], depth + 1), depth)
        case "bytes" if "scale" in described:
            return _decimal(described)
        case primitive:
            logical = _ISO_TIMES if text_writer(described) else _COUNTED_TIMES
            return logical.get(described.get("logicalType", "")) or _PRIMITIVES[primitive]


def _cast(kind: t.DataType, pattern: str | None = None) -> Reading:
    def sql(value: str) -> str:
        converted = f"try_cast({value} AS {kind.simpleString()})"
        return f"IF({value} RLIKE {text(f'^{pattern}$')}, {converted}, NULL)" if pattern else converted

    return Reading(kind, sql)


def _real(value: str) -> str:
    """A `real` never needs more than nine digits."""
    double = f"try_cast({value} AS double)"
    return f"IF(try_cast(format_string('%.8e', {double}) AS double) = {double}, try_cast({value} AS float), NULL)"


def _named(name: str, value: str, body: str) -> str:
    """`body` with `name` standing for `value`, which is computed once."""
    return f"transform(array({value}), {name} -> IF({name} IS NULL, NULL, {body}))[0]"


def _misfit(reading: Reading, value: str) -> str:
    return f"({value} IS NOT NULL AND {reading.sql(value)} IS NULL)"


def _array(element: Reading, depth: int) -> Reading:
    items, item = f"items{depth}", f"item{depth}"
    read = f"transform({items}, {item} -> {element.sql(item)})"
    body = f"IF(exists({items}, {item} -> {_misfit(element, item)}), NULL, {read})"
    return Reading(
        t.ArrayType(element.type), lambda value: _named(items, f"from_json({value}, 'array<string>')", body)
    )


def _map(element: Reading, depth: int) -> Reading:
    pairs, item = f"pairs{depth}", f"item{depth}"
    read = f"transform_values({pairs}, (_, {item}) -> {element.sql(item)})"
    body = f"IF(exists(map_values({pairs}), {item} -> {_misfit(element, item)}), NULL, {read})"
    return Reading(
        t.MapType(t.StringType(), element.type),
        lambda value: _named(pairs, f"from_json({value}, 'map<string, string>')", body),
    )


def _record(schema: dict[str, Any], depth: int) -> Reading:
    members, is_pair = f"members{depth}", is_map_entry(schema)
    fields, values, misfits = [], [], []
    for at, field in enumerate(schema["fields"]):
        name, reading = field["name"], reading_of(field["type"], depth + 1)
        member = f"try_element_at({members}, {at + 1 if is_pair else text(name)})"
        fields.append(t.StructField(name, reading.type))
        values.append(f"{text(name)}, {reading.sql(member)}")
        misfits.append(_misfit(reading, member))
    body = f"IF({' OR '.join(misfits)}, NULL, named_struct({', '.join(values)}))"
    form = "array<string>" if is_pair else "map<string, string>"
    return Reading(t.StructType(fields), lambda value: _named(members, f"from_json({value}, '{form}')", body))


def _decimal(schema: dict[str, Any]) -> Reading:
    is_text = JSON_NUMBER in schema or text_writer(schema) is not None
    if "logicalType" not in schema or schema.get("precision", 64) > _LARGEST_PRECISION:
        return _PRIMITIVES["string" if is_text else "bytes"]
    kind = t.DecimalType(schema["precision"], schema["scale"])

    def from_text(value: str) -> str:
        fraction_pattern, exponent_pattern = text(r"\.(\d*?)0*(E|$)"), text(r"E([+-]?\d+)")
        fraction = f"length(regexp_extract({value}, {fraction_pattern}, 1))"
        exponent = f"coalesce(try_cast(regexp_extract({value}, {exponent_pattern}, 1) AS int), 0)"
        # The cast would round.
        return f"IF({fraction} - {exponent} <= {kind.scale}, {_cast(kind).sql(value)}, NULL)"

    def from_base64(value: str) -> str:
        return _cast(kind).sql(f"concat(CAST({_unscaled(value)} AS string), 'E-{kind.scale}')")

    return Reading(kind, from_text if is_text else from_base64)


def _unscaled(base64: str) -> str:
    """A two's complement of up to 16 bytes. Spark converts only eight at a time."""
    is_negative = "digits >= '8'"
    padded = f"lpad(digits, 32, IF({is_negative}, 'F', '0'))"
    high = f"CAST(conv(left({padded}, 16), 16, -10) AS decimal(19, 0))"
    low = f"CAST(conv(right({padded}, 16), 16, 10) AS decimal(20, 0))"
    # Both terms get the same sign, so that neither has more digits than their sum.
    borrow = f"IF({is_negative}, 1, 0)"
    total = f"try_add(try_multiply({high} + {borrow}, {_TWO_TO_THE_64}), {low} - {borrow} * {_TWO_TO_THE_64})"
    digits = f"hex({_PRIMITIVES['bytes'].sql(base64)})"
    return _named("digits", digits, f"IF(length(digits) BETWEEN 2 AND 32, {total}, NULL)")


_PRIMITIVES = {
    "boolean": _cast(t.BooleanType(), "(true|false)"),
    "int": _cast(t.IntegerType()),
    "long": _cast(t.LongType()),
    "float": Reading(t.FloatType(), _real),
    "double": _cast(t.DoubleType()),
    "bytes": Reading(t.BinaryType(), lambda value: f"try_to_binary({value}, 'base64')"),
    "string": Reading(t.StringType(), lambda value: value),
}
_INSTANT = _cast(t.TimestampType(), f"{_DATE}T{_TIME}Z")
_ISO_TIMES = {
    "date": _cast(t.DateType(), _DATE),
    "time-micros": Reading(
        t.LongType(),
        lambda value: "unix_micros(" + _INSTANT.sql(f"concat('1970-01-01T', {value}, 'Z')") + ")",
    ),
    "local-timestamp-micros": _cast(t.TimestampNTZType(), f"{_DATE}T{_TIME}"),
    "timestamp-micros": _INSTANT,
}
_COUNTED_TIMES = {
    "date": Reading(t.DateType(), lambda value: f"date_from_unix_date(try_cast({value} AS int))"),
    "timestamp-millis": Reading(
        t.TimestampType(), lambda value: f"timestamp_micros(try_multiply(try_cast({value} AS bigint), 1000))"
    ),
}
