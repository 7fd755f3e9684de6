"""Writes one batch to all its tables, sets aside those that cannot go on, and publishes those that are complete."""

import copy
import functools
import hashlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

import structlog

from bridge.config import Config
from bridge.config.patterns import PatternSet
from bridge.errors import BridgeError, ConfigError, Fenced, LoginRefused, SetupError, Unavailable
from bridge.kafka.registry import Registry
from bridge.spark.mirror import branches, next_columns, renames
from bridge.spark.mirror.direct.writer import Candidate, DirectWriter
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.plan import TableWork, set_aside_remedy
from bridge.spark.mirror.staging import ChangeSummary
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.mirror.table import TableBatch
from bridge.spark.session import explained
from bridge.spark.topics import Topics
from bridge.spark.versions import SchemaVersion

log = structlog.get_logger()

_TABLES_AT_A_TIME = 4
_ATTEMPTS = 3
_Result = TypeVar("_Result")


class BatchWriter:
    """Lasts for one run of the job. Each step gives the same result when a crash makes it run again."""

    def __init__(self, config: Config, ledger: Ledger, topics: Topics, registry: Registry) -> None:
        self._ledger = ledger
        self._topics = topics
        self._isolates = config.errors.table == "isolate"
        self._layouts = ledger.lake.layouts
        self._history = PatternSet(config.mirror.history, 2)
        self._insert_only = PatternSet(config.postgres.insert_only, 2)
        self._settings = config.mirror.model_dump_json(include={"layout", "write_mode", "format_version"})
        self._follows_renames = config.mirror.follow_renames
        spark = ledger.lake.spark
        self.version_of = functools.cache(lambda at: SchemaVersion.parse(spark, at, registry.schema(at)))
        self._direct = DirectWriter(ledger, topics, self.version_of)

    def has_work(self, work: TableWork) -> bool:
        return self._has_changes(work) or work.publishes or (work.drops and self._follows_renames)

    def write(self, state: MirrorState, works: Sequence[TableWork]) -> list[ChangeSummary]:
        """Updates the entries of `works`, which are those of `state`."""
        for work in works:
            # Where deletes are not captured, a key can be inserted twice.
            work.inserts_are_new &= not self._insert_only.matches(*work.entry.table)
            # And it may be there as a deleted row.
            work.inserts_are_new &= self._layouts.of(work.entry.table).mode == "current"
        if self._follows_renames:
            works = self._follow_renames(state, works)
        changed = [work for work in works if self._has_changes(work)]
        written = self._direct.write(state.batch, list(filter(None, map(self._candidate, changed))))
        rest = [work for work in changed if work.entry.table not in written]
        found = _each(lambda work: self._isolated(self._write_by_sql, state, work), rest)
        for work in changed:
            if not work.entry.waiting:
                work.entry.defined, work.entry.set_aside = self._definition(work.entry), ""
                work.entry.layout = self._layouts.digest(work.entry.table)
        _each(lambda work: self._isolated(self._publish, state, work), [x for x in works if x.publishes])
        return [*written.values(), *filter(None, found)]

    def _follow_renames(self, state: MirrorState, works: Sequence[TableWork]) -> list[TableWork]:
        """Returns the works that are left."""
        left = list(works)
        for rename in renames.renames_in(list(filter(self._is_current, works)), self.version_of):
            old = rename.old
            if old.entry.history and self._has_changes(old) and not rename.has_begun(self._ledger.lake):
                # The history ends with the old name's last changes. The mirror gets them from the snapshot.
                last = replace(old, entry=copy.deepcopy(old.entry), hands_over=True)
                self._isolated(self._write_by_sql, state, last)
            if renames.follow(self._ledger, state, rename):
                left.remove(old)
        return left

    def _candidate(self, work: TableWork) -> Candidate | None:
        """None if the table has another mode, or may have to be given its layout, which is Spark SQL's work."""
        entry, layout = work.entry, self._layouts.digest(work.entry.table)
        redefine = bool(work.events) or entry.defined != self._definition(entry)
        if not self._is_current(work) or entry.layout != layout or (layout and redefine):
            return None
        return Candidate(work, self._keeps_history(entry), redefine)

    def _is_current(self, work: TableWork) -> bool:
        return work.entry.mode == self._layouts.of(work.entry.table).mode == "current"

    def _has_changes(self, work: TableWork) -> bool:
        entry = work.entry
        settled = not (entry.waiting or entry.dropped or entry.loaded_lsn)
        history_switched = settled and self._keeps_history(entry) != (entry.history is not None)
        layout = self._layouts.of(entry.table).mode, self._layouts.digest(entry.table)
        layout_changed = settled and layout != (entry.mode, entry.layout)
        return bool(work.ranges or work.events or history_switched or layout_changed)

    def _keeps_history(self, entry: TableEntry) -> bool:
        return self._history.matches(*entry.table)

    def _definition(self, entry: TableEntry) -> str:
        """Differs whenever the Iceberg table may need altering, so that other batches need not look."""
        return hashlib.sha256(f"{entry.schema_id} {self._settings}".encode()).hexdigest()[:12]

    def _write_by_sql(self, work: TableWork, batch: int) -> ChangeSummary:
        keeps_history = self._keeps_history(work.entry)
        return TableBatch(self._ledger, self._topics, work, batch, keeps_history, self.version_of).apply()

    def _publish(self, work: TableWork, batch: int) -> None:
        entry = work.entry
        identifiers = next_columns.identifier_fields(self.version_of(entry.schema_id), entry.mode)
        self._ledger.check_writer()
        entry.snapshot_id = branches.publish(
            self._ledger.lake.load(entry.target),
            batch,
            lambda transaction: next_columns.finish(transaction, identifiers),
        )
        entry.filling, entry.batch = False, batch

    def _isolated(
        self, step: Callable[[TableWork, int], _Result], state: MirrorState, work: TableWork
    ) -> _Result | None:
        """Runs a step for one table. A failure of Spark or Iceberg may be a conflict, so it is tried again."""
        entry = work.entry
        before = copy.deepcopy(entry)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                with explained():
                    return step(work, state.batch)
            except (ConfigError, Fenced, LoginRefused, Unavailable):
                raise
            except BridgeError as error:
                entry.become(before)
                # A catalog may refuse a commit as malformed when an earlier one has landed late.
                if type(error) in (BridgeError, SetupError) and attempt < _ATTEMPTS:
                    continue
                if not self._isolates:
                    raise
                # Raises if the trouble is the whole catalog's.
                self._ledger.check_writer()
                entry.give_up(below=state.next_offset)
                entry.set_aside = error.cause
                log.error(
                    "table set aside",
                    table=str(entry.table),
                    cause=error.cause,
                    remedy=set_aside_remedy(entry.table),
                )
                break
        return None


def _each(step: Callable[[TableWork], _Result], works: Iterable[TableWork]) -> list[_Result]:
    with ThreadPoolExecutor(_TABLES_AT_A_TIME) as pool:
        return list(pool.map(step, works))
