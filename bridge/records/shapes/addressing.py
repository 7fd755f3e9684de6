"""What the envelope and the flat row share: a record's key, its topic, and the headers that go with them."""

from collections.abc import Mapping, Sequence

from bridge.config.topic_template import TopicTemplate
from bridge.errors import DataError, SetupError
from bridge.records.avro.encoder import NEW_KEY_HEADER, OLD_KEY_HEADER
from bridge.records.json.values import plain_json
from bridge.records.shapes.drafts import DraftHeaders, Form, Text, Typed
from bridge.records.shapes.events import Event, TableEvents, Values
from bridge.records.text import plain_text
from bridge.records.topics import TopicRule
from bridge.records.types.connect import field

UNCHANGED_HEADER = "__walbridge.unchanged"
OVERFLOW_HEADER = "__walbridge.overflow"
BEFORE_OVERFLOW_HEADER = "__walbridge.before_overflow"


class Addressing:
    def __init__(self, events: TableEvents) -> None:
        self._events = events
        self._output = output = events.output
        self._topics = TopicRule.of(output, events.options)
        self._table_field = {output.key_table_field: self._table_name()} if output.key_table_field else {}
        self.key_form = self._key_form()
        if output.topic_column and output.topic_column not in events.columns:
            raise SetupError(
                f"The output {output.name} takes its topic from the column {output.topic_column!r}, "
                f"which {events.table} does not publish.",
                "Correct that output's `topic_column`, or leave the table out of its `tables`.",
            )

    def key(self, values: Values | None) -> Typed | None:
        if values is None or self.key_form is None:
            return None
        if self._output.key_field:
            return Typed(self.key_form, values[self._output.key_field])
        return Typed(self.key_form, values | self._table_field if self._table_field else values)

    def key_change_headers(self, event: Event) -> DraftHeaders:
        if event.other_key is None:
            return ()
        name = NEW_KEY_HEADER if event.operation == "d" else OLD_KEY_HEADER
        if self._output.profile == "debezium":
            return ((name, Text(self._events.key_schema, event.other_key)),)
        return ((name, self.key(event.other_key)),)

    def topic(self, event: Event) -> str | None:
        """None for the output's own topic, which NULL and blank values keep."""
        column, image = self._output.topic_column, event.after or event.before
        if column is None or image is None:
            return None
        value = image.overflow.get(column, image.values[column])
        # Debezium sends such a delete to the table's own topic, where its consumers may be looking for it.
        is_unsent = event.operation == "d" and event.key_only and self._output.profile == "native"
        if column in image.unchanged or (is_unsent and value is None):
            raise DataError(
                f"PostgreSQL did not send column {column!r} of {self._events.table}, "
                f"from which the output {self._output.name} takes a record's topic.",
                "Choose a `topic_column` within the replica identity, or set REPLICA IDENTITY FULL "
                "and run `walbridge rebuild`.",
            )
        if value is None:
            return None
        text = plain_text(self._events.columns[column].codec.value_schema, value)
        return self._topics.for_value(self._events.table, text) if text.strip() else None

    def _table_name(self) -> str:
        name, rewrite = self._events.table_topic, self._output.key_table_rewrite
        if rewrite is None:
            return name
        template = TopicTemplate.parse(rewrite[1], rewrite[0])
        return template.fill(name, self._topics.placeholders(self._events.table))

    def _key_form(self) -> Form | None:
        schema, output = self._events.key_schema, self._output
        if schema is None:
            return None
        types = {described["name"]: described["type"] for described in schema["fields"]}
        if output.key_field and output.key_field not in types:
            raise SetupError(
                f"The `key_field` of the output {output.name} is {output.key_field!r}, "
                f"but the key of {self._events.table} is ({', '.join(types)}).",
                "Name one of those, or give the table another key in that output's `message_keys`.",
            )
        if output.key_field:
            return Form(types[output.key_field])
        if output.key_table_field in types:
            raise SetupError(
                f"The `key_table_field` of the output {output.name} is {output.key_table_field!r}, "
                f"which is also a column of the key of {self._events.table}.",
                "Choose another name for it.",
            )
        added = [field(name, "string") for name in self._table_field]
        return Form(schema | {"fields": [*schema["fields"], *added]})


def loss_headers(
    unchanged: Sequence[str], overflow: Mapping[str, str], before_overflow: Mapping[str, str] | None = None
) -> DraftHeaders:
    """For a value that has no fields to say what it lacks. Most records get none."""
    if not (unchanged or overflow or before_overflow):
        return ()
    found = {UNCHANGED_HEADER: unchanged, OVERFLOW_HEADER: overflow, BEFORE_OVERFLOW_HEADER: before_overflow}
    return tuple((name, plain_json(value).encode()) for name, value in found.items() if value)
