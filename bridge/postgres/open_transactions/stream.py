"""The `Stream` port while `postgres.stream_open_transactions` is on."""

import logging
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.pipeline.ports import Stream
from bridge.postgres.connection import Connection
from bridge.postgres.open_transactions import checks
from bridge.postgres.open_transactions.reassembly import Reassembly, Reconnect
from bridge.postgres.open_transactions.spool import Disk

log = logging.getLogger(__name__)

_STREAMING = {"proto_version": "2", "streaming": "true"}


class ReassembledStream:
    """Gives ordinary frames only. While it is paused, the server sends no others."""

    def __init__(self, stream: Stream, config: Config, control: Connection, paused_at: int) -> None:
        """`stream` is yet to be started, with `options` beside the plugin's own."""
        if stream.format.plugin.name != "pgoutput":
            raise ConfigError(
                f"postgres.stream_open_transactions needs pgoutput, and this bridge uses {stream.format.plugin.name}.",
                "Turn it off.",
            )
        self.format = stream.format
        self.sent_at = 0
        self._stream = stream
        self._config = config
        self._control = control
        self._paused_at = paused_at
        self._reassembly = Reassembly(
            _usable_disk(config), control.info.server_version, partial(checks.doubt, control)
        )
        self._batches: Iterator[list[bytes]] = iter(())
        self._has_confirmed = False
        self._looked_at = time.monotonic()
        obstacle = self._obstacle()
        self._is_paused = obstacle is not None
        self.options = {} if self._is_paused else _STREAMING
        if obstacle:
            log.warning("open transactions are not streamed for now", extra={"why": obstacle})

    def read(self, wait: float, *, backlog: bool) -> list[Any]:
        if self._is_paused:
            self._resume_if_possible()
        if batch := next(self._batches, None):
            return batch
        frames = self._stream.read(wait, backlog=backlog or self._reassembly.in_block)
        self.sent_at = self._stream.sent_at
        self._batches = self._reassembly.feed(frames)
        return next(self._batches, [])

    def confirm(self, lsn: int) -> None:
        self._stream.confirm(lsn)
        self._has_confirmed = True

    def close(self) -> None:
        self._reassembly.close()

    def _obstacle(self) -> str | None:
        if checks.has_origins(self._control):
            return "the server has replication origins"
        if self._paused_at and checks.slot_needs(self._control, self._config.slot, self._paused_at):
            return "a transaction must be read after its commit"
        return None

    def _resume_if_possible(self) -> None:
        """Looks only just after a commit, when a new start throws away the least work."""
        has_confirmed, self._has_confirmed = self._has_confirmed, False
        if has_confirmed and time.monotonic() - self._looked_at >= self._config.postgres.catalog_poll_seconds:
            self._looked_at = time.monotonic()
            if self._obstacle() is None:
                raise Reconnect("Open transactions can be streamed again.")


def _usable_disk(config: Config) -> Disk:
    folder = config.postgres.spool_folder

    def open_file() -> IO[bytes]:
        # It has no name, so even a killed bridge leaves nothing behind.
        return tempfile.TemporaryFile(buffering=0, dir=folder)

    disk = Disk(open_file, str(folder or "the temporary folder"), config.postgres.spool_max_bytes)
    disk.open().close()
    return disk
