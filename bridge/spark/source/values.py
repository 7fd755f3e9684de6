"""For each column, SQL that makes PostgreSQL send a text, and SQL that makes Spark read it as the mirror's type.

This shares no code with the bridge's own conversions, so that a fault in one shows up against the other.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql.types import ArrayType, DataType

from bridge.spark.source.jdbc import INNER_PAD, OUTER_PAD
from bridge.spark.sql import cast
from bridge.tables.schema import PgType, quote

# Put before PostgreSQL's own text for a value that the mirror's type cannot hold.
_UNFIT = "!"
_STRICT = "map('mode', 'FAILFAST')"
_NUMBERS_AND_BOOLEAN = {
    "bool": "boolean",
    "int2": "integer",
    "int4": "integer",
    "float4": "float",
    "float8": "double",
    **dict.fromkeys(("int8", "oid", "xid", "cid"), "long"),
}

# Each takes an expression and gives another.
_Sql = Callable[[str], str]


def _printed(value: str) -> str:
    # format() calls the type's output function, as the stream does. A cast to text does not always.
    return f"format('%s', {value})"


@dataclass(frozen=True)
class TextTransfer:
    """How values of one type travel from PostgreSQL to Spark as text."""

    # In Spark, from the text.
    read: _Sql
    # In PostgreSQL, for a value that is not null: its text, and whether the mirror's type cannot hold it.
    write: _Sql = _printed
    unfit: _Sql | None = None

    def sent(self, column: str) -> str:
        unfit = f"WHEN {self.unfit(column)} THEN '{_UNFIT}' || {_printed(column)}" if self.unfit else ""
        # IS NULL would hold for a composite whose fields are all null.
        return f"CASE WHEN num_nulls({column}) = 1 THEN NULL {unfit} ELSE {self.write(column)} END"

    def value(self, sent: str) -> str:
        return self.read(f"IF(startswith({sent}, '{_UNFIT}'), NULL, {sent})" if self.unfit else sent)

    def overflow(self, sent: str) -> str | None:
        return f"IF(startswith({sent}, '{_UNFIT}'), substring({sent}, 2), NULL)" if self.unfit else None


def _hmac(value: str) -> str:
    inner, outer = (f"decode(current_setting('{pad}'), 'hex')" for pad in (INNER_PAD, OUTER_PAD))
    return f"encode(sha256({outer} || sha256({inner} || convert_to({_printed(value)}, 'UTF8'))), 'hex')"


TEXT = TextTransfer(str)
# The server hashes, so that the value itself never reaches Spark.
HASHED = TextTransfer(str, _hmac)


def text_transfer(source: PgType, target: DataType, depth: int = 0) -> TextTransfer | None:
    """None where no way is known from the one type to the other."""

    def as_target(sent: str) -> str:
        return cast(sent, target)

    if isinstance(target, ArrayType) and source.kind == "array" and source.element:
        element = text_transfer(source.element, target.elementType, depth + 1)
        return element and _array(element, f"item{depth}")
    match source.name, target.typeName():
        case _, "string":
            return TEXT
        case name, kind if _NUMBERS_AND_BOOLEAN.get(name) == kind:
            return TextTransfer(as_target)
        case "numeric", "decimal":
            return TextTransfer(as_target, unfit=lambda x: f"{x} = 'NaN'::numeric")
        case "money", "decimal":
            return TextTransfer(as_target, lambda x: f"{x}::money::numeric::text")
        case "bytea", "binary":
            return TextTransfer("unhex({})".format, lambda x: f"encode({x}, 'hex')")
        case "geometry" | "geography", "binary":
            return TextTransfer("unhex({})".format)
        case ("date", "date") | ("timestamp", "timestamp_ntz") | ("timestamptz", "timestamp"):
            return TextTransfer(as_target, unfit=lambda x: f"({x} < '0001-01-01' OR {x} >= '10000-01-01')")
        case "time", "long":
            return TextTransfer(as_target, _microseconds_of_day, lambda x: f"{x} = '24:00'::time")
        case "interval", "struct":
            return TextTransfer(_from_json(target), _interval, lambda x: f"NOT isfinite({x})")
        case "hstore", "map":
            return TextTransfer(
                _from_json(target), lambda x: f"{quote(source.schema)}.hstore_to_json({x})::text"
            )
        case "vector" | "halfvec", "array":
            # Not as JSON, which would lose the sign of -0.
            return TextTransfer(lambda sent: as_target(f"split(trim(BOTH '[]' FROM {sent}), ',')"))
    return None


def _from_json(target: DataType) -> _Sql:
    return lambda sent: f"from_json({sent}, '{target.simpleString()}', {_STRICT})"


def _microseconds_of_day(value: str) -> str:
    return f"(extract(epoch FROM {value}) * 1000000)::int8::text"


def _interval(value: str) -> str:
    def total(**units: int) -> str:
        return (
            "(" + " + ".join(f"extract({unit} FROM {value}) * {n}" for unit, n in units.items()) + ")::int8"
        )

    micros = total(hour=3_600_000_000, minute=60_000_000, microseconds=1)
    fields = f"'months', {total(year=12, month=1)}, 'days', {total(day=1)}, 'microseconds', {micros}"
    return f"json_build_object({fields})::text"


def _array(element: TextTransfer, item: str) -> TextTransfer:
    """The mirror holds an array of one dimension that starts at 1, if it can hold every element."""

    def items(array: str) -> str:
        # In FROM, unnest would take a composite apart.
        return f"FROM (SELECT unnest({array}) AS {item}) {item}s"

    def write(array: str) -> str:
        text = f"CASE WHEN num_nulls({item}) = 0 THEN {element.write(item)} END"
        return f"to_json(ARRAY(SELECT {text} {items(array)}))::text"

    def unfit(array: str) -> str:
        inside = f" OR EXISTS (SELECT {items(array)} WHERE {element.unfit(item)})" if element.unfit else ""
        return f"(array_ndims({array}) > 1 OR array_lower({array}, 1) <> 1{inside})"

    def read(sent: str) -> str:
        return f"transform(from_json({sent}, 'array<string>', {_STRICT}), {item} -> {element.read(item)})"

    return TextTransfer(read, write, unfit)
