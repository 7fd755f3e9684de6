"""The stages that a table goes through, and the changes that lead from one to another."""

from enum import Enum
from typing import Literal, TypeAlias


class Status(Enum):
    # No table has this name, or it is not selected. A table that was never seen starts here too.
    DROPPED = "dropped"
    # It cannot be captured as it is.
    REFUSED = "refused"
    # An error keeps it from going on. Its changes are skipped, and it is read again once the cause is gone.
    SET_ASIDE = "set aside"
    # Its topic has no rows yet, so its changes are left to the first snapshot.
    FIRST_SNAPSHOT = "first snapshot"
    # Its changes are published, and a snapshot is queued or running.
    SNAPSHOT = "snapshot"
    # Its changes are published, but its topic lacks rows until someone asks for a snapshot.
    INCOMPLETE = "incomplete"
    # Its topic adds up to the table.
    STREAMING = "streaming"


# These words are stored, in catalog records and manifests.
TableChange: TypeAlias = Literal[
    "added",
    "altered",
    "dropped",
    "refused",
    "set_aside",
    "incomplete",
    "dead_letter",
    "snapshot_progress",
    "snapshot_done",
    "refreshed",
]
# Changes that are neither logged nor listed in a manifest. "refreshed" is only the bridge's own bookkeeping.
QUIET_CHANGES = ("snapshot_progress", "refreshed")

ANY = frozenset(Status)
WANTS_SNAPSHOT = frozenset({Status.FIRST_SNAPSHOT, Status.SNAPSHOT})
PUBLISHED = frozenset({Status.SNAPSHOT, Status.INCOMPLETE, Status.STREAMING})
CAPTURED = PUBLISHED | WANTS_SNAPSHOT
_SAME = None

# fmt: off
_TRANSITIONS: dict[TableChange, tuple[frozenset[Status], set[Status] | frozenset[Status] | None]] = {
    # change              from                     to
    "added":             (ANY,                     CAPTURED),
    "altered":           (CAPTURED,                _SAME),
    "refreshed":         (ANY,                     _SAME),
    "incomplete":        (PUBLISHED,               {Status.SNAPSHOT, Status.INCOMPLETE}),
    "dead_letter":       (CAPTURED,                CAPTURED - {Status.STREAMING}),
    "snapshot_progress": (WANTS_SNAPSHOT,          {Status.SNAPSHOT}),
    "snapshot_done":     (WANTS_SNAPSHOT,          {Status.STREAMING, Status.INCOMPLETE}),
    "set_aside":         (ANY,                     {Status.SET_ASIDE}),
    "refused":           (ANY,                     {Status.REFUSED}),
    "dropped":           (ANY - {Status.DROPPED},  {Status.DROPPED}),
}
# fmt: on


def check_transition(old: Status, change: TableChange, new: Status) -> None:
    sources, targets = _TRANSITIONS[change]
    if old not in sources or new not in (targets or {old}):
        raise RuntimeError(f"{change!r} cannot take a table from {old.value} to {new.value}")
