"""One output's encoder for one table, with no servers. Rows are dicts of PostgreSQL's text."""

import json

from bridge.config.outputs import OutputConfig
from bridge.events import Change, Datum, Message, Update
from bridge.records.encoders import OutboxMessageEncoder, encoder_for, options_for
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.tables.schema import Column, Layout, PgType, TableSchema
from tests.records.tables import ApacheReader
from tests.records.values import KINDS, builtin

STAMP = Stamp(0x2000, 1_767_225_600_000_000, 700, 0, None, 0x1F00, "false", 1, 1, 1_767_225_601_000_000)


def pg_type(kind):
    if kind == "hstore":
        return PgType(0, "public", kind, extension=kind)
    if kind.endswith("[]"):
        return PgType(0, "pg_catalog", "_" + kind[:-2], "array", element=pg_type(kind[:-2]))
    return KINDS[kind].type if kind in KINDS else builtin(kind)


class Encoding:
    """`kinds` gives each column's type, with `!` for NOT NULL. The first column is the key."""

    def __init__(self, table, kinds, *, hashed=(), excluded=(), **keys):
        self.output = OutputConfig(**keys)
        self.options = options_for(self.output, Options("shop", "native", "db", hash_key=b"secret"))
        self.columns = tuple(
            Column(name, number, pg_type(kind.rstrip("!")), kind.rstrip("!"), not_null=kind.endswith("!"))
            for number, (name, kind) in enumerate(kinds.items(), 1)
        )
        # The topic, the role and the schema of each registration. An id is its index.
        self.registered = []
        self.messages = OutboxMessageEncoder(self.output, self.options, self._register)
        if kinds:
            key = (self.columns[0].name,)
            published = tuple(column for column in self.columns if column.name not in excluded)
            schema = TableSchema(1, "public", table, self.columns, key)
            self.layout = Layout(schema, f"shop.public.{table}", published, key, frozenset(hashed))
            self.encoder = encoder_for(self.output, self.options, self.layout, list(kinds), self._register)

    def row(self, values):
        cells = (values.get(column.name) for column in self.columns)
        return tuple(Datum(False, cell.encode()) if isinstance(cell, str) else cell for cell in cells)

    def insert(self, new):
        return self.encoder.change(Change(1, STAMP.lsn, self.row(new)), STAMP)

    def update(self, new, old=None, *, whole=False):
        return self.encoder.change(Update(1, STAMP.lsn, self.row(new), old and self.row(old), whole), STAMP)

    def delete(self, old, *, whole=False):
        return self.encoder.change(Change(1, STAMP.lsn, None, self.row(old), whole), STAMP)

    def snapshot_row(self, row):
        return self.encoder.snapshot_row(self.row(row), STAMP._replace(marker="true"))

    def truncate(self):
        return self.encoder.truncate(STAMP)

    def message(self, content, prefix="outbox"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        content = content.encode() if isinstance(content, str) else content
        return self.messages.message(Message(True, STAMP.lsn, prefix, content), STAMP)

    def schema_of(self, framed):
        return self.registered[int.from_bytes(framed[1:5])][2]

    def read_avro(self, framed):
        return ApacheReader(self.schema_of(framed), int.from_bytes(framed[1:5])).read(framed)

    def _register(self, topic, role, schema):
        self.registered.append((topic, role, schema))
        return len(self.registered) - 1
