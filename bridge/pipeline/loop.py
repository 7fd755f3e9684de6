"""One connection's worth of streaming: reads frames, and decides when to commit."""

from typing import Any

from bridge.config import Config
from bridge.errors import SetupError
from bridge.events import Begin, Event, Keepalive, Message, Relation
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.control_events import ControlEventHandler
from bridge.pipeline.output import Output
from bridge.pipeline.ports import Ports, Stream
from bridge.pipeline.replay_check import ReplayCheck
from bridge.pipeline.stats import Stats
from bridge.postgres.protocol.walsender import decode_frame
from bridge.records.transcoder import Transcoder
from bridge.snapshots.coordinator import Filling
from bridge.snapshots.exported import ExportedSnapshots
from bridge.snapshots.watermarks import WatermarkSnapshots
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker

# A transaction that is sent this long after it committed is part of a backlog, where throughput counts.
_BACKLOG_MICROSECONDS = 250_000
_BACKLOG_BATCH_SECONDS = 1.0
_BACKLOG_IDLE_SECONDS = 0.02
_IDLE_CHECKPOINT_SECONDS = 3.0
_LONGEST_WAIT_SECONDS = 0.5


class Pipeline:
    """Call `step` until it raises or the caller has had enough. After an error, start a new one."""

    def __init__(
        self,
        config: Config,
        ports: Ports,
        stream: Stream,
        commit_writer: CommitWriter,
        tables: TableTracker,
        stats: Stats,
        *,
        run_id: str,
        server_encoding: str,
        binary: bool,
        replay: Begin | None = None,
        rereads: bool = False,
    ) -> None:
        """`rereads` says that the stream starts before the checkpoint; `replay`, with which transaction."""
        checkpoint = commit_writer.checkpoint
        self._plugin = checkpoint.plugin
        self._encoding = tables.contracts.options.encoding
        self._clock = ports.clock
        self._source = ports.source
        self._stream = stream
        self._tables = tables
        self._timeout = config.kafka.transaction_timeout_seconds
        self._transcoder = Transcoder(self._plugin, self._encoding)
        self._output = Output(ports, stream, commit_writer, tables, self._transcoder, stats)
        self._router = ControlEventHandler(
            config,
            checkpoint,
            ports,
            tables,
            self._transcoder,
            server_encoding=server_encoding,
            binary=binary,
        )
        filling = Filling(config, ports, tables, self._transcoder, self._output, binary=binary)
        self._exported = ExportedSnapshots(filling)
        self._watermarks = WatermarkSnapshots(filling, run_id)
        self._connect_parts(commit_writer)

        self._frames: list[Any] = []
        self._next = 0
        self._rereading = ReplayCheck(self._router, checkpoint.end_lsn, replay) if rereads or replay else None
        # Everything before this has been read, as far as keepalives and messages tell.
        self._passed_lsn = checkpoint.end_lsn
        self._commit_due = False
        self._backlog = False
        self._batch_seconds = 0.0
        self._catch_up_label = f"{run_id}:caught-up"
        self._caught_up = False
        tables.position = checkpoint.end_lsn - 1
        tables.apply_configuration()

    @property
    def caught_up(self) -> bool:
        """All that committed before `mark_present` is committed in Kafka, and no snapshot is left to do."""
        # The mark is seen before its transaction ends, and only the commit after that moves the checkpoint.
        busy = self._tables.to_fill or self._exported.holds_stream or self._is_open or self._commit_due
        return self._caught_up and not busy

    def mark_present(self) -> None:
        self._source.mark(self._catch_up_label)

    def step(self) -> None:
        if self._exported.holds_stream:
            self._exported.step()
            return
        started = self._clock.monotonic()
        if (self._tables.to_fill or self._exported.lsn) and self._between_transactions:
            self._output.publish()
            self._exported.open_if_needed()
            if self._exported.lsn is not None and self._end_lsn >= self._exported.lsn:
                self._exported.reached()
                return
            self._watermarks.advance()
        got_frames = self._read()
        self._consume()
        self._output.publish()
        if not self._exported.holds_stream:
            self._commit_if_due(got_frames)
            self._check_duration(self._clock.monotonic() - started)

    def finish(self) -> None:
        """Commits what can be committed now. The caller aborts what is left open."""
        if self._exported.holds_stream:
            self._exported.close()
        elif self._between_transactions and (self._is_open or self._end_lsn > self._output.confirmed_lsn):
            self._commit()

    def _connect_parts(self, commit_writer: CommitWriter) -> None:
        self._tables.attach(self._transcoder, commit_writer.key)
        self._tables.on_change = self._table_changed
        self._output.on_bucket = self._watermarks.on_bucket
        self._output.on_xids = self._watermarks.on_xids
        self._router.on_mark = self._on_mark
        self._router.on_truncate = self._watermarks.on_truncate
        self._router.on_partial_update = self._watermarks.on_partial_update

    def _table_changed(self, old: TableState | None, new: TableState) -> None:
        self._router.table_changed(old, new)
        restarted = self._tables.events[-1].change in ("added", "incomplete")
        self._watermarks.table_changed(old, new, restarted=restarted)

    def _on_mark(self, label: str) -> None:
        if label == self._catch_up_label:
            self._caught_up = self._commit_due = True
        else:
            self._watermarks.on_mark(label)

    @property
    def _between_transactions(self) -> bool:
        return self._transcoder.transaction is None and not self._rereading

    @property
    def _is_open(self) -> bool:
        return self._output.opened_at is not None

    @property
    def _end_lsn(self) -> int:
        return max(self._passed_lsn, self._transcoder.end_lsn, self._output.confirmed_lsn)

    def _read(self) -> bool:
        if self._next < len(self._frames):
            return True
        wait = _LONGEST_WAIT_SECONDS
        if self._between_transactions:
            if self._is_open:
                wait = _BACKLOG_IDLE_SECONDS if self._backlog else 0.0
            if (until_work := self._watermarks.seconds_until_work()) is not None:
                wait = min(wait, until_work)
        self._frames = self._stream.read(wait, backlog=self._backlog)
        self._next = 0
        return bool(self._frames)

    def _consume(self) -> None:
        """Works through the frames, but stops at the end of a transaction if something waits for one."""
        frames, transcoder = self._frames, self._transcoder
        now = int(self._clock.time() * 1e6)
        pause = self._wants_boundary()
        while self._next < len(frames):
            if (
                self._rereading or self._router.queued_truncates or self._exported.lsn
            ) and self._look_ahead():
                if self._exported.holds_stream:
                    return
                continue
            before = transcoder.last_transaction
            self._next = transcoder.feed(frames, self._next, now, pause or self._exported.lsn is not None)
            if transcoder.transaction is None and transcoder.last_transaction != before:
                self._router.check_started()
                if pause:
                    return
                if self._exported.lsn is not None:
                    continue
            if self._next < len(frames):
                self._next += self._handle(self._decode_next())
                pause = self._wants_boundary()

    def _wants_boundary(self) -> bool:
        return self._commit_due or self._watermarks.seconds_until_work() == 0

    def _decode_next(self) -> Event:
        return decode_frame(self._frames[self._next], self._plugin, self._encoding)

    def _look_ahead(self) -> bool:
        """Sees the next frame before the transcoder does. True if it must not be fed."""
        if self._rereading:
            if self._rereading.skips(self._decode_next()):
                self._next += 1
            else:
                self._rereading = None
                self._stream.confirm(self._output.confirmed_lsn)
            return True
        if self._router.queued_truncates:
            event = self._decode_next()
            if isinstance(event, Keepalive | Relation) or self._router.is_queue_row(event):
                self._next += self._handle(event)
                return True
            self._router.finish_truncates()
        if self._exported.lsn is not None and self._transcoder.transaction is None:
            match self._decode_next():
                case Begin(commit_lsn=lsn) | Keepalive(wal_end=lsn) if lsn >= self._exported.lsn:
                    self._exported.reached()
                    return True
                case Message(lsn=lsn) if lsn > self._exported.lsn:
                    self._exported.reached()
                    return True
        return False

    def _handle(self, event: Event) -> bool:
        outside = self._transcoder.transaction is None
        if isinstance(event, Keepalive):
            # Inside a transaction its position says nothing about what has been sent.
            if outside:
                self._passed_lsn = max(self._passed_lsn, event.wal_end)
                # A server that is shutting down asks until we confirm all that it has sent.
                self._commit_due |= event.reply_due and self._end_lsn > self._output.confirmed_lsn
            return True
        if outside and isinstance(event, Message):
            if event.lsn <= self._end_lsn:
                return True
            self._passed_lsn = event.lsn
        return self._router.handle(event)

    def _commit_if_due(self, got_frames: bool) -> None:
        now, output = self._clock.monotonic(), self._output
        latest = self._transcoder.transaction or self._transcoder.last_transaction
        late = latest is not None and self._stream.sent_at - latest.commit_time > _BACKLOG_MICROSECONDS
        self._backlog = late and got_frames
        if output.opened_at is not None:
            exhausted = self._next == len(self._frames)
            self._commit_due |= (exhausted and not self._backlog) or (
                now - output.opened_at >= _BACKLOG_BATCH_SECONDS
            )
        elif self._end_lsn > output.confirmed_lsn:
            self._commit_due |= now - output.committed_at >= _IDLE_CHECKPOINT_SECONDS
        if self._commit_due and self._between_transactions:
            self._commit()

    def _commit(self) -> None:
        self._output.commit(self._end_lsn)
        self._tables.position = self._end_lsn - 1
        self._commit_due = False
        self._batch_seconds = 0.0

    def _check_duration(self, seconds: float) -> None:
        transaction = self._transcoder.transaction
        if transaction is None or not self._is_open:
            return
        # One long step means a frozen process or an outage, which a new attempt gets past.
        self._batch_seconds += min(seconds, self._timeout / 4)
        if self._batch_seconds > self._timeout:
            raise SetupError(
                f"The source transaction {transaction.xid} takes more than {self._timeout:g} s to publish.",
                "Raise kafka.transaction_timeout_seconds, and the broker's transaction.max.timeout.ms with it. "
                "Nothing was lost.",
            )
