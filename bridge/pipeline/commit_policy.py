"""When to commit, and how long to wait for more frames before that."""

from bridge.errors import SetupError
from bridge.events import Begin

# librdkafka sends nothing for 1 ms after a transaction's first record. What arrives meanwhile can join at no cost,
# provided that the manifest is queued in that time too.
_GATHERING_SECONDS = 0.0005
# The kernel would overshoot a shorter one.
_SHORTEST_WAIT_SECONDS = 0.00008
# A transaction that is sent this long after it committed is part of a backlog, where throughput counts.
_BACKLOG_MICROSECONDS = 250_000
_BACKLOG_BATCH_SECONDS = 1.0
# A commit takes longer with each partition, and nothing is read meanwhile. So a batch lasts this many times as long.
_BATCH_PER_COMMIT = 8
_LONGEST_BATCH_SECONDS = 4.0
_BACKLOG_IDLE_SECONDS = 0.02
_IDLE_CHECKPOINT_SECONDS = 3.0


class CommitPolicy:
    """Commits once the socket is empty, after 0.5 ms; in a backlog, every 1 to 4 s; with no records, every 3 s."""

    def __init__(self, transaction_timeout: float) -> None:
        # The next end of a source transaction is to be followed by a commit.
        self.is_due = False
        self.in_backlog = False
        self._timeout = transaction_timeout
        self._gathering_left = 0.0
        self._publishing_seconds = 0.0
        self._batch_seconds = _BACKLOG_BATCH_SECONDS

    @property
    def patience(self) -> float:
        """How long records that are ready to commit may wait for more."""
        return _BACKLOG_IDLE_SECONDS if self.in_backlog else self._gathering_left

    def note_read(self, latest: Begin | None, sent_at: int, *, got_frames: bool) -> None:
        late = latest is not None and sent_at - latest.commit_time > _BACKLOG_MICROSECONDS
        self.in_backlog = late and got_frames

    def note_records(self, open_seconds: float, *, more_frames: bool) -> None:
        self._gathering_left = max(_GATHERING_SECONDS - open_seconds, 0.0)
        reads_on = more_frames or self.in_backlog or self._gathering_left > _SHORTEST_WAIT_SECONDS
        self.is_due |= not reads_on or open_seconds >= self._batch_seconds

    def note_idle(self, seconds_since_commit: float) -> None:
        """The position has moved, but only over WAL that gave no records."""
        self.is_due |= seconds_since_commit >= _IDLE_CHECKPOINT_SECONDS

    def note_unfinished(self, transaction: Begin, step_seconds: float) -> None:
        """Raises once a source transaction has kept the Kafka transaction open for too long."""
        # One long step means a frozen process or an outage, which a new attempt gets past.
        self._publishing_seconds += min(step_seconds, self._timeout / 4)
        if self._publishing_seconds > self._timeout:
            raise SetupError(
                f"The source transaction {transaction.xid} takes more than {self._timeout:g} s to publish.",
                "Raise kafka.transaction_timeout_seconds, and the broker's transaction.max.timeout.ms with it. "
                "Nothing was lost.",
            )

    def committed(self, seconds: float) -> None:
        self.is_due, self._publishing_seconds = False, 0.0
        # A batch's time counts towards the timeout of a large transaction at its end.
        longest = min(_LONGEST_BATCH_SECONDS, self._timeout / 10)
        self._batch_seconds = max(_BACKLOG_BATCH_SECONDS, min(_BATCH_PER_COMMIT * seconds, longest))
