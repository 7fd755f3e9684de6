"""Sends a row along its route: stamps it, has it encoded, and puts the records into their batches."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from bridge.errors import DataError, ProtocolError
from bridge.events import UNCHANGED, Change, Message, Row, Update
from bridge.records.batch import RECORD_OVERHEAD, BatchBuffer, partition_for, record_size
from bridge.records.routes import TOMBSTONE, Destination, MessageOutput, Output, Record, Route
from bridge.records.transactions import Counters, Stamp, TransactionTracker
from bridge.tables.schema import TableName


def check_change(route: Route, change: Change) -> None:
    width = len(route.copy_formats)
    for row in (change.old, change.new):
        if row is not None and len(row) != width:
            raise ProtocolError(f"A row of {route.table} has {len(row)} columns, not {width}.")
    if change.old is not None and UNCHANGED in change.old:
        raise ProtocolError(f"An old row of {route.table} lacks a TOASTed value.")


class Rejected(NamedTuple):
    """A row of which nothing was written, on a route that takes dead letters."""

    route: Route
    operation: str
    old: Row | None
    new: Row | None
    stamp: Stamp
    error: DataError


class Touched(NamedTuple):
    """A row that a change has replaced, on a watched route whose batches do not show it."""

    route: Route
    key: bytes | None
    # The row as it is now, if an output has left the change out and so still needs the row from a snapshot.
    skipped: Row | None


class _Placed(NamedTuple):
    to: Destination
    record: Record
    topic: str
    partition: int


class RecordWriter:
    """Writes decoded rows, truncates and messages into `buffer`. A row that raises has written nothing."""

    def __init__(self) -> None:
        self.transactions = TransactionTracker()
        self.buffer = BatchBuffer()
        self.rejected: list[Rejected] = []
        self.touched: list[Touched] = []

    def take_rejected(self) -> list[Rejected]:
        rejected, self.rejected = self.rejected, []
        return rejected

    def take_touched(self) -> list[Touched]:
        touched, self.touched = self.touched, []
        return touched

    def write_change(self, route: Route, change: Change, now_us: int) -> None:
        begin = self.transactions.require_transaction("a row")
        check_change(route, change)
        if self.transactions.muted:
            return
        whole = change
        if route.reread and change.new and UNCHANGED in change.new:
            whole = replace(change, new=route.reread(_completed(change.new, change.old), begin.xid))

        def encode(output: Output, stamp: Stamp) -> list[Record]:
            return output.encoder.change(whole if output.rereads else change, stamp)

        try:
            reached_all = self._write(route, encode, change.lsn, "false", now_us)
        except DataError as error:
            operation = "d" if change.new is None else "u" if isinstance(change, Update) else "c"
            stamp = self.transactions.stamp(Counters(""), change.lsn, "false", now_us)
            self._reject(Rejected(route, operation, change.old, change.new, stamp, error))
            return
        if route.watched and not route.is_plain:
            self._note_touched(route, change, skipped=not reached_all)

    def write_snapshot_row(self, route: Route, row: Row, marker: str, now_us: int) -> None:
        lsn = None if marker == "incremental" else self.transactions.current.commit_lsn
        try:
            self._write(
                route, lambda output, stamp: output.encoder.snapshot_row(row, stamp), lsn, marker, now_us
            )
        except DataError as error:
            stamp = self.transactions.stamp(Counters(""), lsn, marker, now_us)
            self._reject(Rejected(route, "r", None, row, stamp, error))

    def write_truncate(self, route: Route, lsn: int, partitions: int, key: bytes | None, now_us: int) -> bool:
        """Every one of the topic's `partitions` gets the record, with `key` unless it has its own.

        Returns whether an output's own topic got one.
        """
        is_told = False
        marker = "false" if self.transactions.transaction else "true"
        for output in route.outputs:
            to = output.to
            for record in output.encoder.truncate(self.transactions.stamp(to.counters, lsn, marker, now_us)):
                topic, spread = _topic_of(to, record)
                self.transactions.count(to.counters)
                is_told |= topic == to.topic
                for partition in range(max(partitions, spread) if topic == to.topic else spread):
                    batch = self.buffer.batch(route.table, topic, partition)
                    batch.append(record.key or key, record.value, record.headers, record.timestamp_ms)
                    if partition == 0:
                        batch.count("t")
        return is_told

    def write_message(self, message: Message, outputs: Iterable[MessageOutput], now_us: int) -> None:
        transactions, lsn = self.transactions, message.lsn
        # The message's LSN is where it ends, and the next commit may start right there.
        loose = Stamp(lsn - 1, now_us, 0, transactions.end_lsn, None, lsn, "false", 1, 1, now_us)
        is_numbered = transactions.transaction is not None
        placed = []
        for output in outputs:
            stamp = transactions.stamp(output.to.counters, lsn, "false", now_us) if is_numbered else loose
            placed += [_place(output.to, record) for record in output.encoder.message(message, stamp)]
        self._append(None, placed, is_numbered=is_numbered)

    def write_notice(self, to: Destination, record: Record) -> None:
        """For a heartbeat or a transaction's boundary, which belong to no table and take no number."""
        self._append(None, [_place(to, record)], is_numbered=False)

    def _reject(self, rejected: Rejected) -> None:
        if rejected.route.dead_letters_above is None:
            rejected.error.table = rejected.route.table
            raise rejected.error
        # A new error, because the traceback of the old one keeps the encoded row in memory.
        self.rejected.append(rejected._replace(error=DataError(rejected.error.cause)))

    def _note_touched(self, route: Route, change: Change, *, skipped: bool) -> None:
        new = change.new and _completed(change.new, change.old)
        # A key that cannot be encoded matches no row of a chunk.
        with suppress(DataError):
            key = route.key(new) if new else None
            if change.old and (old_key := route.key(change.old)) != key:
                self.touched.append(Touched(route, old_key, None))
            if new:
                self.touched.append(Touched(route, key, new if skipped else None))

    def _write(
        self,
        route: Route,
        encode: Callable[[Output, Stamp], list[Record]],
        lsn: int | None,
        marker: str,
        now_us: int,
    ) -> bool:
        """Whether every output got a record."""
        placed: list[_Placed] = []
        reached_all = True
        for output in route.outputs:
            records = encode(output, self.transactions.stamp(output.to.counters, lsn, marker, now_us))
            reached_all = reached_all and bool(records)
            placed += [_place(output.to, record) for record in records]
        if route.dead_letters_above is not None:
            sizes = (record_size(one.record.key, one.record.value, one.record.headers) for one in placed)
            if (size := max(sizes, default=0)) > route.dead_letters_above:
                size, limit = size + RECORD_OVERHEAD, route.dead_letters_above + RECORD_OVERHEAD
                raise DataError(f"The record takes {size} bytes, and the limit is {limit}.")
        self._append(route.table, placed, is_numbered=True)
        return reached_all

    def _append(self, table: TableName | None, placed: list[_Placed], *, is_numbered: bool) -> None:
        for to, record, topic, partition in placed:
            batch = self.buffer.batch(table, topic, partition)
            batch.append(record.key, record.value, record.headers, record.timestamp_ms)
            if record.operation != TOMBSTONE:
                batch.count(record.operation)
                if is_numbered:
                    self.transactions.count(to.counters)


