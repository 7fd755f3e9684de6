"""Puts a hook in front of an output's shape, for the rows of one table."""

from typing import Literal

from bridge import hooks
from bridge.events import Change, Row, Update
from bridge.records.avro import rows
from bridge.records.hooks.calls import HookCaller, commit_time
from bridge.records.hooks.rows import GivenRow, PythonRows
from bridge.records.serializers import Register
from bridge.records.shapes.addressing import Addressing
from bridge.records.shapes.drafts import Content, Draft, Drafter, Shape
from bridge.records.shapes.events import Event, TableEvents
from bridge.records.transactions import Stamp


class ShapedRows:
    """The `Drafter` of envelopes and flat rows."""

    def __init__(self, events: TableEvents, shape: Shape, addressing: Addressing) -> None:
        self._events = events
        self._shape = shape
        self._addressing = addressing

    def relevant(self, change: Change) -> Change | None:
        operations = {_operation(change)}
        if change.old is not None and change.new is not None:
            new, key_only = rows.completed(change.new, change.old), not change.old_is_whole
            if rows.identity_changed(self._events.fields, change.old, new, key_only=key_only):
                operations = {"u"} if self._events.skips_key_changes else {"d", "c"}
        return None if operations.issubset(self._events.output.skip_operations) else change

    def change(self, change: Change, stamp: Stamp) -> list[Draft]:
        return self._drafts(self._events.of_change(change, stamp))

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Draft]:
        return self._drafts(self._events.of_snapshot_row(row, stamp))

    def truncate(self, stamp: Stamp) -> list[Draft]:
        return self._drafts(self._events.of_truncate(stamp))

    def key(self, row: Row, *, key_only: bool) -> Content:
        return self._addressing.key(self._events.key(row, key_only=key_only))

    def _drafts(self, events: list[Event]) -> list[Draft]:
        return [draft for event in events for draft in self._shape.drafts(event)]


class HookedRows:
    """The `Drafter` of an output with a hook. A change that the hook returns goes on to `inner`."""

    def __init__(self, events: TableEvents, inner: Drafter, register: Register) -> None:
        self._events = events
        self._inner = inner
        self._rows = PythonRows(events)
        own_topic = None if events.output.shape == "outbox" else events.layout.topic
        self._caller = HookCaller(events.output, register, own_topic)

    def relevant(self, change: Change) -> Change | None:
        return self._inner.relevant(change)

    def change(self, change: Change, stamp: Stamp) -> list[Draft]:
        relevant = self.relevant(change)
        return [] if relevant is None else self._drafts(_operation(relevant), relevant, stamp)

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Draft]:
        return self._drafts("r", Change(0, 0, row), stamp)

    def truncate(self, stamp: Stamp) -> list[Draft]:
        return [] if self._events.output.encoding == "text" else self._inner.truncate(stamp)

    def key(self, row: Row, *, key_only: bool) -> Content:
        return self._inner.key(row, key_only=key_only)

    def _drafts(self, op: Literal["c", "u", "d", "r"], source: Change, stamp: Stamp) -> list[Draft]:
        events, key_only = self._events, not source.old_is_whole
        old = None if source.old is None else self._rows.given(source.old, key_only=key_only)
        new = None if source.new is None else self._rows.given(rows.completed(source.new, source.old))
        current = new or old
        if current is None:
            return []
        identity = (field.column for field in events.fields.identity_fields)
        change = hooks.Change(
            op=op,
            schema=events.table.schema,
            table=events.table.name,
            before=None if old is None else dict(old.values),
            after=None if new is None else dict(new.values),
            before_is_whole=old is not None and not key_only,
            primary_key={name: current.values[name] for name in identity if name in current.values},
            commit_lsn=stamp.commit_lsn,
            commit_time=commit_time(stamp),
        )
        return self._caller.drafts(
            change,
            stamp,
            shaped=lambda result, stamp: self._shaped(result, source, old or current, current, stamp),
            row_key=lambda: self.key(current.cells, key_only=new is None and key_only),
            describe=lambda: f"{events.table}{rows.where(events.fields, current.cells)}",
            columns=events.columns,
        )

    def _shaped(
        self, result: hooks.Change, source: Change, given_old: GivenRow, given_new: GivenRow, stamp: Stamp
    ) -> list[Draft]:
        old = None if result.before is None else self._rows.cells(given_old, result.before)
        new = None if result.after is None else self._rows.cells(given_new, result.after)
        if result.op == "r" and new is not None:
            return self._inner.snapshot_row(new, stamp)
        if old is not None and new is not None:
            old = self._rows.with_equal_keys(old, new)
        kind = Update if result.op == "u" else Change
        is_whole = old is not None and source.old_is_whole
        return self._inner.change(kind(source.relation_id, source.lsn, new, old, is_whole), stamp)


def _operation(change: Change) -> Literal["c", "u", "d"]:
    if change.new is None:
        return "d"
    return "u" if change.old is not None or isinstance(change, Update) else "c"
