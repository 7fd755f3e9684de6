"""One connection's worth of streaming: reads frames, passes them on, and commits."""

from collections.abc import Iterable
from typing import Any

from bridge.config import Config
from bridge.errors import BridgeError, DataError, SetupError
from bridge.events import Change, Event, Keepalive, Message
from bridge.pipeline.commit_policy import CommitPolicy
from bridge.pipeline.control_events import ControlEventHandler
from bridge.pipeline.output import Committed, KafkaOutput
from bridge.pipeline.ports import Stream
from bridge.pipeline.readmission import Readmission
from bridge.pipeline.replay_check import ReplayCheck, starts_at_or_after
from bridge.pipeline.router import Router
from bridge.pipeline.side_records import SideRecords
from bridge.pipeline.workspace import Workspace
from bridge.postgres.protocol.walsender import decode_frame, frame_lsn
from bridge.records.transcoder import new_transcoder
from bridge.snapshots.coordinator import SnapshotCoordinator, SnapshotEvent, WatermarkReached
from bridge.snapshots.reader import ChunkReader
from bridge.tables.error_policy import Hold, TableFailed, reason_for
from bridge.tables.schema import TableName

_LONGEST_WAIT_SECONDS = 0.5


class Pipeline:
    """Call `step` until it raises or the caller has had enough. After an error, start a new one.

    Its parts never call back: each returns events, and `_dispatch` alone passes them on.
    """

    def __init__(
        self,
        config: Config,
        workspace: Workspace,
        stream: Stream,
        replay_check: ReplayCheck | None,
        run_id: str,
    ) -> None:
        ports, tables, schemas, writer = (
            workspace.ports,
            workspace.tables,
            workspace.schemas,
            workspace.writer,
        )
        form = self._format = stream.format
        self._ports = ports
        self._stream = stream
        self._tables = tables
        self._position = workspace.position
        self._writer = writer
        self._readmission = Readmission(ports, tables, schemas)
        self._transactions = writer.transactions
        self._replay_check = replay_check
        self._policy = CommitPolicy(config.kafka.transaction_timeout_seconds)
        self._transcoder = new_transcoder(writer, form.plugin.name, form.encoding)
        self._router = Router(
            form.plugin, ports.source, tables, schemas, self._transcoder, binary=form.binary
        )
        bridge_id = workspace.commit_writer.checkpoint.bridge_id
        self._side_records = SideRecords(workspace)
        self._handler = ControlEventHandler(
            config, bridge_id, form, ports, tables, self._side_records, self._router, writer
        )
        self._output = KafkaOutput(workspace, stream)
        reader = ChunkReader(
            config, ports.clock, ports.source, schemas, self._transcoder, writer, binary=form.binary
        )
        self._snapshots = SnapshotCoordinator(tables, reader, self._output, run_id)

        self._frames: list[Any] = []
        self._next = 0
        self._present = WatermarkReached(f"{run_id}:caught-up")
        self._reached_present = False
        self._dispatch()

    @property
    def caught_up(self) -> bool:
        """All that committed before `mark_present` is committed in Kafka, and no snapshot is left to do."""
        # The watermark is seen before its transaction ends, and only the commit after that moves the checkpoint.
        busy = (
            self._tables.store.to_snapshot
            or self._snapshots.holds_stream
            or self._is_open
            or self._policy.is_due
        )
        return self._reached_present and not busy and not self._readmission.is_waiting

    def mark_present(self) -> None:
        self._ports.source.mark(self._present.label)

    def step(self) -> list[Committed]:
        """One short piece of work. Returns what it has committed."""
        try:
            self._step()
        except BridgeError as error:
            raise self._isolated(error) from None
        return self._output.take_commits()

    def finish(self) -> list[Committed]:
        """Commits what can be committed now. The caller aborts what is left open."""
        if self._snapshots.holds_stream:
            self._snapshots.close()
        elif self._between_transactions and (self._is_open or self._position.has_moved):
            self._output.commit()
        return self._output.take_commits()

    @property
    def _between_transactions(self) -> bool:
        return self._transactions.transaction is None and not self._replay_check

    @property
    def _is_open(self) -> bool:
        return self._output.opened_at is not None

    def _step(self) -> None:
        started = self._ports.clock.monotonic()
        if self._snapshots.holds_stream:
            self._snapshots.advance()
            self._dispatch()
            return
        if self._between_transactions and not self._is_open and (table := self._readmission.due()):
            self._readmission.attempt(table)
            self._dispatch()
        if self._snapshots.has_work and self._between_transactions:
            self._advance_snapshots()
        if not self._snapshots.holds_stream:
            self._stream_on(started)

    def _isolated(self, error: BridgeError) -> BridgeError:
        """The open Kafka transaction may hold part of the table's changes, so only a new start sets it aside."""
        state = self._tables.states.get(TableName(*error.table)) if error.table else None
        if state is None or not self._tables.isolation.policy.may_set_aside(state):
            return error
        # A record's size is checked when it is sent, and by then its table may be dropped or refused.
        has_left_since = isinstance(error, DataError) and (state.dropped or state.refusal)
        if not (state.captured or has_left_since):
            return error
        lsn, _ = self._position.of_next_event()
        hold = Hold(reason_for(error), max(lsn, self._position.read_lsn), is_row=isinstance(error, DataError))
        return TableFailed(state.table, hold)

    def _advance_snapshots(self) -> None:
        self._snapshots.publish()
        self._snapshots.open_export_if_needed()
        export_lsn = self._snapshots.export_lsn
        if export_lsn is not None and self._position.read_lsn >= export_lsn:
            self._hold_stream(export_lsn)
        else:
            self._snapshots.advance()
            self._dispatch()

    def _hold_stream(self, export_lsn: int) -> None:
        self._position.start_at(export_lsn)
        self._snapshots.hold_stream()

    def _stream_on(self, started: float) -> None:
        if self._between_transactions and self._side_records.write_heartbeats():
            self._snapshots.publish()
        got_frames = self._read()
        self._consume()
        self._snapshots.publish()
        if self._snapshots.holds_stream:
            return
        self._commit_if_due(got_frames)
        if self._output.has_records and (transaction := self._transactions.transaction):
            try:
                self._policy.note_unfinished(transaction, self._ports.clock.monotonic() - started)
            except SetupError as error:
                error.table = self._output.busiest_table()
                raise

    def _read(self) -> bool:
        if self._next < len(self._frames):
            return True
        wait = _LONGEST_WAIT_SECONDS
        if self._between_transactions:
            if self._is_open:
                wait = self._policy.patience
            if (until_work := self._snapshots.seconds_until_work()) is not None:
                wait = min(wait, until_work)
            wait = min(wait, self._side_records.seconds_until_heartbeat())
            if wait and not self._policy.in_backlog:
                # Before reading, so that what arrives meanwhile need not wait for another commit.
                self._ports.sink.await_markers()
        self._frames = self._stream.read(wait, backlog=self._policy.in_backlog)
        self._next = 0
        return bool(self._frames)

    def _consume(self) -> None:
        """Works through the frames, but stops at the end of a transaction if something waits for one."""
        frames, transactions, now = self._frames, self._transactions, self._ports.now_us()
        pause = self._wants_boundary()
        while self._next < len(frames):
            if self._replay_check:
                self._check_replayed(self._replay_check)
                continue
            if self._handler.queued_truncates:
                self._gather_truncate()
                continue
            if self._handler.reports.are_waiting:
                self._gather_reports()
                continue
            export_lsn = self._snapshots.export_lsn
            if export_lsn and not transactions.transaction and starts_at_or_after(self._peek(), export_lsn):
                self._hold_stream(export_lsn)
                return
            before = transactions.last_transaction
            one_by_one = export_lsn is not None or self._side_records.marks_transactions
            if self._side_records.marks_transactions and not transactions.transaction:
                self._side_records.begin_lsn = frame_lsn(frames[self._next])
            self._next = self._transcoder.feed(frames, self._next, now, pause or one_by_one)
            self._position.advance(transactions.end_lsn)
            if self._writer.rejected:
                self._dispatch()
                continue
            if transactions.transaction is None and transactions.last_transaction != before:
                self._handler.check_started()
                self._side_records.write_boundaries()
                if pause:
                    return
                if one_by_one:
                    continue
            if self._next < len(frames):
                self._handle_next()
                pause = self._wants_boundary()

    def _wants_boundary(self) -> bool:
        is_heartbeat_due = self._side_records.seconds_until_heartbeat() == 0
        return self._policy.is_due or is_heartbeat_due or self._snapshots.seconds_until_work() == 0

    def _peek(self) -> Event:
        return decode_frame(self._frames[self._next], self._format.plugin.name, self._format.encoding)

    def _check_replayed(self, check: ReplayCheck) -> None:
        event = self._peek()
        if not check.is_behind_checkpoint(event):
            self._replay_check = None
            self._stream.confirm(self._position.committed_lsn)
            return
        self._next += 1
        if check.describes_stream(event):
            self._dispatch(self._handler.handle(event))

    def _gather_truncate(self) -> None:
        event = self._peek()
        if isinstance(event, Keepalive) or self._handler.continues_truncate(event):
            self._handle_next()
        else:
            self._dispatch(self._handler.finish_truncate())

    def _gather_reports(self) -> None:
        event = self._peek()
        if isinstance(event, Keepalive) or self._handler.continues_reports(event):
            self._handle_next()
        else:
            self._handler.reports.finish()
            self._dispatch()

    def _handle_next(self) -> None:
        """Handles the frame at which the transcoder has stopped."""
        event = self._peek()
        if isinstance(event, Change) and self._handler.needs_route(event):
            # The frame stays next in line, for the transcoder to take once its relation is bound.
            self._router.bind(self._router.relation(event.relation_id))
            self._dispatch()
            return
        self._next += 1
        match event:
            case Keepalive():
                self._on_keepalive(event)
            case Message() if self._transactions.transaction is None:
                self._on_loose_message(event)
            case _:
                self._dispatch(self._handler.handle(event))

    def _on_keepalive(self, keepalive: Keepalive) -> None:
        # Inside a transaction its position says nothing about what has been sent.
        if self._transactions.transaction is None:
            self._position.advance(keepalive.wal_end)
            # A server that is shutting down asks until we confirm all that it has sent.
            self._policy.is_due |= keepalive.reply_due and self._position.has_moved

    def _on_loose_message(self, message: Message) -> None:
        if message.lsn > self._position.read_lsn:
            self._position.advance(message.lsn)
            self._dispatch(self._handler.handle(message))

    def _dispatch(self, events: Iterable[SnapshotEvent] = ()) -> None:
        """Passes on the events, and every change of a table's state, before the next row is written."""
        self._dispatch_transitions()
        for event in events:
            if event == self._present:
                self._reached_present = self._policy.is_due = True
            else:
                self._snapshots.handle(event)
                self._dispatch_transitions()

    def _dispatch_transitions(self) -> None:
        if self._writer.rejected:
            self._snapshots.publish()
        for transition in self._tables.store.take_transitions():
            self._router.on_transition(transition)
            self._snapshots.handle(transition)

    def _commit_if_due(self, got_frames: bool) -> None:
        now, output, policy = self._ports.clock.monotonic(), self._output, self._policy
        latest = self._transactions.transaction or self._transactions.last_transaction
        policy.note_read(latest, self._stream.sent_at, got_frames=got_frames)
        if output.opened_at is not None:
            policy.note_records(now - output.opened_at, more_frames=self._next < len(self._frames))
        elif self._position.has_moved:
            policy.note_idle(now - output.committed_at)
        if policy.is_due and self._between_transactions:
            output.commit()
            policy.committed(output.committed_at - now)
