"""The driver's side: chooses the tables, runs the one Spark job, and commits what it wrote."""

import copy
import functools
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import structlog

from bridge.errors import BridgeError, Fenced, LoginRefused, Unavailable
from bridge.spark.mirror.branches import MAIN, last_batch
from bridge.spark.mirror.definition import HISTORY, MIRROR, define
from bridge.spark.mirror.direct.commit import IcebergApi, OpenTable
from bridge.spark.mirror.direct.jobs import Declined, Delta, Expected, Job, Unsuited, WriterSchema, Written
from bridge.spark.mirror.epochs import SchemaEpoch, schema_epochs
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.next_columns import define_next
from bridge.spark.mirror.plan import TableWork
from bridge.spark.mirror.staging import ChangeSummary
from bridge.spark.mirror.state import TableEntry
from bridge.spark.mirror.stored import FILLING
from bridge.spark.session import explained
from bridge.spark.topics import Span, Topics
from bridge.spark.versions import SchemaVersion
from bridge.spark.workers import executors_have_walbridge
from bridge.tables.schema import TableName

log = structlog.get_logger()

# Python decodes a table's records on one core. With more of them, Spark SQL is quicker.
_MOST_RECORDS = 10_000
# A task costs about as much as this many records, and a table as much as the second number.
_RECORDS_OF_A_TASK, _RECORDS_OF_A_TABLE = 4_000, 500
# A catalog's time is mostly waiting.
_TABLES_AT_A_TIME = 8
_BATCHES_BEFORE_NEXT_TRY = 30


class Candidate(NamedTuple):
    work: TableWork
    keeps_history: bool
    # Its Iceberg tables may have to be created or altered.
    redefine: bool


class _Head(NamedTuple):
    """Where a commit goes, and the snapshot that it must follow."""

    table: OpenTable
    branch: str
    snapshot: Any


@dataclass(frozen=True)
class _Prepared:
    work: TableWork
    # What `work.entry` becomes once the job is committed, but for its snapshots.
    entry: TableEntry
    job: Job
    # One for each of the job's targets. The history comes first.
    heads: tuple[_Head, ...]


