"""Takes a cut, then a snapshot of the source, and compares the tables at the snapshot's position."""

import functools
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field

import structlog
from pyspark.sql import SparkSession

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka.registry import Registry
from bridge.snapshots.consistent import ConsistentSnapshot, OpenSnapshot
from bridge.spark.job_session import job_session
from bridge.spark.mirror.cuts import get_cut
from bridge.spark.source.checks import OutOfStep, check_origin
from bridge.spark.source.jdbc import Jdbc, explained_with_jdbc, jdbc_access
from bridge.spark.source.rows import read_source
from bridge.spark.sql import cast
from bridge.spark.topics import Topics
from bridge.spark.verify.digests import compare, digest
from bridge.spark.verify.forward import MirrorAhead
from bridge.spark.verify.report import Outcome
from bridge.spark.verify.summary import report_verify
from bridge.spark.versions import SchemaVersion
from bridge.tables.lookup import choose
from bridge.tables.schema import TableName

log = structlog.get_logger()

_ATTEMPTS = 3
_TABLES_AT_A_TIME = 4


def verify_mirror(
    spark: SparkSession,
    config: Config,
    open_snapshot: OpenSnapshot,
    patterns: Sequence[str] = (),
    *,
    limit: int = 20,
    wait_seconds: float = 300,
) -> list[Outcome]:
    """An outcome for each table that `patterns` name, or for all. `limit` is the keys listed for a table."""
    outcomes: dict[TableName, Outcome] = {}
    again: set[TableName] = set()
    with explained_with_jdbc(), closing(Registry(config.registry)) as registry:
        own = job_session(spark)
        version_of = functools.cache(lambda at: SchemaVersion.parse(own, at, registry.schema(at)))
        for _ in range(_ATTEMPTS):
            if again:
                log.info("comparing again, because these tables were changing", tables=sorted(again)[:10])
            # In this order, so that the cut cannot be ahead of the snapshot.
            cut = get_cut(own, config, complete=False)
            with (
                open_snapshot() as source,
                jdbc_access(source.access, config) as jdbc,
                Topics(own, config) as topics,
            ):
                check_origin(cut._state, source)
                source.wait_for_bridge(wait_seconds)
                # Without an event trigger, the bridge learns of DDL only when it next looks.
                noticed_at = time.monotonic() + min(config.postgres.catalog_poll_seconds + 1, wait_seconds)
                forward = MirrorAhead(cut, topics, version_of, source.lsn)
                known = set(filter(cut._lake.layouts.mirrors, {*source.tables, *forward.tables}))
                tables = sorted(again & known) if again else choose(patterns or ["*.*"], known)
                attempt = _Attempt(own, source, jdbc, forward, limit)
                found = attempt.verify_all(tables)
                outcomes = {x: outcomes[x] for x in outcomes.keys() - again} | {x.table: x for x in found}
                again = attempt.out_of_step
                differing = {outcome.table for outcome in found if outcome.counts}
                if not (again or differing):
                    break
                time.sleep(max(noticed_at - time.monotonic(), 0))
                # Compare again if the bridge has since reported the table: an unseen rewrite looks like drift.
                if not (again := again | (differing & forward.announced_since())):
                    break
        result = [outcomes[table] for table in sorted(outcomes)]
        with Topics(own, config) as topics:
            report_verify(topics, config, result)
    return result


@dataclass(frozen=True)
class _Attempt:
    """One comparison of tables under one snapshot of the source."""

    spark: SparkSession
    source: ConsistentSnapshot
    jdbc: Jdbc
    forward: MirrorAhead
    limit: int
    # Collects the tables that another attempt may be able to compare.
    out_of_step: set[TableName] = field(default_factory=set)

    def verify_all(self, tables: list[TableName]) -> list[Outcome]:
        with ThreadPoolExecutor(_TABLES_AT_A_TIME) as pool:
            return list(pool.map(self._verify, tables))

    def _verify(self, name: TableName) -> Outcome:
        try:
            return self._unless_changed(name)
        except BridgeError as error:
            if isinstance(error, OutOfStep):
                self.out_of_step.add(name)
            return Outcome(name, self.source.lsn, obstacle=str(error))

    def _unless_changed(self, name: TableName) -> Outcome:
        if name not in self.source.tables:
            raise OutOfStep(
                "The bridge publishes it, and the source has no such table among postgres.tables.",
                "Give this command the bridge's own [postgres] settings.",
            )
        changed = OutOfStep("It was altered or truncated while it was read.", "Try again.")
        try:
            with explained_with_jdbc():
                outcome = self._compare(name)
        except BridgeError:
            if self.source.has_changed(name):
                raise changed from None
            raise
        if self.source.has_changed(name):
            raise changed
        return outcome

    def _compare(self, name: TableName) -> Outcome:
        table = self.source.table(name)
        with self.forward.table(name) as mirrored:
            definition = mirrored.definition
            rows = read_source(self.spark, self.jdbc, table, mirrored.version).selectExpr(
                *(f"{cast(column.slot, column.type)} AS {column.slot}" for column in definition.columns),
                "_overflow",
                "CAST(NULL AS array<int>) AS _missing",
            )
            source = digest(rows, definition)
            return compare(name, self.source.lsn, source, mirrored.digests, definition, self.limit)
