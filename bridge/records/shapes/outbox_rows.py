"""Outbox events from the rows of a table."""

import logging
from collections.abc import Callable
from functools import partial

from bridge.errors import DataError, SetupError
from bridge.events import UNCHANGED, Change, Datum, Row, Update
from bridge.records.avro import rows
from bridge.records.avro.encoder import OLD_KEY_HEADER
from bridge.records.shapes.addressing import loss_headers
from bridge.records.shapes.drafts import Content, Draft, DraftHeaders, Form
from bridge.records.shapes.events import TableEvents
from bridge.records.shapes.outbox import OutboxEvent, OutboxRouter, Part, checked_timestamp
from bridge.records.text import header_text
from bridge.records.transactions import Stamp
from bridge.records.types.values import temporal

log = logging.getLogger(__name__)

# Each gives the microseconds in a column's text.
_TIMESTAMPS: dict[str, Callable[[str], float]] = {
    "timestamp": temporal.parse_timestamp,
    "timestamptz": temporal.parse_timestamptz,
    "int8": lambda text: int(text) * 1000,
}
_INTEGERS = ("int2", "int4", "int8")


class OutboxRows:
    """The `Drafter` of an outbox table. It decodes only inserted rows, and of them only the columns it places."""

    def __init__(self, events: TableEvents) -> None:
        self._events = events
        self._output = output = events.output
        self._router = OutboxRouter(output, events.options)
        self._has_warned = False
        if missing := self._router.missing(events.columns):
            raise self._unsuitable(missing[1], missing[0], f"{events.table} publishes no such column")
        self._types = {
            column.name: "text" if column.name in events.layout.hashed else column.type.name
            for column in events.layout.columns
        }
        for key, kinds in (("timestamp_column", tuple(_TIMESTAMPS)), ("partition_column", _INTEGERS)):
            column = getattr(output.outbox, key)
            if column in self._types and self._types[column] not in kinds:
                fault = f"in {events.table} that is {self._types[column]}, not one of {', '.join(kinds)}"
                raise self._unsuitable(f"outbox.{key}", column, fault)
        self._forms = {name: self._form(name) for name in self._router.columns if name in events.columns}

    def relevant(self, change: Change) -> Change | None:
        """The change, if it is an event."""
        if change.new is None:
            return None
        is_insert = change.old is None and not isinstance(change, Update)
        if is_insert or self._moves_as_in_debezium(change, change.new):
            return None if "c" in self._output.skip_operations else change
        if "u" not in self._output.skip_operations:
            self._refuse_update(change.new)
        return None

    def change(self, change: Change, stamp: Stamp) -> list[Draft]:
        if change.new is None or self.relevant(change) is None:
            return []
        draft = self._draft("c", rows.completed(change.new, change.old))
        return [draft._replace(headers=self._old_key(change) + draft.headers) if change.old else draft]

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Draft]:
        return [self._draft("r", row)]

    def truncate(self, stamp: Stamp) -> list[Draft]:
        return []

    def key(self, row: Row, *, key_only: bool) -> Content:
        """A hook's own record has no key unless the hook gives it one."""
        return None

    def _draft(self, operation: str, row: Row) -> Draft:
        events, overflow = self._events, dict[str, str]()
        describe = partial(self._describe, row)
        try:
            parts = {name: self._part(name, row, overflow) for name in self._forms}
            event = OutboxEvent(
                operation, events.table, parts, self._timestamp(row), describe, events.namespace
            )
            draft = self._router.draft(event)
        except ValueError as error:
            raise DataError(
                f"The output {self._output.name} cannot publish the event of {describe()}: {error}.",
                "Nothing past it was confirmed. Change that output's keys so that the event fits, "
                "or give it a `transform` that corrects or drops the event.",
            ) from None
        return draft._replace(headers=draft.headers + loss_headers((), overflow)) if overflow else draft

    def _part(self, name: str, row: Row, overflow: dict[str, str]) -> Part:
        column = self._events.columns[name]
        cell = row[column.position]
        if cell is UNCHANGED:
            raise ValueError(f"PostgreSQL left out the TOASTed value of its {name!r}")
        try:
            value = self._events.defaults.get(name) if cell is None else column.value(cell, overflow)
        except ValueError as error:
            raise ValueError(f"its {name!r} cannot be carried, as {error}") from None
        return Part(self._forms[name], value, self._types[name] in ("json", "jsonb"))

    def _form(self, name: str) -> Form:
        codec, output = self._events.columns[name].codec, self._output
        is_field = name in output.outbox.fields.values() or (
            name == output.outbox.payload_column and (output.outbox.fields or output.encoding != "avro")
        )
        # A bare NULL is Kafka's null, so it needs no union. A plain type is what other producers register.
        return Form(codec.schema if is_field or output.profile == "debezium" else codec.value_schema)

    def _timestamp(self, row: Row) -> int | None:
        name = self._output.outbox.timestamp_column
        if name is None:
            return None
        column = self._events.columns[name]
        cell = row[column.position]
        if not isinstance(cell, Datum):
            return None
        return checked_timestamp(_TIMESTAMPS[self._types[name]](column.codec.text(cell)) // 1000, name)

    def _moves_as_in_debezium(self, change: Change, new: Row) -> bool:
        """Debezium makes a delete and a create of an update that changes the key, and routes the create."""
        if change.old is None or self._output.profile != "debezium" or self._events.skips_key_changes:
            return False
        new = rows.completed(new, change.old)
        return rows.identity_changed(self._events.fields, change.old, new, key_only=not change.old_is_whole)

    def _old_key(self, change: Change) -> DraftHeaders:
        key = self._events.key(change.old, key_only=not change.old_is_whole) if change.old else None
        return ((OLD_KEY_HEADER, header_text(self._events.key_schema, key)),) if key else ()

    def _refuse_update(self, row: Row) -> None:
        if self._output.outbox.on_update == "stop":
            raise DataError(
                f"There was an update of {self._describe(row)}, which is an outbox.",
                'Nothing past it was confirmed. To go on with no event for it, set `outbox.on_update = "warn"`.',
            )
        if not self._has_warned:
            self._has_warned = True
            log.warning("updates of an outbox publish nothing", extra={"first": self._describe(row)})

    def _describe(self, row: Row) -> str:
        return f"{self._events.table}{rows.where(self._events.fields, row)}"

    def _unsuitable(self, key: str, column: str, fault: str) -> SetupError:
        return SetupError(
            f"The `{key}` of the output {self._output.name} names {column!r}, but {fault}.",
            "Correct that key, or if the table is no outbox, leave it out of that output's `tables`.",
        )
