"""Gives a table its topic and registered schemas, and makes the routes that its rows take."""

import hashlib
import hmac
import io
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import fastavro

from bridge.errors import ConfigError, SchemaRefused, SetupError, concerning
from bridge.kafka import formats
from bridge.kafka.formats import AvroSchema
from bridge.pipeline.commit_writer import registry_lost
from bridge.pipeline.ports import Ports, TopicFacts
from bridge.records.avro.encoder import AvroMessageEncoder, avro_route
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.schemas import AvroSchemas, avro_schemas, message_schemas
from bridge.records.names import collision_key, topic_name
from bridge.records.routes import MessageEncoder, Route
from bridge.records.types.announced import avro_default
from bridge.records.types.codec import Options
from bridge.tables.amendments import lasting_defaults
from bridge.tables.error_policy import ErrorPolicy
from bridge.tables.schema import Layout, TableName, TableSchema
from bridge.tables.selection import Selection
from bridge.tables.state import TableState, Topic


def hash_key_fingerprint(key: bytes) -> str:
    return hmac.new(key, b"fingerprint", "sha256").hexdigest()[:8]


class SchemaManager:
    """Keeps Kafka and the registry in step with the tables' schemas."""

    def __init__(
        self,
        options: Options,
        selection: Selection,
        policy: ErrorPolicy,
        ports: Ports,
        states: Iterable[TableState],
    ) -> None:
        self.options = options
        self._selection = selection
        self._policy = policy
        self._ports = ports
        self._topic_names = {state.table: state.topic.name for state in states if state.topic}
        self._taken = {collision_key(name) for name in self._topic_names.values()}
        # Fingerprints that the registry has confirmed since the bridge connected.
        self._confirmed: set[str] = set()
        self._hash_key_fingerprint = hash_key_fingerprint(options.hash_key)

    def topic_of(self, table: TableName) -> str:
        """A name keeps its topic for good, also while no table has that name."""
        if table not in self._topic_names:
            name = topic_name(self.options.name, table, self.options.profile, self._taken)
            self._topic_names[table] = name
            self._taken.add(collision_key(name))
        return self._topic_names[table]

    def layout(self, schema: TableSchema) -> Layout:
        with concerning(schema.table, SetupError, ConfigError):
            return self._selection.layout(schema, self.topic_of(schema.table))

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
        """The state once the layout's topic exists and its schemas are registered."""
        facts = self._ensure_topic(layout)
        state = replace(self.configured(old, layout), topic=old.topic or facts.topic)
        schemas = avro_schemas(replace(layout, defaults=state.defaults), self.options)
        fingerprint = hashlib.sha256(json.dumps([schemas.key, schemas.value]).encode()).hexdigest()[:32]
        if fingerprint != old.schema_fingerprint:
            with concerning(layout.table, SchemaRefused):
                state = replace(self._register(old, state, layout, schemas), schema_fingerprint=fingerprint)
        elif fingerprint not in self._confirmed:
            self._confirm(f"{layout.topic}-value", schemas.value, old.value_schema_id)
            if schemas.key:
                self._confirm(f"{layout.topic}-key", schemas.key, old.key_schema_id)
        self._confirmed.add(fingerprint)
        return state

    def is_settled(self, state: TableState) -> bool:
        return state.schema_fingerprint in self._confirmed

    def ensure_topics(self, names: Collection[str]) -> None:
        self._ports.topics.ensure(list(names))

    def topic_today(self, name: str) -> Topic:
        return self._ports.topics.facts(name).topic

    def has_records(self, name: str) -> bool:
        return self._ports.topics.has_records(name)

    def route(
        self, state: TableState, wire_columns: Sequence[str], text_columns: frozenset[str] = frozenset()
    ) -> Route:
        """For rows whose cells come in the order of `wire_columns`."""
        if state.topic is None or state.value_schema_id is None:
            raise RuntimeError(f"{state.table} has no topic or schema yet")
        plan = RowPlan(
            replace(self.layout(state.schema), defaults=state.defaults),
            self.options,
            key_schema_id=state.key_schema_id,
            value_schema_id=state.value_schema_id,
            partitions=state.topic.partitions,
            wire_columns=wire_columns,
            text_columns=text_columns,
        )
        if not self._policy.takes_dead_letters(state.table):
            return avro_route(plan)
        return avro_route(plan, dead_letters_above=self._ports.topics.facts(plan.topic).max_payload_bytes)

    def conditions(self, state: TableState) -> str:
        """Changes with whatever in the configuration or the schema could let a row through that failed."""
        columns = [(column.name, column.type_name) for column in self.layout(state.schema).columns]
        with concerning(state.table, SetupError):
            self._ports.topics.ensure([topic := self.topic_of(state.table)])
        facts = [
            columns,
            self._ports.topics.facts(topic).max_record_bytes,
            self._policy.takes_dead_letters(state.table),
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    def message_encoder(self, topic: str) -> MessageEncoder:
        self._ports.topics.ensure([topic])
        schemas, register = message_schemas(self.options), self._ports.schemas.register
        key_id, value_id = register(f"{topic}-key", schemas.key), register(f"{topic}-value", schemas.value)
        return AvroMessageEncoder(self.options, key_id, value_id)

    def readable_key(self, state: TableState, key: bytes | None) -> object:
        """A Kafka key of the table, for an error message."""
        schema = avro_schemas(self.layout(state.schema), self.options).key
        if key is None or schema is None or formats.schema_id_of(key) != state.key_schema_id:
            return key and key.hex()
        return fastavro.schemaless_reader(io.BytesIO(key[formats.HEADER.size :]), schema, None)

    def _confirm(self, subject: str, schema: AvroSchema, schema_id: int | None) -> None:
        if schema_id is None or not self._ports.schemas.holds(subject, schema, schema_id):
            raise registry_lost(subject, schema_id)

    def _ensure_topic(self, layout: Layout) -> TopicFacts:
        with concerning(layout.table, SetupError):
            self._ports.topics.ensure([layout.topic])
            facts = self._ports.topics.facts(layout.topic)
            if facts.compacted and not layout.message_key:
                raise SetupError(
                    f"{layout.table} has no key, and its topic {layout.topic} is compacted.",
                    "Set the topic's cleanup.policy to delete, or give the table a key in format.message_keys.",
                )
        return facts

    def _register(self, old: TableState, state: TableState, layout: Layout, new: AvroSchemas) -> TableState:
        register = self._ports.schemas.register
        try:
            value_id = register(f"{layout.topic}-value", new.value)
            key_id = register(f"{layout.topic}-key", new.key) if new.key else None
        except SchemaRefused as refused:
            raise SchemaRefused(
                f"The registry refuses the new schema of {layout.table} "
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
