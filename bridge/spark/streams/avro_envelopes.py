"""A table's Avro envelopes as one typed DataFrame, whatever schema each record was written in."""

from dataclasses import dataclass

import structlog
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, StringType

from bridge.config import Config
from bridge.kafka.formats import HEADER, AvroSchema, header
from bridge.spark.sql import case, cast, exact_json, text
from bridge.spark.streams.columns import ResultColumn, all_columns
from bridge.spark.streams.envelopes import FOREIGN_RECORD, SHARED_PARTS, checked_envelopes
from bridge.spark.streams.late_schemas import Target, with_late_records_rewritten
from bridge.spark.versions import Field, SchemaVersion, common_part, decode, table_of
from bridge.spark.workers import executors_have_walbridge
from bridge.tables.schema import TableName

log = structlog.get_logger()


@dataclass(frozen=True)
class AvroTopic:
    topic: str
    # The present one first, then the others from new to old.
    versions: list[SchemaVersion]
    # The schemas of other tables on the same topic.
    other_ids: list[int]
    target: Target
    # Set where the topic may hold other tables too.
    only: TableName | None

    @classmethod
    def load(
        cls,
        spark: SparkSession,
        config: Config,
        topic: str,
        present: tuple[int, AvroSchema],
        registered: list[tuple[int, AvroSchema]],
        only: TableName | None,
    ) -> "AvroTopic":
        """`present` need not be the last of `registered`: a schema can return to an earlier form."""
        schemas = dict([present]) | dict(reversed(registered))
        others = [at for at, schema in schemas.items() if only and table_of(schema) != table_of(present[1])]
        versions = [SchemaVersion.parse(spark, at, schemas[at]) for at in schemas if at not in others]
        return cls(topic, versions, others, Target(config.registry, *present, only is not None), only)

    @property
    def columns(self) -> list[ResultColumn]:
        return all_columns(self.versions)

    def following_schemas(self, records: DataFrame) -> DataFrame:
        if not executors_have_walbridge(records.sparkSession):
            log.warning(
                "this query will stop if a column is added: Spark's executors cannot import this walbridge",
                topic=self.topic,
            )
            return records
        known = [version.id for version in self.versions] + self.other_ids
        return with_late_records_rewritten(records, known, self.target)

    def envelopes(self, records: DataFrame, columns: list[ResultColumn]) -> DataFrame:
        versions = self.versions
        parts = {
            "before": _image(versions, columns, "before"),
            "after": _image(versions, columns, "after"),
            **{name: common_part(versions, name) for name in SHARED_PARTS},
            "unchanged": _unchanged(versions, columns),
            "overflow": _overflow(versions, columns, "overflow", "after"),
            "before_overflow": _overflow(versions, columns, "before_overflow", "before"),
        }
        own = records.where("value IS NOT NULL")
        if self.other_ids:
            frames = ", ".join(f"X'{header(schema_id).hex()}'" for schema_id in self.other_ids)
            own = own.where(f"substring(value, 1, {HEADER.size}) NOT IN ({frames})")
        return checked_envelopes(decode(own, versions), parts, columns, _complaint(), self.only)


def _as_text(value: str, source: Field) -> str:
    if source.type == BinaryType():
        return f"concat({text(chr(92) + 'x')}, lower(hex({value})))"
    if source.type.typeName() in ("array", "map", "struct"):
        return exact_json(value)
    if source.type.typeName() == "timestamp":
        return f"get_json_object({exact_json(f'array({value})')}, '$[0]')"
    return f"CAST({value} AS STRING)"


def _image(versions: list[SchemaVersion], columns: list[ResultColumn], image: str) -> str:
    def value(version: SchemaVersion, column: ResultColumn) -> str:
        source = column.fields.get(version.id)
        present = column.fields.get(versions[0].id)
        if source is None and present and present.default and version.table_id == versions[0].table_id:
            return cast(present.default, column.type)
        if source is None or not column.holds(source.type):
            return cast("NULL", column.type)
        written = f"v{version.id}.{image}.{source.slot}"
        return _as_text(written, source) if column.type == StringType() else cast(written, column.type)

    def row(version: SchemaVersion) -> str:
        values = ", ".join(f"'f{at}', {value(version, column)}" for at, column in enumerate(columns))
        return f"IF(v{version.id}.{image} IS NULL, NULL, named_struct({values}))"

    return case("schema_id", {version.id: row(version) for version in versions})


def _present_name(version: SchemaVersion, columns: list[ResultColumn]) -> str | None:
    """The result's name for the column that `version` calls `name`; None if all are the same."""
    whens = [
        f"WHEN {text(source.name)} THEN {text(column.name)}"
        for column in columns
        if (source := column.fields.get(version.id)) and source.name != column.name
    ]
    return f"CASE name {' '.join(whens)} ELSE name END" if whens else None


def _left_out(version: SchemaVersion, columns: list[ResultColumn]) -> str | None:
    """The names that `version` has for columns which the result lacks, as an SQL list."""
    shown = {source.name for column in columns if (source := column.fields.get(version.id))}
    return ", ".join(text(source.name) for source in version.fields if source.name not in shown) or None


def _unchanged(versions: list[SchemaVersion], columns: list[ResultColumn]) -> str:
    def names(version: SchemaVersion) -> str:
        written, renamed = f"v{version.id}.unchanged", _present_name(version, columns)
        if hidden := _left_out(version, columns):
            written = f"filter({written}, name -> name NOT IN ({hidden}))"
        return f"transform({written}, name -> {renamed})" if renamed else written

    return case("schema_id", {version.id: names(version) for version in versions})


def _overflow(versions: list[SchemaVersion], columns: list[ResultColumn], part: str, image: str) -> str:
    """Besides what the bridge put there, old values that a retyped column cannot hold."""

    def texts(version: SchemaVersion) -> str:
        found = f"v{version.id}.{part}"
        if hidden := _left_out(version, columns):
            found = f"map_filter({found}, (name, _) -> name NOT IN ({hidden}))"
        if renamed := _present_name(version, columns):
            found = f"transform_keys({found}, (name, _) -> {renamed})"
        misfits = [
            f"{text(column.name)}, {_as_text(f'v{version.id}.{image}.{source.slot}', source)}"
            for column in columns
            if (source := column.fields.get(version.id)) and not column.holds(source.type)
        ]
        if not misfits:
            return found
        added = f"map_filter(map({', '.join(misfits)}), (_, old) -> old IS NOT NULL)"
        return f"map_zip_with({found}, {added}, (_, exact, old) -> coalesce(exact, old))"

    return case("schema_id", {version.id: texts(version) for version in versions})


def _complaint() -> str:
    late = (
        "the query cannot follow its schema, which was not among the topic's when the query started. If the "
        "table has changed, call read_changes again and restart from the same checkpoint: nothing was skipped."
    )
    framed = "length(value) > 5 AND substring(value, 1, 1) = X'00'"
    return f"IF(schema_id IS NULL AND {framed}, {text(late)}, {text(FOREIGN_RECORD)})"
