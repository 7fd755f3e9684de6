"""Asks a bridge for snapshots, and follows them."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from bridge.config import Config
from bridge.errors import ConfigError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, decode_table_state
from bridge.kafka.follow import Follower
from bridge.postgres import slots
from bridge.postgres.chunks import check_condition
from bridge.postgres.connection import connect
from bridge.postgres.control import send_control_message
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.protocol.control_messages import SnapshotRequest, encode_control_message
from bridge.postgres.signing import sign
from bridge.tables.lifecycle import Status
from bridge.tables.state import TableState


def request_snapshots(
    config: Config, checkpoint: Checkpoint, tables: list[TableState], *, where: str | None, reset: bool
) -> int:
    """The requests travel in the WAL, after the position returned, so a stopped bridge finds them too."""
    if where is not None and not where.strip():
        raise ConfigError("--where is empty.", "Give a condition, or leave the option out to read every row.")
    with closing(connect(config)) as connection:
        for state in tables if where else ():
            check_condition(connection, state.schema, where or "")
        lsn = slots.slot_usage(connection, config.slot)[0]
        for state in tables:
            request = SnapshotRequest(*state.table, where, reset)
            request = replace(request, signature=sign(connection, request)) if where else request
            send_control_message(
                connection, PLUGINS[checkpoint.plugin], encode_control_message(checkpoint.bridge_id, request)
            )
    return lsn


class SnapshotWatch:
    """Follows tables on the catalog topic. Make it before asking for their snapshots."""

    def __init__(self, config: Config, tables: list[TableState]) -> None:
        self._follower = Follower(config, [formats.catalog_topic(config.name)], from_beginning=False)
        self._waiting = {state.table for state in tables}
        # A first snapshot that is still to come answers the request too.
        self._begun = {state.table for state in tables if state.status is Status.FIRST_SNAPSHOT}

    def follow(self, asked_at_lsn: int) -> Iterator[tuple[TableState, bool]]:
        """Each new state of the tables, and whether their snapshot has ended with it."""
        for message in self._follower.records(until_end=False):
            value = None if message is None else message.value()
            if value is None or (state := decode_table_state(value)).schema.table not in self._waiting:
                continue
            table, record = state.table, formats.decode_fixed("catalog", value)
            if not state.captured or (
                record["change"] == "incomplete" and record["commit_lsn"] >= asked_at_lsn
            ):
                self._begun.add(table)
            ended = table in self._begun and not state.wants_snapshot
            yield state, ended
            if ended:
                self._waiting.remove(table)
            if not self._waiting:
                return
