"""Opens connections whose output does not depend on the settings of the database or the role."""

import math
import select
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

import psycopg
from psycopg import pq
from psycopg.abc import PQGen
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.config import Config
from bridge.errors import ConfigError, SetupError
from bridge.postgres import providers
from bridge.postgres.errors import BYPASS_THE_POOLER, explain, explained
from bridge.postgres.login import dsn_keywords, login_parameters

Result = TypeVar("Result")

OLDEST_VERSION = 140000
_POOLER_PROBES = 4

OUTPUT_SETTINGS = {
    "search_path": "pg_catalog, pg_temp",
    "DateStyle": "'ISO, YMD'",
    "IntervalStyle": "postgres",
    "TimeZone": "'UTC'",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "'C'",
    "standard_conforming_strings": "on",
    "quote_all_identifiers": "off",
    "jit": "off",
}
_SESSION_SETTINGS = {
    "statement_timeout": "0",
    "lock_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "idle_session_timeout": "0",
    "default_transaction_isolation": "'read committed'",
    "default_transaction_read_only": "off",
    # An error in place of a snapshot that comes out short.
    "row_security": "off",
    # Notes need not wait for a standby, but must be flushed for the stream to bring them.
    "synchronous_commit": "local",
    "client_min_messages": "error",
}


class Connection(psycopg.Connection[tuple[Any, ...]]):
    """Never waits for ever. After a long silence it asks, on a new connection, whether the server is at work."""

    config: Config
    # Called while waiting. It may raise to end the wait.
    pulse: Callable[[], None]
    # Not libpq's backend_pid, which a proxy makes up.
    server_pid = 0
    _silent_seconds = 0.0
    _asks_when_silent = True

    def wait(self, gen: PQGen[Result], *args: Any, **kwargs: Any) -> Result:
        return super().wait(self._watched(gen), *args, **kwargs)

    def await_input(self, seconds: float) -> bool:
        """For callers on the `pq` layer: whether there is something to read."""
        ready = bool(select.select([self.pgconn.socket], [], [], seconds)[0])
        self.note_wait(seconds, heard=ready)
        return ready

    def next_result(
        self, expected: pq.ExecStatus, waiting: Callable[[], None] = lambda: None
    ) -> pq.abc.PGresult:
        """The answer to `pgconn.send_query`, for commands that psycopg's cursors do not take."""
        while self.pgconn.flush() or self.pgconn.is_busy():
            self.await_input(0.2)
            self.pgconn.consume_input()
            waiting()
        result = self.pgconn.get_result()
        if result is None:
            raise psycopg.OperationalError("the connection was closed")
        if result.status != expected:
            raise psycopg.errors.error_from_result(result)
        while expected in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
            if self.pgconn.is_busy():
                self.await_input(0.2)
                self.pgconn.consume_input()
            elif self.pgconn.get_result() is None:
                break
        return result

    def _watched(self, steps: PQGen[Result]) -> PQGen[Result]:
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                try:
                    # psycopg wakes ten times a second. Counting those leaves out time spent frozen.
                    self.note_wait(0.1, heard=bool(ready))
                except BaseException:
                    self.close()
                    raise
                wanted = steps.send(ready)
        except StopIteration as finished:
            result: Result = finished.value
            return result

    def note_wait(self, seconds: float, *, heard: bool) -> None:
        self._silent_seconds = 0.0 if heard else self._silent_seconds + seconds
        if heard:
            return
        self.pulse()
        timeout = self.config.postgres.timeout_seconds
        if self._silent_seconds > timeout:
            if not (self._asks_when_silent and _is_working(self.config, self.server_pid)):
                raise psycopg.OperationalError(f"the connection has been silent for {timeout:g} s")
            self._silent_seconds = 0.0


def _is_working(config: Config, pid: int) -> bool:
    """A slow query is silent, and so is pglogical while it decodes a large transaction on other tables."""
    query = "SELECT coalesce(wait_event_type, '') NOT IN ('Client', 'Activity') FROM pg_stat_activity WHERE pid = %s"
    with _open(config, lambda: None, {}) as observer:
        observer._asks_when_silent = False
        for _ in range(3):
            if not one_value(observer, query, [pid]):
                return False
            time.sleep(0.05)
    return True


