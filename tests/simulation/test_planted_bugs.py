"""The simulation can fail: each bug is planted in the real core, and the right check must name it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pytest

from bridge.events import Keepalive, Message
from bridge.pipeline import dead_letters, recovery, schema_manager, startup
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.loop import Pipeline
from bridge.pipeline.output import KafkaOutput
from bridge.pipeline.ports import StoredState
from bridge.snapshots.exported import ExportedSnapshots
from bridge.snapshots.held_chunk import HeldChunk
from bridge.snapshots.read_plan import PlannedTable, ReadPlan
from bridge.snapshots.watermarks import WatermarkSnapshots
from bridge.tables import drift, tracker
from bridge.tables.isolation import Isolation
from bridge.tables.repairs import Repairs
from bridge.tables.tracker import TableTracker
from tests.simulation.__main__ import main
from tests.simulation.kafka import Client
from tests.simulation.source import ModelChunk, ModelSource
from tests.simulation.violation import Violation
from tests.simulation.world import World

_MOST_SEEDS = 400


def nothing(*_: object, **__: object) -> None:
    pass


def feedback_before_the_commit(real: Callable, self: KafkaOutput) -> None:
    self._stream.confirm(self._position.read_lsn)
    real(self)


def checkpoint_outside_the_transaction(real: Callable, self: CommitWriter, *arguments: Any) -> None:
    if self._ports.sink.flush():
        self._ports.sink.commit()
    real(self, *arguments)


def manifest_omits_a_partition(real: Callable, self: Client) -> object:
    return real(self)[1:]


def forecast_taken_on_trust(real: Callable, self: CommitWriter, send_manifest: Callable) -> object:
    if foreseen := self._forecast.ranges():
        send_manifest(foreseen)
    return foreseen or None


def aborted_records_forgotten(real: Callable, self: CommitWriter, found: Any) -> None:
    self._forecast.batches.clear()
    real(self, found)


def resent_abort_ignored(real: Callable, self: CommitWriter) -> None:
    self._ports.sink.abort()


def missed_watermark(real: Callable, self: WatermarkSnapshots, label: str) -> None:
    """The mark goes by unseen, and the chunk is held for ever."""
    if not (self._job and self._job.held):
        real(self, label)


def chunk_published_before_its_watermark(real: Callable, self: WatermarkSnapshots, label: str) -> None:
    """Any mark is taken for the one that is awaited."""
    real(self, self._job and self._job.awaited_mark)


def keepalive_trusted_inside_a_transaction(real: Callable, self: Pipeline, keepalive: Keepalive) -> None:
    self._position.advance(keepalive.wal_end)
    real(self, keepalive)


def loose_message_does_not_move_the_checkpoint(real: Callable, self: Pipeline, message: Message) -> None:
    before = self._position.read_lsn
    real(self, message)
    self._position._read_lsn = before


def stream_runs_past_the_export(real: Callable, self: ExportedSnapshots, name: object, lsn: int) -> object:
    self._reader.source.open_export(None)
    return real(self, name, lsn)


def chunks_published_as_they_come(real: Callable, self: ReadPlan, request: Any) -> object:
    """The cursor then passes rows that are not published."""
    first = real(self, request)
    chunks = first.table.chunks
    if len(chunks) > 1 and chunks[1].is_started and not first.is_started:
        chunks.popleft()
    return chunks[0]


def done_with_the_first_pages(real: Callable, self: PlannedTable, spans: list[str]) -> None:
    real(self, spans[:1])


def cursor_forgotten_at_a_restart(real: Callable, self: TableTracker) -> None:
    for name, state in self.states.items():
        self.states[name] = replace(state, progress=replace(state.progress, cursor=None))
    real(self)


def restart_forgets_to_truncate(real: Callable, self: Repairs, name: object, progress: Any) -> None:
    real(self, name, replace(progress, reset=False))


def state_read_before_fencing(
    real: Callable, config: Any, store: Client, server: Any, **options: bool
) -> object:
    stored = StoredState(store.checkpoint(fenced=False), store.tables())
    store.fence()
    return stored


def readmitted_without_a_truncate(real: Callable, self: Isolation, name: Any) -> None:
    real(self, name)
    state = self._store.states[name]
    self._store.put(replace(state, progress=replace(state.progress, reset=False)), "refreshed")


def lost_slot_accepted(real: Callable, checkpoint: Any, server: Any, slot: Any) -> object:
    confirmed = slot and min(slot.confirmed_lsn, checkpoint.end_lsn)
    return real(checkpoint, server, slot and replace(slot, confirmed_lsn=confirmed))


# What is replaced, by what, and the checks that may notice.
_BUGS: dict[str, tuple[object, str, Callable, str]] = {
    "feedback before the commit": (KafkaOutput, "commit", feedback_before_the_commit, "feedback"),
    "a checkpoint outside the transaction": (
        CommitWriter,
        "commit",
        checkpoint_outside_the_transaction,
        "manifest",
    ),
    "no fence after a resent commit": (CommitWriter, "_end_if_resent", nothing, "manifest"),
    "a forecast is not checked": (CommitWriter, "_send_with_records", forecast_taken_on_trust, "manifest"),
    "a wrong manifest is followed by the right one": (CommitWriter, "_write_again", nothing, "manifest"),
    "aborted records are not sent again": (
        CommitWriter,
        "_write_again",
        aborted_records_forgotten,
        "changes|state",
    ),
    "no fence after a resent abort": (CommitWriter, "_abort", resent_abort_ignored, "manifest"),
    "a manifest omits a partition": (Client, "flush", manifest_omits_a_partition, "manifest"),
    "a missed watermark": (WatermarkSnapshots, "on_watermark", missed_watermark, "liveness"),
    "another's watermark": (
        WatermarkSnapshots,
        "on_watermark",
        chunk_published_before_its_watermark,
        "stale|state",
    ),
    "changes between the watermarks are missed": (HeldChunk, "displace", nothing, "stale"),
    "a truncate between the watermarks is missed": (WatermarkSnapshots, "on_truncate", nothing, "stale"),
    "no visibility check": (ModelChunk, "sees", lambda *_: True, "stale|state"),
    "no wait for earlier writers": (ModelSource, "writers", lambda *_: set(), "stale|state"),
    "a partial update displaces its row": (HeldChunk, "row", nothing, "state"),
    "moved rows are not read again": (WatermarkSnapshots, "_revisit", nothing, "state"),
    "a keepalive inside a transaction": (
        Pipeline,
        "_on_keepalive",
        keepalive_trusted_inside_a_transaction,
        "changes",
    ),
    "a message beyond the checkpoint": (
        Pipeline,
        "_on_loose_message",
        loose_message_does_not_move_the_checkpoint,
        "changes",
    ),
    "an export at another position": (
        ExportedSnapshots,
        "_read_table",
        stream_runs_past_the_export,
        "stale|state",
    ),
    "the cursor is forgotten": (
        TableTracker,
        "apply_configuration",
        cursor_forgotten_at_a_restart,
        "resume",
    ),
    "chunks are published as they come": (ReadPlan, "turn_to", chunks_published_as_they_come, "state"),
    "a spread table ends with its first pages": (PlannedTable, "spread", done_with_the_first_pages, "state"),
    "workers run ahead of a long table": (ReadPlan, "may_start", lambda *_: True, "lock"),
    "keyless rows are read twice": (Repairs, "snapshot_advanced", restart_forgets_to_truncate, "state"),
    "a rewritten key goes unnoticed": (tracker, "rewritten_key", nothing, "state"),
    "a column is taken for its namesake": (drift, "_namesake", nothing, "state"),
    "the state is read before fencing": (startup, "recover", state_read_before_fencing, "manifest"),
    "a dead letter leaves its table complete": (Repairs, "dead_lettered", nothing, "state"),
    "a dead letter's row moves unnoticed": (Repairs, "key_moved", nothing, "state"),
    "a dead delete is mended by its key": (dead_letters, "_removes_a_row", lambda *_: False, "state"),
    "a table comes back with its old rows": (Isolation, "readmit", readmitted_without_a_truncate, "state"),
    "a new slot is accepted": (recovery, "resume", lost_slot_accepted, "feedback|changes|gap"),
    "an added output's snapshot goes to all": (schema_manager, "takes_snapshot", lambda *_: True, "repeat"),
    "an added output is not filled": (Repairs, "fill_next", nothing, "outputs"),
    "a change misses the chunk of an added output": (HeldChunk, "apply", nothing, "outputs|stale"),
}


def busy_with(**statements: float) -> dict[str, Any]:
    usual = {"insert": 4, "update": 8, "move": 4, "request_snapshot": 1}
    return {"tables": {"a": "keyed"}, "by_trigger": True, "errors": "stop", "statements": usual | statements}


# Any seeds find these in the end. Steering them saves the time.
_RACES = busy_with() | {"aim": 0.8, "slow_commits": 0.8, "keys": 6, "chunk_rows": 5, "fault_rate": 0.003}
_DEAD_LETTERS = busy_with(enlarge=3, delete=4, request_snapshot=0) | {"errors": "dead_letter", "aim": 0}
_ADDED_OUTPUT = busy_with(request_snapshot=0) | {"output_period": 35}
_STRAY_OFFSETS = busy_with(request_snapshot=0) | {"stray_offsets": 0.2, "latency": 0.002, "activity": 0.3}
_WORKERS = busy_with(insert=12, request_snapshot=0) | {"snapshot_workers": 3, "chunk_rows": 1, "activity": 3}
_SETTINGS = {
    "chunks are published as they come": _WORKERS,
    "a spread table ends with its first pages": _WORKERS | {"tables": {"log": "insert only"}},
    "workers run ahead of a long table": _WORKERS | {"tables": {"a": "keyed", "b": "keyed"}},
    **{
        bug: _RACES
        for bug, (owner, *_) in _BUGS.items()
        if owner in (WatermarkSnapshots, HeldChunk, ModelChunk)
    },
    "no wait for earlier writers": _RACES | busy_with(request_snapshot=6) | {"aim": 0, "activity": 0.2},
    "a message beyond the checkpoint": busy_with(message=8) | {"plugin": "pgoutput"},
    "an export at another position": busy_with() | {"activity": 3},
    "the cursor is forgotten": busy_with() | {"chunk_rows": 1, "fault_rate": 0.025, "latency": 0.15},
    "keyless rows are read twice": {"tables": {"log": "insert only"}, "fault_rate": 0.04, "latency": 0.5},
    "a rewritten key goes unnoticed": busy_with(rewrite_key=2, request_snapshot=0)
    | {"slow_commits": 0, "activity": 0.25, "keys": 20},
    "a column is taken for its namesake": busy_with(replace_column=2, request_snapshot=0)
    | {"plugin": "pgoutput", "by_trigger": False, "activity": 0.25, "aim": 0, "slow_commits": 0, "keys": 6},
    "no fence after a resent commit": {"fault_rate": 0.02},
    "a forecast is not checked": _STRAY_OFFSETS,
    "a wrong manifest is followed by the right one": _STRAY_OFFSETS,
    "aborted records are not sent again": _STRAY_OFFSETS,
    "no fence after a resent abort": _STRAY_OFFSETS,
    "a dead letter leaves its table complete": _DEAD_LETTERS,
    "a dead letter's row moves unnoticed": _DEAD_LETTERS
    | busy_with(enlarge=2, move=12, request_snapshot=0)
    | {"errors": "dead_letter"},
    "a dead delete is mended by its key": _DEAD_LETTERS
    | {"tables": {"a": "keyed full"}, "plugin": "pgoutput"},
    "a table comes back with its old rows": _DEAD_LETTERS | {"errors": "isolate"},
    "an added output's snapshot goes to all": _ADDED_OUTPUT,
    "an added output is not filled": _ADDED_OUTPUT,
    "a change misses the chunk of an added output": _RACES | _ADDED_OUTPUT,
    "a new slot is accepted": busy_with() | {"faults": {"slot_lost": 1}, "fault_rate": 0.02},
}


def plant(monkeypatch: pytest.MonkeyPatch, bug: str) -> str:
    owner, name, faulty, checks = _BUGS[bug]
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments, **options: faulty(real, *arguments, **options))
    return checks


@pytest.mark.parametrize("bug", _BUGS)
def test_a_planted_bug_is_caught(monkeypatch: pytest.MonkeyPatch, bug: str) -> None:
    checks = plant(monkeypatch, bug)
    with pytest.raises(Violation, match=f"^({checks}): "):
        for seed in range(_MOST_SEEDS):
            World(seed, **_SETTINGS.get(bug, {})).run()


def test_the_command_prints_the_failing_seed(
    monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    plant(monkeypatch, "feedback before the commit")
    assert main(["--first", "41", "--seeds", "5"]) == 1
    assert "python -m tests.simulation --first 41 --seeds 1" in capsys.readouterr().err
