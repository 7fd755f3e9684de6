"""`walbridge snapshot`."""

from contextlib import closing
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.errors import BridgeError


def snapshot(
    tables: Annotated[
        list[str], typer.Argument(metavar="TABLE...", help="Tables or patterns, as schema.table.")
    ],
    config_file: ConfigFile = DEFAULT_CONFIG,
    where: Annotated[
        str | None, typer.Option(help="Read only the rows that meet this SQL condition.")
    ] = None,
    truncate: Annotated[
        bool,
        typer.Option(help="Start with a truncate record, so that rows that are gone go. Never with --where."),
    ] = True,
    wait: Annotated[
        bool, typer.Option(help="Show progress until it is done, if the bridge is running.")
    ] = True,
) -> None:
    """Ask the bridge to read tables again while it streams."""
    config = configure(config_file)

    from bridge.cli.progress import SnapshotBars
    from bridge.runtime import admin
    from bridge.runtime.snapshots import SnapshotWatch, request_snapshots
    from bridge.runtime.status import is_running

    checkpoint, states = admin.prepared_state(config)
    chosen = admin.matching_tables(states, tables)
    watch = SnapshotWatch(config, chosen) if wait else None
    lsn = request_snapshots(config, checkpoint, chosen, where=where, reset=truncate and not where)
    if watch is None or not is_running(config):
        print(f"Asked for a snapshot of {len(chosen)} table(s). The bridge reads them when it gets there.")
        return
    with closing(SnapshotBars()) as bars:
        for state, ended in watch.follow(lsn):
            bars.show(state)
            if ended and (state.incomplete or state.dropped):
                raise BridgeError(f"{state.table} was not read: {state.incomplete or 'it was dropped'}")
            if ended:
                print(f"{state.table} is complete.")
