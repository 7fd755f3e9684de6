"""The mirror job: Structured Streaming over the commits topic, a batch of whole transactions at a time."""

import json
import threading
import time
from collections.abc import Sequence
from contextlib import closing

import structlog
from pyspark.sql import DataFrame, SparkSession
from tenacity import RetryCallState, Retrying, retry_if_exception, wait_exponential

from bridge.config import Config
from bridge.credentials.rotation import RotationGrace
from bridge.errors import BridgeError, Unavailable
from bridge.kafka.registry import Registry
from bridge.lsn import format_lsn
from bridge.monitoring.mirror_site import serving_mirror
from bridge.monitoring.mirror_stats import MirrorStats
from bridge.spark.mirror.batch import BatchWriter
from bridge.spark.mirror.ledger import Ledger, open_ledger
from bridge.spark.mirror.plan import batches, lost_manifests, plan, update_completeness
from bridge.spark.mirror.progress import Progress
from bridge.spark.mirror.state import MirrorState
from bridge.spark.mirror.upkeep import Upkeep
from bridge.spark.session import ConfigSource, as_config, explained
from bridge.spark.topics import Manifest, Topics, manifests_in

log = structlog.get_logger()

# The driver holds this many manifests at most.
_MANIFESTS_AT_A_TIME = 5_000
# With nothing to write, the position is still saved now and then, ahead of Kafka's compaction.
_IDLE_SECONDS = 300


def run_mirror(
    spark: SparkSession,
    config: ConfigSource,
    *,
    until_caught_up: bool = False,
    stop: threading.Event | None = None,
) -> None:
    """Keeps the Iceberg tables equal to the source, until `stop` is set.

    With `until_caught_up` it returns once it has what Kafka held at the start. Otherwise it also
    waits out an outage of Kafka or the registry.
    """
    loaded = as_config(config)
    stop = stop or threading.Event()
    grace, has_logged_in = RotationGrace(loaded), False

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, Unavailable) or (has_logged_in and grace.covers(error))

    retrying = Retrying(
        retry=retry_if_exception(lambda error: not until_caught_up and may_pass(error)),
        wait=wait_exponential(max=30),
        sleep=stop.wait,  # type: ignore[arg-type]
        before_sleep=_log_retry,
    )
    stats = MirrorStats()
    with (
        serving_mirror(loaded, stats),
        open_ledger(spark, loaded) as ledger,
        closing(Registry(loaded.registry)) as registry,
    ):
        progress = Progress(loaded, ledger, stats)
        for attempt in retrying:
            if stop.is_set():
                return
            with attempt, progress.attempt(), explained(), Topics(ledger.lake.spark, loaded) as topics:
                topics.own_extent(topics.commits)
                has_logged_in = True
                with progress.reporting(topics):
                    _Job(loaded, ledger, topics, registry, progress, stop).run(until_caught_up)


def _log_retry(attempt: RetryCallState) -> None:
    error = attempt.outcome and attempt.outcome.exception()
    if isinstance(error, BridgeError):
        log.warning("waiting", cause=error.cause, remedy=error.remedy)


