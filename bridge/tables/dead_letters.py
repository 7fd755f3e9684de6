"""What a dead letter, and mending it, do to a table's state."""

from dataclasses import replace

from bridge.tables.lifecycle import Status
from bridge.tables.state import SnapshotProgress, TableState, Unmended

# Past this many, a table is mended whole.
MOST_KEYS = 1_000
_REASON = "records of it went to the dead letters: see `walbridge dead-letters`, then run `walbridge mend`"


def with_dead_letter(state: TableState, key: tuple[str, ...] | None, lsn: int, *, reset: bool) -> TableState:
    """`key` is None where the row cannot be read again by its key."""
    known = state.unmended or Unmended(since_lsn=lsn)
    unmended = replace(_with_key(known, key), count=known.count + 1, reset=known.reset or reset)
    state = replace(state, unmended=unmended)
    return waiting_for_mend(state) if state.status is Status.STREAMING else state


def with_moved_key(state: TableState, old: tuple[str, ...], new: tuple[str, ...]) -> TableState:
    """A row that lacks its TOASTed values under one key still lacks them under the next."""
    if state.unmended and old in (state.unmended.keys or ()):
        return replace(state, unmended=_with_key(state.unmended, new))
    return state


def waiting_for_mend(state: TableState) -> TableState:
    return state.becoming(Status.INCOMPLETE, _REASON, SnapshotProgress(only_revisit=True))


def mending(state: TableState) -> SnapshotProgress:
    """Reads only the dead letters' keys, if they are all that the topic lacks."""
    unmended = state.unmended
    lacks_more = state.status is not Status.INCOMPLETE or not state.progress.only_revisit
    if unmended is None or unmended.keys is None or unmended.reset or lacks_more:
        return SnapshotProgress()
    return SnapshotProgress(revisit=unmended.keys, only_revisit=True)


def _with_key(unmended: Unmended, key: tuple[str, ...] | None) -> Unmended:
    keys = unmended.keys
    if keys is not None and key in keys:
        return unmended
    if keys is None or key is None or len(keys) >= MOST_KEYS:
        return replace(unmended, keys=None)
    return replace(unmended, keys=(*keys, key))
