"""A table's JSON envelopes as one typed DataFrame. Members are matched to the present columns by name."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql.types import StringType

from bridge.config.outputs import OutputConfig
from bridge.kafka.formats import AvroSchema
from bridge.records.shapes.addressing import BEFORE_OVERFLOW_HEADER, OVERFLOW_HEADER, UNCHANGED_HEADER
from bridge.records.shapes.events import has_additions
from bridge.spark.sql import cast, text
from bridge.spark.streams.columns import ResultColumn
from bridge.spark.streams.envelopes import FOREIGN_RECORD, SHARED_PARTS, checked_envelopes
from bridge.spark.streams.json_values import Reading, reading_of
from bridge.spark.versions import Field, row_in
from bridge.tables.schema import TableName

_TEXTS = "map<string, string>"
# What the envelope says that its images lack: the type of each, and its header where the profile has no such field.
_LOSSES = {
    "unchanged": ("array<string>", UNCHANGED_HEADER),
    "overflow": (_TEXTS, OVERFLOW_HEADER),
    "before_overflow": (_TEXTS, BEFORE_OVERFLOW_HEADER),
}
# By default Jackson refuses a string of over 20 million characters.
_PARSING = f"map('columnNameOfCorruptRecord', 'corrupt', 'maxStringLen', '{2**31 - 1}')"
# Whatever precedes the next number that is not within a string, and that number.
_BARE_NUMBER = r'\G((?:[^"\d-]++|"(?:[^"\\]++|\\.)*+")*+)(-?\d[\d.E+-]*+)'


@dataclass(frozen=True)
class JsonTopic:
    topic: str
    output: OutputConfig
    # As the bridge makes it from the table's present definition, with all of the native profile's fields.
    envelope: AvroSchema
    # Set where the topic may hold other tables too.
    only: TableName | None

    @property
    def columns(self) -> list[ResultColumn]:
        return [
            ResultColumn(name, reading.type, {0: Field(name, 0, reading.type, "", name)})
            for name, reading in self._readings().items()
        ]

    def following_schemas(self, records: DataFrame) -> DataFrame:
        return records

    def envelopes(self, records: DataFrame, columns: list[ResultColumn]) -> DataFrame:
        readings = self._readings()
        hidden = [name for name in readings if all(column.name != name for column in columns)]
        kept = ("topic", "`partition`", "`offset`", "headers")
        typed = (
            records.where("value IS NOT NULL")
            .selectExpr(*kept, f"{self._parsed()} AS parsed")
            .selectExpr(*kept, "parsed.corrupt", f"{self._payload()} AS texts")
            .selectExpr(
                "*", *(f"{_image(name, readings, columns)} AS {name}" for name in ("before", "after"))
            )
        )
        schemas = {part["name"]: part["type"] for part in self.envelope["fields"]}
        parts = {
            "before": "before",
            "after": "after",
            **{name: reading_of(schemas[name]).sql(f"texts.`{name}`") for name in SHARED_PARTS},
            "op": "IF(corrupt IS NULL AND texts.source IS NOT NULL, texts.op, NULL)",
            "unchanged": f"filter({self._loss('unchanged')}, name -> {_is_shown(hidden)})",
            "overflow": _overflow(self._loss("overflow"), "after", columns, hidden),
            "before_overflow": _overflow(self._loss("before_overflow"), "before", columns, hidden),
        }
        return checked_envelopes(typed, parts, columns, text(FOREIGN_RECORD), self.only)

    def _readings(self) -> dict[str, Reading]:
        return {field["name"]: reading_of(field["type"]) for field in row_in(self.envelope)["fields"]}

    def _parsed(self) -> str:
        """Every value is taken as text first, so that one of another type spoils no other."""
        members = ", ".join(
            [
                f"before {_TEXTS}, after {_TEXTS}",
                *(f"`{name}` string" for name in SHARED_PARTS),
                *(f"{name} {kind}" for name, (kind, _) in _LOSSES.items()),
            ]
        )
        if self.output.encoding == "json_with_schema":
            members = f"payload struct<{members}>"
        json = "CAST(value AS string)"
        if self.output.decimals == "number":
            # Spark would pass a bare number through a double on its way to text.
            quoted = text('$1"$2"')
            json = f"regexp_replace({json}, {text(_BARE_NUMBER)}, {quoted})"
        return f"from_json({json}, '{members}, corrupt string', {_PARSING})"

    def _payload(self) -> str:
        return "parsed.payload" if self.output.encoding == "json_with_schema" else "parsed"

    def _loss(self, name: str) -> str:
        kind, header = _LOSSES[name]
        found = f"texts.{name}"
        if not has_additions(self.output):
            value = f"get(filter(headers, header -> header.key = '{header}'), 0).value"
            found = f"from_json(CAST({value} AS string), '{kind}')"
        return f"coalesce({found}, CAST({'map()' if kind == _TEXTS else 'array()'} AS {kind}))"


def _image(image: str, readings: dict[str, Reading], columns: list[ResultColumn]) -> str:
    def value(column: ResultColumn) -> str:
        member = f"try_element_at(texts.{image}, {text(column.name)})"
        if column.type == StringType():
            return member
        # A pinned column may be wider than the present one, or dropped.
        reading = readings.get(column.name)
        return cast(reading.sql(member) if reading else "NULL", column.type)

    values = ", ".join(f"'f{at}', {value(column)}" for at, column in enumerate(columns))
    return f"IF(texts.{image} IS NULL, NULL, named_struct({values}))"


def _is_shown(hidden: list[str]) -> str:
    return f"name NOT IN ({', '.join(map(text, hidden))})" if hidden else "true"


def _overflow(written: str, image: str, columns: list[ResultColumn], hidden: list[str]) -> str:
    """Besides what the bridge put there, each member that has no column, or that its column cannot hold."""
    whens = " ".join(f"WHEN {text(one.name)} THEN {image}.f{at} IS NULL" for at, one in enumerate(columns))
    is_lost = f"member IS NOT NULL AND CASE name {whens} ELSE true END"
    lost = f"map_filter(coalesce(texts.{image}, CAST(map() AS {_TEXTS})), (name, member) -> {is_lost})"
    both = f"map_zip_with({written}, {lost}, (_, exact, member) -> coalesce(exact, member))"
    return f"map_filter({both}, (name, _) -> {_is_shown(hidden)})"
