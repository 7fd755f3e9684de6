"""The outputs other than the lead: their topics, their encoders, and which of them need a snapshot of their own."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError, SchemaRefused, SetupError, concerning
from bridge.kafka.formats import AvroSchema
from bridge.pipeline.output_topics import OutputTopics
from bridge.pipeline.ports import Schemas
from bridge.records.encoders import encoder_for, options_for, published_schemas
from bridge.records.routes import Output
from bridge.records.types.codec import Options
from bridge.tables.outputs import format_of
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import Fill, OutputState, TableState, Topic


class OtherOutputs:
    """What a table's state knew of an output is found by its topic, so an output may be renamed."""

    def __init__(
        self, options: Options, selection: Selection, topics: OutputTopics, schemas: Schemas
    ) -> None:
        self._options = options
        self._selection = selection
        self._outputs = selection.outputs
        self._topics = topics
        self._schemas = schemas
        self._ids: dict[tuple[str, str], int] = {}

    def of(self, table: TableName) -> list[OutputConfig]:
        return [one for one in self._outputs.of(table) if one is not self._outputs.lead]

    def are_as_configured(self, state: TableState) -> bool:
        """Compares the lead too."""
        known = {one.name: one for one in state.outputs}
        configured = self._outputs.of(state.table)
        if known.keys() != {one.name for one in configured} or bool(state.topic) != bool(
            self._outputs.lead_of(state.table)
        ):
            return False
        for output in configured:
            was = known[output.name]
            topic = None if output.route_column else self._topics.names.name(output, state.table)
            if (was.topic and was.topic.name, was.format) != (topic, format_of(output)):
                return False
            is_other = output is not self._outputs.lead
            if is_other and was.key_fingerprint != self._key_fingerprint(
                output, self._layout(output, state.schema)
            ):
                return False
        return True

    def settle(self, old: TableState, new: TableState) -> TableState:
        """`new` is settled for the lead. Adds the others, and the snapshots that any output now needs."""
        settled = [self._settle(output, old, new.schema) for output in self.of(new.table)]
        lead = new.outputs[:1] if new.topic else ()
        present = {_identity(one) for one in (*lead, *settled)}
        retired = [
            replace(one, retired=True) for one in _known(old) if one.topic and _identity(one) not in present
        ]
        fills = (self._fill(output, old) for output in (*lead, *settled))
        return replace(new, others=(*settled, *retired), unfilled=tuple(filter(None, fills)))

    def carried_topic(self, old: TableState, output: OutputConfig, today: Topic) -> Topic:
        """The topic with the number of partitions that the table's keys are spread over."""
        was = next((one for one in _known(old) if one.topic and one.topic.name == today.name), None)
        if was is None or was.topic is None or (was.retired and was.topic.id != today.id):
            return today
        _check_format(output, was, f"its topic {today.name} holds")
        return was.topic

    def output(
        self,
        output: OutputConfig,
        state: TableState,
        wire_columns: Sequence[str],
        text_columns: frozenset[str],
    ) -> Output:
        topic = next(one.topic for one in state.outputs if one.name == output.name)
        to = self._topics.destination(output, state.table, topic)
        encoder = encoder_for(
            output,
            options_for(output, self._options),
            self._layout(output, state.schema),
            wire_columns,
            partial(self.register, output, state.table),
            text_columns,
            to.partitions or 1,
        )
        return Output(to, encoder, rereads=output.reread_toast)

    def register(
        self, output: OutputConfig, table: TableName | None, topic: str, part: str, schema: AvroSchema
    ) -> int:
        """`part` is "key" or "value"."""
        entry = f"{topic}-{part}", json.dumps(schema)
        if entry not in self._ids:
            if self._topics.names.owners.get(topic) != output.name:
                self._topics.admit(output, topic)
            try:
                self._ids[entry] = self._schemas.register(entry[0], schema)
            except SchemaRefused as refused:
                raise _refused(output, table, entry[0], refused) from None
        return self._ids[entry]

    def _layout(self, output: OutputConfig, schema: TableSchema) -> Layout:
        with concerning(schema.table, SetupError, ConfigError):
            return self._selection.layout(schema, self._topics.names.name(output, schema.table), output)

    def _settle(self, output: OutputConfig, old: TableState, schema: TableSchema) -> OutputState:
        layout = self._layout(output, schema)
        fingerprint, has_key, topic = self._key_fingerprint(output, layout), bool(layout.message_key), None
        if output.route_column is None:
            # A hook may give keys to a table that has none.
            facts = self._topics.ensure(output, schema.table, has_key=has_key or bool(output.transform))
            topic = self.carried_topic(old, output, facts.topic)
            key, value = self._published_schemas(output, layout)
            for part, found in (("value", value), ("key", key)):
                if found:
                    self.register(output, schema.table, topic.name, part, found)
        elif was := next((one for one in old.outputs if one.name == output.name and not one.topic), None):
            _check_format(output, was, "its topics hold")
        return OutputState(
            output.name, topic, format_of(output), fingerprint, has_key or bool(output.transform)
        )

    def _fill(self, output: OutputState, old: TableState) -> Fill | None:
        config = next(one for one in self._outputs.all if one.name == output.name)
        is_lead = config is self._outputs.lead
        if not old.captured or config.shape == "outbox":
            return None
        was = next((one for one in _known(old) if _identity(one) == _identity(output)), None)
        if was is None:
            return Fill(
                output.name, bool(output.topic and self._topics.holds_only(output.topic.name, old.table))
            )
        was_lead = old.topic is not None and was.topic == old.topic
        has_other_keys = not is_lead and self._earlier_keys(config, was, old) != output.key_fingerprint
        # The mirror follows a table only from a snapshot of the lead output.
        if was.retired or has_other_keys or (is_lead and not was_lead):
            return Fill(output.name, reset=True)
        if waiting := next((fill for fill in old.unfilled if fill.output == was.name), None):
            return waiting._replace(output=output.name)
        is_renamed_midway = was.name != output.name and was.name in old.progress.outputs
        return Fill(output.name, reset=True) if is_renamed_midway else None

    def _earlier_keys(self, output: OutputConfig, was: OutputState, old: TableState) -> str:
        if was.key_fingerprint:
            return was.key_fingerprint
        # It was the lead, whose state has the key's columns instead.
        kept = output.model_dump(include={"profile", "topic", "topic_regex", "schema_names"})
        plain = OutputConfig.model_construct(**kept)
        layout = self._selection.layout(old.schema, was.topic.name if was.topic else "", plain)
        return self._key_fingerprint(plain, replace(layout, message_key=old.message_key))

    def _published_schemas(
        self, output: OutputConfig, layout: Layout
    ) -> tuple[AvroSchema | None, AvroSchema | None]:
        with concerning(layout.table, SetupError, ConfigError):
            return published_schemas(output, options_for(output, self._options), layout)

    def _key_fingerprint(self, output: OutputConfig, layout: Layout) -> str:
        if output.shape == "outbox":
            self._published_schemas(output, layout)
            return ""
        # The Avro schema tells of a key in any encoding.
        key, _ = self._published_schemas(
            output.model_copy(update={"key_encoding": "avro", "transform": None}), layout
        )
        facts = [key, layout.message_key, output.key_table_rewrite]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _known(state: TableState) -> list[OutputState]:
    return [*state.outputs, *(one for one in state.others if one.retired)]


def _identity(output: OutputState) -> str:
    return output.topic.name if output.topic else f"{output.name} "


def _check_format(output: OutputConfig, was: OutputState, where: str) -> None:
    if was.format != format_of(output):
        raise ConfigError(
            f"The output {output.name} is set to write {format_of(output)}, but {where} {was.format}.",
            "Set it back, give the output another `topic`, or run `walbridge rebuild` to start afresh.",
        )


def _refused(
    output: OutputConfig, table: TableName | None, subject: str, refused: SchemaRefused
) -> SchemaRefused:
    error = SchemaRefused(
        f"The registry refuses the output {output.name}'s new schema{f' of {table}' if table else ''} "
        f"under {subject}: {refused.cause}",
        "Nothing was confirmed. Once consumers can take the change, run with "
        "WALBRIDGE_REGISTRY__ON_INCOMPATIBLE=override. Tables that share a topic need the same columns, "
        "or a subject with the compatibility level NONE.",
    )
    error.table = table
    return error
