"""Moves the transcoder's records into the open Kafka transaction, and commits it."""

import io
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import fastavro

from bridge.errors import DataError
from bridge.kafka import formats
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.ports import Ports, Stream
from bridge.pipeline.stats import Stats
from bridge.records.avro.schemas import avro_schemas
from bridge.records.batch import PartitionBatch
from bridge.records.transcoder import Transcoder
from bridge.tables.schema import TableName
from bridge.tables.tracker import TableTracker

# A record's share of a Kafka batch, beyond its key and value.
_RECORD_OVERHEAD = 128


class Output:
    def __init__(
        self,
        ports: Ports,
        stream: Stream,
        commit_writer: CommitWriter,
        tables: TableTracker,
        transcoder: Transcoder,
        stats: Stats,
    ) -> None:
        self.on_bucket: Callable[[PartitionBatch], None] = lambda bucket: None
        self.on_xids: Callable[[list[int]], None] = lambda xids: None
        # When the open Kafka transaction got its first record.
        self.opened_at: float | None = None
        self.committed_at = ports.clock.monotonic()
        self._ports = ports
        self._stream = stream
        self._commit_writer = commit_writer
        self._tables = tables
        self._transcoder = transcoder
        self._stats = stats
        self._operations: Counter[tuple[str, str]] = Counter()
        self._transactions = 0
        self._table_of_topic: dict[str, TableName] = {}

    @property
    def confirmed_lsn(self) -> int:
        return self._commit_writer.checkpoint.end_lsn

    def publish(self) -> None:
        for bucket in self._transcoder.drain():
            limit = self._ports.topics.facts(bucket.topic).max_record_bytes
            if bucket.largest + _RECORD_OVERHEAD > limit:
                raise self._too_large(bucket, limit)
            self.on_bucket(bucket)
            self._open()
            self._ports.sink.send(bucket)
            for operation, count in bucket.operations.items():
                self._operations[bucket.topic, operation] += count
        if self._tables.events:
            self._open()
        xids = self._transcoder.take_xids()
        self._transactions += len(xids)
        self.on_xids(xids)

    def commit(self, end_lsn: int) -> None:
        """Commits all that was read before `end_lsn`, and only then lets the server forget it."""
        if self._transcoder.transaction is not None or end_lsn < self.confirmed_lsn:
            raise RuntimeError("a checkpoint must lie between transactions, and never moves back")
        self.publish()
        started = self._ports.clock.monotonic()
        checkpoint = replace(
            self._commit_writer.checkpoint,
            end_lsn=end_lsn,
            last_transaction=self._transcoder.last_transaction
            or self._commit_writer.checkpoint.last_transaction,
            table_count=len(self._tables.states),
        )
        self._commit_writer.commit(checkpoint, self._tables.events, self._tables.incomplete)
        self._stream.confirm(end_lsn)
        self.opened_at = None
        self.committed_at = self._ports.clock.monotonic()
        self._count(self.committed_at - started)
        self._tables.events = []

    def _open(self) -> None:
        if self.opened_at is None:
            self.opened_at = self._ports.clock.monotonic()

    def _count(self, seconds: float) -> None:
        stats, checkpoint = self._stats, self._commit_writer.checkpoint
        stats.kafka_commits += 1
        stats.kafka_commit_seconds += seconds
        stats.checkpoint_lsn = checkpoint.end_lsn
        stats.source_transactions += self._transactions
        if last := checkpoint.last_transaction:
            stats.current_as_of = max(stats.current_as_of or 0, last.commit_time / 1e6)
        stats.tables.update({event.state.table: event.state for event in self._tables.events})
        for (topic, operation), count in self._operations.items():
            if table := self._table_of(topic):
                stats.rows[table, operation] += count
        self._operations.clear()
        self._transactions = 0

    def _table_of(self, topic: str) -> TableName | None:
        if topic == formats.message_topic(self._tables.contracts.options.name):
            return None
        if topic not in self._table_of_topic:
            states = self._tables.states.items()
            self._table_of_topic = {state.topic.name: name for name, state in states if state.topic}
        return self._table_of_topic[topic]

    def _too_large(self, bucket: PartitionBatch, limit: int) -> DataError:
        size = bucket.largest + _RECORD_OVERHEAD
        records = zip(bucket.keys, bucket.values, strict=True)
        key, _ = max(records, key=lambda record: sum(len(part or b"") for part in record))
        table = self._table_of(bucket.topic)
        what = f"A row of {table} with the key {self._readable(table, key)}" if table else "A logical message"
        return DataError(
            f"{what} makes a record of {size} bytes, and the limit is {limit}.",
            f"Raise kafka.max_record_bytes and max.message.bytes of the topic {bucket.topic} above {size}, "
            "or leave the large column out with columns.exclude. Nothing was lost.",
        )

    def _readable(self, table: TableName, key: bytes | None) -> object:
        state, contracts = self._tables.states[table], self._tables.contracts
        schema = avro_schemas(contracts.layout(state.schema), contracts.options).key
        if key is None or schema is None or formats.schema_id_of(key) != state.key_schema_id:
            return key and key.hex()
        return fastavro.schemaless_reader(io.BytesIO(key[formats.HEADER.size :]), schema, None)
