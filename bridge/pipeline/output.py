"""Moves the written records into the open Kafka transaction, and commits it."""

from collections import Counter
from dataclasses import dataclass, replace

from bridge.errors import DataError
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline.dead_letters import DeadLetterWriter
from bridge.pipeline.ports import Stream
from bridge.pipeline.workspace import Workspace
from bridge.records.batch import RECORD_OVERHEAD, PartitionBatch, joined
from bridge.snapshots.ports import Published
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

# The commit records repeat the last stop for this long.
_STOP_MEMORY_MICROSECONDS = 24 * 3600 * 10**6


@dataclass(frozen=True)
class Committed:
    """What one Kafka transaction held."""

    checkpoint: Checkpoint
    # By table and operation.
    rows: Counter[tuple[TableName, str]]
    # By output.
    records: Counter[str]
    source_transactions: int
    changed_tables: dict[TableName, TableState]
    seconds: float


class KafkaOutput:
    """The open Kafka transaction. Nothing else confirms a position to PostgreSQL while the bridge streams."""

    def __init__(self, workspace: Workspace, stream: Stream) -> None:
        ports, tables, writer = workspace.ports, workspace.tables, workspace.writer
        # When the open Kafka transaction got its first record or table event.
        self.opened_at: float | None = None
        self.has_records = False
        self.committed_at = ports.clock.monotonic()
        self._workspace = workspace
        self._ports = ports
        self._stream = stream
        self._position = workspace.position
        self._tables = tables
        self._writer = writer
        self._dead_letters = DeadLetterWriter(ports, workspace.schemas.options, tables, writer)
        self._rows: Counter[tuple[TableName, str]] = Counter()
        self._records: Counter[str] = Counter()
        self._source_transactions = 0
        self._commits: list[Committed] = []

    def publish(self) -> Published:
        self._dead_letters.write_rejected()
        batches = self._writer.buffer.drain()
        if batches:
            self._open()
            self.has_records = True
            send(self._workspace, batches)
        owners = self._workspace.topics.names.owners
        for batch in batches:
            self._records[owners.get(batch.topic, "")] += len(batch.keys)
            if batch.table:
                for operation, count in batch.operations.items():
                    self._rows[batch.table, operation] += count
        if self._tables.store.events:
            self._open()
        xids = self._writer.transactions.take_xids()
        self._source_transactions += len(xids)
        return Published(batches, xids, self._writer.take_touched())

    def commit(self) -> None:
        """Commits all that has been read, and only then lets the server forget it."""
        transactions, clock, last = (
            self._writer.transactions,
            self._ports.clock,
            self._workspace.commit_writer.checkpoint,
        )
        if transactions.transaction is not None:
            raise RuntimeError("a checkpoint must lie between transactions")
        self.publish()
        started, stop = clock.monotonic(), last.last_stop
        checkpoint = replace(
            last,
            end_lsn=self._position.read_lsn,
            last_transaction=transactions.last_transaction or last.last_transaction,
            table_count=len(self._tables.states),
            last_stop=stop if stop and self._ports.now_us() - stop.at < _STOP_MEMORY_MICROSECONDS else None,
        )
        events = self._workspace.commit(checkpoint)
        self._position.committed()
        self._stream.confirm(self._position.committed_lsn)
        self.opened_at, self.has_records, self.committed_at = None, False, clock.monotonic()
        changed = {event.state.table: event.state for event in events}
        self._commits.append(
            Committed(
                checkpoint,
                self._rows,
                self._records,
                self._source_transactions,
                changed,
                self.committed_at - started,
            )
        )
        self._rows, self._records, self._source_transactions = Counter(), Counter(), 0

    def busiest_table(self) -> TableName | None:
        """The table with the most records in the open Kafka transaction."""
        totals: Counter[TableName] = Counter()
        for (table, _), count in self._rows.items():
            totals[table] += count
        return max(totals, key=totals.__getitem__, default=None)

    def take_commits(self) -> list[Committed]:
        commits, self._commits = self._commits, []
        return commits

    def _open(self) -> None:
        if self.opened_at is None:
            self.opened_at = self._ports.clock.monotonic()


def send(workspace: Workspace, batches: list[PartitionBatch]) -> None:
    """Hands the batches to the producer, unless a record is larger than its topic takes."""
    for batch in batches:
        limit = workspace.ports.topics.facts(batch.topic).max_record_bytes
        if batch.largest + RECORD_OVERHEAD > limit:
            error = _too_large(workspace, batch, limit)
            error.table = batch.table
            raise error
    for batch in joined(batches):
        workspace.commit_writer.send(batch)


def _too_large(workspace: Workspace, batch: PartitionBatch, limit: int) -> DataError:
    size, what = batch.largest + RECORD_OVERHEAD, "A logical message"
    if batch.table:
        records = zip(batch.keys, batch.values, strict=True)
        key, _ = max(records, key=lambda record: sum(len(part or b"") for part in record))
        readable = workspace.schemas.readable_key(workspace.tables.states[batch.table], key)
        what = f"A row of {batch.table} with the key {readable}"
    return DataError(
        f"{what} makes a record of {size} bytes, and the limit is {limit}.",
        f"Raise kafka.max_record_bytes and max.message.bytes of the topic {batch.topic} above {size}, "
        "or leave the large column out with columns.exclude. Nothing was lost.",
    )
