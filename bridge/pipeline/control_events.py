"""Handles what the transcoder hands back: relations, control messages, truncates, origins and messages."""

import logging
from collections.abc import Collection

from bridge.config import Config
from bridge.errors import ProtocolError
from bridge.events import Change, Event, Message, Origin, QueuedTruncate, Relation, Startup, Truncate
from bridge.pipeline.ports import Ports, StreamFormat
from bridge.pipeline.router import Router
from bridge.pipeline.schema_reports import SchemaReports
from bridge.pipeline.side_records import SideRecords
from bridge.postgres.protocol import control_messages
from bridge.records.writer import RecordWriter
from bridge.snapshots.coordinator import PartialUpdate, SnapshotEvent, TableTruncated, WatermarkReached
from bridge.tables import partition_rows
from bridge.tables.delivery import Audit
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import SnapshotProgress
from bridge.tables.tracker import TableTracker

log = logging.getLogger(__name__)


class ControlEventHandler:
    """Applies each event to the tables and their routes, and returns what snapshots must hear of it."""

    def __init__(
        self,
        config: Config,
        bridge_id: str,
        stream_format: StreamFormat,
        ports: Ports,
        tables: TableTracker,
        side_records: SideRecords,
        router: Router,
        writer: RecordWriter,
    ) -> None:
        # pglogical reports one TRUNCATE as a row for each table. They gather here until another event comes.
        self.queued_truncates: list[QueuedTruncate] = []
        self.reports = SchemaReports(tables, router, stream_has_types=stream_format.plugin.sends_types)
        self._origins = config.postgres.origins
        self._bridge_id = bridge_id
        self._format = stream_format
        self._plugin = stream_format.plugin
        self._ports = ports
        self._tables = tables
        self._side_records = side_records
        self._router = router
        self._transactions = writer.transactions
        self._started = not self._plugin.sends_startup

    def check_started(self) -> None:
        if not self._started:
            raise ProtocolError("pglogical sent a transaction before its startup reply.")

    def needs_route(self, change: Change) -> bool:
        relation = self._router.relation(change.relation_id)
        return not self._plugin.is_internal(relation) and self._router.route(relation.id) is None

    def handle(self, event: Event | QueuedTruncate | None) -> list[SnapshotEvent]:
        match event:
            case Startup():
                self._plugin.check_startup(event, self._format.server_encoding, self._format.binary)
                self._started = True
            case Relation():
                self.check_started()
                self._router.on_relation(event)
            case Change():
                relation = self._router.relation(event.relation_id)
                if route := self._router.route(relation.id):
                    return [PartialUpdate(route, relation, event)]
                return self.handle(self._plugin.read_internal(relation, event, self._format.encoding))
            case Origin():
                self._origin(event)
            case Truncate() if not self._transactions.muted:
                for relation_id in event.relation_ids:
                    self._router.published_table(self._router.relation(relation_id))
                return self._truncate(event.relation_ids, event.lsn)
            case QueuedTruncate() if not self._transactions.muted:
                self.queued_truncates.append(event)
            case Message(prefix=control_messages.MESSAGE_PREFIX):
                return self._control_message(event.content) if event.transactional else []
            case Message() if not self._transactions.muted:
                self._side_records.write_message(event)
        return []

    def continues_truncate(self, event: Event) -> bool:
        """Whether the event may lie between the rows that report one TRUNCATE."""
        if isinstance(event, Change):
            relation = self._router.relation(event.relation_id)
            return self._plugin.is_internal(relation) and (
                (relation.schema, relation.name) != control_messages.NOTES_TABLE
            )
        return isinstance(event, Relation)

    def continues_reports(self, event: Event) -> bool:
        """Whether the event is a control message, or serves to carry one."""
        if isinstance(event, Change):
            event = self._router.relation(event.relation_id)
        if isinstance(event, Relation):
            return (
                self._plugin.is_internal(event) and (event.schema, event.name) == control_messages.NOTES_TABLE
            )
        return isinstance(event, Message) and event.prefix == control_messages.MESSAGE_PREFIX

    def finish_truncate(self) -> list[SnapshotEvent]:
        queued, self.queued_truncates = self.queued_truncates, []
        ids = {
            (part.schema, part.name): part.id
            for state in self._tables.states.values()
            if state.captured
            for part in state.schema.partitions
        }
        names = [(one.schema, one.name) for one in queued]
        return self._truncate([ids[name] for name in names if name in ids], queued[0].lsn)

    def _origin(self, origin: Origin) -> None:
        self._transactions.origin = origin
        forwarded = self._origins == "all" or (self._origins != "local" and origin.name in self._origins)
        # Filtered here and not by the server, because control messages in such a transaction still count.
        self._transactions.muted = not forwarded

    def _truncate(self, relation_ids: Collection[int], lsn: int) -> list[SnapshotEvent]:
        truncated = set(relation_ids)
        owners = filter(None, map(self._tables.owner_of, relation_ids))
        events: list[SnapshotEvent] = []
        for name, state in {state.table: state for state in owners}.items():
            if not state.captured or state.status is Status.FIRST_SNAPSHOT:
                continue
            published = (part.id for part in state.schema.partitions if part.published != "nothing")
            if (state.schema.partitioned and state.schema.id in truncated) or truncated.issuperset(published):
                self._tables.truncate(name, lsn)
                events.append(TableTruncated(name))
            else:
                partition_rows.on_partial_truncate(self._tables, name, truncated)
            partition_rows.after_truncate(self._tables, name, truncated)
        return events

    def _control_message(self, content: bytes) -> list[SnapshotEvent]:
        tables = self._tables
        message = control_messages.decode_control_message(self._bridge_id, content, self._format.encoding)
        if isinstance(message, control_messages.Report):
            self.reports.take(message)
        elif message:
            self.reports.finish()
        match message:
            case control_messages.Gone(relation_id, maybe_attached):
                tables.forget(relation_id, maybe_attached=maybe_attached)
            case control_messages.Rewritten(relation_id) if transaction := self._transactions.transaction:
                tables.rewritten(relation_id, transaction.xid)
            case Audit() as audit:
                tables.repairs.audited(audit)
            case control_messages.Watermark(label):
                return [WatermarkReached(label)]
            case control_messages.MendRequest(namespace, name):
                tables.repairs.mend(TableName(namespace, name))
            case control_messages.SnapshotRequest() as request:
                self._snapshot_request(request)
        return []

    def _snapshot_request(self, request: control_messages.SnapshotRequest) -> None:
        if request.where is not None and not self._ports.source.has_signed(request):
            log.error("ignored a snapshot request that was not signed with the bridge's password")
            return
        progress = SnapshotProgress(reset=request.reset, where=request.where)
        self._tables.repairs.want_snapshot(
            TableName(request.schema, request.name), "a snapshot was asked for", progress
        )
