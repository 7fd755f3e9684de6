# cython: language_level=3, auto_pickle=False
"""The loops of copy_data.py, on libpq itself."""

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.stdlib cimport free, malloc

cdef extern from "<poll.h>" nogil:
    struct pollfd:
        int fd
        short events
        short revents
    enum: POLLIN
    int poll(pollfd* watched, unsigned long count, int milliseconds)

cdef enum:
    FAILED = -2

cdef struct Message:
    char* data
    int size

ctypedef int (*GetCopyData)(void* connection, char** buffer, int is_async) noexcept nogil
ctypedef int (*ConsumeInput)(void* connection) noexcept nogil
ctypedef void (*FreeMemory)(void* buffer) noexcept


def take_messages(
    size_t get_copy_data, size_t free_memory, size_t connection, list messages, Py_ssize_t most, Py_ssize_t room
):
    """The first three are the addresses of PQgetCopyData, PQfreemem and a PGconn."""
    cdef char* data = NULL
    cdef int size = 1
    while len(messages) < most and room > 0:
        size = (<GetCopyData>get_copy_data)(<void*>connection, &data, True)
        if size <= 0:
            break
        try:
            messages.append(PyBytes_FromStringAndSize(data, size))
        finally:
            (<FreeMemory>free_memory)(data)
        room -= size
    return size, room


def receive_messages(
    tuple functions, size_t connection, int socket, list messages, Py_ssize_t most, Py_ssize_t room, double seconds
):
    """`functions` has the addresses of PQgetCopyData, PQfreemem and PQconsumeInput.

    It takes the GIL once, at the end. A thread that took it after each read would wait its turn each time.
    """
    cdef size_t get_copy_data, free_memory, consume_input
    get_copy_data, free_memory, consume_input = functions
    cdef Py_ssize_t count = 0, index, wanted = most - len(messages)
    cdef Message* taken = <Message*>malloc(max(wanted, 1) * sizeof(Message))
    cdef pollfd watched = pollfd(socket, POLLIN, 0)
    cdef int size = 1
    cdef bint heard = False, is_silent = False
    if taken == NULL:
        raise MemoryError
    try:
        with nogil:
            while count < wanted and room > 0:
                size = (<GetCopyData>get_copy_data)(<void*>connection, &taken[count].data, True)
                if size > 0:
                    taken[count].size = size
                    count += 1
                    room -= size
                    continue
                if size < 0 or is_silent:
                    break
                is_silent = poll(&watched, 1, <int>(seconds * 1000)) <= 0
                heard = heard or not is_silent
                if not (<ConsumeInput>consume_input)(<void*>connection):
                    size = FAILED
                    break
        for index in range(count):
            messages.append(PyBytes_FromStringAndSize(taken[index].data, taken[index].size))
    finally:
        for index in range(count):
            (<FreeMemory>free_memory)(taken[index].data)
        free(taken)
    return size, room, heard
