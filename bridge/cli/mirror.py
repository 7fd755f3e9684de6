"""`walbridge mirror`."""

import shlex
import signal
import threading
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure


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
) -> None:
    """Keep Iceberg tables equal to the source, with Spark."""
    config = configure(config_file)

    from bridge.spark import run_mirror, start_session
    from bridge.spark.mirror.ledger import open_ledger
    from bridge.spark.mirror.reload import reload_tables
    from bridge.spark.topics import Topics

    spark = start_session(config)
    try:
        if reload:
            with open_ledger(spark, config) as ledger, Topics(spark, config) as topics:
                tables = reload_tables(ledger, topics, reload)
            print(f"{len(tables)} table(s) now wait for a snapshot. Start the mirror again, and run:")
            print(shlex.join(["walbridge", "snapshot", "-c", str(config_file), *reload]))
        else:
            run_mirror(spark, config, until_caught_up=until_caught_up, stop=_stop_on_signal())
    finally:
        spark.stop()


def _stop_on_signal() -> threading.Event:
    """The first signal lets the batch finish. A second one ends the process, which is safe too."""
    stop = threading.Event()

    def on_signal(number: int, _frame: object) -> None:
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return stop