def connection_parameters(config: Config) -> dict[str, str]:
    """libpq keywords for a connection that is made now. The DSN's own timeouts win over ours."""
    given = dsn_keywords(config.postgres)
    hosts, ports = (str(given.get(key, "")).split(",") for key in ("host", "port"))
    if (
        any("@" in host[1:] and host[0] != "/" for host in hosts)
        or not "".join(["0", *ports]).replace(" ", "").isdigit()
    ):
        # libpq has split a password at one of these, and would quote the pieces in its errors.
        raise ConfigError(
            "postgres.dsn has a host or a port that cannot be right.",
            "In a URL's password write @ as %40 and / as %2F, or set postgres.password.",
        )
    timeout = config.postgres.timeout_seconds
    parameters = {
        "connect_timeout": str(math.ceil(min(timeout, 10))),
        "keepalives_idle": str(math.ceil(timeout / 3)),
        "keepalives_interval": str(math.ceil(timeout / 3)),
        "tcp_user_timeout": str(int(timeout * 1000)),
        "application_name": f"walbridge {config.name}",
        **given,
        "client_encoding": "UTF8",
    }
    if "," in parameters.get("host", "") + parameters.get("hostaddr", ""):
        parameters.setdefault("target_session_attrs", "primary")
    return parameters | login_parameters(config.postgres, given)


def without_secrets(dsn: str) -> tuple[str, bool]:
    """A valid DSN fit to be written down, and whether anything was taken out."""
    given = conninfo_to_dict(dsn)
    kept = {key: value for key, value in given.items() if key not in ("password", "sslpassword")}
    return make_conninfo("", **kept), kept != given


def connect(config: Config, pulse: Callable[[], None] = lambda: None, **overrides: str) -> Connection:
    with explained():
        try:
            connection = _open(config, pulse, overrides)
        except psycopg.OperationalError as error:
            if "start wal" in str(error).lower():
                raise SetupError(explain(error).cause, _replication_remedy(config, pulse)) from None
            raise
        try:
            connection.server_pid = _serving_pid(connection)
            if connection.server_pid != connection.pgconn.backend_pid:
                _refuse_shared_sessions(connection)
            _pin_settings(connection)
        except BaseException:
            connection.close()
            raise
    return connection


def _replication_remedy(config: Config, pulse: Callable[[], None]) -> str:
    with closing(connect(config, pulse)) as connection:
        info = connection.info
        return providers.detect(connection).replication_remedy(info.user, info.server_version)


def _serving_pid(connection: Connection) -> int:
    return int(one_value(connection, "SELECT pg_catalog.pg_backend_pid()"))


def _refuse_shared_sessions(connection: Connection) -> None:
    """Before any SET, which would stay behind for the application. A proxy that keeps sessions apart is fine.

    No pooler tells its mode. But one that shares sessions soon serves two clients by one process, or one by two.
    """
    with closing(_open(connection.config, connection.pulse, {})) as other:
        others_pid = _serving_pid(other)
        shared = others_pid == connection.server_pid or any(
            _serving_pid(client) != pid
            for _ in range(_POOLER_PROBES)
            for client, pid in [(other, others_pid), *[(connection, connection.server_pid)] * 2]
        )
    if shared:
        raise SetupError(
            "postgres.dsn leads to a pooler that shares sessions, such as PgBouncer in transaction mode. "
            "The bridge needs sessions of its own.",
            BYPASS_THE_POOLER,
        )


def _open(config: Config, pulse: Callable[[], None], overrides: dict[str, str]) -> Connection:
    parameters: dict[str, Any] = connection_parameters(config) | overrides
    # Client-side binding, because a replication connection takes only simple queries.
    connection = Connection.connect(
        autocommit=True, prepare_threshold=None, cursor_factory=psycopg.ClientCursor, **parameters
    )
    connection.config, connection.pulse = config, pulse
    return connection


def one_value(connection: Connection, query: Any, parameters: Any = None) -> Any:
    """The first column of the first row, or None."""
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def _pin_settings(connection: Connection) -> None:
    version = connection.info.server_version
    if version < OLDEST_VERSION:
        raise SetupError(f"The server runs PostgreSQL {version // 10000}.", "walbridge needs 14 or later.")
    connection.execute(pinning_sql(connection).encode())


def pinning_sql(connection: Connection) -> str:
    probe = math.ceil(connection.config.postgres.timeout_seconds / 3)
    settings = OUTPUT_SETTINGS | _SESSION_SETTINGS
    # So that the server, too, notices a dead peer, and frees its locks and slots.
    settings |= {
        "tcp_keepalives_idle": f"{probe}",
        "tcp_keepalives_interval": f"{probe}",
        "tcp_keepalives_count": "3",
    }
    if connection.info.server_version >= 170000:
        settings["transaction_timeout"] = "0"
    return "; ".join(f"SET {name} = {value}" for name, value in settings.items())