def _completed(new: Row, old: Row | None) -> Row:
    return tuple(was or now if now is UNCHANGED else now for now, was in zip(new, old or new, strict=True))


def _topic_of(to: Destination, record: Record) -> tuple[str, int]:
    """The record's topic, and how many partitions its keys are spread over."""
    topic = to.topic if record.topic is None else record.topic
    if topic == to.topic and to.partitions:
        return topic, to.partitions
    if to.admit is None:
        raise RuntimeError(f"the output {to.name} has no topics but its own")
    return topic, to.admit(topic)


def _place(to: Destination, record: Record) -> _Placed:
    topic, partitions = _topic_of(to, record)
    if record.timestamp_ms is not None and not 0 < record.timestamp_ms < 1 << 63:
        raise DataError(
            f"A record for {topic} has the timestamp {record.timestamp_ms}, and Kafka takes only times after 1970.",
            "Nothing was lost. Take the record's time from another column, or from none.",
        )
    if record.partition is None:
        return _Placed(to, record, topic, partition_for(record.key, partitions))
    if to.admit and topic == to.topic:
        # The topic may have grown since its keys were spread.
        partitions = to.admit(topic)
    if not 0 <= record.partition < partitions:
        raise DataError(
            f"A record asks for partition {record.partition} of {topic}, which has {partitions}.",
            "Nothing was lost. Add partitions to the topic, or choose the partition otherwise.",
        )
    return _Placed(to, record, topic, record.partition)
