"""For each kind of change, the templates of the records that an encoder makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

from bridge.errors import DataError
from bridge.events import Datum
from bridge.records.avro.encoder import AvroEncoder
from bridge.records.avro.fields import Field
from bridge.records.avro.plan import RowFields
from bridge.records.avro.rows import Image
from bridge.records.encoders import ShapedEncoder
from bridge.records.routes import TOMBSTONE
from bridge.records.serializers import Serializer
from bridge.records.shapes.drafts import Content, Draft, Text, Typed
from bridge.records.shapes.envelope import EnvelopeShape
from bridge.records.shapes.flat import FlatShape
from bridge.records.templates import avro
from bridge.records.templates.slots import (
    OVERFLOW_SLOTS,
    CellSlot,
    NoTemplateError,
    Slot,
    Source,
    slotted,
    some_stamp,
)
from bridge.records.templates.steps import Format, Template, checks_of, constant, slots_in, template_of
from bridge.records.types.connect import non_null, type_name

_FORMATS = {"avro": Format.AVRO, "json": Format.JSON, "json_with_schema": Format.JSON, "text": Format.PLAIN}


class Case(IntEnum):
    """A change of key is none of these."""

    CREATE = 0
    UPDATE = 1
    UPDATE_WITH_OLD_ROW = 2
    # Of which only the old key was sent.
    DELETE = 3
    DELETE_WITH_OLD_ROW = 4
    READ = 5

    @property
    def operation(self) -> str:
        return "cuuddr"[self]


class RecordTemplate(NamedTuple):
    operation: str
    key: Template | None
    value: Template | None
    headers: tuple[tuple[str, Template | None], ...] = ()


class Templates(NamedTuple):
    records: tuple[RecordTemplate, ...]
    # For the cells that the twin decodes, although no record shows them.
    checks: Template | None = None
    # Without that, a row with an overflow is the twin's.
    holds_overflow: bool = False


class _Change(NamedTuple):
    """One whose cells are slots."""

    case: Case
    marker: str
    has_origin: bool
    key: dict[str, Any] | None
    before: Image | None
    after: Image | None


class Plan(ABC):
    def __init__(self, fields: RowFields, defaults: Mapping[str, object]) -> None:
        self._fields = fields
        self._defaults = defaults
        # If one of these cells differs between the old row and the new, the change is the twin's.
        self.identity = tuple(field.position for field in fields.identity_fields)

    def templates(
        self, case: int, marker: str, has_origin: bool, unchanged: tuple[int, ...]
    ) -> Templates | None:
        """None where the twin must write the row. `unchanged` are the positions of TOASTed values not sent."""
        kind = Case(case)
        is_delete = kind.operation == "d"
        has_before = is_delete or kind is Case.UPDATE_WITH_OLD_ROW
        before = self._image(Source.BEFORE, (), key_only=kind is Case.DELETE) if has_before else None
        after = None if is_delete else self._image(Source.AFTER, unchanged, key_only=False)
        key = _key_slots(self._fields, Source.BEFORE if is_delete else Source.AFTER)
        try:
            return self._templates(_Change(kind, marker, has_origin, key, before, after))
        except (NoTemplateError, DataError, ValueError):
            return None

    @abstractmethod
    def _templates(self, change: _Change) -> Templates: ...

    def _image(self, source: Source, unchanged: tuple[int, ...], *, key_only: bool) -> Image:
        image = Image()
        for field in self._fields.fields:
            if field.position in unchanged:
                image.values[field.name] = field.codec.placeholder
                image.unchanged.append(field.column)
            else:
                image.values[field.name] = _cell_slot(
                    source, field, self._defaults.get(field.column), key_only
                )
        return image


class _AvroPlan(Plan):
    def __init__(self, encoder: AvroEncoder) -> None:
        super().__init__(encoder.plan, {})
        self._encoder = encoder

    def _templates(self, change: _Change) -> Templates:
        plan, operation = self._encoder.plan, change.case.operation
        value = avro.envelope_template(
            plan, change.before, change.after, avro.Occasion(operation, change.marker, change.has_origin)
        )
        key = avro.key_template(plan, change.key)
        tombstones = [RecordTemplate(TOMBSTONE, key, None)] if key and operation == "d" else []
        return Templates((RecordTemplate(operation, key, value), *tombstones), holds_overflow=True)


class _ShapedPlan(Plan):
    def __init__(self, encoder: ShapedEncoder) -> None:
        super().__init__(encoder.events.fields, encoder.events.defaults)
        self._encoder = encoder

    def _templates(self, change: _Change) -> Templates:
        events, shape, operation = self._encoder.events, self._encoder.shape, change.case.operation
        if operation in events.output.skip_operations:
            return Templates(())
        parts = (operation, change.key, change.before, change.after)
        envelope = slotted(
            lambda stamp: events.event(*parts, stamp).envelope, change.marker, change.has_origin
        )
        holds_overflow = isinstance(shape, EnvelopeShape) and events.has_additions
        event = events.event(
            *parts, some_stamp(change.marker, change.has_origin), key_only=change.case is Case.DELETE
        )
        drafts = shape.drafts(event._replace(envelope=envelope | (OVERFLOW_SLOTS if holds_overflow else {})))
        if isinstance(shape, FlatShape):
            drafts = [_with_masks(draft, shape, change.after or change.before) for draft in drafts]
        return Templates(tuple(map(self._record, drafts)), _checks(change, drafts), holds_overflow)

    def _record(self, draft: Draft) -> RecordTemplate:
        if (draft.topic, draft.partition, draft.timestamp_ms) != (None, None, None):
            raise NoTemplateError
        keys, values = self._encoder.serializers.keys, self._encoder.serializers.values
        key, value = self._content(draft.key, keys), self._content(draft.value, values)
        headers = tuple((name, self._content(content, keys)) for name, content in draft.headers)
        return RecordTemplate(draft.operation, key, value, headers)

    def _content(self, content: Content, serializer: Serializer) -> Template | None:
        if not isinstance(content, Typed | Text) or not any(slots_in(content.value)):
            fixed = serializer.write(content, self._encoder.topic)
            return None if fixed is None else constant(fixed)
        if isinstance(content, Text):
            if type(content.value) is not Slot:
                raise NoTemplateError
            return template_of(content.schema, content.value, Format.PLAIN)
        schema, form = content.form.schema, _FORMATS[serializer.encoding]
        if form is not Format.JSON and type_name(non_null(schema)) == "bytes":
            # Bare bytes are written as they are.
            raise NoTemplateError
        return template_of(schema, content.value, form, *serializer.frame(schema, self._encoder.topic))


def plan_of(encoder: object) -> Plan | None:
    """None for an encoder whose records depend on its rows' values: through a hook, an outbox or a topic."""
    if type(encoder) is AvroEncoder:
        return _AvroPlan(encoder)
    if type(encoder) is not ShapedEncoder or type(encoder.shape) not in (EnvelopeShape, FlatShape):
        return None
    return None if encoder.events.output.topic_column else _ShapedPlan(encoder)


