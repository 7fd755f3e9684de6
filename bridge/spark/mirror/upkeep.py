"""Keeps a long-running mirror quick and small: compaction, then expiry of cuts and their snapshots."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from pyspark.sql import functions as f

from bridge.config.mirror import Mirror
from bridge.errors import BridgeError, Fenced
from bridge.spark.mirror.branches import latest, remove_drafts
from bridge.spark.mirror.definition import TableDefinition
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.mirror.stored import (
    LAST_COMPLETE,
    LAST_UPKEEP,
    decode_kept_cuts,
    decode_state,
    with_present_names,
)
from bridge.spark.session import explained, jvm
from bridge.spark.versions import SchemaVersion

log = structlog.get_logger()

_COMPACTION = {"remove-dangling-deletes": "true", "delete-file-threshold": "20"}
# A table with no more data files is not worth a Spark job. The direct writer keeps most tables so.
_FEW_FILES = 8


class Upkeep:
    """Compacts between two batches. Snapshots expire beside the next ones, because with many tables that is slow."""

    def __init__(self, ledger: Ledger, version_of: Callable[[int], SchemaVersion], settings: Mirror) -> None:
        self._ledger = ledger
        self._version_of = version_of
        self._settings = settings
        self._expiry: threading.Thread | None = None
        self._abandoned = threading.Event()

    def is_due(self) -> bool:
        if self._expiry and self._expiry.is_alive():
            return False
        last = self._ledger.table.properties().get(LAST_UPKEEP)
        if last is None:
            _record_upkeep(self._ledger)
            return self._settings.upkeep_minutes == 0
        return time.time() - int(last) >= self._settings.upkeep_minutes * 60

    def run(self) -> None:
        ledger, lake, keep_hours = self._ledger, self._ledger.lake, self._settings.keep_cuts_hours
        state = ledger.state.copy()
        # On this thread, because Iceberg looks for the thread's active Spark session.
        for entry in state.entries:
            # Skip a table that waits or was just loaded: its columns may differ from those of `schema_id`.
            if entry.snapshot_id is not None and not (entry.waiting or entry.loaded_lsn):
                self._compact(entry)
        # Publish the compacted snapshots as a cut, so that the files they replace can expire.
        ledger.publish(state)
        with _only_warning(lake.cuts):
            cuts = [
                with_present_names(x, ledger.table.properties()) for x in _expire_cuts(ledger, keep_hours)
            ]
            self._expiry = threading.Thread(target=self._expire, args=cuts, name="expiry")
            self._expiry.start()
            _compact(lake, lake.cuts, ["cut"])
            _expire_before(lake.load(lake.cuts), _millis_ago(min(keep_hours, 0.25)))
        _record_upkeep(ledger)

    def finish(self, *, early: bool = False) -> None:
        """Waits for the expiry, or if `early` only for the table that it is at."""
        if early:
            self._abandoned.set()
        if self._expiry:
            self._expiry.join()

    def _compact(self, entry: TableEntry) -> None:
        lake = self._ledger.lake
        with _only_warning(entry.target):
            self._ledger.check_writer()
            order = [column.name for column in TableDefinition.of(self._version_of(entry.schema_id)).key]
            # A log is read by time, and nothing is merged into it.
            own = ["_commit_lsn", "_total_order"] if entry.mode == "log" else order
            entry.snapshot_id = _compact(lake, entry.target, own, filling=entry.filling)
            if entry.history:
                entry.history_snapshot_id = _compact(lake, entry.history, order)

    def _expire(self, oldest: MirrorState, last_complete: MirrorState) -> None:
        needed, spared = _snapshots(oldest), _snapshots(last_complete)
        for target in (target for entry in oldest.entries for target in entry.tables()):
            with _only_warning(target):
                if not self._abandoned.is_set() and (table := self._ledger.lake.find(target)):
                    # Tags spare the snapshots of named cuts, and of the last complete one.
                    _move_tag(table, spared.get(target))
                    first = table.snapshot(needed[target]) if target in needed else None
                    _expire_before(table, first.timestampMillis() if first else oldest.as_of)


@contextmanager
def _only_warning(table: str) -> Iterator[None]:
    """Upkeep changes no row, so the mirror can go on without it."""
    try:
        with explained():
            yield
    except Fenced:
        raise
    except BridgeError as error:
        log.warning("upkeep failed, and is left for the next round", table=table, cause=error.cause)


def _snapshots(state: MirrorState) -> dict[str, int]:
    return {table: snapshot for entry in state.entries for table, snapshot in entry.snapshots().items()}


def _move_tag(table: Any, snapshot_id: int | None) -> None:
    tag = table.refs().get(LAST_COMPLETE)
    if tag is not None and tag.snapshotId() == snapshot_id:
        return
    if tag is not None:
        table.manageSnapshots().removeTag(LAST_COMPLETE).commit()
    if snapshot_id is not None and table.snapshot(snapshot_id) is not None:
        table.manageSnapshots().createTag(LAST_COMPLETE, snapshot_id).commit()


def _record_upkeep(ledger: Ledger) -> None:
    ledger.table.refresh()
    ledger.table.updateProperties().set(LAST_UPKEEP, str(int(time.time()))).commit()


def _millis_ago(hours: float) -> int:
    return int((time.time() - hours * 3600) * 1000)


def _compact(lake: Lake, target: str, order: list[str], *, filling: bool = False) -> int:
    """Sorted by key, because a merge prunes by the bounds of files. Returns the current snapshot."""
    table = lake.load(target)
    branch, snapshot = latest(table, filling=filling)
    remove_drafts(table)
    forbids_deletes = table.properties().get("write.merge.mode") == "copy-on-write"
    if _is_tidy(snapshot.summary(), forbids_deletes):
        return int(snapshot.snapshotId())
    iceberg = jvm(lake.spark).org.apache.iceberg
    actions = iceberg.spark.actions.SparkActions.get(lake.spark._jsparkSession)
    rewrite = actions.rewriteDataFiles(table).options(_COMPACTION)
    if filling:
        # Iceberg looks for dangling deletes on main only.
        rewrite = rewrite.toBranch(branch).option("remove-dangling-deletes", "false")
    if forbids_deletes:
        # Deletes are left from before the mode was chosen.
        rewrite = rewrite.option("delete-file-threshold", "1")
    sortable = [name for name in order if table.schema().findType(name).isPrimitiveType()]
    if table.sortOrder().isSorted():
        rewrite = rewrite.sort()
    elif sortable:
        builder = iceberg.SortOrder.builderFor(table.schema())
        for name in sortable:
            builder = builder.asc(name)
        rewrite = rewrite.sort(builder.build())
    rewrite.execute()
    table.refresh()
    return int(table.snapshot(branch).snapshotId())


def _is_tidy(summary: Any, forbids_deletes: bool) -> bool:
    totals = [
        summary.get(f"total-{x}") for x in ("data-files", "delete-files", "records", "position-deletes")
    ]
    if None in totals:
        return False
    files, delete_files, rows, deleted = map(int, totals)
    # Iceberg rewrites a file once three tenths of its rows are deleted.
    return files <= _FEW_FILES and delete_files <= (0 if forbids_deletes else files) and deleted <= 0.3 * rows


def _expire_cuts(ledger: Ledger, keep_hours: float) -> tuple[MirrorState, MirrorState]:
    """Returns the last cut before the horizon, and the last complete one if that is older. Both stay."""
    lake = ledger.lake
    cuts = lake.read(lake.cuts).select("cut", "as_of", "complete", "state")
    old = cuts.where(f.unix_millis("as_of") <= _millis_ago(keep_hours)).orderBy(f.desc("cut")).take(1)
    if not old:
        return MirrorState(), MirrorState()
    whole = cuts.where("complete").orderBy(f.desc("cut")).take(1)
    last_complete = decode_state(whole[0].state) if whole and whole[0].cut < old[0].cut else MirrorState()
    ledger.table.refresh()
    kept = decode_kept_cuts(ledger.table.properties()).values()
    spared = ", ".join(map(str, [last_complete.cut, *kept]))
    lake.spark.sql(f"DELETE FROM {lake.name(lake.cuts)} WHERE cut < {old[0].cut} AND cut NOT IN ({spared})")
    return decode_state(old[0].state), last_complete


def _expire_before(table: Any, millis: int) -> None:
    # Iceberg refuses where the catalog collects garbage itself, as Nessie does.
    if (table.properties().get("gc.enabled") or "true").lower() == "true":
        table.expireSnapshots().expireOlderThan(millis).cleanExpiredMetadata(True).commit()
