"""A thread that looks at the catalog, the slot and the registry while the main one streams."""

import threading
import time
from contextlib import closing, nullcontext, suppress

from bridge.config import Config
from bridge.errors import Unavailable
from bridge.kafka.no_registry import NoRegistry
from bridge.kafka.registry import Registry
from bridge.pipeline.commit_writer import CommitWriter
from bridge.postgres.audit import Auditor
from bridge.postgres.capture import Capture
from bridge.postgres.catalog_poller import CatalogPoller
from bridge.postgres.connection import connect
from bridge.postgres.narrowing import check_not_narrowed
from bridge.postgres.slots import slot_usage
from bridge.postgres.standby_slots import held_back
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.process import ProcessState, Stopped


class Watcher:
    """Notices what the stream cannot tell. Its findings reach the pipeline through the WAL, or as an error."""

    def __init__(
        self, config: Config, main: Capture, commit_writer: CommitWriter, process: ProcessState
    ) -> None:
        self._config = config
        self._commit_writer = commit_writer
        self._process = process
        self._closing = threading.Event()
        self._connection = connect(config, self._end_wait_if_closing)
        self._capture = main.on(SystemCatalog(self._connection, config, main.catalog.plugin))
        self._poller = CatalogPoller(self._capture)
        self._auditor = Auditor(self._capture)
        self._thread = threading.Thread(target=self._watch, name="watcher", daemon=True)
        self._error: Exception | None = None

    def start(self) -> None:
        """The first look is over when this returns, so what it reports comes before any later watermark."""
        self._look()
        self._thread.start()

    def check(self) -> None:
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            # A wait for PostgreSQL ends within this time. A wait for the registry is left to end by itself.
            self._thread.join(1)
        self._connection.close()

    def _end_wait_if_closing(self) -> None:
        if self._closing.is_set():
            raise Stopped

    def _watch(self) -> None:
        try:
            settings = self._config.registry
            with closing(Registry(settings)) if settings else nullcontext(NoRegistry()) as registry:
                while not self._closing.wait(self._config.postgres.catalog_poll_seconds):
                    self._look()
                    # The bridge can go on while the registry is away, but must stop if it has come back empty.
                    with suppress(Unavailable):
                        self._commit_writer.check_registry(registry)
        except Exception as error:
            self._error = error

    def _look(self) -> None:
        process, now = self._process, time.time()
        wal_end, usage = slot_usage(self._connection, self._config.slot)
        process.slot_measured(usage, now, wal_end)
        if obstacle := held_back(self._connection, self._config.slot):
            raise obstacle
        self._capture.check_installation()
        check_not_narrowed(self._capture.catalog)
        self._poller.look(process.tables)
        # The position first, so that the tables are at least as new.
        checkpoint_lsn = process.checkpoint_lsn
        self._auditor.look(list(process.tables.values()), checkpoint_lsn)
