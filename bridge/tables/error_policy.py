"""Which tables may be set aside or lose a record to the dead letters, so that the others go on."""

import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from bridge.config import Config
from bridge.errors import BridgeError, DataError, GapError
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableState


class Hold(NamedTuple):
    """Keeps a table aside while the stream goes again over the WAL in which it failed."""

    reason: str
    # The commit LSN of the transaction that failed.
    lsn: int
    # Whether a row is to blame, which another reading would meet again.
    is_row: bool


class TableFailed(BridgeError):
    """A table failed with records of it in the open Kafka transaction. Start again, with the table on hold."""

    def __init__(self, table: TableName, hold: Hold) -> None:
        super().__init__(hold.reason)
        self.held_table = table
        self.hold = hold


def reason_for(error: BridgeError) -> str:
    """The cause and the remedy, a line each.

    Leaves out what holds only for a bridge that stops: that nothing was lost, or that it needs a rebuild.
    """
    remedy = "" if isinstance(error, GapError) else error.remedy
    if isinstance(error, DataError) and error.table:
        remedy = remedy.replace("rebuild`", f"snapshot {shlex.quote(str(TableName(*error.table)))}`")
    parts = (" ".join(re.sub(r"Nothing [^.]*\.", "", part).split()) for part in (error.cause, remedy))
    return "\n".join(filter(None, parts))


class ErrorPolicy:
    """Applies `[errors]` to a table."""

    def __init__(self, config: Config, selection: Selection, holds: Mapping[TableName, Hold]) -> None:
        self._errors = config.errors
        self._selection = selection
        self._holds = holds

    def may_set_aside(self, state: TableState) -> bool:
        # Before the first snapshot no change is published, so none is skipped.
        is_unread = state.status is Status.FIRST_SNAPSHOT and not self._selection.outputs.is_outbox(
            state.table
        )
        spare = is_unread or self._can_be_read_again(state.table)
        return self._errors.table == "isolate" and spare

    def takes_dead_letters(self, table: TableName) -> bool:
        return self._errors.record == "dead_letter" and self._can_be_read_again(table)

    def hold(self, table: TableName, lsn: int) -> Hold | None:
        hold = self._holds.get(table)
        return hold if hold and lsn <= hold.lsn else None

    def _can_be_read_again(self, table: TableName) -> bool:
        """An outbox is emptied as it goes, so no snapshot brings back what was skipped."""
        selection = self._selection
        is_outbox = selection.is_insert_only(table) or selection.outputs.is_outbox(table)
        return not (is_outbox or selection.skips_first_snapshot(table))
