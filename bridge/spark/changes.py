"""`read_changes`: a table's topic as one typed DataFrame, whatever schema each record was written in."""

from contextlib import closing
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import BinaryType, DataType, StringType, StructField, StructType

from bridge.kafka.registry import Registry
from bridge.spark.session import ConfigSource, as_config, explained
from bridge.spark.sql import case, cast, exact_json, text
from bridge.spark.topics import Topics
from bridge.spark.versions import Field, SchemaVersion, common_part, decode, wider
from bridge.tables.lookup import find_table
from bridge.tables.schema import TableName

_SHARED = ("source", "transaction", "op", "ts_ms", "ts_us", "ts_ns")
_KAFKA_COLUMNS = ("topic", "partition", "offset")


@dataclass
class _Output:
    """A column of the result, and the field of each version that fills it."""

    name: str
    type: DataType
    fields: dict[int, Field] = field(default_factory=dict)

    def holds(self, source: Field) -> bool:
        return wider(self.type, source.type) == self.type or self.type == StringType()


def read_changes(
    spark: SparkSession,
    config: ConfigSource,
    table: str | TableName,
    streaming: bool = True,
    **options: str,
) -> DataFrame:
    """The committed changes of `table`, one envelope a row, with its `topic`, `partition` and `offset`.

    `options` go to Spark's Kafka source: `startingOffsets`, `maxOffsetsPerTrigger` and so on.
    A record that cannot be decoded fails the query. So does one in a schema that was registered after
    this call; calling it again and restarting from the same checkpoint goes on from that record.
    """
    loaded = as_config(config)
    with explained(), Topics(spark, loaded) as topics, closing(Registry(loaded.registry)) as registry:
        present = find_table(table, topics.latest_announcements(), f"the topics of {loaded.name}")
        # The newest version need not be the present one: a schema can return to an earlier form.
        schemas = {present.schema_id: registry.schema(present.schema_id)}
        schemas |= reversed(registry.versions(f"{present.topic}-value"))
        versions = [SchemaVersion.parse(spark, *registered) for registered in schemas.items()]
        reader = spark.readStream if streaming else spark.read
        chosen = {**topics.options, "startingOffsets": "earliest", **options, "subscribe": present.topic}
        chosen["kafka.isolation.level"] = "read_committed"
        return envelopes(reader.format("kafka").options(**chosen).load(), versions)


def envelopes(records: DataFrame, versions: list[SchemaVersion]) -> DataFrame:
    """`versions` has the present one first, then the others from new to old."""
    outputs = _outputs(versions)
    parts = {
        "before": _image(versions, outputs, "before"),
        "after": _image(versions, outputs, "after"),
        **{name: common_part(versions, name) for name in _SHARED},
        "unchanged": _unchanged(versions, outputs),
        "overflow": _overflow(versions, outputs, "overflow", "after"),
        "before_overflow": _overflow(versions, outputs, "before_overflow", "before"),
    }
    envelope = "named_struct(" + ", ".join(f"'{name}', {sql}" for name, sql in parts.items()) + ")"
    checked = f"IF({parts['op']} IS NULL, raise_error({_complaint()}), {envelope})"
    # Spark moves no filter below a generator, so each record is decoded once and always checked.
    flat = decode(records.where("value IS NOT NULL"), versions).selectExpr(
        f"inline(array({checked}))", *map("`{}`".format, _KAFKA_COLUMNS)
    )
    row = StructType([StructField(output.name, output.type) for output in outputs])
    return flat.withColumns({image: f.col(image).cast(row) for image in ("before", "after")})


def _outputs(versions: list[SchemaVersion]) -> list[_Output]:
    """The present columns, then those that only older records have."""
    outputs: dict[str, _Output] = {}
    by_number: dict[tuple[int | None, int], _Output] = {}
    for version in versions:
        seen_before = any(table_id == version.table_id for table_id, _ in by_number)
        for source in version.fields:
            output = by_number.get((version.table_id, source.number)) if source.number else None
            # Numbers say nothing across tables that had the same name, so there the names decide.
            if output is None and not (source.number and seen_before):
                output = outputs.get(source.name)
            if output is None:
                name = source.name
                while name in outputs:
                    name += f"_{source.number}"
                output = outputs[name] = _Output(name, source.type)
            output.type = wider(output.type, source.type) or output.type
            output.fields[version.id] = source
            by_number[version.table_id, source.number] = output
    return list(outputs.values())


