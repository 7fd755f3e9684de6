"""`stream_transactions`: batches of whole source transactions, over several tables."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import structlog
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.streaming.query import StreamingQuery

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.spark.session import ConfigSource, as_config, explained
from bridge.spark.streams.folder import Folder, Location
from bridge.spark.streams.listed_records import listed_records
from bridge.spark.streams.position import Done, StoredPosition
from bridge.spark.streams.start import MANIFESTS_AT_A_TIME, Start, manifest_before
from bridge.spark.streams.stretches import Batcher, Stretch, lost_position
from bridge.spark.streams.table_topic import TableTopic, table_topics
from bridge.spark.topics import Manifest, Removal, Topics, manifests_in
from bridge.tables.lookup import find_table
from bridge.tables.schema import TableName

log = structlog.get_logger()

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class TransactionBatch:
    """The changes of every source transaction that committed after the last batch and below `end_lsn`."""

    # It rises from batch to batch. A batch that is repeated has the same id and the same changes.
    id: int
    end_lsn: int
    # Of the last source transaction.
    commit_time: datetime
    tables: tuple[TableName, ...]
    # Tables whose changes so far do not add up to the table. Empty unless `complete=False`.
    incomplete: tuple[TableName, ...]
    # Partitions whose rows left a table with no change for each, under minimal repair.
    removals: Mapping[TableName, tuple[Removal, ...]]
    _records: DataFrame = field(repr=False, compare=False)
    _topics: Mapping[TableName, TableTopic] = field(repr=False, compare=False)

    def table(self, name: str | TableName) -> DataFrame:
        """The table's changes as `read_changes` gives them; there may be none. Use them before returning."""
        source = find_table(name, self._topics, "this stream")
        return source.envelopes(self._records.where(f.col("topic") == source.topic), source.columns)


def stream_transactions(
    spark: SparkSession,
    config: ConfigSource,
    tables: Iterable[str | TableName],
    handle: Callable[[TransactionBatch], object],
    *,
    checkpoint: Location,
    start: Start = "earliest",
    output: str | None = None,
    complete: bool = True,
    max_records: int = 1_000_000,
    interval_seconds: float = 1,
    until_caught_up: bool = False,
) -> StreamingQuery:
    """Starts a query that calls `handle` with each batch of whole transactions that changed `tables`.

    After a crash, the batch that was under way comes again with the same `id`.
    `start` is where a new checkpoint begins: at the "earliest" or "latest" commit, or after a batch's id.
    `complete` holds changes back while one of the tables is incomplete, so that a snapshot is one batch.
    `max_records` limits a batch, but a larger transaction or snapshot comes whole.
    """
    loaded = as_config(config)
    names = [tables] if isinstance(tables, str | TableName) else list(tables)
    _check_arguments(names, handle, start, max_records, interval_seconds)
    with explained(), Topics(spark, loaded) as topics:
        sources = table_topics(topics, loaded, names, output)
        folder = Folder(spark, checkpoint, "walbridge-transactions")
        # Spark's own checkpoint would pass over commit records that are held back, so each run starts a new one.
        scratch = folder.location("query")
        if any(query.name == scratch for query in spark.streams.active):
            raise ConfigError(
                f"A stream is already running on {checkpoint}.", "Stop it, or give each its own."
            )
        read = {source.topic for source in sources.values()}
        position = _open_position(topics, folder, read, start)
        folder.delete("query")
        batcher = Batcher(
            tables=set(sources),
            topics=read,
            max_records=max_records,
            complete_only=complete,
            sequence=position.done.sequence if position.done else None,
            repeat_until=position.begun,
        )
        commits = spark.readStream.format("kafka").load(
            **topics.options,
            assign=json.dumps({topics.commits: [0]}),
            startingOffsets=json.dumps({topics.commits: {0: position.done.offset + 1}})
            if position.done
            else "earliest",
            maxOffsetsPerTrigger=str(MANIFESTS_AT_A_TIME),
            # The manifests' sequence numbers detect loss, also by compaction, which Spark would miss.
            failOnDataLoss="false",
        )
        stream = _Stream(loaded, output, topics, sources, position, batcher, handle)
        writer = commits.writeStream.queryName(scratch).option("checkpointLocation", scratch)
        writer = writer.foreachBatch(stream.on_commit_records)
        if until_caught_up:
            return writer.trigger(availableNow=True).start()
        return writer.trigger(processingTime=f"{int(interval_seconds * 1000)} milliseconds").start()


