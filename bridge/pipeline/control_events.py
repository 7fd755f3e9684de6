"""Handles what the transcoder hands back: relations, notes, truncates, origins and messages."""

import json
import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cached_property

from bridge.config import Config
from bridge.errors import GapError, ProtocolError, TextValuesNeeded
from bridge.events import Change, Datum, Event, Message, Origin, Relation, Startup, Truncate
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline.ports import Ports
from bridge.postgres.protocol import control_messages
from bridge.postgres.protocol.pglogical import check_startup
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.schemas import message_schemas
from bridge.records.transcoder import Transcoder
from bridge.records.types.columns import has_binary
from bridge.tables.comparing import relation_ids
from bridge.tables.drift import Drift
from bridge.tables.relations import derive, describes, identifies
from bridge.tables.schema import TableName, TableSchema
from bridge.tables.state import SnapshotProgress, TableState
from bridge.tables.tracker import TableTracker

log = logging.getLogger(__name__)

_QUEUE = TableName("pglogical", "queue")


def allows_binary(schema: TableSchema) -> bool:
    return all(has_binary(column.type) for column in schema.columns if column.streamed)


class ControlEventHandler:
    def __init__(
        self,
        config: Config,
        checkpoint: Checkpoint,
        ports: Ports,
        tables: TableTracker,
        transcoder: Transcoder,
        *,
        server_encoding: str,
        binary: bool,
    ) -> None:
        self.on_mark: Callable[[str], None] = lambda label: None
        self.on_truncate: Callable[[TableName], None] = lambda table: None
        self.on_partial_update: Callable[[TableName, RowPlan, Relation, Change], None] = lambda *_: None
        # pglogical reports one TRUNCATE as a queue row for each table; they gather here.
        self.queued_truncates: list[Truncate] = []
        self._origins = config.postgres.origins
        self._bridge_id = checkpoint.bridge_id
        self._plugin = checkpoint.plugin
        self._ports = ports
        self._tables = tables
        self._transcoder = transcoder
        self._options = tables.contracts.options
        self._server_encoding = server_encoding
        self._binary = binary
        self._started = self._plugin != "pglogical"
        self._relations: dict[int, Relation] = {}
        # Relation messages that are newer than the last note about their table.
        self._unchecked: set[int] = set()
        self._plans: dict[int, RowPlan] = {}
        self._muted_commit_lsn = -1

    def check_started(self) -> None:
        if not self._started:
            raise ProtocolError("pglogical sent a transaction before its startup reply.")

    def handle(self, event: Event) -> bool:
        """Returns False if the event's relation has just been bound, and its frame must be fed again."""
        match event:
            case Startup():
                check_startup(event, self._server_encoding, self._binary)
                self._started = True
            case Relation():
                self.check_started()
                self._relations[event.id] = event
                self._unchecked.add(event.id)
                self._unbind([event.id])
            case Change():
                return self._change(event)
            case Origin():
                self._origin(event)
            case Truncate():
                self._truncate(event.relation_ids, event.lsn)
            case Message() if event.prefix == control_messages.MESSAGE_PREFIX:
                if event.transactional:
                    self._note(event.content)
            case Message() if not self._muted:
                now = int(self._ports.clock.time() * 1e6)
                topic, key_id, value_id = self._message_contract
                self._transcoder.write_message(event, topic, self._options, key_id, value_id, now)
        return True

    def table_changed(self, old: TableState | None, new: TableState) -> None:
        if old is None or _binding(old) != _binding(new):
            self._unbind(relation_ids(new.schema) | (relation_ids(old.schema) if old else set()))

    def is_queue_row(self, event: Event) -> bool:
        return isinstance(event, Change) and _name(self._relation(event.relation_id)) == _QUEUE

    def finish_truncates(self) -> None:
        queued, self.queued_truncates = self.queued_truncates, []
        self._truncate([one for truncate in queued for one in truncate.relation_ids], queued[0].lsn)

    @property
    def _muted(self) -> bool:
        transaction = self._transcoder.transaction
        return transaction is not None and transaction.commit_lsn == self._muted_commit_lsn

    @cached_property
    def _message_contract(self) -> tuple[str, int, int]:
        topic = formats.message_topic(self._options.name)
        self._ports.topics.ensure([topic])
        schemas = message_schemas(self._options)
        register = self._ports.schemas.register
        return topic, register(f"{topic}-key", schemas[0]), register(f"{topic}-value", schemas[1])

    def _origin(self, origin: Origin) -> None:
        self._transcoder.set_origin(origin.name, origin.lsn)
        forwarded = self._origins == "all" or (self._origins != "local" and origin.name in self._origins)
        if not forwarded and self._transcoder.transaction:
            # Filtered here and not by the server, because notes in such a transaction still count.
            self._transcoder.mute()
            self._muted_commit_lsn = self._transcoder.transaction.commit_lsn

    def _relation(self, relation_id: int) -> Relation:
        if relation_id not in self._relations:
            raise ProtocolError(f"A change names the relation {relation_id}, which was never described.")
        return self._relations[relation_id]

    def _unbind(self, relation_ids: Collection[int]) -> None:
        for relation_id in relation_ids:
            self._plans.pop(relation_id, None)
            self._transcoder.unbind(relation_id)

    def _change(self, change: Change) -> bool:
        relation = self._relation(change.relation_id)
        if self._plugin == "pglogical" and _name(relation) in (control_messages.NOTES_TABLE, _QUEUE):
            self._internal_row(relation, change)
            return True
        if plan := self._plans.get(relation.id):
            owner = self._tables.owner_of(relation.id)
            if owner and not self._muted:
                self.on_partial_update(owner.table, plan, relation, change)
            return True
        state = self._streamed_table(relation)
        if state is None:
            self._transcoder.bind(relation.id, None)
            return False
        plan = self._tables.contracts.plan(state, [column.name for column in relation.columns])
        self._plans[relation.id] = plan
        self._transcoder.bind(relation.id, plan, watched=state.table in self._tables.to_fill)
        return False

    def _streamed_table(self, relation: Relation) -> TableState | None:
        """The table whose topic takes the relation's changes, in the schema that they were written in."""
        if self._plugin == "pgoutput" and relation.id in self._unchecked:
            self._follow(relation)
        self._unchecked.discard(relation.id)
        state = self._tables.owner_of(relation.id)
        if state is None or not state.captured or (state.refill and state.refill.first):
            return None
        if not describes(state.schema, relation):
            raise GapError(
                f"{state.table} changed its columns unseen by the event trigger, "
                "so the types of its rows are unknown.",
                "Keep the walbridge event triggers enabled, and run `walbridge rebuild`.",
            )
        return self._tables.settled(state.table)

    def _follow(self, relation: Relation) -> None:
        state = self._tables.owner_of(relation.id)
        if (
            state
            and state.captured
            and describes(state.schema, relation)
            and identifies(state.schema, relation)
        ):
            return
        today = self._ports.source.schema_today(relation.id)
        if state is None and today:
            state = self._tables.owner_of(today.id)
        if state and today and today.id != state.schema.id:
            today = None
        schema = derive(relation, state.schema if state else None, today, self._ports.source.type_today)
        self._accept(schema, by_trigger=False)

    def _accept(self, schema: TableSchema, *, by_trigger: bool) -> None:
        if self._binary and self._tables.selection.wants(schema.table) and not allows_binary(schema):
            raise TextValuesNeeded(f"{schema.table} has a column whose type has no binary decoder.")
        self._tables.accept(schema, by_trigger=by_trigger)

    def _internal_row(self, relation: Relation, change: Change) -> None:
        if change.new is None or change.old is not None:
            return
        if len(change.new) != len(relation.columns):
            raise ProtocolError(f"A row of {_name(relation)} has the wrong number of columns.")
        cells = zip(relation.columns, change.new, strict=True)
        row = {column.name: cell.data for column, cell in cells if isinstance(cell, Datum)}
        if _name(relation) == control_messages.NOTES_TABLE:
            self._note(row.get("body", b""))
        elif row.get("message_type") == b"T":
            try:
                message = json.loads(row["message"].decode(self._options.encoding))
                name = (message["schema_name"], message["table_name"])
            except (ValueError, KeyError, TypeError) as error:
                raise ProtocolError("A truncate in pglogical's queue cannot be read.") from error
            found = tuple(
                part.id
                for state in self._tables.states.values()
                if state.captured
                for part in state.schema.partitions
                if (part.schema, part.name) == name
            )
            self.queued_truncates.append(Truncate(found, change.lsn))

    def _truncate(self, truncated: Collection[int], lsn: int) -> None:
        if self._muted:
            return
        if self._plugin == "pgoutput":
            owners = [self._streamed_table(self._relation(one)) for one in truncated]
        else:
            owners = [self._tables.owner_of(one) for one in truncated]
        names = {state.table: None for state in owners if state and not (state.refill and state.refill.first)}
        for name in names:
            schema = self._tables.states[name].schema
            if schema.id not in truncated and any(part.id not in truncated for part in schema.partitions):
                self._tables.mark_incomplete(name, Drift("one of its partitions was truncated", reset=True))
                continue
            self._tables.truncate(name, lsn)
            self.on_truncate(name)

    def _note(self, content: bytes) -> None:
        match control_messages.decode_control_message(self._bridge_id, content, self._options.encoding):
            case control_messages.SchemaReport(table_schema, locked=False):
                self._tables.accept_if_current(table_schema)
            case control_messages.Unknown(relation_id):
                self._tables.lose_track(relation_id)
            case control_messages.SchemaReport(table_schema, by_trigger):
                self._unchecked -= relation_ids(table_schema)
                self._accept(table_schema, by_trigger=by_trigger)
            case control_messages.Gone(relation_id, maybe_attached):
                self._tables.forget(relation_id, maybe_attached=maybe_attached)
            case control_messages.Rewritten(relation_id) if transaction := self._transcoder.transaction:
                self._tables.rewritten(relation_id, transaction.xid)
            case control_messages.Watermark(label):
                self.on_mark(label)
            case control_messages.SnapshotRequest(where=str()) as request if (
                not self._ports.source.has_signed(request)
            ):
                log.error("ignored a snapshot request that was not signed with the bridge's password")
            case control_messages.SnapshotRequest(schema, name, where, reset):
                refill = SnapshotProgress("a snapshot was asked for", reset=reset, where=where)
                self._tables.want_snapshot(TableName(schema, name), refill)


def _name(relation: Relation) -> TableName:
    return TableName(relation.schema, relation.name)


def _binding(state: TableState) -> object:
    """All that a relation's binding in the transcoder depends on."""
    refill = state.refill and (state.refill.first, state.refill.wanted)
    return replace(state, refill=None), refill
