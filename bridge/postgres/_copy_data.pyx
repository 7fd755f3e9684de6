# cython: language_level=3, auto_pickle=False
"""The loop of copy_data.py, on libpq itself."""

from cpython.bytes cimport PyBytes_FromStringAndSize

ctypedef int (*GetCopyData)(void* connection, char** buffer, int is_async) noexcept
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
