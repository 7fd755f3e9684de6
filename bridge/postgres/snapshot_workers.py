"""Runs the workers of an exported snapshot, each in a thread and on connections of its own."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from bridge.config import Config
from bridge.errors import Unavailable
from bridge.postgres.chunks import CopyChunk
from bridge.postgres.connection import Connection, connect
from bridge.postgres.leadership import snapshot_application
from bridge.postgres.plugins import Plugin
from bridge.postgres.slots import Export
from bridge.postgres.system_catalog import SystemCatalog
from bridge.postgres.table_lock import open_copy
from bridge.snapshots.ports import Chunk, ChunkRequest
from bridge.snapshots.read_ahead import Condition, Worker, at_once, open_ahead
from bridge.snapshots.read_plan import ReadPlan

# It takes the default chunk of a table with short rows whole.
_BUFFER_BYTES = 12 << 20
_PULSE_SECONDS = 0.1
# Only a worker that is connecting takes longer to stop. It then ends by itself.
_STOP_SECONDS = 2.0
# An error while connecting has no SQLSTATE.
_NO_ROOM = ("too many connections", "too many clients", "connection slots")


class _Abandoned(Exception):
    """Nobody wants the chunk any more."""


class SnapshotWorkers:
    """The `Turns` of a `ReadPlan`, and its threads."""

    def __init__(
        self,
        config: Config,
        plugin: Plugin,
        encoding: str,
        export: Export,
        requests: Sequence[ChunkRequest],
        pulse: Callable[[], None],
    ) -> None:
        self._plan = ReadPlan(requests, config.snapshot.workers, _BUFFER_BYTES)
        self._pulse = pulse
        self._changed = threading.Condition(threading.Lock())
        self._is_closed = False
        readers = [_Reader(config, plugin, encoding, export) for _ in range(config.snapshot.workers)]
        self._threads = [
            threading.Thread(target=self._work, args=[reader], name="snapshot", daemon=True)
            for reader in readers
        ]
        for thread in self._threads:
            thread.start()

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        return open_ahead(self._plan, self, request)

    def close(self) -> None:
        with self.when(at_once):
            self._is_closed = True
            self._plan.drop_all()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(deadline - time.monotonic())

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        with self._changed:
            while not self._changed.wait_for(condition, _PULSE_SECONDS):
                self._pulse()
            try:
                yield
            finally:
                self._changed.notify_all()

    @contextmanager
    def aside(self) -> Iterator[None]:
        self._changed.notify_all()
        self._changed.release()
        try:
            yield
        finally:
            self._changed.acquire()

    def _work(self, reader: "_Reader") -> None:
        worker = Worker(self._plan, self, reader.open_range)
        reader.is_wanted = lambda: not (worker.chunk and worker.chunk.table.is_dropped)
        try:
            with self._changed:
                while not self._is_closed:
                    try:
                        self._take_steps(worker)
                    except Exception as error:
                        # The snapshot raises it when it comes to that chunk.
                        if chunk := worker.chunk:
                            chunk.error, chunk.takes_helpers = chunk.error or error, False
        finally:
            reader.close()

    def _take_steps(self, worker: Worker) -> None:
        steps = worker.steps()
        for condition in steps:
            self._changed.notify_all()
            while not (self._is_closed or condition()):
                self._changed.wait()
            if self._is_closed:
                steps.close()


class _Reader:
    """One connection reads under the export, and so sees its catalog too. The other one sees today's."""

    def __init__(self, config: Config, plugin: Plugin, encoding: str, export: Export) -> None:
        self.is_wanted: Callable[[], bool] = lambda: True
        self._config = config
        self._plugin = plugin
        self._encoding = encoding
        self._export = export
        self._rows: Connection | None = None
        self._catalog: SystemCatalog | None = None

    def open_range(self, request: ChunkRequest) -> CopyChunk | None:
        if self._rows is None or self._rows.closed:
            self._rows = self._connect()
        if self._catalog is None or self._catalog.connection.closed:
            self._catalog = SystemCatalog(self._connect(), self._config, self._plugin)
        # The plan says where the chunk ends.
        endless = replace(request, limit=None)
        return open_copy(self._rows, self._catalog, endless, self._export, self._encoding)

    def close(self) -> None:
        for connection in (self._rows, self._catalog and self._catalog.connection):
            if connection:
                connection.close()

    def _connect(self) -> Connection:
        try:
            return connect(self._config, self._pulse, application_name=snapshot_application(self._config))
        except Unavailable as error:
            if not any(sign in error.cause for sign in _NO_ROOM):
                raise
            raise Unavailable(
                error.cause,
                f"snapshot.workers is {self._config.snapshot.workers}, and each takes two connections. "
                "Lower it, or raise max_connections or the role's connection limit.",
            ) from None

    def _pulse(self) -> None:
        if not self.is_wanted():
            raise _Abandoned