def _check_arguments(
    names: Sequence[object], handle: object, start: object, max_records: int, interval_seconds: float
) -> None:
    is_id = isinstance(start, int) and not isinstance(start, bool) and start >= 0
    rules = {
        "`tables` must name a table.": bool(names),
        "`handle` must be a function that takes a batch.": callable(handle),
        '`start` must be "earliest", "latest" or the id of a batch.': is_id
        or start in ("earliest", "latest"),
        "`max_records` must be at least 1.": max_records >= 1,
        "`interval_seconds` must be from 0 to 86,400.": 0 <= interval_seconds <= 86_400,
    }
    for rule, is_kept in rules.items():
        if not is_kept:
            raise ConfigError(rule)


def _open_position(topics: Topics, folder: Folder, read: Collection[str], start: Start) -> StoredPosition:
    held = topics.own_extent(topics.commits)
    position = StoredPosition(folder, topics.topic_id(topics.commits))
    if position.is_of_another_topic or (position.done and position.done.offset >= held.end):
        raise lost_position(f"The checkpoint is of another bridge, or {topics.commits} was made again.")
    is_new = position.done is None and position.begun is None
    if is_new and (last := manifest_before(topics, read, start)):
        position.finish(Done(last.offset, last.sequence))
    return position


@dataclass
class _Stream:
    """Turns each micro-batch of commit records into calls of the user's function."""

    config: Config
    output: str | None
    # Closed between micro-batches, as nothing tells this class that the query has ended.
    topics: Topics
    sources: dict[TableName, TableTopic]
    position: StoredPosition
    batcher: Batcher
    handle: Callable[[TransactionBatch], object]

    def on_commit_records(self, records: DataFrame, _spark_batch_id: int) -> None:
        with self.topics:
            with explained():
                manifests = manifests_in(records)
            was_waiting = self.batcher.held is not None
            for stretch in self.batcher.stretches(manifests):
                self._deliver(stretch)
                self.position.finish(Done(stretch.last.offset, stretch.last.sequence))
            if (held := self.batcher.held) and not was_waiting and (waiting := self._incomplete(held.last)):
                log.warning(
                    "the stream waits until these tables are complete", tables=list(map(str, waiting))
                )

    def _deliver(self, stretch: Stretch) -> None:
        removals: dict[TableName, tuple[Removal, ...]] = {}
        for event in stretch.announcements:
            if event.removal:
                removals[event.table] = (*removals.get(event.table, ()), event.removal)
        if stretch.redefined:
            self._look_up_again(stretch.redefined)
        if not stretch.records and not removals:
            return
        last = stretch.last
        with listed_records(self.topics, stretch.partitions) as records:
            with explained():
                self.position.begin(last.offset)
            batch = TransactionBatch(
                id=last.offset,
                end_lsn=last.end_lsn,
                commit_time=_UNIX_EPOCH + timedelta(microseconds=last.time),
                tables=tuple(self.sources),
                incomplete=self._incomplete(last),
                removals=removals,
                _records=records,
                _topics=dict(self.sources),
            )
            self.handle(batch)

    def _look_up_again(self, tables: set[TableName]) -> None:
        with explained():
            self.topics.wait_for_catalog()
            found = table_topics(self.topics, self.config, tables, self.output)
        for table, source in found.items():
            if source.topic != self.sources[table].topic:
                raise ConfigError(
                    f"The changes of {table} have moved from {self.sources[table].topic} to {source.topic}.",
                    "Start the stream again. It then follows the new topic, from that topic's snapshot on.",
                )
        self.sources |= found

    def _incomplete(self, last: Manifest) -> tuple[TableName, ...]:
        return tuple(table for table, source in self.sources.items() if source.topic in last.incomplete)
