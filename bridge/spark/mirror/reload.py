"""The two ways to fill a table afresh: wait for a new snapshot from the bridge, or load it directly."""

import time
from collections.abc import Callable, Iterable
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.errors import BridgeError
from bridge.lsn import format_lsn
from bridge.spark.mirror import branches, next_columns
from bridge.spark.mirror.definition import MIRROR, TableDefinition
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.layout import arrange
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.mode_table import ModeTable, drop_other_modes_columns
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.mirror.stored import FILLING
from bridge.spark.topics import Announcement, Topics
from bridge.spark.versions import SchemaVersion
from bridge.tables.lookup import choose
from bridge.tables.schema import TableName


def reload_tables(ledger: Ledger, topics: Topics, patterns: Iterable[str | TableName]) -> list[TableName]:
    """Skips what Kafka now holds for the tables. Each resumes at its next truncate record.

    If all tables are chosen, the mirror also skips to the end of the commits topic.
    """
    end = topics.own_extent(topics.commits).end
    announced = topics.latest_announcements()
    state = ledger.state.copy()
    mirrored = {table: found for table, found in announced.items() if ledger.lake.layouts.mirrors(table)}
    chosen = set(choose(patterns, mirrored))
    reloads_all = all(table in chosen for table, found in mirrored.items() if found.change != "dropped")
    for table in sorted(announced if reloads_all else chosen):
        entry = _entry(state, ledger, announced[table])
        entry.give_up(below=end)
        entry.excluded = table not in mirrored
        if reloads_all:
            present = announced[table]
            entry.topic, entry.schema_id = present.topic, present.schema_id
            entry.dropped = present.change == "dropped"
    if reloads_all:
        for table in state.tables.keys() - announced.keys():
            state.tables[table].dropped, state.tables[table].skip_below = True, 0
        # Skip a batch id: a table may already have committed the batch that was begun.
        state.next_offset, state.sequence, state.batch = end, None, state.batch + 1
    ledger.publish(state, settled=False)
    return sorted(table for table in chosen if announced[table].change != "dropped")


def load_table(
    ledger: Ledger,
    table: TableName,
    version: SchemaVersion,
    rows: DataFrame,
    lsn: int,
    check: Callable[[], None],
) -> int:
    """Replaces the mirror of a table by its rows as of `lsn`. The job applies what commits from there on.

    Call `reload_tables` first, and only then take the snapshot, with the ledger held throughout.
    `rows` has the slots of `TableDefinition.of(version).columns` (`c<number>`), and `_overflow`.
    `check` runs once they are written, and raises to leave the table unfilled. Returns their number.
    """
    state = ledger.state.copy()
    entry = state.tables[table]
    if not entry.waiting or lsn < state.end_lsn:
        raise BridgeError(f"The mirror of {table} cannot be loaded as of {format_lsn(lsn)}: it is past that.")
    lake = ledger.lake
    now = time.time_ns() // 1000
    metadata = {
        "_commit_lsn": f.lit(lsn - 1),
        "_commit_time": f.timestamp_micros(f.lit(now)),
        # Tells equal rows apart in a table without a key.
        "_total_order": f.monotonically_increasing_id(),
        "_missing": f.lit(None),
    }
    ledger.check_writer()
    rows = rows.withColumns(metadata)
    stored = lake.find(entry.target)
    # Stamp it with the previous batch id. With the next one, the job would skip that batch for this table.
    if (entry.mode, lake.layouts.of(table).mode) == ("current", "current"):
        draft = _overwritten(lake, stored, entry, version, rows)
        check()
        draft.become(FILLING, state.batch)
    else:
        base = branches.latest(stored, filling=entry.filling)[1] if stored else None
        keeping = ModeTable(lake, entry, base, state.batch)
        draft = keeping.load(version, rows, lsn - 1, now)
        check()
        keeping.fill_with(draft)
    stored = lake.load(entry.target)
    identifiers = next_columns.identifier_fields(version, entry.mode)
    entry.snapshot_id = branches.publish(stored, state.batch, lambda at: next_columns.finish(at, identifiers))
    entry.batch, entry.filling, entry.defined, entry.set_aside = state.batch, False, "", ""
    entry.waiting, entry.loaded_lsn, entry.loaded_time = False, lsn, now
    ledger.publish(state, settled=False)
    if entry.mode != "current":
        return lake.read(entry.target).where(f"_commit_lsn = {lsn - 1} AND _total_order >= 0").count()
    stored.refresh()
    return int(stored.currentSnapshot().summary().get("total-records"))


def _overwritten(
    lake: Lake, stored: Any, entry: TableEntry, version: SchemaVersion, rows: DataFrame
) -> branches.Draft:
    if stored:
        drop_other_modes_columns(stored, MIRROR)
    stored, definition = next_columns.define_next(lake, entry.target, TableDefinition.of(version), reset=True)
    arrange(lake, stored, entry.table, definition)
    draft = branches.Draft(entry.target, stored, stored.currentSnapshot())
    definition.to_names(rows).writeTo(lake.name(draft.name)).overwrite(f.lit(True))
    return draft


def _entry(state: MirrorState, ledger: Ledger, present: Announcement) -> TableEntry:
    known = state.tables.get(present.table)
    return known or state.add(ledger.lake.namespace, present.table, present.topic, present.schema_id)
