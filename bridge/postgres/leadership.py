"""Which instance of a bridge leads.

The leader holds an advisory lock on its replication connection. The server frees it when the process dies, and
also when it freezes: `idle_session_timeout` ends that connection before it streams, and `wal_sender_timeout`
afterwards. Only the leader fences in Kafka.
"""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, TypeAlias

import psycopg

from bridge.config import Config
from bridge.errors import Fenced, Unavailable
from bridge.postgres.connection import Connection, connect, one_value
from bridge.postgres.errors import explained

# Towards another instance that leads: end its connection, wait for ever, or give way.
Stance: TypeAlias = Literal["take over", "wait", "give way"]

_POLL_SECONDS = 0.25
_GIVE_WAY_SECONDS = 3.0


class Lease:
    """Keeps the leader's connection from falling idle until it streams."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._closing = threading.Event()
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()

    def renew(self) -> None:
        """Raises if the lead has been lost."""
        with self._lock, explained():
            if not self._closing.is_set():
                self._connection.execute("SELECT")

    @contextmanager
    def paused(self) -> Iterator[None]:
        """While the connection makes a slot and holds its snapshot, which the server does not count as idle."""
        with self._lock:
            yield

    def close(self) -> None:
        self._closing.set()
        with self._lock:
            pass

    def _keep_renewing(self) -> None:
        # Whatever went wrong shows again at the connection's next use.
        with suppress(Exception):
            while not self._closing.wait(self._connection.config.postgres.timeout_seconds / 4):
                self.renew()


def lead(
    config: Config, instance: str, stance: Stance, pulse: Callable[[], None], waiting: Callable[[], None]
) -> Connection:
    """Returns the replication connection once it holds the lock. Put it under a `Lease`."""
    application = leader_application(config, instance)
    connection = connect(config, pulse, replication="database", application_name=application)
    try:
        with explained():
            connection.execute("SET idle_session_timeout = %s", [int(config.postgres.timeout_seconds * 1000)])
            _acquire(connection, _lock_key(config), application, stance, waiting)
            _end_earlier_snapshots(connection, config)
    except BaseException:
        connection.close()
        raise
    return connection


def leader(connection: Connection, config: Config) -> tuple[int, str] | None:
    """The process id and application name of the leader's connection."""
    with explained():
        return _holder(connection, _lock_key(config))


def leader_application(config: Config, instance: str) -> str:
    return f"walbridge {config.name} {instance}"[:63]


def snapshot_application(config: Config) -> str:
    """The application_name of the leader's snapshot connections. The server would cut a longer one."""
    return f"walbridge snapshot {_lock_key(config) >> 31:08x} {config.name}"[:63]


def _end_earlier_snapshots(connection: Connection, config: Config) -> None:
    """Those of a leader that froze or was cut off keep their table lock, and DDL and writers queue behind it."""
    query = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE application_name = %s AND datname = current_database()"""
    with suppress(psycopg.errors.InsufficientPrivilege):
        connection.execute(query, [snapshot_application(config)])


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
