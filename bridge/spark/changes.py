"""`read_changes`: a table's topic as one typed DataFrame, whatever schema each record was written in."""

from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from bridge.spark.session import ConfigSource, as_config, explained
from bridge.spark.streams.columns import named_columns, pinned_columns
from bridge.spark.streams.folder import Folder, Location
from bridge.spark.streams.table_topic import table_topics
from bridge.spark.topics import Topics
from bridge.tables.schema import TableName


def read_changes(
    spark: SparkSession,
    config: ConfigSource,
    table: str | TableName,
    streaming: bool = True,
    *,
    output: str | None = None,
    columns: Sequence[str] | None = None,
    checkpoint: Location | None = None,
    **options: str,
) -> DataFrame:
    """The committed changes of `table`, one envelope a row, with its `topic`, `partition` and `offset`.

    `output` names the output to read. `columns` are the only ones of `before` and `after`.
    With `checkpoint`, the query's checkpoint folder, each later call gives the columns that the first one gave.
    `options` go to Spark's Kafka source: `startingOffsets`, `maxOffsetsPerTrigger` and so on.

    A running query goes on without a column that is added later. A record that cannot be decoded fails it.
    """
    loaded = as_config(config)
    with explained(), Topics(spark, loaded) as topics:
        [(name, source)] = table_topics(topics, loaded, [table], output).items()
        chosen = source.columns
        if checkpoint is not None:
            chosen = pinned_columns(Folder(spark, checkpoint, "walbridge-columns"), name, chosen, columns)
        elif columns is not None:
            chosen = named_columns(name, chosen, columns)
        settings = {**topics.options, "startingOffsets": "earliest", **options, "subscribe": source.topic}
        settings |= {"kafka.isolation.level": "read_committed", "includeHeaders": "true"}
        records = (spark.readStream if streaming else spark.read).format("kafka").options(**settings).load()
        return source.envelopes(source.following_schemas(records) if streaming else records, chosen)
