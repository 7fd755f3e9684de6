"""`walbridge mirror`."""

import shlex
import signal
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.errors import ConfigError

if TYPE_CHECKING:
    from bridge.config import Config


def mirror(
    config_file: ConfigFile = DEFAULT_CONFIG,
    until_caught_up: Annotated[
        bool,
        typer.Option("--until-caught-up", help="Exit once the tables have what Kafka held at the start."),
    ] = False,
    reload: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TABLE",
            help="Give up what Kafka holds for a table, or a pattern of tables, and exit. "
            "The next `walbridge snapshot` of it fills it afresh. May be repeated.",
        ),
    ] = None,
    refill: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TABLE",
            help="As --reload, but also ask the bridge for the snapshot, and go on mirroring. May be repeated.",
        ),
    ] = None,
) -> None:
    """Keep Iceberg tables equal to the source, with Spark."""
    config = configure(config_file)
    if reload and refill:
        raise ConfigError("--refill includes --reload.", "Give one of them.")
    # First, so that a table is given up only if its snapshot can be asked for.
    ask_for_snapshots = _snapshot_asker(config, refill) if refill else None

    from bridge.spark import run_mirror, start_session
    from bridge.spark.mirror.ledger import open_ledger
    from bridge.spark.mirror.reload import reload_tables
    from bridge.spark.topics import Topics

    spark = start_session(config)
    try:
        if patterns := reload or refill:
            with open_ledger(spark, config) as ledger, Topics(spark, config) as topics:
                tables = reload_tables(ledger, topics, patterns)
        if reload:
            print(f"{len(tables)} table(s) now wait for a snapshot. Start the mirror again, and run:")
            print(shlex.join(["walbridge", "snapshot", "-c", str(config_file), *reload]))
            return
        if ask_for_snapshots:
            ask_for_snapshots()
        run_mirror(spark, config, until_caught_up=until_caught_up, stop=_stop_on_signal())
    finally:
        spark.stop()


def _snapshot_asker(config: "Config", patterns: list[str]) -> Callable[[], None]:
    from bridge.runtime import admin
    from bridge.runtime.snapshots import send_requests, snapshot_requests
    from bridge.spark.mirror.selection import TableLayouts

    checkpoint, states = admin.prepared_state(config)
    mirrors = TableLayouts(config.mirror).mirrors
    chosen = [state for state in admin.matching_tables(states, patterns) if mirrors(state.table)]
    requests = snapshot_requests(config, chosen, where=None, reset=True)
    # Sending nothing shows that PostgreSQL can be reached.
    send_requests(config, checkpoint, [])

    def ask() -> None:
        send_requests(config, checkpoint, requests)
        print(f"Asked for a snapshot of {len(requests)} table(s), which fills the mirror afresh.", flush=True)

    return ask


def _stop_on_signal() -> threading.Event:
    """The first signal lets the batch finish. A second one ends the process, which is safe too."""
    stop = threading.Event()

    def on_signal(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop
