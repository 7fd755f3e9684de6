"""Gives a table its topic and registered schemas, and makes the routes that its rows take."""

import hashlib
import hmac
import io
import json
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import fastavro

from bridge.config import Config
from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError, SchemaRefused, SetupError, concerning
from bridge.kafka import formats
from bridge.kafka.formats import AvroSchema
from bridge.pipeline.commit_writer import registry_lost
from bridge.pipeline.other_outputs import OtherOutputs
from bridge.pipeline.output_topics import OutputTopics
from bridge.pipeline.ports import Ports
from bridge.pipeline.toast import ToastReader
from bridge.records.avro.encoder import AvroEncoder
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.schemas import AvroSchemas, avro_schemas
from bridge.records.batch import RECORD_OVERHEAD
from bridge.records.names import topic_name
from bridge.records.routes import Output, Route
from bridge.records.types.announced import avro_default
from bridge.records.types.codec import Options
from bridge.tables.amendments import lasting_defaults
from bridge.tables.error_policy import ErrorPolicy
from bridge.tables.outputs import takes_changes, takes_snapshot
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import TableState, Topic

# How many tables' schemas the registry is given ahead of need.
_TABLES_AHEAD = 16


def hash_key_fingerprint(key: bytes) -> str:
    return hmac.new(key, b"fingerprint", "sha256").hexdigest()[:8]


