"""Everything that the demo starts, in one temporary folder, and its removal."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from pyspark.sql import SparkSession

from bridge.config import Config, load_config
from bridge.errors import BridgeError
from bridge.kafka.state import read_state
from bridge.local import downloads
from bridge.local.stack import Stack
from bridge.local.stack.config_file import write_config
from bridge.lsn import parse_lsn
from bridge.postgres.connection import connect, one_value
from bridge.spark import start_session

_PATIENCE_SECONDS = 180
_POLL_SECONDS = 0.3
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class BridgeProcess:
    """`walbridge run`, as a process of its own."""

    def __init__(self, config_file: Path, config: Config) -> None:
        self._config_file = config_file
        self._config = config
        self._log = config_file.with_name("bridge.log")
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> int:
        # -P, so that a folder named `bridge` in the working directory is not imported.
        command = [sys.executable, "-P", "-m", "bridge", "run", "-c", str(self._config_file)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        return self._process.pid

    def kill(self) -> int | None:
        """Returns its exit status."""
        if self._process is None:
            return None
        self._process.kill()
        return self._process.wait()

    def wait_until_published(self) -> None:
        """Until Kafka has the first snapshot, and what PostgreSQL has committed by now."""
        with closing(connect(self._config)) as connection:
            target = parse_lsn(one_value(connection, "SELECT pg_current_wal_flush_lsn()::text"))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process and self._process.poll() is None and time.monotonic() < deadline:
            checkpoint, tables = read_state(self._config)
            filled = tables and not any(table.incomplete for table in tables.values())
            if checkpoint and checkpoint.end_lsn >= target and filled:
                return
            time.sleep(_POLL_SECONDS)
        raise BridgeError("The bridge has stopped or is stuck.", self._last_words())

    def why_it_stopped(self) -> str | None:
        """None while it runs."""
        status = self._process.poll() if self._process else None
        return None if status is None else f"exit status {status}, after\n{self._last_words()}"

    def _last_words(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").strip().splitlines()[-3:])


class Stage:
    """The demo's servers, Spark session and bridge."""

    spark: SparkSession
    config: Config
    bridge: BridgeProcess
    console_address: str

    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.folder = folder
        self.stack = Stack(folder / "stack")
        self._cleanup = cleanup

    def download(self) -> bool:
        """Fills the cache, with progress bars of its own. Returns whether PostgreSQL has pglogical."""
        downloads.find_java(21)
        for name in ("kafka", "spark"):
            downloads.fetch(name)
        return self.stack.postgres.binaries.has_pglogical

    def start(self) -> None:
        self._cleanup.callback(self.stack.down)
        # A clean shutdown would only flush what is about to be deleted.
        self._cleanup.callback(self.stack.kafka.kill)
        pool = self._cleanup.enter_context(ThreadPoolExecutor(1))
        starting = pool.submit(_start_spark, self.folder / "spark")
        self._cleanup.callback(_stop_spark, starting)
        config_file = self.folder / "walbridge.toml"
        self.stack.up()
        self.console_address = write_config(config_file, self.stack)
        self.config = load_config(config_file)
        self.bridge = BridgeProcess(config_file, self.config)
        self._cleanup.callback(self.bridge.kill)
        self.spark = starting.result()


@contextmanager
def stage() -> Iterator[Stage]:
    """Leaves no process and no file behind, however it ends."""
    # These variables could point at the user's own database, which the demo must never touch.
    for name in list(os.environ):
        if name.startswith(("PG", "WALBRIDGE_NAME")) or (name.startswith("WALBRIDGE_") and "__" in name):
            del os.environ[name]
    with ExitStack() as cleanup:
        for number in _ENDING_SIGNALS:
            cleanup.callback(signal.signal, number, signal.signal(number, _interrupt))
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="walbridge-demo-"))
        try:
            yield Stage(Path(folder), cleanup)
        finally:
            _ignore_signals()


def _interrupt(*_: object) -> None:
    _ignore_signals()
    raise KeyboardInterrupt


def _ignore_signals() -> None:
    """A second Ctrl-C must not cut the cleaning short."""
    for number in _ENDING_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _start_spark(folder: Path) -> SparkSession:
    """The JVM inherits a file as its stderr, which keeps its warnings out of the story."""
    folder.mkdir()
    terminal = os.dup(2)
    try:
        with (folder / "stderr.log").open("wb") as log:
            os.dup2(log.fileno(), 2)
        return start_session(settings=_spark_settings(folder))
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _stop_spark(starting: Future[SparkSession]) -> None:
    """Ends the JVM itself, which could otherwise write to the folder after its removal."""
    if starting.exception():
        return
    spark = starting.result()
    java = spark.sparkContext._gateway.proc  # type: ignore[union-attr]
    # An interrupted call can leave the session unable to answer.
    with suppress(Exception):
        for query in spark.streams.active:
            query.stop()
        spark.stop()
    java.kill()
    java.wait()


def _spark_settings(folder: Path) -> dict[str, str]:
    return {
        "spark.master": "local[2]",
        "spark.driver.memory": "1g",
        # The demo is over before the optimizing compiler would pay off.
        "spark.driver.defaultJavaOptions": f'-XX:TieredStopAtLevel=1 -XX:-UsePerfData "-Djava.io.tmpdir={folder}"',
        "spark.sql.shuffle.partitions": "1",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
