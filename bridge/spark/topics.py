"""The bridge's topics as Spark reads them: raw records, offsets, manifests and table announcements."""

import json
import time
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from bridge.config import Config
from bridge.errors import DataError, SetupError
from bridge.kafka.checkpoint import Range, decode_removed_partition, decode_table_state, lead_of, lead_ranges
from bridge.kafka.formats import catalog_topic, commits_topic, decode_fixed
from bridge.spark.security import java_properties
from bridge.spark.session import java_class, jvm
from bridge.tables.bounds import RemovedPartition
from bridge.tables.catalog_pages import join_pages
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_REPORT_TIMEOUT_MS = 10_000


class Position(NamedTuple):
    """A change's place in the order of all changes."""

    commit_lsn: int
    total_order: int


class Span(NamedTuple):
    """Offsets of one Kafka partition, from `start` up to but not including `end`."""

    start: int
    end: int


class Removal(NamedTuple):
    """Partitions whose rows left a table after the change at `position`, with no record on its topic."""

    position: Position
    # In microseconds.
    commit_time: int
    partitions: tuple[RemovedPartition, ...]


@dataclass(frozen=True)
class Announcement:
    """What a manifest or the catalog topic says about a table that has a topic."""

    table: TableName
    change: str
    topic: str
    schema_id: int
    position: Position
    removal: Removal | None = None


@dataclass(frozen=True)
class Manifest:
    """A commit record. `schemas/commit.avsc` describes the fields."""

    offset: int
    sequence: int
    phase: str
    profile: str
    # Positions compare only within one source.
    source: str
    end_lsn: int
    # Of the last source transaction, or else the bridge's clock; in microseconds.
    time: int
    ranges: tuple[Range, ...]
    tables: tuple[Announcement, ...]
    # Tables that lost their topic: a rebuild found that they cannot be captured.
    withdrawn: frozenset[TableName]
    incomplete: frozenset[str]
    # These two are of every output, where `ranges` and `tables` are of the one that the mirror reads.
    all_ranges: tuple[Range, ...] = ()
    redefined: frozenset[TableName] = frozenset()
    # The bridge's clock, in microseconds.
    written_at: int = 0


