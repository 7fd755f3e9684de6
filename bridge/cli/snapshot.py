"""`walbridge snapshot`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.errors import BridgeError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from bridge.config import Config
    from bridge.kafka.checkpoint import Checkpoint
    from bridge.postgres.protocol.control_messages import MendRequest, SnapshotRequest
    from bridge.tables.state import TableState

Wait = Annotated[bool, typer.Option(help="Show progress until it is done, if the bridge is running.")]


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
    wait: Wait = True,
) -> None:
    """Ask the bridge to read tables again while it streams."""
    config = configure(config_file)

    from bridge.runtime import admin
    from bridge.runtime.snapshots import snapshot_requests

    checkpoint, states = admin.prepared_state(config)
    chosen = admin.matching_tables(states, tables)
    requests = snapshot_requests(config, chosen, where=where, reset=truncate and not where)
    ask_and_follow(config, checkpoint, chosen, requests, wait=wait)


def ask_and_follow(
    config: "Config",
    checkpoint: "Checkpoint",
    chosen: "list[TableState]",
    requests: "Sequence[SnapshotRequest | MendRequest]",
    *,
    wait: bool,
) -> None:
    from bridge.cli.progress import SnapshotBars
    from bridge.runtime.snapshots import SnapshotWatch, send_requests
    from bridge.runtime.status import is_running

    watch = SnapshotWatch(config, chosen) if wait else None
    asked_at = send_requests(config, checkpoint, requests)
    if watch is None or not is_running(config):
        print(f"Asked for a snapshot of {len(chosen)} table(s). The bridge reads them when it gets there.")
        return
    with closing(SnapshotBars()) as bars:
        for state, ended in watch.follow(asked_at):
            bars.show(state)
            if ended and state.unmended:
                count = state.unmended.count
                raise BridgeError(f"{state.table} was read, but {count} row(s) failed.", state.reason)
            if ended and (state.incomplete or state.dropped):
                raise BridgeError(f"{state.table} was not read: {state.incomplete or 'it was dropped'}")
            if ended:
                print(f"{state.table} is complete.")
