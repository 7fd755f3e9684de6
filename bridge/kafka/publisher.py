"""The transactional producer."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from bridge.errors import Unavailable
from bridge.kafka.checkpoint import Range
from bridge.kafka.clients import Clients
from bridge.kafka.enqueue import enqueuer_for
from bridge.kafka.marker_pause import MarkerPause
from bridge.kafka.pacing import BATCH_OVERHEAD, Pacer
from bridge.kafka.producer_log import DEBUG_CONTEXT, ProducerLog
from bridge.kafka.topic_settings import STATE_RECORD_BYTES
from bridge.kafka.undelivered import Undelivered
from bridge.records.batch import PartitionBatch

Result = TypeVar("Result")

_QUEUE_BYTES = 24 << 20
_BATCH_BYTES = 900_000
_SLICE_SECONDS = 0.25
# What librdkafka reports for a record in place of the broker's answer, such as INVALID_TIMESTAMP.
_STAND_INS = (
    KafkaError._PURGE_QUEUE,
    KafkaError._PURGE_INFLIGHT,
    KafkaError._INVALID_DIFFERENT_RECORD,
    KafkaError.INVALID_RECORD,
)


@dataclass
class _Written:
    records: int = 0
    start: int = -1
    end: int = -1


def _serving_callbacks(call: Callable[[float], Result], seconds: float) -> Result:
    """confluent-kafka leaves a fatal error pending while it runs the next callback, which Python reports as a bug."""
    try:
        return call(seconds)
    except SystemError as error:
        if isinstance(error.__cause__, KafkaException):
            raise error.__cause__ from None
        raise KafkaException(KafkaError(KafkaError._FATAL, "the producer failed")) from None


class Publisher:
    """The `Sink` port: one Kafka transaction at a time, and the offsets that its records got."""

    def __init__(
        self,
        clients: Clients,
        check_empty: Callable[[set[str]], None] = lambda topics: None,
        size_limit: Callable[[str], int | None] = lambda topic: None,
    ) -> None:
        """`check_empty` is told, before the commit, of topics with a partition that had no records yet.
        `size_limit` gives a topic's `max.message.bytes`, which holds for a whole batch."""
        self._check_empty = check_empty
        self._size_limit = size_limit
        kafka = clients.config.kafka
        self._clients = clients
        queue_bytes = max(_QUEUE_BYTES, 2 * kafka.max_record_bytes)
        batch_bytes = min(kafka.max_record_bytes - BATCH_OVERHEAD, _BATCH_BYTES)
        self._log = ProducerLog()
        self._producer = clients.make(
            Producer,
            {
                "transactional.id": clients.config.transactional_id,
                "transaction.timeout.ms": int(kafka.transaction_timeout_seconds * 1000),
                "message.max.bytes": max(kafka.max_record_bytes, STATE_RECORD_BYTES),
                "queue.buffering.max.kbytes": queue_bytes // 1024,
                "queue.buffering.max.messages": 60_000,
                "batch.size": batch_bytes,
                # A commit or a full queue flushes at once, so lingering only makes a backlog's batches larger.
                "linger.ms": 500,
                "compression.type": "lz4",
                "retry.backoff.ms": 10,
                "socket.nagle.disable": True,
            },
            debug=DEBUG_CONTEXT,
            logger=self._log,
        )
        # Making the producer has checked that this is a number.
        self._batch_bytes = int(kafka.properties.get("batch.size", batch_bytes))
        self._queue_is_bounded = queue_bytes == _QUEUE_BYTES
        self._pacer = Pacer(_QUEUE_BYTES)
        self._undelivered = Undelivered(self._batch_bytes)
        self._resent = False
        self._open = False
        self._pause = MarkerPause()
        self._topics: set[str] = set()
        self._written: dict[tuple[str, int], _Written] = {}
        self._earlier_ends: dict[tuple[str, int], int] = {}
        self._delivery_error: tuple[KafkaError, str] | None = None

    def fence(self) -> None:
        """Shuts out every earlier producer of this bridge, and settles the transaction that it left open."""
        self._finish("fencing earlier instances", self._producer.init_transactions)

    def send(self, batch: PartitionBatch) -> None:
        self._begin()
        for piece in self._paced(batch):
            self._send(piece)

    def _send(self, batch: PartitionBatch) -> None:
        place = batch.topic, batch.partition
        written = self._written.setdefault(place, _Written())
        last = len(batch.values) - 1
        # The manifest needs only the offsets at both ends. The records between take the quick way.
        reported = {last} if written.records else {0, last}
        written.records += last + 1
        self._topics.add(batch.topic)
        position = 0
        for index in sorted(reported | batch.headers.keys() | batch.timestamps.keys()):
            while position < index:
                position += self._produce_run(batch, position, index)
                if position < index:
                    # Refused. This way waits for room, or says why not.
                    self._produce(
                        batch.topic, batch.values[position], batch.keys[position], batch.partition, {}
                    )
                    position += 1
            extras: dict[str, Any] = {"on_delivery": self._delivered} if index in reported else {}
            if index in batch.headers:
                extras["headers"] = list(batch.headers[index])
            if index in batch.timestamps:
                extras["timestamp"] = batch.timestamps[index]
            self._produce(batch.topic, batch.values[index], batch.keys[index], batch.partition, extras)
            if index in reported:
                self._undelivered.queued(place, batch.size if index == last else 0)
            position = index + 1
        self._poll(0)

    def flush(self) -> list[Range]:
        if not self._written:
            return []
        self._drain()
        ranges = []
        for place, written in self._written.items():
            topic, partition = place
            if place in self._undelivered or written.start < self._earlier_ends.get(place, 0):
                raise Unavailable(f"Kafka lost track of {topic}; the topic may have been deleted.")
            ranges.append(Range(topic, partition, written.start, written.end, written.records))
        if empty := {one.topic for one in ranges if one.start == 0}:
            self._check_empty(empty)
        return ranges

    def send_state(self, topic: str, key: bytes, value: bytes) -> None:
        self._begin()
        for _ in self._paced(PartitionBatch(None, topic, 0, [key], [value])):
            self._produce(topic, value, key, 0, {"on_delivery": self._delivered})

    def commit(self) -> None:
        self._end("committing", self._producer.commit_transaction)

    def abort(self) -> None:
        self._end("aborting", self._producer.abort_transaction)

    def end_was_resent(self) -> bool:
        return self._resent

    def await_markers(self) -> None:
        if left := self._pause.left(time.monotonic()):
            time.sleep(left)

    def close(self) -> None:
        """Aborts what is open if the broker answers soon. Otherwise the next start does."""
        producer = self._producer
        with contextlib.suppress(KafkaException):
            if self._open:
                # This waits for the requests in flight. One that came after the abort would open a transaction.
                _serving_callbacks(producer.abort_transaction, 2)
        with contextlib.suppress(KafkaException):
            producer.purge(blocking=False)
        # Reports that are still queued refer to this object, and would keep the client alive.
        with contextlib.suppress(KafkaException):
            _serving_callbacks(producer.poll, 0)
        del self._producer

    def _begin(self) -> None:
        if self._resent:
            raise Unavailable(
                "A late copy of the last commit or abort could end another transaction of this producer."
            )
        if not self._open:
            self.await_markers()
            try:
                self._producer.begin_transaction()
            except KafkaException as error:
                raise self._clients.failure(error.args[0], "beginning a transaction") from None
            self._open = True
            self._log.start_transaction()
            self._pause.began(time.monotonic())

    def _end(self, doing: str, call: Callable[[float], None]) -> None:
        # First, so that trouble with the requests before EndTxn is not taken for trouble with it.
        self._drain()
        self._log.start_end_txn()
        started = time.monotonic()
        self._finish(doing, call)
        self._pause.ended(now := time.monotonic(), round_trip=now - started)
        self._open = False
        # Until the log has been read, nothing says otherwise.
        self._resent = True
        self._poll(0)
        self._resent = self._log.resent
        self._earlier_ends.update({place: written.end for place, written in self._written.items()})
        self._written = {}

    def _paced(self, batch: PartitionBatch) -> Iterator[PartitionBatch]:
        """Flushes between pieces where a topic takes less than a batch, or the queue more than it should."""
        limit = self._size_limit(batch.topic)
        room = limit - BATCH_OVERHEAD if limit and limit - BATCH_OVERHEAD < self._batch_bytes else None
        if room is None and self._queue_is_bounded:
            yield batch
            return
        for piece in self._pacer.pieces(batch, room):
            if piece is None:
                self._drain()
            else:
                yield piece

    def _drain(self) -> None:
        # A flush wakes every thread of librdkafka, even with nothing to send.
        if len(self._producer):
            started = time.monotonic()
            self._clients.wait("publishing", self._flush_briefly, self._producer.__len__)
            if (admitted_at := self._log.admitted_at) and admitted_at > started:
                self._pause.admitted(admitted_at, listening_since=started)
        self._raise_delivery_error()
        self._pacer.flushed()

    def _produce_run(self, batch: PartitionBatch, start: int, stop: int) -> int:
        try:
            return enqueuer_for(len(self._topics))(self._producer, batch, start, stop)
        except KafkaException as error:
            raise self._failure(error.args[0], f"publishing to {batch.topic}") from None

    def _produce(
        self, topic: str, value: bytes | None, key: bytes | None, partition: int, extras: dict[str, Any]
    ) -> None:
        def attempt() -> bool:
            try:
                self._producer.produce(topic, value, key, partition, **extras)
            except BufferError:
                self._await_deliveries(0.01)
                self._poll(0)
                return False
            except KafkaException as error:
                raise self._failure(error.args[0], f"publishing to {topic}") from None
            return True

        if not attempt():
            self._clients.wait("publishing", attempt, self._producer.__len__)

    def _poll(self, seconds: float) -> None:
        try:
            _serving_callbacks(self._producer.poll, seconds)
        except KafkaException as error:
            raise self._failure(error.args[0], "publishing") from None
        self._raise_delivery_error()

    def _flush_briefly(self) -> bool:
        is_empty = self._await_deliveries(_SLICE_SECONDS)
        self._raise_delivery_error()
        return is_empty

    def _await_deliveries(self, seconds: float) -> bool:
        """Returns whether all records have been delivered."""
        producer = self._producer
        _serving_callbacks(producer.poll if self._undelivered.has_full_batch else producer.flush, seconds)
        return not len(producer)

    def _finish(self, doing: str, call: Callable[[float], None]) -> None:
        """Repeats a transactional call that timed out: librdkafka takes it up where it was."""

        def attempt() -> bool:
            try:
                _serving_callbacks(call, _SLICE_SECONDS)
            except KafkaException as error:
                problem: KafkaError = error.args[0]
                if problem.txn_requires_abort() or not problem.retriable():
                    raise self._failure(problem, doing) from None
                self._poll(0)
                return False
            return True

        self._clients.wait(doing, attempt)

    def _failure(self, error: KafkaError, doing: str) -> Exception:
        """Once a delivery has failed, later calls only say that the transaction is in a bad state."""
        with contextlib.suppress(KafkaException):
            _serving_callbacks(self._producer.poll, 0)
        error, doing = self._delivery_error or (error, doing)
        if self._open and error.code() in _STAND_INS:
            error, doing = self._why_doomed(error), "publishing"
        return self._clients.failure(error, doing)

    def _why_doomed(self, purged: KafkaError) -> KafkaError:
        """librdkafka purges the records of a transaction that has failed, as for a missing ACL, and tells the
        reason only to the next transactional call. Within a transaction, this call can do nothing but fail."""
        try:
            self._producer.begin_transaction()
        except KafkaException as error:
            reason: KafkaError = error.args[0]
            if reason.txn_requires_abort() or reason.fatal():
                return reason
        return purged

    def _raise_delivery_error(self) -> None:
        if self._delivery_error:
            raise self._failure(*self._delivery_error)

    def _delivered(self, error: KafkaError | None, message: Message) -> None:
        if error is not None:
            self._delivery_error = self._delivery_error or (error, f"publishing to {message.topic()}")
            return
        place, offset = (message.topic() or "", message.partition() or 0), message.offset()
        if place not in self._undelivered or offset is None:
            return
        self._undelivered.reported(place)
        written = self._written[place]
        written.start = offset if written.start < 0 else min(written.start, offset)
        written.end = max(written.end, offset + 1)
