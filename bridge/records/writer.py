"""Sends a row along its route: stamps it, has it encoded, and puts the records into their batches."""

from collections.abc import Callable
from typing import NamedTuple

from bridge.errors import DataError, ProtocolError
from bridge.events import UNCHANGED, Change, Message, Row, Update
from bridge.records.batch import RECORD_OVERHEAD, BatchBuffer, partition_for, record_size
from bridge.records.routes import Encoder, MessageEncoder, Output, Record, Route
from bridge.records.transactions import Stamp, TransactionTracker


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


class RecordWriter:
    """Writes decoded rows, truncates and messages into `buffer`. A row that raises has written nothing."""

    def __init__(self) -> None:
        self.transactions = TransactionTracker()
        self.buffer = BatchBuffer()
        self.rejected: list[Rejected] = []

    def take_rejected(self) -> list[Rejected]:
        rejected, self.rejected = self.rejected, []
        return rejected

    def write_change(self, route: Route, change: Change, now_us: int) -> None:
        self.transactions.require_transaction("a row")
        check_change(route, change)
        if self.transactions.muted:
            return
        try:
            self._write(
                route, lambda encoder, stamp: encoder.change(change, stamp), change.lsn, "false", now_us
            )
        except DataError as error:
            operation = "d" if change.new is None else "u" if isinstance(change, Update) else "c"
            stamp = self.transactions.stamp("", change.lsn, "false", now_us)
            self._reject(Rejected(route, operation, change.old, change.new, stamp, error))

    def write_snapshot_row(self, route: Route, row: Row, marker: str, now_us: int) -> None:
        lsn = None if marker == "incremental" else self.transactions.current.commit_lsn
        try:
            self._write(route, lambda encoder, stamp: [encoder.snapshot_row(row, stamp)], lsn, marker, now_us)
        except DataError as error:
            self._reject(
                Rejected(route, "r", None, row, self.transactions.stamp("", lsn, marker, now_us), error)
            )

    def write_truncate(self, route: Route, lsn: int, partitions: int, key: bytes | None, now_us: int) -> None:
        """Every one of the topic's `partitions` gets the record."""
        marker = "false" if self.transactions.transaction else "true"
        for output in route.outputs:
            value = output.encoder.truncate(self.transactions.stamp(output.topic, lsn, marker, now_us))
            self.transactions.count(output.topic)
            for partition in range(partitions):
                self.buffer.batch(route.table, output.topic, partition).append(key, value)
            self.buffer.batch(route.table, output.topic, 0).count("t")

    def write_message(self, message: Message, topic: str, encoder: MessageEncoder, now_us: int) -> None:
        transactions = self.transactions
        if transactions.transaction:
            stamp = transactions.stamp(topic, message.lsn, "false", now_us)
            transactions.count(topic)
        else:
            # The message's LSN is where it ends, and the next commit may start right there.
            stamp = Stamp(
                message.lsn - 1, now_us, 0, transactions.end_lsn, None, message.lsn, "false", 1, 1, now_us
            )
        record = encoder.message(message, stamp)
        batch = self.buffer.batch(None, topic, 0)
        batch.append(record.key, record.value)
        batch.count(record.operation)

    def _reject(self, rejected: Rejected) -> None:
        if rejected.route.dead_letters_above is None:
            rejected.error.table = rejected.route.table
            raise rejected.error
        # A new error, because the traceback of the old one keeps the encoded row in memory.
        self.rejected.append(rejected._replace(error=DataError(rejected.error.cause)))

    def _write(
        self,
        route: Route,
        encode: Callable[[Encoder, Stamp], list[Record]],
        lsn: int | None,
        marker: str,
        now_us: int,
    ) -> None:
        encoded: list[tuple[Output, Record]] = []
        for output in route.outputs:
            stamp = self.transactions.stamp(output.topic, lsn, marker, now_us)
            stamp = stamp._replace(total_order=stamp.total_order + len(encoded))
            encoded += [(output, record) for record in encode(output.encoder, stamp)]
        size = max(
            (record_size(record.key, record.value, record.headers) for _, record in encoded), default=0
        )
        if route.dead_letters_above is not None and size > route.dead_letters_above:
            size, limit = size + RECORD_OVERHEAD, route.dead_letters_above + RECORD_OVERHEAD
            raise DataError(f"The record takes {size} bytes, and the limit is {limit}.")
        for output, record in encoded:
            self.transactions.count(output.topic)
            batch = self.buffer.batch(route.table, output.topic, partition_for(record.key, output.partitions))
            batch.append(record.key, record.value, record.headers)
            batch.count(record.operation)
            if record.operation == "d" and record.key is not None:
                batch.append(record.key, None, record.headers)
