# cython: language_level=3, auto_pickle=False
"""The compiled way of enqueue.py."""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

cdef enum:
    RD_KAFKA_MSG_F_COPY = 2
    RECORDS_A_CALL = 256


# The start of confluent-kafka's `Handle`.
cdef struct Handle:
    PyObject head
    void* client


# rd_kafka_message_t
cdef struct Message:
    int error
    void* topic
    int32_t partition
    const char* value
    size_t value_size
    const char* key
    size_t key_size
    int64_t offset
    # With none, confluent-kafka does not enter Python for the record's delivery report.
    void* opaque


ctypedef void* (*TopicNew)(void* client, const char* name, void* settings) noexcept
ctypedef int (*ProduceBatch)(void* topic, int32_t partition, int flags, Message* messages, int count) noexcept
ctypedef void (*TopicDestroy)(void* topic) noexcept


def enqueue(
    tuple functions, object producer, bytes name, int32_t partition, list keys, list values, Py_ssize_t start,
    Py_ssize_t stop,
):
    """Returns how many records were queued, and the error of a refused one that others have overtaken, or 0.

    `functions` has the addresses of rd_kafka_topic_new, rd_kafka_produce_batch and rd_kafka_topic_destroy.
    """
    cdef size_t topic_new, produce_batch, topic_destroy
    cdef Message messages[RECORDS_A_CALL]
    cdef Py_ssize_t position = start
    cdef int count, queued, index
    cdef bytes key, value
    topic_new, produce_batch, topic_destroy = functions
    cdef void* client = (<Handle*><PyObject*>producer).client
    cdef void* topic = (<TopicNew>topic_new)(client, name, NULL) if client else NULL
    if topic == NULL:
        return 0, 0
    try:
        while position < stop:
            count = min(stop - position, RECORDS_A_CALL)
            memset(messages, 0, count * sizeof(Message))
            for index in range(count):
                key, value = keys[position + index], values[position + index]
                if key is not None:
                    messages[index].key, messages[index].key_size = key, len(key)
                if value is not None:
                    messages[index].value, messages[index].value_size = value, len(value)
            queued = (<ProduceBatch>produce_batch)(topic, partition, RD_KAFKA_MSG_F_COPY, messages, count)
            position += queued
            if queued < count:
                for index in range(queued):
                    if messages[index].error:
                        return position - start, messages[index].error
                break
        return position - start, 0
    finally:
        (<TopicDestroy>topic_destroy)(topic)
