"""What one process keeps from one connection to the next."""

import secrets
import time
from collections.abc import Iterable

from bridge.errors import Unavailable
from bridge.kafka.checkpoint import Checkpoint
from bridge.monitoring.stats import Phase, Stats
from bridge.pipeline.output import Committed
from bridge.pipeline.ports import StoredState
from bridge.pipeline.recovery import SlotUsage
from bridge.tables.error_policy import Hold
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

# How long a stop waits for a commit that is under way.
_GRACE_SECONDS = 5.0


class Stopped(Exception):
    """A wait was cut short because the process was asked to stop."""


class ProcessState:
    """Knows what the process is doing and whether it is to stop. It alone writes `stats`, which steers nothing."""

    def __init__(self, *, has_led: bool = False) -> None:
        self.instance = secrets.token_hex(4)
        self.stats = Stats(alive_at=time.monotonic())
        self.phase: Phase = "starting"
        # Has led at some time, and has streamed at some time.
        self.has_led = has_led
        self.has_streamed = False
        # Has found the topics to be this database's, and shut out their earlier writers.
        self.has_fenced = False
        self.holds: dict[TableName, Hold] = {}
        # Has committed or stood by since the last retry, which shows that the trouble before it had passed.
        self.has_recovered = False
        # A type with no binary decoder has turned up.
        self.needs_text = False
        # Open transactions are not streamed while the slot needs the WAL at this position.
        self.streaming_paused_at = 0
        self.stop_asked_at: float | None = None
        # As committed in Kafka.
        self.checkpoint_lsn = 0
        self.tables: dict[TableName, TableState] = {}
        # A time, and where the WAL ended then.
        self._wal_sample: tuple[float, int] | None = None

    def enter(self, phase: Phase, outage: Unavailable | None = None) -> None:
        self.phase = self.stats.phase = phase
        if phase != "starting":
            self.stats.troubles = {"The bridge is retrying": (outage.cause, outage.remedy)} if outage else {}
        self.has_streamed |= phase == "streaming"
        if phase in ("standby", "retrying"):
            self.has_recovered = phase == "standby"
        if phase == "retrying":
            self.stats.retries += 1

    def resumed(self, stored: StoredState) -> None:
        self.tables = self.stats.tables = dict(stored.tables)
        self.checkpoint_lsn = self.stats.checkpoint_lsn = (
            stored.checkpoint.end_lsn if stored.checkpoint else 0
        )
        self.stats.checkpoint = stored.checkpoint

    def committed(self, commits: Iterable[Committed]) -> None:
        stats = self.stats
        for commit in commits:
            self.has_recovered = True
            self.checkpointed(commit.checkpoint)
            self.tables.update(commit.changed_tables)
            stats.kafka_commits += 1
            stats.kafka_commit_seconds += commit.seconds
            stats.source_transactions += commit.source_transactions
            stats.rows.update(commit.rows)
            stats.records.update(commit.records)

    def checkpointed(self, checkpoint: Checkpoint) -> None:
        self.checkpoint_lsn = self.stats.checkpoint_lsn = checkpoint.end_lsn
        self.stats.checkpoint = checkpoint
        if last := checkpoint.last_transaction:
            self.current_as_of(last.commit_time / 1e6)

    def current_as_of(self, moment: float) -> None:
        """All that the source committed before this time is in Kafka."""
        self.stats.current_as_of = max(self.stats.current_as_of or 0, moment)

    def slot_measured(self, usage: SlotUsage | None, now: float, wal_end: int) -> None:
        self.stats.slot = usage
        # Idle tables give no commit times. So remember where the WAL ended at some time: once the checkpoint
        # has passed that position, Kafka is current as of that time.
        for taken_at, lsn in filter(None, (self._wal_sample, (now, wal_end))):
            if lsn <= self.checkpoint_lsn:
                self.current_as_of(taken_at)
                self._wal_sample = None
        self._wal_sample = self._wal_sample or (now, wal_end)

    def ask_to_stop(self) -> None:
        """Safe in a signal handler: it takes no lock."""
        if self.stop_asked_at is None:
            self.stop_asked_at = time.monotonic()

    def pulse(self) -> None:
        """Called from every wait."""
        self.stats.alive_at = now = time.monotonic()
        grace = _GRACE_SECONDS if self.phase == "streaming" else 0.0
        if self.stop_asked_at is not None and now - self.stop_asked_at >= grace:
            raise Stopped

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self.pulse()
            time.sleep(min(left, 0.1))