class SchemaManager:
    """Keeps Kafka and the registry in step with the tables' schemas."""

    def __init__(
        self,
        config: Config,
        options: Options,
        selection: Selection,
        policy: ErrorPolicy,
        ports: Ports,
        topics: OutputTopics,
    ) -> None:
        self.options = options
        self.others = OtherOutputs(options, selection, topics, ports.schemas)
        self._max_payload_bytes = config.kafka.max_record_bytes - RECORD_OVERHEAD
        self._selection = selection
        self._outputs = selection.outputs
        self._policy = policy
        self._ports = ports
        self._topics = topics
        # Since the bridge connected: the fingerprints that the registry has confirmed, and the tables whose
        # other outputs have been settled.
        self._confirmed: set[str] = set()
        self._settled: set[TableName] = set()
        self._hash_key_fingerprint = hash_key_fingerprint(options.hash_key)

    def topics_of(self, table: TableName) -> list[str]:
        return self._topics.names.own_topics(table)

    def layout(self, schema: TableSchema) -> Layout:
        """The lead output's. Its `topic` is what the schemas are named after."""
        with concerning(schema.table, SetupError, ConfigError):
            return self._selection.layout(schema, self._schema_name(schema.table))

    def configured(self, state: TableState, layout: Layout) -> TableState:
        """The state with what the present configuration makes of its schema."""
        texts = lasting_defaults(state, layout)
        defaults = tuple(
            (column.number, text)
            for column in layout.columns
            if (text := texts.get(column.number)) is not None
            and avro_default(column.type, text, self.options) is not None
        )
        return replace(
            state,
            schema=layout.schema,
            columns=tuple(column.name for column in layout.columns),
            hashed=tuple(sorted(layout.hashed)),
            hash_key_fingerprint=self._hash_key_fingerprint if layout.hashed else "",
            message_key=layout.message_key,
            defaults=defaults,
        )

    def settle(self, old: TableState, layout: Layout) -> TableState:
        """The state once its outputs' topics exist and their schemas are registered."""
        state = self.configured(old, layout)
        return self._settle(old, state, layout, self._lead_schemas(state, layout))

    def settle_all(self, tables: Iterable[tuple[TableState, Layout]]) -> Iterator[TableState]:
        ahead: deque[tuple[TableState, TableState, Layout, AvroSchemas | None]] = deque()
        for old, layout in tables:
            state = self.configured(old, layout)
            schemas = self._lead_schemas(state, layout)
            if schemas and (lead := self._outputs.lead_of(layout.table)):
                topic = self._topics.names.claim(lead, layout.table)
                self._ports.schemas.order_schema(f"{topic}-value", schemas.value)
                if schemas.key:
                    self._ports.schemas.order_schema(f"{topic}-key", schemas.key)
            ahead.append((old, state, layout, schemas))
            if len(ahead) > _TABLES_AHEAD:
                yield self._settle(*ahead.popleft())
        for waiting in ahead:
            yield self._settle(*waiting)

    def _lead_schemas(self, state: TableState, layout: Layout) -> AvroSchemas | None:
        if self._outputs.lead_of(layout.table) is None:
            return None
        return avro_schemas(replace(layout, defaults=state.defaults), self.options)

    def _settle(
        self, old: TableState, state: TableState, layout: Layout, schemas: AvroSchemas | None
    ) -> TableState:
        if schemas and (lead := self._outputs.lead_of(layout.table)):
            state = self._settle_lead(lead, old, state, layout, schemas)
        else:
            state = replace(
                state, topic=None, key_schema_id=None, value_schema_id=None, schema_fingerprint=""
            )
        state = self.others.settle(old, state)
        self._settled.add(layout.table)
        return state

    def has_same_outputs(self, state: TableState) -> bool:
        return self.others.are_as_configured(state)

    def _settle_lead(
        self, lead: OutputConfig, old: TableState, state: TableState, layout: Layout, schemas: AvroSchemas
    ) -> TableState:
        facts = self._topics.ensure(lead, layout.table, has_key=bool(layout.message_key))
        topic = facts.topic.name
        state = replace(state, lead=lead.name, topic=self.others.carried_topic(old, lead, facts.topic))
        fingerprint = hashlib.sha256(json.dumps([schemas.key, schemas.value]).encode()).hexdigest()[:32]
        if fingerprint != old.schema_fingerprint or state.topic != old.topic:
            with concerning(layout.table, SchemaRefused):
                state = replace(self._register(old, state, topic, schemas), schema_fingerprint=fingerprint)
        elif fingerprint not in self._confirmed:
            self._confirm(f"{topic}-value", schemas.value, old.value_schema_id)
            if schemas.key:
                self._confirm(f"{topic}-key", schemas.key, old.key_schema_id)
        self._confirmed.add(fingerprint)
        return state

    def is_settled(self, state: TableState) -> bool:
        if self.others.of(state.table) and state.table not in self._settled:
            return False
        return state.topic is None or state.schema_fingerprint in self._confirmed

    def order_topics(self, names: Collection[str]) -> None:
        self._ports.topics.order(list(names))

    def ensure_topics(self, names: Collection[str]) -> None:
        self._ports.topics.ensure(list(names))

    def topic_today(self, name: str) -> Topic:
        return self._ports.topics.facts(name).topic

    def has_records(self, table: TableName) -> bool:
        return any(self._topics.holds_only(topic, table) for topic in self.topics_of(table))

    def stream_route(self, state: TableState, wire_columns: Sequence[str]) -> Route:
        """For the table's changes, whose cells come in the order of `wire_columns`."""
        outputs = [one for one in self._outputs.of(state.table) if takes_changes(state, one)]
        return self.route(state, outputs, wire_columns)

    def snapshot_route(self, state: TableState, text_columns: frozenset[str]) -> Route:
        outputs = [one for one in self._outputs.of(state.table) if takes_snapshot(state, one)]
        return self.route(state, outputs, state.columns, text_columns)

    def route(
        self,
        state: TableState,
        outputs: Sequence[OutputConfig],
        wire_columns: Sequence[str],
        text_columns: frozenset[str] = frozenset(),
    ) -> Route:
        layout = replace(self.layout(state.schema), defaults=state.defaults)
        # Without the lead output, its encoder serves only to tell rows apart.
        plan = RowPlan(
            layout,
            self.options if state.topic else replace(self.options, profile="native"),
            key_schema_id=state.key_schema_id if state.topic else formats.NO_SCHEMA_ID,
            value_schema_id=state.value_schema_id or formats.NO_SCHEMA_ID,
            partitions=state.topic.partitions if state.topic else 1,
            wire_columns=wire_columns,
            text_columns=text_columns,
        )
        if state.topic:
            plan.topic = state.topic.name
        keys = AvroEncoder(plan)
        routed = tuple(
            Output(self._topics.destination(one, state.table, state.topic), keys)
            if one is self._outputs.lead
            else self.others.output(one, state, wire_columns, text_columns)
            for one in outputs
        )
        rereads = any(one.rereads for one in routed)
        return Route(
            state.table,
            routed,
            keys,
            plan.wire_columns,
            plan.copy_formats,
            dead_letters_above=self._largest_payload(state)
            if self._policy.takes_dead_letters(state.table)
            else None,
            reread=ToastReader(self._ports.source, layout, self.options, wire_columns) if rereads else None,
        )

    def conditions(self, state: TableState) -> str:
        """Changes with whatever in the configuration or the schema could let a row through that failed."""
        columns = [(column.name, column.type_name) for column in self.layout(state.schema).columns]
        with concerning(state.table, SetupError):
            self._ports.topics.ensure(topics := self.topics_of(state.table))
        facts = [
            columns,
            *(self._ports.topics.facts(topic).max_record_bytes for topic in topics),
            self._policy.takes_dead_letters(state.table),
            *(one.model_dump(mode="json", exclude_defaults=True) for one in self.others.of(state.table)),
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def readable_key(self, state: TableState, key: bytes | None) -> object:
        """A Kafka key of the table, for an error message."""
        schema = avro_schemas(self.layout(state.schema), self.options).key
        if key and key[0]:
            # JSON or text. Confluent's framing starts with a zero.
            return key.decode(errors="replace")
        # A hook's own key may start with a zero too.
        is_framed = key and len(key) >= formats.HEADER.size
        if not key or not is_framed or schema is None or formats.schema_id_of(key) != state.key_schema_id:
            return key and key.hex()
        return fastavro.schemaless_reader(io.BytesIO(key[formats.HEADER.size :]), schema, None)

    def _confirm(self, subject: str, schema: AvroSchema, schema_id: int | None) -> None:
        if schema_id is None or not self._ports.schemas.holds(subject, schema, schema_id):
            raise registry_lost(subject, schema_id)

    def _schema_name(self, table: TableName) -> str:
        lead = self._outputs.lead_of(table)
        if lead and (lead.topic is None or lead.schema_names == "topic"):
            return self._topics.names.name(lead, table)
        return topic_name(self.options.name, table, self.options.profile, ())

    def _largest_payload(self, state: TableState) -> int:
        limits = (self._ports.topics.facts(topic.name).max_payload_bytes for topic in state.topics)
        return min(limits, default=self._max_payload_bytes)

    def _register(self, old: TableState, state: TableState, topic: str, new: AvroSchemas) -> TableState:
        register = self._ports.schemas.register
        try:
            value_id = register(f"{topic}-value", new.value)
            key_id = register(f"{topic}-key", new.key) if new.key else None
        except SchemaRefused as refused:
            raise SchemaRefused(
                f"The registry refuses the new schema of {state.table} "
                f"({_what_changed(old, state)}): {refused.cause}",
                "Nothing was confirmed. Once consumers can take the change, run with "
                "WALBRIDGE_REGISTRY__ON_INCOMPATIBLE=override, or set that in [registry] for good.",
            ) from None
        return replace(state, key_schema_id=key_id, value_schema_id=value_id)


def _what_changed(old: TableState, new: TableState) -> str:
    if old.value_schema_id is None:
        return "its subjects already hold schemas of another producer"

    def types(state: TableState) -> dict[str, str]:
        return {
            column.name: "a hash"
            if column.name in state.hashed
            else column.type_name + " NOT NULL" * column.not_null
            for column in state.schema.columns
            if column.name in state.columns
        }

    before, after = types(old), types(new)
    changes = [
        f'column "{name}" was {before.get(name, "absent")} and is {after.get(name, "absent")}'
        for name in before | after
        if before.get(name) != after.get(name)
    ]
    if old.message_key != new.message_key:
        changes.append(f"the key was ({', '.join(old.message_key)}) and is ({', '.join(new.message_key)})")
    return "; ".join(changes[:8]) or "a default or a type's definition changed"
