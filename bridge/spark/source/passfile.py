"""Keeps the JDBC driver's password fresh during a long read.

Each range of a table opens a connection, and the last may start after a token has expired. Given no
password, the driver reads a password file at each connection, so a thread keeps that file current.
"""

import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

from bridge.errors import BridgeError
from bridge.spark.session import jvm

log = logging.getLogger(__name__)

REFRESH_SECONDS = 30.0
_PROPERTY = "org.postgresql.pgpassfile"


def runs_in_one_process(spark: SparkSession) -> bool:
    """Only then do the tasks see the driver's files and system properties."""
    return bool(re.fullmatch(r"local(\[.*\])?", spark.sparkContext.master or ""))


@contextmanager
def renewed_passfile(spark: SparkSession, folder: Path, password: Callable[[], str]) -> Iterator[None]:
    file, system = folder / "pgpass", jvm(spark).java.lang.System
    done = threading.Event()

    def keep_fresh() -> None:
        while not done.wait(REFRESH_SECONDS):
            try:
                _write(file, password())
            except (BridgeError, OSError) as error:
                log.warning("cannot renew Spark's password for PostgreSQL", extra={"why": str(error)})

    _write(file, password())
    before = system.setProperty(_PROPERTY, str(file))
    thread = threading.Thread(target=keep_fresh, name="passfile", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        if before is None:
            system.clearProperty(_PROPERTY)
        else:
            system.setProperty(_PROPERTY, before)


def _write(file: Path, password: str) -> None:
    draft = file.with_suffix(".new")
    draft.touch(0o600)
    draft.write_text("*:*:*:*:" + re.sub(r"[\\:]", r"\\\g<0>", password), encoding="utf-8")
    draft.replace(file)
