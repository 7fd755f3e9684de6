"""Keeps a long-running mirror quick and small: compaction, then expiry of cuts and their snapshots."""

import time
from collections.abc import Callable
from typing import Any

from pyspark.sql import functions as f

from bridge.spark.mirror.cuts import KEPT
from bridge.spark.mirror.definition import Definition
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.state import State
from bridge.spark.session import jvm
from bridge.spark.versions import Version

_LAST_ROUND = "walbridge.upkeep-at"
# A tag. No name of a cut has a dot.
_LAST_COMPLETE = "walbridge.last-complete"
_COMPACTION = {"remove-dangling-deletes": "true", "delete-file-threshold": "20"}


def is_due(ledger: Ledger, minutes: float) -> bool:
    last = ledger.table.properties().get(_LAST_ROUND)
    if last is None:
        _note_round(ledger)
        return minutes == 0
    return time.time() - int(last) >= minutes * 60


def upkeep(ledger: Ledger, version_of: Callable[[int], Version], keep_hours: float) -> None:
    """Runs between batches."""
    lake = ledger.lake
    state = ledger.state.model_copy(deep=True)
    for entry in state.entries:
        # In the other cases the table need not have the columns of the entry's schema.
        if entry.snapshot_id is not None and not (entry.waiting or entry.loaded_lsn):
            ledger.check_writer()
            order = [column.name for column in Definition.of(version_of(entry.schema_id)).key]
            entry.snapshot_id = _compact(lake, entry.target, order)
            if entry.history:
                entry.history_snapshot_id = _compact(lake, entry.history, order)
    # The files from before compaction can go only when no cut names them.
    ledger.publish(state)
    oldest, last_complete = _expire_cuts(ledger, keep_hours)
    needed, spared = _snapshots(oldest), _snapshots(last_complete)
    for entry in oldest.entries:
        for target in entry.tables():
            if table := lake.find(target):
                # Tags spare the snapshots of named cuts, and of the last complete one.
                _move_tag(table, spared.get(target))
                first = table.snapshot(needed[target]) if target in needed else None
                _expire_before(table, first.timestampMillis() if first else oldest.as_of)
    _compact(lake, lake.cuts, ["cut"])
    _expire_before(lake.load(lake.cuts), _millis_ago(min(keep_hours, 0.25)))
    _note_round(ledger)


def _snapshots(state: State) -> dict[str, int]:
    return {table: snapshot for entry in state.entries for table, snapshot in entry.snapshots().items()}


def _move_tag(table: Any, snapshot_id: int | None) -> None:
    tag = table.refs().get(_LAST_COMPLETE)
    if tag is not None and tag.snapshotId() == snapshot_id:
        return
    if tag is not None:
        table.manageSnapshots().removeTag(_LAST_COMPLETE).commit()
    if snapshot_id is not None and table.snapshot(snapshot_id) is not None:
        table.manageSnapshots().createTag(_LAST_COMPLETE, snapshot_id).commit()


def _note_round(ledger: Ledger) -> None:
    ledger.table.refresh()
    ledger.table.updateProperties().set(_LAST_ROUND, str(int(time.time()))).commit()


def _millis_ago(hours: float) -> int:
    return int((time.time() - hours * 3600) * 1000)


def _compact(lake: Lake, target: str, order: list[str]) -> int:
    """Sorted by key, because a merge prunes by the bounds of files. Returns the current snapshot."""
    table = lake.load(target)
    iceberg = jvm(lake.spark).org.apache.iceberg
    actions = iceberg.spark.actions.SparkActions.get(lake.spark._jsparkSession)
    rewrite = actions.rewriteDataFiles(table).options(_COMPACTION)
    sortable = [name for name in order if table.schema().findType(name).isPrimitiveType()]
    if sortable:
        builder = iceberg.SortOrder.builderFor(table.schema())
        for name in sortable:
            builder = builder.asc(name)
        rewrite = rewrite.sort(builder.build())
    rewrite.execute()
    table.refresh()
    return int(table.currentSnapshot().snapshotId())


def _expire_cuts(ledger: Ledger, keep_hours: float) -> tuple[State, State]:
    """Returns the last cut before the horizon, and the last complete one if that is older. Both stay."""
    lake = ledger.lake
    cuts = lake.read(lake.cuts).select("cut", "as_of", "complete", "state")
    old = cuts.where(f.unix_millis("as_of") <= _millis_ago(keep_hours)).orderBy(f.desc("cut")).take(1)
    if not old:
        return State(), State()
    whole = cuts.where("complete").orderBy(f.desc("cut")).take(1)
    last_complete = State.load(whole[0].state) if whole and whole[0].cut < old[0].cut else State()
    ledger.table.refresh()
    kept = [int(cut) for key, cut in ledger.table.properties().items() if key.startswith(KEPT)]
    spared = ", ".join(map(str, [last_complete.cut, *kept]))
    lake.spark.sql(f"DELETE FROM {lake.name(lake.cuts)} WHERE cut < {old[0].cut} AND cut NOT IN ({spared})")
    return State.load(old[0].state), last_complete


def _expire_before(table: Any, millis: int) -> None:
    table.expireSnapshots().expireOlderThan(millis).cleanExpiredMetadata(True).commit()
