"""Marks a table incomplete, and follows the snapshot that makes it whole again."""

import shlex
from dataclasses import replace

from bridge.config import Config
from bridge.errors import SetupError
from bridge.tables import dead_letters
from bridge.tables.delivery import Audit, deliveries_for, interruption, triggers_lapsed
from bridge.tables.drift import Drift
from bridge.tables.isolation import Isolation
from bridge.tables.lifecycle import PUBLISHED, Status, TableChange
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import Fill, SnapshotProgress, TableState
from bridge.tables.store import TableStore


def events_lost(name: TableName, cause: str) -> str:
    """Why an outbox is incomplete. No snapshot mends that, so only a person can say that it is over."""
    return (
        f"{cause}, so events may be lost. Have the application send those again. "
        f"Then `walbridge snapshot {shlex.quote(str(name))}` clears this mark, and publishes nothing"
    )


class Repairs:
    """The steps of the lifecycle between streaming, incomplete and being read."""

    def __init__(self, config: Config, selection: Selection, store: TableStore, isolation: Isolation) -> None:
        self._snapshot = config.snapshot
        self._selection = selection
        self._store = store
        self._isolation = isolation

    def mark_incomplete(self, name: TableName, found: Drift, *, is_loss: bool = False) -> None:
        """`is_loss` says that changes may have been missed, which concerns an outbox too."""
        if not self._selection.outputs.takes_snapshots(name):
            if (is_loss or found.is_late) and self._selection.outputs.is_outbox(name):
                self.want_snapshot(name, events_lost(name, found.reason), SnapshotProgress(), now=False)
            return
        # A partition that was enrolled late is our own delay, and no repair.
        wanted = self._snapshot.repair or (
            found.is_late and self._store.states[name].status is Status.STREAMING
        )
        now = bool(wanted) and not self._selection.skips_first_snapshot(name)
        progress = SnapshotProgress(reset=found.reset, partitions=found.partitions)
        self.want_snapshot(name, found.reason, progress, now=now)

    def want_snapshot(
        self, name: TableName, reason: str, progress: SnapshotProgress, *, now: bool = True
    ) -> None:
        """Unless `now`, the table waits for someone to ask. A snapshot that is under way starts over."""
        state = self._store.states.get(name)
        if state and state.status is Status.SET_ASIDE:
            self._store.aside[name] += 1
            self._store.put(replace(state, failed_under=""), "refreshed")
        if state is None or state.status not in PUBLISHED:
            return
        if state.progress.outputs:
            state = _with_fill_put_off(state)
        if not state.schema.key:
            # Without a key no row replaces another, so only the whole table can be read again.
            progress = replace(progress, reset=True, where=None, partitions=())
        if state.status is not Status.STREAMING:
            progress = progress.covering(state.progress)
        status = Status.SNAPSHOT if now or state.wants_snapshot else Status.INCOMPLETE
        if (
            state.unmended
            and status is Status.SNAPSHOT
            and progress.where is None
            and not progress.partitions
        ):
            # This snapshot reads the dead letters' rows too.
            progress = replace(progress, reset=progress.reset or state.unmended.reset)
            state = replace(state, unmended=None)
        if status is Status.SNAPSHOT and progress.is_whole:
            # And it fills the outputs that were waiting.
            progress = replace(progress, reset=progress.reset or any(fill.reset for fill in state.unfilled))
            state = replace(state, unfilled=())
        self._store.put(state.becoming(status, reason, progress), "incomplete")

    def fill_next(self, name: TableName) -> None:
        """Starts a snapshot for outputs that lack the table's rows, once no other is wanted."""
        state = self._store.states[name]
        if not state.unfilled or not (state.status is Status.STREAMING or _only_awaits_mend(state)):
            return
        reset = state.unfilled[0].reset
        outputs = tuple(fill.output for fill in state.unfilled if fill.reset == reset)
        state = replace(state, unfilled=tuple(fill for fill in state.unfilled if fill.reset != reset))
        is_on_request = self._selection.skips_first_snapshot(name)
        if is_on_request and not reset:
            self._store.put(state, "refreshed")
            self.fill_next(name)
            return
        now = (self._snapshot.repair or self._snapshot.mode == "initial") and not is_on_request
        why = f"its rows are not yet in the output {', '.join(outputs)}"
        progress = SnapshotProgress(reset=reset, outputs=outputs)
        self._store.put(
            state.becoming(Status.SNAPSHOT if now else Status.INCOMPLETE, why, progress), "incomplete"
        )

    def audited(self, audit: Audit) -> None:
        captured = [state for state in self._store.states.values() if state.captured]
        lapsed = any(triggers_lapsed(state.event_triggers, audit) for state in captured)
        found = {one.id: one for one in audit.relations}
        for old in captured:
            known = {one.id: one for one in old.deliveries}
            news = {part.id: found[part.id] for part in old.schema.partitions if part.id in found}
            deliveries = deliveries_for(old.schema, tuple((known | news).values()))
            state = replace(old, deliveries=deliveries, event_triggers=audit.event_triggers)
            if state != old:
                self._store.put(state, "refreshed")
            reasons = (interruption(known.get(one.id), one, audit, lapsed=lapsed) for one in news.values())
            if reason := next(filter(None, reasons), None):
                self.mark_incomplete(state.table, Drift(reason, reset=True), is_loss=True)

    def dead_lettered(self, name: TableName, key: tuple[str, ...] | None, lsn: int, *, reset: bool) -> None:
        state = self._store.states[name]
        change: TableChange = "refreshed" if state.unmended else "dead_letter"
        self._store.put(dead_letters.with_dead_letter(state, key, lsn, reset=reset), change)

    def key_moved(self, name: TableName, old: tuple[str, ...], new: tuple[str, ...]) -> None:
        if (state := dead_letters.with_moved_key(self._store.states[name], old, new)) != self._store.states[
            name
        ]:
            self._store.put(state, "refreshed")

    def mend(self, name: TableName) -> None:
        if (state := self._store.states.get(name)) and state.unmended:
            self.want_snapshot(name, "its dead letters are being mended", dead_letters.mending(state))

    def snapshot_advanced(self, name: TableName, progress: SnapshotProgress) -> None:
        self._store.put(
            replace(self._store.states[name], status=Status.SNAPSHOT, progress=progress), "snapshot_progress"
        )

    def snapshot_done(self, name: TableName) -> None:
        state = self._store.states[name]
        done = dead_letters.waiting_for_mend(state) if state.unmended else state.becoming(Status.STREAMING)
        self._store.put(done, "snapshot_done")
        self.fill_next(name)

    def snapshot_failed(self, name: TableName, error: SetupError) -> None:
        """A bad `--where` must not stop every table, again after each restart. Nor need any other failure."""
        state = self._store.states[name]
        if state.progress.where is None:
            error.table = name
            self._isolation.set_aside_or_raise(state, error)
            return
        why = f"its snapshot failed: {error.cause}"
        self._store.put(state.becoming(Status.INCOMPLETE, why, state.progress), "incomplete")


def _only_awaits_mend(state: TableState) -> bool:
    return state.status is Status.INCOMPLETE and state.unmended is not None and state.progress.only_revisit


def _with_fill_put_off(state: TableState) -> TableState:
    """The state as it was before some outputs' own snapshot began. That starts over after the next one."""
    progress = state.progress
    waiting = {fill.output for fill in state.unfilled}
    fills = tuple(Fill(output, progress.reset) for output in progress.outputs if output not in waiting)
    state = replace(state, unfilled=state.unfilled + fills)
    return dead_letters.waiting_for_mend(state) if state.unmended else state.becoming(Status.STREAMING)
