"""What the tests of `verify` and `load` share."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyspark.sql import SparkSession
from typer.testing import CliRunner

from bridge.cli.app import app
from bridge.postgres.consistent_snapshot import open_consistent_snapshot
from bridge.spark.verify.job import verify_mirror
from bridge.spark.verify.report import Outcome
from tests.support.bridge import Bridge
from tests.support.hints import Hint


def snapshot_opener(bridge: Bridge, ranges: int | None = None, then: Callable[[], object] = lambda: None):
    """`then` runs after each snapshot is taken. The bridge catches up in this process, unless it runs."""

    @contextlib.contextmanager
    def opening():
        with open_consistent_snapshot(bridge.config, ranges) as source:
            then()
            if not bridge.status()["running"]:
                bridge.catch_up()
            yield source

    return opening


def verified(spark: SparkSession, bridge: Bridge, *tables: str, limit=20, **how) -> dict[str, Outcome]:
    outcomes = verify_mirror(spark, bridge.config, snapshot_opener(bridge, **how), tables, limit=limit)
    return {outcome.table.name: outcome for outcome in outcomes}


def command(bridge: Bridge, *arguments: str, expect: int = 0) -> str:
    """Runs in this process, where it finds the session that the tests share."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SparkSession, "stop", lambda _: None)
        patch.setattr("bridge.monitoring.logs.configure_logging", lambda _: None)
        result = CliRunner().invoke(app, [*arguments, "-c", str(bridge.config_file)], catch_exceptions=False)
    assert result.exit_code == expect, result.output
    return result.stdout


def follow_hint(hint: Hint, bridge: Bridge, message: object, **choices) -> None:
    """Its commands find the session that the tests share, and leave it running."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SparkSession, "stop", lambda _: None)
        hint.follow(bridge, message, **choices)


def report(outcomes: dict[str, Outcome]) -> list[str]:
    return [line for outcome in outcomes.values() for line in outcome.lines()]


@contextlib.contextmanager
def writing(bridge: Bridge, statement: Callable[[int], str]) -> Iterator[None]:
    """Commits `statement(1)`, `statement(2)` and so on, without a break."""
    stop = threading.Event()

    def write() -> None:
        with bridge.connect() as connection:
            for number in itertools.count(1):
                connection.execute(statement(number).encode())
                if stop.wait(0.02):
                    return

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            stop.set()
            writer.result()