def _as_text(value: str, source: Field) -> str:
    if source.type == BinaryType():
        return f"concat({text(chr(92) + 'x')}, lower(hex({value})))"
    if source.type.typeName() in ("array", "map", "struct"):
        return exact_json(value)
    if source.type.typeName() == "timestamp":
        return f"get_json_object({exact_json(f'array({value})')}, '$[0]')"
    return f"CAST({value} AS STRING)"


def _image(versions: list[SchemaVersion], outputs: list[_Output], image: str) -> str:
    def value(version: SchemaVersion, output: _Output) -> str:
        source = output.fields.get(version.id)
        present = output.fields.get(versions[0].id)
        if source is None and present and present.default and version.table_id == versions[0].table_id:
            return cast(present.default, output.type)
        if source is None or not output.holds(source):
            return cast("NULL", output.type)
        written = f"v{version.id}.{image}.{source.slot}"
        return _as_text(written, source) if output.type == StringType() else cast(written, output.type)

    def row(version: SchemaVersion) -> str:
        values = ", ".join(f"'f{at}', {value(version, output)}" for at, output in enumerate(outputs))
        return f"IF(v{version.id}.{image} IS NULL, NULL, named_struct({values}))"

    return case("schema_id", {version.id: row(version) for version in versions})


def _present_name(version: SchemaVersion, outputs: list[_Output]) -> str | None:
    """The result's name for the column that `version` calls `name`; None if all are the same."""
    whens = [
        f"WHEN {text(source.name)} THEN {text(output.name)}"
        for output in outputs
        if (source := output.fields.get(version.id)) and source.name != output.name
    ]
    return f"CASE name {' '.join(whens)} ELSE name END" if whens else None


def _unchanged(versions: list[SchemaVersion], outputs: list[_Output]) -> str:
    def names(version: SchemaVersion) -> str:
        written, renamed = f"v{version.id}.unchanged", _present_name(version, outputs)
        return f"transform({written}, name -> {renamed})" if renamed else written

    return case("schema_id", {version.id: names(version) for version in versions})


def _overflow(versions: list[SchemaVersion], outputs: list[_Output], part: str, image: str) -> str:
    """Besides what the bridge put there, old values that a retyped column cannot hold."""

    def texts(version: SchemaVersion) -> str:
        found = f"v{version.id}.{part}"
        if renamed := _present_name(version, outputs):
            found = f"transform_keys({found}, (name, _) -> {renamed})"
        misfits = [
            f"{text(output.name)}, {_as_text(f'v{version.id}.{image}.{source.slot}', source)}"
            for output in outputs
            if (source := output.fields.get(version.id)) and not output.holds(source)
        ]
        if not misfits:
            return found
        added = f"map_filter(map({', '.join(misfits)}), (_, old) -> old IS NOT NULL)"
        return f"map_zip_with({found}, {added}, (_, exact, old) -> coalesce(exact, old))"

    return case("schema_id", {version.id: texts(version) for version in versions})


def _complaint() -> str:
    late = (
        "its schema was not among the topic's when the query started. If the table has changed, "
        "call read_changes again and restart from the same checkpoint: nothing was skipped."
    )
    corrupt = (
        "the bridge did not write it, or it is corrupt. Only the bridge may write to its topics; "
        "to go on after it, start a new query with startingOffsets."
    )
    framed = "length(value) > 5 AND substring(value, 1, 1) = X'00'"
    return (
        "concat('Cannot decode the record at ', topic, ', partition ', `partition`, ', offset ', `offset`, "
        f"': ', IF(schema_id IS NULL AND {framed}, {text(late)}, {text(corrupt)}))"
    )