class DirectWriter:
    """Lasts for one run of the job, and keeps the Iceberg tables loaded meanwhile."""

    def __init__(self, ledger: Ledger, topics: Topics, version_of: Callable[[int], SchemaVersion]) -> None:
        self._ledger = ledger
        self._topics = topics
        self._version_of = version_of
        self._schema_of = functools.cache(lambda at: _writer_schema(version_of(at)))
        self._open: dict[str, OpenTable] = {}
        self._next_try: dict[TableName, int] = {}

    @functools.cached_property
    def _api(self) -> IcebergApi | None:
        spark = self._ledger.lake.spark
        if executors_have_walbridge(spark):
            return IcebergApi(spark)
        log.warning("batches will be slower: the executors lack this release of walbridge[spark]")
        return None

    def write(self, batch: int, candidates: Sequence[Candidate]) -> dict[TableName, ChangeSummary]:
        """The last change of each table that it wrote. The entries of the others are as they were."""
        ordinary = [one for one in candidates if self._is_ordinary(one, batch)]
        if not ordinary or self._api is None:
            return {}
        with ThreadPoolExecutor(_TABLES_AT_A_TIME) as pool:
            tried = pool.map(lambda one: self._unless_declined(batch, one.work, self._prepare, one), ordinary)
            ready = list(filter(None, tried))
            written = self._run_job([one for one in ready if one.job.partitions])
            self._ledger.check_writer()
            commit = functools.partial(self._commit, batch, written)
            found = pool.map(lambda one: self._unless_declined(batch, one.work, commit, one), ready)
            return {one.entry.table: last for one, last in zip(ready, found, strict=True) if last}

    def _is_ordinary(self, candidate: Candidate, batch: int) -> bool:
        work, entry = candidate.work, candidate.work.entry
        return not (
            entry.waiting
            or entry.loaded_lsn
            or work.skipped_schema_ids
            or work.takes_over
            or (entry.snapshot_id is not None and candidate.keeps_history != (entry.history is not None))
            or sum(written.records for written in work.ranges) > _MOST_RECORDS
            or batch < self._next_try.get(entry.table, 0)
        )

    def _unless_declined(self, batch: int, work: TableWork, step: Callable[[Any], Any], argument: Any) -> Any:
        """After an error too, because `TableBatch` will meet it again, and adds the table and the remedy."""
        entry = work.entry
        try:
            with explained():
                return step(argument)
        except (Fenced, LoginRefused, Unavailable):
            raise
        except (Declined, BridgeError) as error:
            reason = error.cause if isinstance(error, BridgeError) else str(error)
            is_news = isinstance(error, Unsuited) and entry.table not in self._next_try
            (log.info if is_news else log.debug)("left to Spark SQL", table=str(entry.table), because=reason)
            if isinstance(error, Unsuited):
                self._next_try[entry.table] = batch + _BATCHES_BEFORE_NEXT_TRY
            for name in entry.tables():
                self._open.pop(name, None)
            return None

    def _prepare(self, candidate: Candidate) -> _Prepared:
        work, entry = candidate.work, copy.deepcopy(candidate.work.entry)
        if entry.snapshot_id is None and candidate.keeps_history:
            entry.start_history()
            entry.history_snapshot_id = None
        schema_ids = {entry.schema_id}
        if candidate.redefine:
            epoch, *later = schema_epochs(work, self._version_of)
            if later or epoch.amendments.defaults or epoch.removals:
                raise Declined("its earlier rows change with its definition")
            self._define(entry, epoch)
            schema_ids = {version.id for version in epoch.versions}
        heads = [self._head(entry, entry.history, MAIN)] if entry.history else []
        fills = entry.filling or candidate.redefine or not work.ends_whole
        heads.append(self._head(entry, entry.target, FILLING if fills else MAIN))
        job = Job(
            partitions=_expected(work),
            schemas={at: self._schema_of(at) for at in schema_ids},
            key=tuple(field.number for field in self._version_of(entry.schema_id).key),
            inserts_are_new=work.inserts_are_new,
            end_lsn=work.end_lsn,
            targets=tuple(head.table.target(head.snapshot) for head in heads),
        )
        entry.filling = fills
        entry.offsets |= {number: expected.end for number, expected in job.partitions.items()}
        return _Prepared(work, entry, job, tuple(heads))

    def _define(self, entry: TableEntry, epoch: SchemaEpoch) -> None:
        lake = self._ledger.lake
        for name in filter(None, (entry.history, entry.target)):
            if (table := lake.find(name)) is not None:
                _snapshot_to_follow(table, entry, name)
        self._ledger.check_writer()
        if entry.history:
            define(lake, entry.history, epoch.definition(HISTORY), reset=False)
        define_next(lake, entry.target, epoch.definition(MIRROR), reset=False)

    def _head(self, entry: TableEntry, name: str, branch: str) -> _Head:
        if name in self._open:
            self._open[name].table.refresh()
        elif self._api and (table := self._ledger.lake.find(name)) is not None:
            self._open[name] = OpenTable(self._api, table, is_history=name != entry.target)
        else:
            raise Declined("it is gone")
        return _Head(self._open[name], branch, _snapshot_to_follow(self._open[name].table, entry, name))

    def _run_job(self, ready: Sequence[_Prepared]) -> dict[str, Written | Declined]:
        if not ready:
            return {}
        jobs = {one.entry.topic: one.job for one in ready}
        cores = self._ledger.lake.spark.sparkContext.defaultParallelism
        size = sum(
            _RECORDS_OF_A_TABLE + sum(x.records for x in job.partitions.values()) for job in jobs.values()
        )
        tasks = min(cores, len(jobs), math.ceil(size / _RECORDS_OF_A_TASK))
        try:
            with explained():
                records = self._topics.read_briefly({one.entry.topic: _spans(one) for one in ready})
                # Spark would start a task for each Kafka partition.
                records = records.select("topic", "partition", "offset", "value").coalesce(tasks)
                if tasks > 1:
                    records = records.repartition(tasks, "topic")
                grouped = records.sortWithinPartitions("topic").rdd
                return dict(grouped.mapPartitions(functools.partial(_on_executor, jobs)).collect())
        except BridgeError as error:
            return dict.fromkeys(jobs, Declined(error.cause))

    def _commit(
        self, batch: int, outcomes: Mapping[str, Written | Declined], one: _Prepared
    ) -> ChangeSummary:
        entry = one.entry
        written: Written | Declined = Written(tuple(Delta() for _ in one.heads))
        if one.job.partitions:
            written = outcomes.get(entry.topic, Declined("its records did not arrive"))
        if isinstance(written, Declined):
            raise written
        *history, entry.snapshot_id = (
            head.table.commit(delta, head.branch, head.snapshot and head.snapshot.snapshotId(), batch)
            for head, delta in zip(one.heads, written.deltas, strict=True)
        )
        if history:
            (entry.history_snapshot_id,) = history
        entry.batch = batch
        one.work.entry.become(entry)
        return ChangeSummary(commit_lsn=written.commit_lsn, commit_time=written.commit_time)


def _on_executor(jobs: Mapping[str, Job], records: Iterable[Any]) -> Iterator[tuple[str, Written | Declined]]:
    if find_spec("pyarrow") is None:
        return ((topic, Unsuited("the executors lack pyarrow")) for topic in jobs)
    from bridge.spark.mirror.direct.task import write_tables

    return write_tables(jobs, records)


def _snapshot_to_follow(table: Any, entry: TableEntry, name: str) -> Any:
    """Declines unless the table has the rows of the last cut. The catalog may have compacted them."""
    is_mirror = name == entry.target
    filled = table.snapshot(FILLING) if is_mirror else None
    snapshot = filled or table.currentSnapshot()
    expected = entry.snapshot_id if is_mirror else entry.history_snapshot_id
    is_at_cut = (snapshot and snapshot.snapshotId()) == expected or (
        expected is not None and last_batch(table, snapshot) == entry.batch
    )
    if not is_at_cut or (filled is not None) != (is_mirror and entry.filling):
        raise Declined("it is not at the last cut")
    return snapshot


def _writer_schema(version: SchemaVersion) -> WriterSchema:
    columns = tuple((field.name, field.number) for field in version.fields)
    return WriterSchema(json.dumps(version.schema), columns)


def _expected(work: TableWork) -> dict[int, Expected]:
    partitions: dict[int, Expected] = {}
    for written in work.ranges:
        so_far = partitions.get(written.partition, Expected(written.start, written.start, 0))
        if written.start < so_far.end:
            raise Declined("its offsets go back")
        partitions[written.partition] = Expected(so_far.start, written.end, so_far.records + written.records)
    return partitions


def _spans(one: _Prepared) -> dict[int, Span]:
    """They start where the last batch ended, so that a foreign record is always seen."""
    read = one.work.entry.offsets
    return {
        number: Span(min(read.get(number, expected.start), expected.start), expected.end)
        for number, expected in one.job.partitions.items()
    }
