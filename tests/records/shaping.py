"""An output's encoder over a small table, with rows given as PostgreSQL's text."""

import json
from dataclasses import replace

from bridge.config.outputs import OutputConfig
from bridge.events import UNCHANGED, Change, Datum, Update
from bridge.records.encoders import encoder_for, options_for
from bridge.records.topics import TopicRule
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.tables.schema import Layout, TableSchema
from tests.records.tables import ApacheReader, columns

OPTIONS = Options("shop", "native", "db", hash_key=b"secret")
STAMP = Stamp(1000, 1_800_000_000_654_321, 42, 548, None, 900, "false", 1, 1, 1_800_000_001_000_002)
ITEMS = columns(id="int4!", name="text", body="text")


class Registry:
    def __init__(self):
        self.schemas = []
        self.subjects = {}

    def register(self, topic, role, schema):
        if schema not in self.schemas:
            self.schemas.append(schema)
        self.subjects[f"{topic}-{role}"] = schema
        return self.schemas.index(schema) + 1

    def read(self, framed):
        schema_id = int.from_bytes(framed[1:5])
        return ApacheReader(self.schemas[schema_id - 1], schema_id).read(framed)


class Shaping:
    """`keys` are those of an output."""

    def __init__(self, table=ITEMS, key=("id",), *, table_name="items", **keys):
        self.output = OutputConfig.model_validate({"encoding": "json"} | keys)
        self.options = options_for(self.output, OPTIONS)
        schema = TableSchema(1, "public", table_name, tuple(table), key)
        topic = TopicRule.of(self.output, self.options).for_table(schema.table)
        self.layout = Layout(schema, topic, tuple(table), key)
        self.registry = Registry()
        names = [column.name for column in table]
        self.encoder = encoder_for(self.output, self.options, self.layout, names, self.registry.register)

    def insert(self, *values):
        return self.encoder.change(Change(1, 900, row(*values)), STAMP)

    def update(self, *values, old=None, whole=False):
        return self.encoder.change(Update(1, 900, row(*values), old and row(*old), whole), STAMP)

    def delete(self, *values, whole=False):
        return self.encoder.change(Change(1, 900, None, row(*values), whole), STAMP)

    def value(self, records):
        """The value of the only record, read by a library of its encoding."""
        (record,) = records
        if self.output.encoding == "avro":
            return self.registry.read(record.value)
        value = json.loads(record.value)
        return value["payload"] if self.output.encoding == "json_with_schema" else value


def row(*values):
    return tuple(
        value if value is None or value is UNCHANGED else Datum(False, str(value).encode())
        for value in values
    )


def with_defaults(table, **defaults):
    return [replace(column, default=defaults.get(column.name)) for column in table]
