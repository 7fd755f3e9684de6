"""Reading the mirror: all tables as of one source commit."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from bridge.errors import BridgeError, ConfigError
from bridge.lsn import parse_lsn
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.next_columns import as_finished
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.mirror.stored import KEPT, decode_kept_cuts, decode_state, with_present_names
from bridge.spark.session import ConfigSource, as_config, explained
from bridge.tables.lookup import find_table
from bridge.tables.schema import TableName

_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Cut:
    """The tables as they were after every source transaction that committed below `end_lsn`."""

    id: int
    end_lsn: int
    # The position and time of the last change that the cut holds.
    commit_lsn: int
    commit_time: datetime
    # For `TIMESTAMP AS OF`.
    as_of: datetime
    # The tables that can be read, and those that a snapshot has yet to fill.
    tables: tuple[TableName, ...]
    incomplete: tuple[TableName, ...]
    _lake: Lake = field(repr=False, compare=False)
    _state: MirrorState = field(repr=False, compare=False)
    _complete_only: bool = field(repr=False, compare=False)

    def table(self, name: str | TableName) -> DataFrame:
        entry = self.entry(name)
        if entry.snapshot_id is None or (self._complete_only and not entry.complete):
            raise BridgeError(
                f"{entry.table} is incomplete in cut {self.id}.",
                "Name it in `tables`, or wait for its snapshot.",
            )
        with explained():
            rows = self._lake.read(entry.target, entry.snapshot_id)
            return as_finished(rows) if entry.filling else rows

    def history(self, name: str | TableName) -> DataFrame:
        """Every version of each row, up to this cut."""
        entry = self.entry(name)
        if entry.history is None:
            raise ConfigError(f"The mirror keeps no history of {entry.table}.", "Add it to mirror.history.")
        with explained():
            return self._lake.read(entry.history, entry.history_snapshot_id)

    def iceberg_name(self, name: str | TableName) -> str:
        """The table's name in Spark SQL, in the session that the cut was read with."""
        with explained():
            return self._lake.fresh_name(self.entry(name).target)

    def entry(self, name: str | TableName) -> TableEntry:
        return find_table(name, _live(self._state), f"cut {self.id}")


def get_cut(
    spark: SparkSession,
    config: ConfigSource,
    *,
    before: datetime | int | str | None = None,
    name: str | None = None,
    tables: Iterable[str | TableName] | None = None,
    complete: bool = True,
) -> Cut:
    """The latest cut in which `tables` (by default, all) are complete.

    `before` takes the latest that holds no change committed at or after that time or LSN.
    `name` takes a cut that `keep_cut` named. `complete=False` also takes one in mid-snapshot.
    """
    with explained():
        lake = Lake(spark, as_config(config))
        ledger = _ledger(lake)
        cuts = lake.read(lake.cuts)
        if name is not None:
            cuts = cuts.where(f.col("cut") == _kept_id(ledger, name))
        if before is not None:
            cuts = cuts.where(_committed_before(before))
        newest = state = _last(cuts)
        if newest and complete:
            live = _live(newest)
            wanted = [find_table(table, live, "the mirror") for table in tables or ()]
            if not all(entry.complete for entry in wanted or live.values()) or not live:
                held = [f.map_contains_key("snapshots", str(entry.table)) for entry in wanted]
                state = _last(cuts.where(f.array_min(f.array(*held)) if held else f.col("complete")))
        if state is None:
            raise _no_cut(newest, before)
        state = with_present_names(state, ledger.properties())
    live = _live(state)
    return Cut(
        id=state.cut,
        end_lsn=state.end_lsn,
        commit_lsn=state.commit_lsn,
        commit_time=_UNIX_EPOCH + timedelta(microseconds=state.commit_time),
        as_of=_UNIX_EPOCH + timedelta(milliseconds=state.as_of),
        tables=tuple(table for table, entry in live.items() if entry.complete),
        incomplete=tuple(table for table, entry in live.items() if not entry.complete),
        _lake=lake,
        _state=state,
        _complete_only=complete,
    )


def keep_cut(cut: Cut, name: str) -> None:
    """Spares the cut from expiry, and tags its tables so that SQL can say `VERSION AS OF 'name'`."""
    if (
        not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,99}", name)
        or name == "main"
        or name.startswith("walbridge_")
    ):
        raise ConfigError(
            f"{name!r} cannot name a cut.",
            "Use a letter, then letters, digits, - or _; and not `main` or `walbridge_…`.",
        )
    lake = cut._lake
    with explained():
        ledger = _ledger(lake)
        if ledger.properties().getOrDefault(KEPT + name, str(cut.id)) != str(cut.id):
            raise ConfigError(f"Another cut is named {name}.", "Release it, or choose another name.")
        ledger.updateProperties().set(KEPT + name, str(cut.id)).commit()
        for entry in _live(cut._state).values():
            for target, snapshot_id in entry.snapshots().items():
                table = lake.load(target)
                if not table.refs().containsKey(name):
                    table.manageSnapshots().createTag(name, snapshot_id).commit()


def release_cut(spark: SparkSession, config: ConfigSource, name: str) -> None:
    """Undoes `keep_cut`."""
    cut = get_cut(spark, config, name=name, complete=False)
    lake = cut._lake
    with explained():
        for entry in _live(cut._state).values():
            for target in entry.snapshots():
                table = lake.load(target)
                if table.refs().containsKey(name):
                    table.manageSnapshots().removeTag(name).commit()
        _ledger(lake).updateProperties().remove(KEPT + name).commit()


def _ledger(lake: Lake) -> Any:
    if (table := lake.find(lake.cuts)) is None:
        raise BridgeError(
            f"There is no mirror at {lake.iceberg_catalog}.{lake.namespace}.", "Run `walbridge mirror` first."
        )
    return table


def _kept_id(ledger: Any, name: str) -> int:
    kept = decode_kept_cuts(ledger.properties())
    if name not in kept:
        raise ConfigError(f"No cut is named {name}.", f"Named cuts: {', '.join(sorted(kept)) or 'none'}.")
    return kept[name]


def _committed_before(moment: datetime | int | str) -> Any:
    if isinstance(moment, datetime):
        if moment.tzinfo is None:
            raise ConfigError(f"The time {moment} has no time zone.", "Give one, such as tzinfo=UTC.")
        return f.unix_micros("commit_time") < (moment - _UNIX_EPOCH) // timedelta(microseconds=1)
    try:
        return f.col("commit_lsn") < (parse_lsn(moment) if isinstance(moment, str) else moment)
    except ValueError as error:
        raise ConfigError(f"{error}.", "Give a time as a datetime.") from None


def _last(cuts: DataFrame) -> MirrorState | None:
    rows = cuts.select("cut", "state").orderBy(f.desc("cut")).take(1)
    return decode_state(rows[0].state) if rows else None


def _live(state: MirrorState) -> dict[TableName, TableEntry]:
    return {entry.table: entry for entry in state.entries if entry.live}


def _no_cut(newest: MirrorState | None, before: object) -> BridgeError:
    if newest is None and before is not None:
        return BridgeError(
            f"The mirror has no cut from before {before}.", "Cuts expire after mirror.keep_cuts_hours."
        )
    waiting = [str(table) for table, entry in _live(newest or MirrorState()).items() if not entry.complete]
    return BridgeError(
        "The mirror has no complete cut"
        + (f": it waits for {', '.join(waiting[:10])}." if waiting else " yet."),
        "`walbridge status` shows the snapshots. Or ask for the tables that you need, with `tables`.",
    )