def key_template(keys: object) -> Template | None:
    """For the key of a new row."""
    if type(keys) is not AvroEncoder:
        return None
    return avro.key_template(keys.plan, _key_slots(keys.plan, Source.AFTER))


def _key_slots(fields: RowFields, source: Source) -> dict[str, Any] | None:
    def slot(field: Field) -> CellSlot:
        return CellSlot(source, field, lambda datum, _: field.key_value(datum))

    return {field.name: slot(field) for field in fields.key_fields} or None


def _cell_slot(source: Source, field: Field, default: object, key_only: bool) -> CellSlot:
    value = field.value if default is None else partial(_value_or_default, field, default)
    try:
        null = field.null(key_only=key_only)
    except ValueError:
        return CellSlot(source, field, value)
    return CellSlot(source, field, value, takes_null=True, null=default if null is None else null)


def _value_or_default(field: Field, default: object, datum: Datum, overflow: dict[str, str]) -> object:
    value = field.value(datum, overflow)
    return default if value is None else value


def _with_masks(draft: Draft, shape: FlatShape, image: Image | None) -> Draft:
    """The shape has put its mask in the place of a slot, but would leave a NULL as it is."""
    if image is None or not isinstance(draft.value, Typed) or not isinstance(draft.value.value, dict):
        return draft
    masked = {
        name: _masked(slot, mask)
        for name, source, mask in shape.moves
        if mask is not None and isinstance(slot := image.values.get(source), CellSlot)
    }
    return draft._replace(value=Typed(draft.value.form, draft.value.value | masked))


def _masked(slot: CellSlot, mask: object) -> CellSlot:
    return replace(slot, value=lambda *_: mask, null=None if slot.null is None else mask, is_masked=True)


def _checks(change: _Change, drafts: list[Draft]) -> Template | None:
    contents = [part for draft in drafts for part in (draft.key, draft.value) if isinstance(part, Typed)]
    shown = {slot for content in contents for slot in slots_in(content.value)}
    rows = [change.key, *(image.values for image in (change.before, change.after) if image)]
    hidden = [
        slot for row in rows for slot in slots_in(row) if isinstance(slot, CellSlot) and slot not in shown
    ]
    return checks_of(hidden) if hidden else None
