"""Takes the messages of a COPY or a replication stream that libpq has already received.

psycopg makes four objects for each. The compiled loop makes one, by calling the libpq that psycopg has loaded.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn

_FAILED = -2


class Taken(NamedTuple):
    # PQgetCopyData's last answer: positive if a limit was reached, 0 if more must be received, -1 at the end.
    status: int
    room: int


# Appends to the list until it has that many messages, or they have used up that many bytes of room.
Taker: TypeAlias = Callable[[PGconn, list[bytes], int, int], Taken]


def take_plainly(pgconn: PGconn, messages: list[bytes], most: int, room: int) -> Taken:
    size, keep, get = 1, messages.append, pgconn.get_copy_data
    for _ in range(most - len(messages) if room > 0 else 0):
        size, data = get(1)
        if size <= 0:
            break
        # Unlike a view, a copy is of no interest to the garbage collector.
        keep(data.tobytes())
        if (room := room - size) <= 0:
            break
    return Taken(size, room)


def compiled_taker() -> Taker | None:
    """None without the compiled module, or where psycopg's own does not lead to libpq's functions."""
    try:
        from bridge.postgres._copy_data import take_messages

        # A symbol is also looked for in the libraries that a library links to.
        library = ctypes.CDLL(sys.modules[pq.PGconn.__module__].__file__)
        get, free = (
            ctypes.cast(function, ctypes.c_void_p).value or 0
            for function in (library.PQgetCopyData, library.PQfreemem)
        )
    except (ImportError, OSError, AttributeError):
        return None

    def take(pgconn: PGconn, messages: list[bytes], most: int, room: int) -> Taken:
        # libpq takes a closed connection's NULL for an error.
        taken = Taken(
            *take_messages(get, free, getattr(pgconn, "pgconn_ptr", None) or 0, messages, most, room)
        )
        if taken.status == _FAILED:
            raise psycopg.OperationalError(f"receiving copy data failed: {pgconn.get_error_message()}")
        return taken

    return take


take = (os.environ.get("WALBRIDGE_TRANSCODER") != "python" and compiled_taker()) or take_plainly