class _Job:
    """One run of the streaming query: turns manifests into batches, applies them and publishes cuts."""

    def __init__(
        self,
        config: Config,
        ledger: Ledger,
        topics: Topics,
        registry: Registry,
        progress: Progress,
        stop: threading.Event,
    ) -> None:
        self.settings = config.mirror
        self.ledger = ledger
        self.topics = topics
        self.progress = progress
        self.stop = stop
        self.spark = ledger.lake.spark
        self.writer = BatchWriter(config, ledger, topics, registry)
        self.upkeep = Upkeep(ledger, self.writer.version_of, config.mirror)
        # May be ahead of the ledger's state, because manifests that change nothing get no cut.
        self.state = ledger.state
        self.saved_at = time.monotonic()
        self.has_applied = False
        self.failure: Exception | None = None
        self.busy = threading.Lock()

    def run(self, until_caught_up: bool) -> None:
        held = self.topics.own_extent(self.topics.commits)
        start = self.state.next_offset
        # The offset after the last manifest read is its commit marker, so losing that one offset is no gap.
        if start > held.end or start + 1 < held.start == held.end:
            raise lost_manifests(
                f"The mirror is at offset {start} of {self.topics.commits}, partition 0, "
                f"which now runs from {held.start} to {held.end}."
            )
        log.info("following", topic=self.topics.commits, offset=start, end=held.end)
        if (end := self.ledger.pending_end()) is not None:
            self._repeat(end)
        try:
            self._stream(until_caught_up)
            if self.state is not self.ledger.state:
                self._publish(self.state)
            if not self.stop.is_set():
                self.upkeep.finish()
                self._upkeep_if_due()
                self.upkeep.finish()
        finally:
            self.upkeep.finish(early=True)

    def _repeat(self, end: int) -> None:
        """Redoes the batch that a crash interrupted. Some tables may have it, so it must end where it did."""
        manifests = self.topics.manifests(self.state.next_offset, end)
        if not manifests or manifests[-1].offset != end - 1:
            raise lost_manifests(f"{self.topics.commits}, partition 0, offset {end - 1} is gone.")
        self._apply(manifests, begun=True)

    def _stream(self, until_caught_up: bool) -> None:
        """The ledger says where to start, so Spark's checkpoint is a temporary one."""
        commits = self.topics.commits
        source = self.spark.readStream.format("kafka").load(
            **self.topics.options,
            assign=json.dumps({commits: [0]}),
            startingOffsets=json.dumps({commits: {0: self.state.next_offset}}),
            maxOffsetsPerTrigger=str(_MANIFESTS_AT_A_TIME),
            # The manifests' sequence numbers detect loss, also by compaction, which Spark would miss.
            failOnDataLoss="false",
        )
        writer = source.writeStream.foreachBatch(self._on_records)
        if until_caught_up:
            query = writer.trigger(availableNow=True).start()
        else:
            pause = int(self.settings.interval_seconds * 1000)
            query = writer.trigger(processingTime=f"{pause} milliseconds").start()
        try:
            while not query.awaitTermination(1) and self.failure is None and not self.stop.is_set():
                pass
        finally:
            self.failure = self.failure or _Stopped()
            # The batch under way ends first. Any later one returns at once.
            with self.busy:
                pass
            query.stop()
        if not isinstance(self.failure, _Stopped):
            raise self.failure

    def _on_records(self, records: DataFrame, _batch_id: int) -> None:
        """Hands a failure to `_stream`, as Spark would wrap it and log its stack."""
        with self.busy:
            try:
                manifests = [] if self.failure else manifests_in(records)
                for batch in batches(self.state, manifests, self.settings.batch_records):
                    if not (self.failure or self.stop.is_set()):
                        self._apply(batch)
                        self._upkeep_if_due()
            except Exception as error:
                self.failure = error

    def _apply(self, batch: Sequence[Manifest], *, begun: bool = False) -> None:
        started = time.monotonic()
        self.progress.beginning(batch)
        lake = self.ledger.lake
        state, works = plan(self.state, batch, lake.namespace, self.topics.commits, lake.layouts.mirrors)
        works = [work for work in works if self.writer.has_work(work)]
        if works:
            self.ledger.begin(state.next_offset)
            state.batch += 1
            surveys = self.writer.write(state, works)
            if begun:
                # The host that began the batch may have had a clock that is ahead of ours.
                state.as_of = max(state.as_of, self.ledger.last_write(work.entry for work in works))
            lsn = max((found.commit_lsn for found in surveys), default=0)
            state.commit_time = max([state.commit_time, *(found.commit_time for found in surveys)])
            if state.commit_lsn > max(lsn, self.state.commit_lsn):
                # The last change was to a definition, and only a manifest has a time for it.
                announced = next(manifest for manifest in reversed(batch) if manifest.tables)
                state.commit_time = max(state.commit_time, announced.time)
            state.commit_lsn = max(state.commit_lsn, lsn)
        elif begun:
            # A reload left the batch empty. Skip its id: a table may already have committed it.
            state.batch += 1
        update_completeness(state, batch[-1])
        idle = time.monotonic() - self.saved_at
        if works or begun or state.entries != self.state.entries or idle > _IDLE_SECONDS:
            self._publish(state)
            log.info(
                "cut",
                cut=state.cut,
                end_lsn=format_lsn(state.end_lsn),
                tables=len(works),
                records=sum(written.records for work in works for written in work.ranges),
                seconds=round(time.monotonic() - started, 2),
            )
            if waiting := [entry.table for entry in state.entries if entry.waiting and entry.live]:
                log.warning("these tables wait for `walbridge snapshot`", tables=waiting[:10])
        if len(state.entries) > len(self.state.entries) or not self.has_applied:
            self._warn_of_unused_layouts(state)
        self.state, self.has_applied = state, True
        self.progress.applied(state, batch, works, time.monotonic() - started)

    def _warn_of_unused_layouts(self, state: MirrorState) -> None:
        live = [entry.table for entry in state.entries if entry.live]
        if state.entries and (unused := self.ledger.lake.layouts.unused(live)):
            log.warning("these sections of [mirror.layout] match no mirrored table", sections=unused[:10])

    def _publish(self, state: MirrorState) -> None:
        self.ledger.publish(state)
        self.saved_at = time.monotonic()

    def _upkeep_if_due(self) -> None:
        if self.state.cut and self.upkeep.is_due():
            self.ledger.state = self.state
            self.upkeep.run()
            self.state = self.ledger.state


class _Stopped(Exception):
    """Put in `failure` when the query ends without an error, so that no further batch starts."""
