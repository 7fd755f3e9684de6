"""Takes the messages of a COPY or a replication stream from libpq.

psycopg makes four objects for each. The compiled loops make one, by calling the libpq that psycopg has loaded.
"""

import ctypes
import os
import select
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


class Received(NamedTuple):
    # As in `Taken`, but 0 only after a silence.
    status: int
    room: int
    # Whether any bytes came before that.
    heard: bool


# As a `Taker`, but it goes on receiving until the server has been silent for that many seconds.
Receiver: TypeAlias = Callable[[PGconn, list[bytes], int, int, float], Received]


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


def receive_plainly(pgconn: PGconn, messages: list[bytes], most: int, room: int, seconds: float) -> Received:
    heard = is_silent = False
    while True:
        status, room = take_plainly(pgconn, messages, most, room)
        if status or is_silent:
            return Received(status, room, heard)
        is_silent = not select.select([pgconn.socket], [], [], seconds)[0]
        heard = heard or not is_silent
        pgconn.consume_input()


def compiled_taker() -> Taker | None:
    """None without the compiled module, or where psycopg's own does not lead to libpq's functions."""
    try:
        from bridge.postgres._copy_data import take_messages

        get, free = _libpq_functions("PQgetCopyData", "PQfreemem")
    except (ImportError, OSError, AttributeError):
        return None

    def take(pgconn: PGconn, messages: list[bytes], most: int, room: int) -> Taken:
        taken = Taken(*take_messages(get, free, _address(pgconn), messages, most, room))
        _check(pgconn, taken.status)
        return taken

    return take


def compiled_receiver() -> Receiver | None:
    """It leaves the GIL to other threads while it reads."""
    try:
        from bridge.postgres._copy_data import receive_messages

        functions = _libpq_functions("PQgetCopyData", "PQfreemem", "PQconsumeInput")
    except (ImportError, OSError, AttributeError):
        return None

    def receive(pgconn: PGconn, messages: list[bytes], most: int, room: int, seconds: float) -> Received:
        received = Received(
            *receive_messages(functions, _address(pgconn), pgconn.socket, messages, most, room, seconds)
        )
        _check(pgconn, received.status)
        return received

    return receive


def _libpq_functions(*names: str) -> tuple[int, ...]:
    # A symbol is also looked for in the libraries that a library links to.
    library = ctypes.CDLL(sys.modules[pq.PGconn.__module__].__file__)
    return tuple(ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0 for name in names)


def _address(pgconn: PGconn) -> int:
    # libpq takes a closed connection's NULL for an error.
    return getattr(pgconn, "pgconn_ptr", None) or 0


def _check(pgconn: PGconn, status: int) -> None:
    if status == _FAILED:
        raise psycopg.OperationalError(f"receiving copy data failed: {pgconn.get_error_message()}")


_MAY_COMPILE = os.environ.get("WALBRIDGE_TRANSCODER") != "python"
take = (_MAY_COMPILE and compiled_taker()) or take_plainly
receive = (_MAY_COMPILE and compiled_receiver()) or receive_plainly
