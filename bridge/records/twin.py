"""The transcoder in plain Python. It defines the behaviour; `_compiled.pyx` is faster at common cases."""

from collections.abc import Sequence
from enum import Enum
from functools import lru_cache

from bridge.errors import ProtocolError
from bridge.events import (
    UNCHANGED,
    Begin,
    Change,
    Commit,
    Keepalive,
    Message,
    Origin,
    Plugin,
    Row,
    Truncate,
    Update,
)
from bridge.kafka.formats import header
from bridge.postgres.protocol.copy import decode_row
from bridge.postgres.protocol.reader import Buffer
from bridge.postgres.protocol.walsender import decode_frame
from bridge.records.avro import envelope, rows
from bridge.records.avro.envelope import Source
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.rows import Image
from bridge.records.avro.schemas import message_schemas
from bridge.records.avro.writer import AvroWriter
from bridge.records.batch import Headers, PartitionBatch, partition_for
from bridge.records.transactions import Position
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

NEW_KEY_HEADER = "__debezium.newkey"
OLD_KEY_HEADER = "__debezium.oldkey"


class Step(Enum):
    """What became of a frame."""

    HANDLED = 0
    COMMITTED = 1
    LEFT_TO_CALLER = 2


class Transcoder(Position):
    """Turns one connection's frames into Kafka records. A change that raises has written nothing."""

    def __init__(self, plugin: Plugin, encoding: str) -> None:
        super().__init__()
        self._plugin = plugin
        self._encoding = encoding
        self._bindings: dict[int, tuple[RowPlan | None, bool]] = {}
        self._batches: dict[tuple[str, int], PartitionBatch] = {}

    def bind(self, relation_id: int, plan: RowPlan | None, *, watched: bool = False) -> None:
        """With no plan, rows are dropped. A watched relation's rows that lack a TOAST value stop `feed`."""
        self._bindings[relation_id] = (plan, watched)

    def unbind(self, relation_id: int) -> None:
        self._bindings.pop(relation_id, None)

    def feed(self, frames: Sequence[Buffer], start: int, now_us: int, stop_at_commit: bool = False) -> int:
        """Handles Begin, Commit and the rows of bound relations. Returns the first index not handled."""
        for index in range(start, len(frames)):
            step = self._step(frames[index], now_us)
            if step is Step.LEFT_TO_CALLER:
                return index
            if step is Step.COMMITTED and stop_at_commit:
                return index + 1
        return len(frames)

    def drain(self) -> list[PartitionBatch]:
        """The records written since the last call."""
        batches, self._batches = self._batches, {}
        return list(batches.values())

    def key_of(self, plan: RowPlan, row: Row) -> bytes | None:
        return rows.key_of(plan, row)

    def copy_keys(self, plan: RowPlan, rows: Sequence[Buffer]) -> list[bytes | None]:
        return [self.key_of(plan, decode_row(row, plan.copy_formats)) for row in rows]

    def write_copy_rows(self, plan: RowPlan, rows: Sequence[Buffer], marker: str, now_us: int) -> None:
        for row in rows:
            self.write_snapshot_row(plan, decode_row(row, plan.copy_formats), marker, now_us)

    def write_snapshot_row(self, plan: RowPlan, row: Row, marker: str, now_us: int) -> None:
        source = self._source(None if marker == "incremental" else self._commit_lsn, marker)
        self._write(plan, "r", rows.key_of(plan, row), None, rows.image_of(plan, row), source, now_us)

    def write_change(self, plan: RowPlan, change: Change, now_us: int) -> None:
        self._require_transaction("a row")
        rows.check_change(plan, change)
        if self.muted:
            return
        source, old, key_only = self._source(change.lsn), change.old, not change.old_is_whole
        if change.new is not None:
            new = rows.completed(change.new, old)
            if old is not None and rows.identity_changed(plan, old, new, key_only=key_only):
                self._write_key_change(plan, old, new, key_only, source, now_us)
                return
            op = "u" if old is not None or isinstance(change, Update) else "c"
            before = None if old is None or key_only else rows.image_of(plan, old)
            self._write(plan, op, rows.key_of(plan, new), before, rows.image_of(plan, new), source, now_us)
        elif old is not None:
            key = rows.key_of(plan, old, key_only=key_only)
            self._write(plan, "d", key, rows.image_of(plan, old, key_only=key_only), None, source, now_us)

    def write_truncate(
        self, plan: RowPlan, lsn: int, partitions: int, key: bytes | None, now_us: int
    ) -> None:
        source = self._source(lsn, "false" if self._in_transaction else "true")
        value = self._envelope(plan, "t", None, None, source, now_us)
        for partition in range(partitions):
            self._batch(plan.topic, partition).append(key, value)
        self._batch(plan.topic, 0).count("t")

    def write_message(
        self,
        message: Message,
        topic: str,
        options: Options,
        key_schema_id: int,
        value_schema_id: int,
        now_us: int,
    ) -> None:
        if self._in_transaction:
            source, order = self._source(message.lsn), self._next_order(topic)
        else:
            # The message's LSN is where it ends, and the next commit may start right there.
            source, order = (
                Source(message.lsn - 1, now_us, 0, self.end_lsn, None, message.lsn, "false"),
                (1, 1),
            )
        key_encoder, value_encoder = _message_encoders(options, key_schema_id, value_schema_id)
        value = {
            "op": "m",
            "ts_ms": now_us // 1000,
            "source": envelope.source_block(options, TableName("", ""), source),
            "transaction": envelope.transaction_block(source, *order),
            "message": {"prefix": message.prefix, "content": message.content},
        }
        batch = self._batch(topic, 0)
        batch.append(key_encoder.encode({"prefix": message.prefix}), value_encoder.encode(value))
        batch.count("m")

    def _step(self, frame: Buffer, now_us: int) -> Step:
        event = decode_frame(frame, self._plugin, self._encoding)
        if isinstance(event, Keepalive):
            return Step.LEFT_TO_CALLER
        after_begin, self._origin_may_follow = self._origin_may_follow, False
        match event:
            case Change():
                return self._step_change(event, now_us)
            case Begin():
                self._begin(event)
                return Step.HANDLED
            case Commit():
                self._commit(event)
                return Step.COMMITTED
            case Origin() if not after_begin:
                raise ProtocolError("PostgreSQL sent an Origin that does not directly follow a Begin.")
            case Truncate():
                self._require_transaction("a truncate")
            case Message(transactional=True):
                self._require_transaction("a transactional message")
        return Step.LEFT_TO_CALLER

    def _step_change(self, change: Change, now_us: int) -> Step:
        self._require_transaction("a row")
        if change.relation_id not in self._bindings:
            return Step.LEFT_TO_CALLER
        plan, watched = self._bindings[change.relation_id]
        if plan is not None:
            rows.check_change(plan, change)
            if watched and not self.muted and UNCHANGED in (change.new or ()):
                return Step.LEFT_TO_CALLER
            self.write_change(plan, change, now_us)
        return Step.HANDLED

    def _write_key_change(
        self, plan: RowPlan, old: Row, new: Row, key_only: bool, source: Source, now_us: int
    ) -> None:
        old_key, before = (
            rows.key_of(plan, old, key_only=key_only),
            rows.image_of(plan, old, key_only=key_only),
        )
        new_key, after = rows.key_of(plan, new), rows.image_of(plan, new)
        to_new = _key_header(NEW_KEY_HEADER, plan, new, new_key)
        from_old = _key_header(OLD_KEY_HEADER, plan, old, old_key)
        self._write(plan, "d", old_key, before, None, source, now_us, to_new)
        # A reader must fetch the values that PostgreSQL left out from the row under the old key.
        self._write(plan, "c", new_key, before if after.unchanged else None, after, source, now_us, from_old)

    def _write(
        self,
        plan: RowPlan,
        op: str,
        key: bytes | None,
        before: Image | None,
        after: Image | None,
        source: Source,
        now_us: int,
        headers: Headers | None = None,
    ) -> None:
        value = self._envelope(plan, op, before, after, source, now_us)
        batch = self._batch(plan.topic, partition_for(key, plan.partitions))
        batch.append(key, value, headers)
        batch.count(op)
        if op == "d" and key is not None:
            batch.append(key, None, headers)

    def _envelope(
        self, plan: RowPlan, op: str, before: Image | None, after: Image | None, source: Source, now_us: int
    ) -> bytes:
        return plan.value_encoder.encode(
            {
                **envelope.images(before, after),
                "source": envelope.source_block(plan.options, plan.table, source),
                "transaction": envelope.transaction_block(source, *self._next_order(plan.topic)),
                "op": op,
                **envelope.times(now_us),
            }
        )

    def _batch(self, topic: str, partition: int) -> PartitionBatch:
        batch = self._batches.get((topic, partition))
        if batch is None:
            batch = self._batches[topic, partition] = PartitionBatch(topic, partition)
        return batch


def _key_header(name: str, plan: RowPlan, row: Row, key: bytes | None) -> Headers | None:
    if key is None:
        return None
    return [(name, rows.key_as_json(plan, row) if plan.options.profile == "debezium" else key)]


@lru_cache(maxsize=4)
def _message_encoders(
    options: Options, key_schema_id: int, value_schema_id: int
) -> tuple[AvroWriter, AvroWriter]:
    key, value = message_schemas(options)
    return AvroWriter(key, header(key_schema_id)), AvroWriter(value, header(value_schema_id))
