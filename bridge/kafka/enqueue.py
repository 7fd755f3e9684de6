"""Three ways to put a run of a batch's records into the producer's queue, with no headers and no reports.

Each returns how many it has queued, from the first on. The caller finds out why the next was refused. If a refused
record has been overtaken, KafkaException is raised, and the transaction must be aborted.
"""

import ctypes
import os
from collections import deque
from collections.abc import Callable
from itertools import islice, repeat
from operator import length_hint
from typing import Any, TypeAlias

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Producer, cimpl

from bridge.records.batch import PartitionBatch

Enqueuer: TypeAlias = Callable[[Producer, PartitionBatch, int, int], int]

# `produce` searches a list of all topics for each record. Past this many, `produce_batch` is the cheaper.
_MANY_TOPICS = 100
# The compiled way relies on two things that confluent-kafka does not promise: a Producer starts with librdkafka's
# handle, and the delivery report of a record with no opaque is ignored. Other releases take the plain ways.
_KNOWN_RELEASES = ("2.16.",)


def enqueuer_for(topics: int) -> Enqueuer:
    """For a producer that has written to that many topics."""
    return _COMPILED or (enqueue_together if topics > _MANY_TOPICS else enqueue_each)


def enqueue_each(producer: Producer, batch: PartitionBatch, start: int, stop: int) -> int:
    """The loop over records runs inside `map`, with no bytecode for each."""
    keys = iter(batch.keys[start:stop])
    values = islice(batch.values, start, stop)
    try:
        deque(map(producer.produce, repeat(batch.topic), values, keys, repeat(batch.partition)), maxlen=0)
    except (BufferError, KafkaException):
        return stop - start - length_hint(keys) - 1
    return stop - start


def enqueue_together(producer: Producer, batch: PartitionBatch, start: int, stop: int) -> int:
    """A full queue refuses all the rest; other errors leave a hole."""
    pairs = zip(batch.keys[start:stop], batch.values[start:stop], strict=True)
    records: list[dict[str, Any]] = [{"key": key, "value": value} for key, value in pairs]
    queued = producer.produce_batch(batch.topic, records, batch.partition)
    for record in records[:queued] if queued < len(records) else ():
        if "_error" in record:
            raise KafkaException(record["_error"])
    return queued


def compiled_enqueuer() -> Enqueuer | None:
    """As `enqueue_together`, but it calls the librdkafka that confluent-kafka has loaded."""
    if not str(confluent_kafka.__version__).startswith(_KNOWN_RELEASES):
        return None
    try:
        from bridge.kafka._enqueue import enqueue

        # A symbol is also looked for in the libraries that a library links to.
        library = ctypes.CDLL(cimpl.__file__)
        functions = tuple(
            ctypes.cast(getattr(library, f"rd_kafka_{name}"), ctypes.c_void_p).value or 0
            for name in ("topic_new", "produce_batch", "topic_destroy")
        )
    except (ImportError, OSError, AttributeError):
        return None

    def enqueue_compiled(producer: Producer, batch: PartitionBatch, start: int, stop: int) -> int:
        if not issubclass(type(producer), cimpl.Producer):
            # A wrapper, as tracing libraries put around a producer, has no handle of its own.
            return enqueue_each(producer, batch, start, stop)
        name = batch.topic.encode()
        queued, error = enqueue(
            functions, producer, name, batch.partition, batch.keys, batch.values, start, stop
        )
        if error:
            raise KafkaException(KafkaError(error))
        return queued

    return enqueue_compiled


_COMPILED = None if os.environ.get("WALBRIDGE_TRANSCODER") == "python" else compiled_enqueuer()
