"""Gives an output its encoder: change, then event, then the shape's drafts, then serialized records."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bridge.config.outputs import OutputConfig
from bridge.errors import DataError
from bridge.events import Change, Message, Row
from bridge.kafka.formats import AvroSchema
from bridge.records.avro.encoder import AvroEncoder
from bridge.records.avro.naming import registered_schema
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.schemas import avro_schemas
from bridge.records.hooks.messages import HookedMessages
from bridge.records.hooks.tables import HookedRows, ShapedRows
from bridge.records.routes import Encoder, Record
from bridge.records.serializers import Register, Serializers
from bridge.records.shapes.addressing import Addressing
from bridge.records.shapes.drafts import Draft, Drafter, Form, Shape
from bridge.records.shapes.envelope import EnvelopeShape
from bridge.records.shapes.events import Event, TableEvents
from bridge.records.shapes.flat import FlatShape
from bridge.records.shapes.outbox_messages import OutboxMessages
from bridge.records.shapes.outbox_rows import OutboxRows
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Modes, Options
from bridge.tables.schema import Layout


class ShapedEncoder:
    """The `Encoder` of envelopes and flat rows, but for the plain Avro envelope."""

    def __init__(self, events: TableEvents, shape: Shape, serializers: Serializers) -> None:
        self.events = events
        self.shape = shape
        self.serializers = serializers
        self.topic = events.layout.topic

    def change(self, change: Change, stamp: Stamp) -> list[Record]:
        return self._records(self.events.of_change(change, stamp))

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Record]:
        return self._records(self.events.of_snapshot_row(row, stamp))

    def truncate(self, stamp: Stamp) -> list[Record]:
        return self._records(self.events.of_truncate(stamp))

    def _records(self, events: Iterable[Event]) -> list[Record]:
        record = self.serializers.record
        return [record(draft, self.topic) for event in events for draft in self.shape.drafts(event)]


class DraftedEncoder:
    """The `Encoder` of an outbox, and of an output with a hook."""

    def __init__(self, drafter: Drafter, serializers: Serializers, topic: str) -> None:
        self._drafter = drafter
        self._serializers = serializers
        self._topic = topic

    def change(self, change: Change, stamp: Stamp) -> list[Record]:
        return _serialized(self._drafter.change(change, stamp), self._serializers, self._topic)

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Record]:
        return _serialized(self._drafter.snapshot_row(row, stamp), self._serializers, self._topic)

    def truncate(self, stamp: Stamp) -> list[Record]:
        return _serialized(self._drafter.truncate(stamp), self._serializers, self._topic)


class OutboxMessageEncoder:
    """The `MessageEncoder` for the logical messages that an outbox takes."""

    def __init__(self, output: OutputConfig, options: Options, register: Register) -> None:
        plain = OutboxMessages(output, options)
        self._drafter = HookedMessages(output, plain, register) if output.transform else plain
        self._serializers = Serializers(output, register)

    def message(self, message: Message, stamp: Stamp) -> list[Record]:
        return _serialized(self._drafter.drafts(message, stamp), self._serializers, "")


def options_for(output: OutputConfig, options: Options) -> Options:
    """The bridge's options, with the output's profile and modes."""
    modes = Modes(
        output.decimals, output.times, output.binary, output.intervals, output.hstore, output.bigints
    )
    return replace(options, profile=output.profile, modes=modes)


def encoder_for(
    output: OutputConfig,
    options: Options,
    layout: Layout,
    wire_columns: Sequence[str],
    register: Register,
    text_columns: frozenset[str] = frozenset(),
    partitions: int = 1,
) -> Encoder:
    """`layout` has the output's topic and message key. `register` is called once for each topic and schema."""
    if not is_plain_avro(output):
        events = TableEvents(output, options, layout, wire_columns, text_columns)
        if output.transform:
            hooked = HookedRows(events, _drafter_for(events), register)
            return DraftedEncoder(hooked, Serializers(output, register), layout.topic)
        if output.shape == "outbox":
            return DraftedEncoder(OutboxRows(events), Serializers(output, register), layout.topic)
        return ShapedEncoder(events, shape_for(events), Serializers(output, register))
    schemas = avro_schemas(layout, options)
    plan = RowPlan(
        layout,
        options,
        value_schema_id=register(layout.topic, "value", schemas.value),
        key_schema_id=register(layout.topic, "key", schemas.key) if schemas.key else None,
        partitions=partitions,
        wire_columns=wire_columns,
        text_columns=text_columns,
    )
    return AvroEncoder(plan, skips_truncates="t" in output.skip_operations)


def published_schemas(
    output: OutputConfig, options: Options, layout: Layout
) -> tuple[AvroSchema | None, AvroSchema | None]:
    """The key's and the value's, each where it is Avro. Raises SetupError if the table does not suit the output."""
    events = TableEvents(output, options, layout, [column.name for column in layout.columns])
    if output.transform or output.shape == "outbox":
        # Only their records tell which schemas they use, and for which topics.
        _drafter_for(events)
        return None, None
    shape = shape_for(events)

    def published(form: Form | None, encoding: str) -> AvroSchema | None:
        return registered_schema(form.schema) if form and encoding == "avro" else None

    return published(shape.key_form, output.keys_as), published(shape.value_form, output.encoding)


def shape_for(events: TableEvents) -> Shape:
    if events.output.shape == "flat":
        return FlatShape(events, Addressing(events))
    return EnvelopeShape(events, Addressing(events))


def is_plain_avro(output: OutputConfig) -> bool:
    """Whether `AvroEncoder` does all that the output asks for."""
    is_routed = output.topic is not None or bool(output.topic_rewrites)
    return (
        (output.encoding, output.keys_as, output.shape) == ("avro", "avro", "envelope")
        and not (output.transform or output.topic_column or output.key_field or output.key_table_field)
        and (output.schema_names == "topic" or not is_routed)
        and output.tombstones
        and not output.null_as_default
        and set(output.skip_operations) <= {"t"}
    )


def _drafter_for(events: TableEvents) -> Drafter:
    if events.output.shape == "outbox":
        return OutboxRows(events)
    return ShapedRows(events, shape_for(events), Addressing(events))


def _serialized(drafts: list[Draft], serializers: Serializers, topic: str) -> list[Record]:
    try:
        return [serializers.record(draft, topic) for draft in drafts]
    except UnicodeEncodeError:
        raise DataError(
            f"An event for the topic {drafts[0].topic or topic} has JSON that escapes half a surrogate pair.",
            'Nothing past it was confirmed. Only `encoding = "json"` can carry it.',
        ) from None
