"""Keeps the mirror's metrics and its report up to date."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka.report_formats import CutReport, MirrorReport
from bridge.monitoring.mirror_stats import MirrorStats
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.plan import TableWork
from bridge.spark.mirror.state import MirrorState
from bridge.spark.mirror.stored import decode_kept_cuts
from bridge.spark.reporting import Reporter
from bridge.spark.session import explained
from bridge.spark.topics import Manifest, Topics

_RECENT_CUTS = 10
# A new cut is reported within a second.
_REPORT_SECONDS = 5


class Progress:
    """The job notes what it has done. A thread of its own reports that, so a long batch is not taken for silence."""

    def __init__(self, config: Config, ledger: Ledger, stats: MirrorStats) -> None:
        self._ledger = ledger
        self._stats = stats
        self._reporter = Reporter(config)
        self._state = ledger.state
        self._cuts: tuple[CutReport, ...] = ()
        self._last_complete: CutReport | None = None
        self._kept = decode_kept_cuts(ledger.table.properties())
        self._reported_cut, self._report_due = 0, 0.0
        if self._state.cut:
            with explained():
                self._recall(ledger.lake.read(ledger.lake.cuts))
        self._note(self._state)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            # No report is tried: Kafka may be the cause, or another job may have taken over.
            self._stats.phase = "retrying"
            self._stats.retries += 1
            raise

    @contextmanager
    def reporting(self, topics: Topics) -> Iterator[None]:
        """For as long as the job runs. One that ends without an error says that it has stopped."""
        ended = threading.Event()
        thread = threading.Thread(target=self._report_until, args=(topics, ended), name="report", daemon=True)
        self._stats.phase, self._stats.alive_at = "mirroring", time.monotonic()
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self._stats.alive_at = None
        self._note(self._ledger.state)
        self._stats.phase = "stopped"
        self._report(topics)

    def _report_until(self, topics: Topics, ended: threading.Event) -> None:
        while not ended.wait(1):
            if self._stats.cut != self._reported_cut or time.monotonic() >= self._report_due:
                self._report(topics)
                # Whether or not Kafka took it, Spark's JVM has answered.
                self._stats.alive_at = time.monotonic()

    def beginning(self, batch: Sequence[Manifest]) -> None:
        """Whatever came before the batch's first commit record has been dealt with."""
        self._advance(self._state, batch[0].written_at / 1e6)

    def applied(
        self, state: MirrorState, batch: Sequence[Manifest], works: Sequence[TableWork], seconds: float
    ) -> None:
        if works:
            self._stats.batches += 1
            self._stats.batch_seconds += seconds
            self._stats.records += sum(written.records for work in works for written in work.ranges)
        self._note(state)
        self._advance(state, batch[-1].written_at / 1e6)

    def _recall(self, cuts: DataFrame) -> None:
        times = f.unix_millis("as_of"), f.unix_micros("commit_time")
        rows = cuts.select("cut", *times, "end_lsn", "complete").orderBy(f.desc("cut"))
        self._cuts = tuple(_cut(*row) for row in rows.take(_RECENT_CUTS))
        complete = [cut for cut in self._cuts if cut.complete]
        complete = complete or [_cut(*row) for row in rows.where("complete").take(1)]
        self._last_complete = next(iter(complete), None)
        self._stats.current_as_of = self._cuts[0].commit_time
        self._stats.complete_as_of = self._last_complete.commit_time if self._last_complete else None

    def _note(self, state: MirrorState) -> None:
        """Takes the state that the job has reached, with its cut if that is new."""
        stats, live = self._stats, [entry for entry in state.entries if entry.live]
        if state.cut > (self._cuts[0].cut if self._cuts else 0):
            cut = _cut(
                state.cut, state.as_of, state.commit_time, state.end_lsn, bool(live) and _is_complete(state)
            )
            self._kept = decode_kept_cuts(self._ledger.table.properties())
            self._cuts = (cut, *self._cuts[: _RECENT_CUTS - 1])
            self._last_complete = cut if cut.complete else self._last_complete
        stats.tables = len(live)
        stats.incomplete = tuple(entry.table for entry in live if not entry.complete)
        stats.set_aside = tuple(entry.table for entry in live if entry.waiting)
        self._state, stats.cut = state, state.cut

    def _advance(self, state: MirrorState, moment: float) -> None:
        stats = self._stats
        stats.current_as_of = max(stats.current_as_of or 0, moment)
        # A first snapshot counts from its start, so that one which never ends is noticed.
        if _is_complete(state) or stats.complete_as_of is None:
            stats.complete_as_of = max(stats.complete_as_of or 0, moment)

    def _report(self, topics: Topics) -> None:
        stats, state, now = self._stats, self._state, time.time()
        self._reported_cut, offset = state.cut, state.next_offset
        kept = self._kept
        with suppress(BridgeError), explained():
            end = topics.own_extent(topics.commits).end
            # The offset after the last commit record is its marker.
            if end <= offset + 1:
                offset = end
                self._advance(state, now)

        def named(cut: CutReport) -> CutReport:
            return cut.model_copy(update={"names": tuple(sorted(x for x in kept if kept[x] == cut.cut))[:3]})

        report = MirrorReport(
            at=now,
            phase=stats.phase,
            sequence=state.sequence,
            current_as_of=stats.current_as_of,
            complete_as_of=stats.complete_as_of,
            last_complete=self._last_complete and named(self._last_complete),
            cuts=tuple(map(named, self._cuts)),
            incomplete_count=len(stats.incomplete),
            set_aside_count=len(stats.set_aside),
            set_aside=tuple(map(str, stats.set_aside)),
        )
        self._reporter.leave(topics, topics.commits, offset, report.encode())
        self._report_due = time.monotonic() + _REPORT_SECONDS


def _is_complete(state: MirrorState) -> bool:
    return all(entry.complete for entry in state.entries if entry.live)


def _cut(cut: int, as_of_ms: int, commit_time_us: int, end_lsn: int, complete: bool) -> CutReport:
    return CutReport(
        cut=cut,
        made_at=as_of_ms / 1e3,
        commit_time=commit_time_us / 1e6 or None,
        end_lsn=end_lsn,
        complete=complete,
    )
