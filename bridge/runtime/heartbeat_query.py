"""A thread that runs `postgres.heartbeat_query`, so that a slow statement holds up no change."""

import logging
import threading
from contextlib import closing

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.postgres.connection import Connection, connect
from bridge.postgres.errors import explained
from bridge.runtime.process import Stopped

log = logging.getLogger(__name__)


class HeartbeatQuery:
    """Runs it at once, and then at the pace of the main output's heartbeats. A failure is logged, and no more."""

    def __init__(self, config: Config, query: str) -> None:
        self._config = config
        self._query = query
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join(1)

    def _end_wait_if_closing(self) -> None:
        if self._closing.is_set():
            raise Stopped

    def _beat(self) -> None:
        last_cause = ""
        while not self._closing.is_set():
            try:
                with closing(connect(self._config, self._end_wait_if_closing)) as connection, explained():
                    self._prepare(connection)
                    while not self._closing.is_set():
                        connection.execute(self._query.encode())
                        last_cause = ""
                        self._closing.wait(self._config.format.heartbeat_seconds)
            except Stopped:
                return
            except BridgeError as error:
                if error.cause != last_cause:
                    log.warning("postgres.heartbeat_query failed", extra={"why": error.cause})
                last_cause = error.cause
                self._closing.wait(max(self._config.format.heartbeat_seconds, 1))

    def _prepare(self, connection: Connection) -> None:
        """The statement was written for the role's own settings, and must not queue behind a lock for long."""
        milliseconds = int(self._config.postgres.timeout_seconds * 1000)
        connection.execute(f"RESET ALL; SET statement_timeout = {milliseconds}".encode())
