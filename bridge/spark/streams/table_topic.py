"""Finds the topic on which an output has a table's envelopes, and the way to decode them."""

from collections.abc import Iterable
from contextlib import closing
from typing import Protocol

from pyspark.sql import DataFrame, SparkSession

from bridge.config import Config
from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError
from bridge.kafka.formats import AvroSchema
from bridge.kafka.registry import Registry
from bridge.records.avro.naming import registered_schema
from bridge.records.avro.schemas import envelope_schema
from bridge.records.encoders import options_for
from bridge.records.shapes.events import TableEvents
from bridge.records.types.codec import Options
from bridge.spark.streams.avro_envelopes import AvroTopic
from bridge.spark.streams.columns import ResultColumn
from bridge.spark.streams.json_envelopes import JsonTopic
from bridge.spark.topics import Topics
from bridge.spark.versions import table_of
from bridge.tables.lookup import find_table
from bridge.tables.outputs import format_of
from bridge.tables.schema import Layout, TableName
from bridge.tables.state import OutputState, TableState

_READABLE = ("avro envelope", "json envelope", "json_with_schema envelope")


class TableTopic(Protocol):
    @property
    def topic(self) -> str: ...

    @property
    def columns(self) -> list[ResultColumn]: ...

    def following_schemas(self, records: DataFrame) -> DataFrame:
        """Makes a running query's raw records readable although the table gains columns."""

    def envelopes(self, records: DataFrame, columns: list[ResultColumn]) -> DataFrame: ...


def table_topics(
    topics: Topics, config: Config, names: Iterable[str | TableName], output: str | None
) -> dict[TableName, TableTopic]:
    """Without `output`, each table is read from the first output that has its envelopes, the lead before others."""
    states = {name: state for name, state in topics.table_states().items() if state.outputs}
    found = [find_table(name, states, f"the topics of {config.name}") for name in names]
    return {state.table: _table_topic(topics.spark, config, state, output) for state in found}


def _table_topic(spark: SparkSession, config: Config, state: TableState, wanted: str | None) -> TableTopic:
    written, topic = _chosen_output(state, wanted)
    if state.topic and state.topic.name == topic and state.value_schema_id is not None:
        with closing(Registry(config.registry)) as registry:
            present = state.value_schema_id, registry.schema(state.value_schema_id)
            return AvroTopic.load(spark, config, topic, present, registry.versions(f"{topic}-value"), None)
    output = next((one for one in config.all_outputs if one.name == written.name), None)
    if output is None or format_of(output) != written.format:
        raise ConfigError(
            f"The bridge writes {state.table} to its output {written.name} as {written.format}, "
            "and this configuration has no such output.",
            "Give Spark the bridge's own [format] and [[outputs]].",
        )
    envelope = _present_envelope(config, output, state, topic)
    only = state.table if output.topic or output.topic_rewrites else None
    if output.encoding != "avro":
        return JsonTopic(topic, output, envelope, only)
    with closing(Registry(config.registry)) as registry:
        versions = registry.versions(f"{topic}-value")
    present = _closest(versions, registered_schema(envelope), state.table, topic)
    return AvroTopic.load(spark, config, topic, present, versions, only)


def _chosen_output(state: TableState, wanted: str | None) -> tuple[OutputState, str]:
    for one in state.outputs:
        if one.topic and one.format.startswith(_READABLE) and wanted in (None, one.name):
            return one, one.topic.name
    described = "; ".join(
        f"{one.name} ({one.format}{'' if one.topic else ', topics named by data'})" for one in state.outputs
    )
    which = "No output has" if wanted is None else f"There is no output {wanted} with"
    raise ConfigError(
        f"{which} the envelopes of {state.table} on one topic, in Avro or JSON.",
        f"Its outputs: {described}. Spark's own Kafka source reads any of them.",
    )


def _present_envelope(config: Config, output: OutputConfig, state: TableState, topic: str) -> AvroSchema:
    """Only the lead output's schemas are on the catalog topic, so the others' are made as the bridge makes them."""
    columns = tuple(column for column in state.schema.columns if column.name in state.columns)
    layout = Layout(state.schema, topic, columns, (), frozenset(state.hashed))
    # A `bigint` in quotes is still a `bigint`.
    typed = output.model_copy(update={"bigints": "number"})
    options = options_for(typed, Options(config.name, output.profile, database=""))
    events = TableEvents(typed, options, layout, state.columns)
    return envelope_schema(events.namespace, events.row_schema)


def _closest(
    versions: Iterable[tuple[int, AvroSchema]], expected: AvroSchema, table: TableName, topic: str
) -> tuple[int, AvroSchema]:
    """The registered version that is the expected one, or else the table's newest."""
    own = [version for version in versions if table_of(version[1]) == table_of(expected)]
    if not own:
        raise ConfigError(
            f"The registry has no envelope of {table} under {topic}-value.",
            "An output with a hook registers one with its first record. Start again after that.",
        )
    return next((version for version in own if version[1] == expected), own[-1])
