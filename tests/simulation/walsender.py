"""The `Stream` port: the model's WAL as either plugin's frames, cut into reads at random."""

import json
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from bridge.events import (
    UNCHANGED,
    Begin,
    Change,
    Commit,
    Event,
    Keepalive,
    Message,
    Relation,
    RelationColumn,
    Row,
    Truncate,
    Update,
)
from bridge.pipeline.ports import StreamFormat
from bridge.postgres.protocol import control_messages
from tests.simulation.database import Action, Entry, Transaction
from tests.simulation.tables import Table, Values, datum
from tests.support.frames import frame, startup_reply, text_row

if TYPE_CHECKING:
    from tests.simulation.instance import Instance

_NOTES = Relation(1, *control_messages.NOTES_TABLE, (RelationColumn("body", False),))
_QUEUE = Relation(
    2, "pglogical", "queue", (RelationColumn("message_type", False), RelationColumn("message", False))
)
_WAIT_SLICES = 3


class Walsender:
    def __init__(self, instance: "Instance", start: int, stream_format: StreamFormat) -> None:
        world = instance.world
        self.format = stream_format
        self.sent_at = 0
        self._instance = instance
        self._world = world
        self._database = world.database
        self._slot = world.database.slot
        self._pglogical = world.scenario.plugin == "pglogical"
        self._start = max(start, self._slot.confirmed)
        # Decoding goes through the WAL from the slot's position, and is silent until it reaches the start.
        self._decoded = self._slot.confirmed
        self._told = 0
        self._greeted = not self._pglogical
        self._described: dict[int, Relation] = {}
        self._queue: deque[bytes] = deque()

    def read(self, wait: float, *, backlog: bool) -> list[bytes]:
        self._instance.call("read", postgres=True)
        random = self._world.random
        for _ in range(_WAIT_SLICES):
            self._decode()
            if self._queue or not wait:
                break
            self._world.pass_time(wait / _WAIT_SLICES)
        self.sent_at = int(self._world.time() * 1e6)
        size = min(len(self._queue), random.choice((1, 2, 3, 5, 10, 40, 200)))
        return [self._queue.popleft() for _ in range(size)]

    def confirm(self, lsn: int) -> None:
        self._instance.call("confirm", postgres=True)
        self._world.checker.check_feedback(lsn)
        self._slot.confirmed = max(self._slot.confirmed, lsn)

    def _decode(self) -> None:
        database, random = self._database, self._world.random
        for entry in database.wal[database.index_at(self._decoded) :]:
            if random.random() < 0.15:
                self._keep_alive(entry.start)
            if entry.start >= self._start:
                self._send(entry)
            self._decoded = entry.end
            if random.random() < 0.1:
                return
        self._decoded = database.lsn
        if self._told < self._decoded and random.random() < 0.5:
            self._keep_alive(self._decoded)

    def _keep_alive(self, lsn: int) -> None:
        self._told = lsn
        self._put(Keepalive(lsn, reply_due=self._world.random.random() < 0.1))

    def _put(self, event: Event) -> None:
        self._queue.append(frame(event, self._world.scenario.plugin))

    def _send(self, entry: Entry) -> None:
        if entry.transaction is None:
            self._put(Message(False, entry.end, "app", entry.content.encode()))
            return
        events = list(self._events(entry.transaction))
        # pgoutput leaves out a transaction of which it has nothing to say.
        if not events and not self._pglogical:
            return
        if not self._greeted:
            self._put(startup_reply(binary=self._world.scenario.binary))
            self._greeted = True
        self._put(Begin(entry.start, entry.time, entry.transaction.xid))
        for event in (*events, Commit(entry.start, entry.end, entry.time)):
            if self._world.random.random() < 0.05:
                # The furthest position that it could name.
                self._put(Keepalive(self._database.lsn, reply_due=True))
                self._world.seen["a keepalive arrives inside a transaction"] += 1
            self._put(event)

    def _events(self, transaction: Transaction) -> Iterator[Event]:
        for action in transaction.actions:
            published = [table for table in action.tables if table.kind != "refused"]
            match action.kind:
                case "write" | "truncate" if not published:
                    pass
                case "write":
                    yield from self._describe(action.tables[0].relation())
                    yield self._change(action)
                case "truncate" if self._pglogical:
                    yield from self._describe(_QUEUE)
                    for table in published:
                        names = json.dumps({"schema_name": "public", "table_name": table.name})
                        yield Change(_QUEUE.id, action.lsn, text_row("T", names))
                case "truncate":
                    for table in published:
                        yield from self._describe(table.relation())
                    yield Truncate(tuple(table.id for table in published), action.lsn)
                case "note" if self._pglogical:
                    yield from self._describe(_NOTES)
                    yield Change(_NOTES.id, action.lsn, text_row(action.content))
                case "note":
                    yield Message(True, action.lsn, control_messages.MESSAGE_PREFIX, action.content.encode())
                case "message":
                    yield Message(True, action.lsn, "app", action.content.encode())
                case "alter" | "replace":
                    for table in action.tables:
                        self._described.pop(table.id, None)

    def _describe(self, relation: Relation) -> Iterator[Relation]:
        # The server also forgets what it has described for reasons of its own, such as ANALYZE.
        if self._described.get(relation.id) != relation or self._world.random.random() < 0.01:
            self._described[relation.id] = relation
            yield relation

    def _change(self, action: Action) -> Change:
        table, old, new = action.tables[0], action.old, action.new
        new_cells = new and self._cells(table, new, action.untouched)
        if old is None:
            return Change(table.id, action.lsn, new_cells)
        old_cells = None
        if table.sends_whole_rows:
            old_cells = self._cells(table, old)
        elif new is None or new["id"] != old["id"]:
            old_cells = self._cells(table, {"id": old["id"]})
        return (Update if new else Change)(table.id, action.lsn, new_cells, old_cells, table.sends_whole_rows)

    def _cells(self, table: Table, values: Values, untouched: frozenset[str] = frozenset()) -> Row:
        binary = self._world.scenario.binary
        return tuple(
            UNCHANGED if name in untouched else datum(values.get(name), binary=binary)
            for name in table.columns
        )
