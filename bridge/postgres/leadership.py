"""Which instance of a bridge leads.

The leader holds an advisory lock on its replication connection. The server frees it when the process dies, and
also when it freezes, because `wal_sender_timeout` then ends that connection. Only the leader fences in Kafka.
"""

import hashlib
import time
from collections.abc import Callable
from typing import Literal, TypeAlias

from bridge.config import Config
from bridge.errors import Fenced, Unavailable
from bridge.postgres.connection import Connection, connect, one_value
from bridge.postgres.errors import explained

# Towards another instance that leads: end its connection, wait for ever, or give way.
Stance: TypeAlias = Literal["take over", "wait", "give way"]

_POLL_SECONDS = 0.25
_GIVE_WAY_SECONDS = 3.0


def lead(
    config: Config, instance: str, stance: Stance, pulse: Callable[[], None], waiting: Callable[[], None]
) -> Connection:
    """Returns the replication connection once it holds the lock."""
    application = f"walbridge {config.name} {instance}"
    connection = connect(config, pulse, replication="database", application_name=application)
    try:
        with explained():
            _acquire(connection, _lock_key(config), application, stance, waiting)
    except BaseException:
        connection.close()
        raise
    return connection


def leader(connection: Connection, config: Config) -> tuple[int, str] | None:
    """The process id and application name of the leader's connection."""
    with explained():
        return _holder(connection, _lock_key(config))


def _lock_key(config: Config) -> int:
    return int.from_bytes(hashlib.sha256(f"walbridge {config.name}".encode()).digest()[:8]) >> 1


def _holder(connection: Connection, key: int) -> tuple[int, str] | None:
    query = """SELECT pid, application_name FROM pg_locks l JOIN pg_stat_activity a USING (pid)
               WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND a.datname = current_database()
                 AND (classid::int8 << 32 | objid::int8) = %s"""
    row = connection.execute(query, [key]).fetchone()
    return (row[0], row[1]) if row else None


def _acquire(
    connection: Connection, key: int, application: str, stance: Stance, waiting: Callable[[], None]
) -> None:
    deadline = time.monotonic() + _GIVE_WAY_SECONDS
    while not one_value(connection, "SELECT pg_try_advisory_lock(%s)", [key]):
        holder = _holder(connection, key)
        if holder is None:
            continue
        pid, name = holder
        # Our own earlier connection lives on in the server if the network dropped it silently.
        if stance == "take over" or name == application:
            if time.monotonic() > deadline + 10:
                raise Unavailable(f"The earlier bridge's connection (process {pid}) does not end.")
            connection.execute("SELECT pg_terminate_backend(%s)", [pid])
            time.sleep(0.02)
        elif stance == "give way" and time.monotonic() > deadline:
            raise Fenced(
                f"Another instance of this bridge is running ({name}, server process {pid}).",
                "Stop one of them. To keep a second one ready, start it with `walbridge run --standby`.",
            )
        else:
            waiting()
            time.sleep(_POLL_SECONDS)
