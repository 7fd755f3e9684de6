"""Asks a bridge for snapshots, and follows them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from bridge.config import Config
from bridge.errors import BridgeError, ConfigError
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, decode_table_state
from bridge.kafka.follow import Follower
from bridge.kafka.state import read_checkpoint
from bridge.postgres import slots
from bridge.postgres.chunks import check_condition
from bridge.postgres.connection import connect
from bridge.postgres.control import send_control_message
from bridge.postgres.plugins import PLUGINS
from bridge.postgres.protocol.control_messages import MendRequest, SnapshotRequest, encode_control_message
from bridge.postgres.signing import sign
from bridge.runtime.status import is_running
from bridge.tables.lifecycle import Status
from bridge.tables.state import TableState

_CHECK_SECONDS = 2.0
# Longer than the longest pause before a retry, during which nobody leads.
_ABSENCE_SECONDS = 20.0


def snapshot_requests(
    config: Config, tables: list[TableState], *, where: str | None, reset: bool
) -> list[SnapshotRequest]:
    requests = [SnapshotRequest(*state.table, where, reset) for state in tables]
    if where is None:
        return requests
    if not where.strip():
        raise ConfigError("--where is empty.", "Give a condition, or leave the option out to read every row.")
    with closing(connect(config)) as connection:
        for state in tables:
            check_condition(connection, state.schema, where)
        return [replace(request, signature=sign(connection, request)) for request in requests]


def send_requests(
    config: Config, checkpoint: Checkpoint, requests: Sequence[SnapshotRequest | MendRequest]
) -> range:
    """They travel in the WAL, at the positions returned, so a stopped bridge finds them too."""
    with closing(connect(config)) as connection:
        start, _ = slots.slot_usage(connection, config.slot)
        for request in requests:
            message = encode_control_message(checkpoint.bridge_id, request)
            send_control_message(connection, PLUGINS[checkpoint.plugin], message)
        return range(start, slots.slot_usage(connection, config.slot)[0])


class SnapshotWatch:
    """Follows tables on the catalog topic. Make it before asking for their snapshots."""

    def __init__(self, config: Config, tables: list[TableState]) -> None:
        self._config = config
        self._follower = Follower(config, [formats.catalog_topic(config.name)], from_beginning=False)
        self._waiting = {state.table for state in tables}
        # A first snapshot that is still to come answers the request too.
        self._begun = {state.table for state in tables if state.status is Status.FIRST_SNAPSHOT}
        self._reasons = {state.table: state.reason for state in tables if state.status is Status.SET_ASIDE}
        self._seen_running_at = self._checked_at = time.monotonic()
        self._checks_past_request = 0

    def follow(self, asked_at: range) -> Iterator[tuple[TableState, bool]]:
        """Each new state of the tables, and whether their snapshot has ended with it."""
        for message in self._follower.records(until_end=False):
            if message is None:
                self._check_bridge(asked_at)
                continue
            record = formats.decode_fixed("catalog", message.value() or b"")
            if (record["schema"], record["table"]) not in self._waiting:
                continue
            state = decode_table_state(message.value() or b"")
            answers = record["change"] == "incomplete" and record["commit_lsn"] >= asked_at.start
            if answers or record["change"] in ("added", "dropped", "refused", "set_aside"):
                self._begun.add(state.table)
            ended = state.table in self._begun and not state.wants_snapshot
            yield state, ended
            if ended:
                self._waiting.remove(state.table)
            if not self._waiting:
                return

    def _check_bridge(self, asked_at: range) -> None:
        now = time.monotonic()
        if now - self._checked_at < _CHECK_SECONDS:
            return
        self._checked_at = now
        checkpoint = read_checkpoint(self._config)
        if is_running(self._config):
            self._seen_running_at = now
        elif checkpoint and (stop := checkpoint.unresolved_stop):
            raise BridgeError(f"The bridge has stopped: {stop.cause}", stop.remedy)
        elif now - self._seen_running_at > _ABSENCE_SECONDS:
            raise BridgeError(
                "The bridge is no longer running.", "The request holds: it goes on at the next start."
            )
        self._checks_past_request += bool(checkpoint and checkpoint.end_lsn >= asked_at.stop)
        # The catalog topic may show a commit a moment after the commits topic does.
        if self._checks_past_request > 2 and (ignored := sorted(self._waiting - self._begun)):
            if reason := self._reasons.get(ignored[0]):
                raise BridgeError(f"{ignored[0]} is still set aside.", reason)
            raise BridgeError(
                f"The bridge has passed the request for {ignored[0]} and did not take it up.",
                "Its log says why. A condition needs the same database password as the bridge has.",
            )