class Topics:
    """Reads the committed records and the offsets of one bridge's topics. Use it in a `with`, as often as needed."""

    def __init__(self, spark: SparkSession, config: Config) -> None:
        self.spark = spark
        self.commits = commits_topic(config.name)
        self.timeout_seconds = config.kafka.timeout_seconds
        self._catalog_topic = catalog_topic(config.name)
        self._group = config.transactional_id
        timeout = str(int(self.timeout_seconds * 1000))
        self.properties = {
            "request.timeout.ms": timeout,
            "default.api.timeout.ms": timeout,
            **java_properties(config.kafka, config.mirror.kafka_properties),
        }
        self.options = {
            "kafka.max.poll.records": "5000",
            # Spark reuses a consumer only after its last fetch has returned, so each partition can cost this wait.
            "kafka.fetch.max.wait.ms": "10",
            # Spark never joins the group. It pools consumers by this name, which must imply their settings.
            "kafka.group.id": f"{config.transactional_id}-spark-{uuid.uuid4().hex[:8]}",
            **{f"kafka.{name}": value for name, value in self.properties.items()},
            "kafka.isolation.level": "read_committed",
            "kafka.allow.auto.create.topics": "false",
        }

    def __enter__(self) -> "Topics":
        self._admin = java_class(self.spark, "org.apache.kafka.clients.admin.AdminClient").create(
            self.properties
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._admin.close(jvm(self.spark).java.time.Duration.ZERO)

    def topic_id(self, topic: str) -> str:
        """Kafka's own id, which differs after the topic is deleted and made again."""
        return str(self._describe(topic).topicId().toString())

    def _describe(self, topic: str) -> Any:
        return self._admin.describeTopics([topic]).allTopicNames().get()[topic]

    def extent(self, topic: str, isolation: str = "READ_COMMITTED") -> dict[int, Span]:
        """What each partition holds, up to its first open transaction. Empty if the topic is missing."""
        try:
            described = self._describe(topic)
        except Py4JJavaError as error:
            if "UnknownTopicOrPartitionException" in error.java_exception.toString():
                return {}
            raise
        count = described.partitions().size()
        kafka = jvm(self.spark).org.apache.kafka
        admin = kafka.clients.admin
        partitions = [kafka.common.TopicPartition(topic, number) for number in range(count)]
        committed = admin.ListOffsetsOptions(kafka.common.IsolationLevel.valueOf(isolation))
        starts, ends = (
            self._admin.listOffsets(dict.fromkeys(partitions, edge), committed).all().get()
            for edge in (admin.OffsetSpec.earliest(), admin.OffsetSpec.latest())
        )
        return {
            number: Span(starts.get(partition).offset(), ends.get(partition).offset())
            for number, partition in enumerate(partitions)
        }

    def leave_report(self, topic: str, offset: int, report: str) -> None:
        """`kafka/report_formats.py` says where it goes, and why."""
        kafka = jvm(self.spark).org.apache.kafka
        offsets = {
            kafka.common.TopicPartition(topic, 0): kafka.clients.consumer.OffsetAndMetadata(offset, report)
        }
        options = kafka.clients.admin.AlterConsumerGroupOffsetsOptions().timeoutMs(_REPORT_TIMEOUT_MS)
        self._admin.alterConsumerGroupOffsets(self._group, offsets, options).all().get()

    def own_extent(self, topic: str) -> Span:
        """What the commits or the catalog topic holds. Each has one partition."""
        if extent := self.extent(topic):
            return extent[0]
        raise SetupError(f"The topic {topic} does not exist.", "Start the bridge first: walbridge run")

    def read(self, topic: str, spans: Mapping[int, Span]) -> DataFrame:
        """Raw records. Offsets that Kafka has dropped are left out, so callers count what they get."""
        return self._read({topic: spans}, failOnDataLoss="false")

    def read_exactly(self, spans: Mapping[str, Mapping[int, Span]]) -> DataFrame:
        """Raw records of several topics. Reading an offset that Kafka has dropped fails."""
        return self._read(spans, failOnDataLoss="true", includeHeaders="true")

    def read_briefly(self, spans: Mapping[str, Mapping[int, Span]]) -> DataFrame:
        """As `read`, for several topics. It gives up on records that are not there within seconds."""
        patience = {"kafkaConsumer.pollTimeoutMs": str(int(min(self.timeout_seconds, 5) * 1000))}
        return self._read(spans, failOnDataLoss="false", **patience)

    def _read(self, spans: Mapping[str, Mapping[int, Span]], **options: str) -> DataFrame:
        starts = {topic: {number: span.start for number, span in own.items()} for topic, own in spans.items()}
        ends = {topic: {number: span.end for number, span in own.items()} for topic, own in spans.items()}
        return self.spark.read.format("kafka").load(
            **self.options,
            **options,
            assign=json.dumps({topic: list(own) for topic, own in spans.items()}),
            startingOffsets=json.dumps(starts),
            endingOffsets=json.dumps(ends),
        )

    def wait_for_catalog(self) -> None:
        """Kafka can show a commit record before the catalog records of the same transaction."""
        written = self.extent(self._catalog_topic, "READ_UNCOMMITTED")[0].end
        # Past the deadline, the open transaction is that of a bridge which died, and will never commit.
        deadline = time.monotonic() + self.timeout_seconds
        while self.own_extent(self._catalog_topic).end < written and time.monotonic() < deadline:
            time.sleep(0.05)

    def manifests(self, start: int, end: int | None = None) -> list[Manifest]:
        """The commit records from offset `start`, up to `end` or to the last."""
        end = self.own_extent(self.commits).end if end is None else end
        return manifests_in(self.read(self.commits, {0: Span(start, end)})) if start < end else []

    def latest_announcements(self) -> dict[TableName, Announcement]:
        """The catalog topic's last record for each table that has had a topic."""
        found = _announcements(decode_fixed("catalog", record) for record in self._catalog_records())
        return {announcement.table: announcement for announcement in found}

    def table_states(self) -> dict[TableName, TableState]:
        return join_pages(map(decode_table_state, self._catalog_records()))

    def _catalog_records(self) -> list[bytes]:
        """The last of each key, oldest first: a table has a second key once the registry is replaced or added."""
        records = self.read(self._catalog_topic, {0: self.own_extent(self._catalog_topic)})
        latest = records.groupBy("key").agg(f.max_by("value", "offset"), f.max("offset")).dropna().collect()
        return [bytes(value) for _, value, _ in sorted(latest, key=lambda row: row[2])]


def manifests_in(records: DataFrame) -> list[Manifest]:
    rows = records.select("topic", "offset", "value").collect()
    return [_manifest(*row) for row in sorted(rows, key=lambda row: row.offset)]


def _manifest(topic: str, offset: int, framed: bytes | None) -> Manifest:
    try:
        record = decode_fixed("commit", bytes(framed or b""))
    except DataError as error:
        raise DataError(
            f"{topic}, partition 0, offset {offset}: {error.cause}",
            f"{error.remedy} To go on past it: `walbridge mirror --refill '*.*'`.",
        ) from None
    last, profile = record["last_transaction"], lead_of(record).profile
    all_ranges = tuple(Range(**one) for one in record["ranges"])
    redefined = [one for one in record["tables"] if one["change"] in ("added", "altered")]
    if profile != "native":
        # No output suited the mirror then. One that is added later brings its tables with a snapshot.
        record |= {"ranges": [], "range_outputs": [], "tables": [], "removals": []}
    return Manifest(
        offset=offset,
        sequence=record["sequence"],
        phase=record["phase"],
        profile=profile,
        source=f"{record['system_id']}/{record['database']}",
        end_lsn=record["end_lsn"],
        time=last["commit_time"] if last else record["written_at"],
        ranges=lead_ranges(record),
        tables=_announcements(record["tables"], record["removals"]),
        withdrawn=frozenset(TableName(x["schema"], x["table"]) for x in record["tables"] if not x["topic"]),
        incomplete=frozenset(record["incomplete"]),
        all_ranges=all_ranges,
        redefined=frozenset(TableName(one["schema"], one["table"]) for one in redefined),
        written_at=record["written_at"],
    )


def _announcements(
    records: Iterable[dict[str, Any]], removals: Iterable[dict[str, Any]] = ()
) -> tuple[Announcement, ...]:
    by_event = {removal["event"]: removal for removal in removals}
    return tuple(
        Announcement(
            TableName(record["schema"], record["table"]),
            record["change"],
            record["topic"],
            record["value_schema_id"],
            Position(record["commit_lsn"], record["total_order"]),
            _removal(record, by_event[index]) if index in by_event else None,
        )
        for index, record in enumerate(records)
        if record["topic"] is not None and record["value_schema_id"] is not None
    )


def _removal(event: dict[str, Any], removal: dict[str, Any]) -> Removal:
    partitions = tuple(map(decode_removed_partition, removal["partitions"]))
    return Removal(Position(event["commit_lsn"], event["total_order"]), removal["commit_time"], partitions)
