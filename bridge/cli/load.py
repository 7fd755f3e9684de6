"""`walbridge load`."""

from functools import partial
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.cli.verify import Ranges
from bridge.lsn import format_lsn


def load(
    tables: Annotated[list[str], typer.Argument(metavar="TABLE...", help="Names or patterns.")],
    config_file: ConfigFile = DEFAULT_CONFIG,
    ranges: Ranges = None,
) -> None:
    """Fill mirror tables straight from the source, in parallel with Spark. Stop the mirror job first."""
    config = configure(config_file)

    from bridge.postgres.consistent_snapshot import open_consistent_snapshot
    from bridge.runtime.readers import check_reader
    from bridge.spark import start_session
    from bridge.spark.load import load_tables

    states = check_reader(config, running=False)
    spark = start_session(config)
    try:
        for table, rows, parts, lsn in load_tables(
            spark, config, partial(open_consistent_snapshot, config, ranges), tables
        ):
            print(f"{table}: loaded {rows:,} row(s) in {parts} range(s), as of {format_lsn(lsn)}", flush=True)
            if table in states and (reason := states[table].incomplete):
                print(f"  It counts as incomplete for as long as its topic does: {reason}")
    finally:
        spark.stop()
    print("Start `walbridge mirror`. It goes on from that position.")
