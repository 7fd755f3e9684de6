"""Small tables to transcode, and an independent reader of the records."""

import io
import json
from collections.abc import Sequence
from typing import Any

import avro.io
import avro.schema

from bridge.records.avro.plan import RowPlan
from bridge.records.types.codec import Modes, Options, Profile
from bridge.tables.schema import Column, Layout, TableSchema
from tests.records.values import KINDS

KEY_SCHEMA_ID, VALUE_SCHEMA_ID = 7, 300
# Between them, every one of Debezium's modes.
MODES = (
    Modes(),
    Modes("double", "connect", "base64", "string", "map"),
    Modes("string", "isostring", "hex"),
    Modes("string", "nanoseconds", "base64-url-safe"),
    Modes(time="microseconds"),
    Modes(time="adaptive_time_microseconds"),
)


def columns(**kinds: str) -> list[Column]:
    """`id="int4!"` is a NOT NULL column of one of the KINDS."""
    return [
        Column(name, number, KINDS[kind.rstrip("!")].type, kind.rstrip("!"), not_null=kind.endswith("!"))
        for number, (name, kind) in enumerate(kinds.items(), 1)
    ]


def plan_for(
    table: Sequence[Column],
    key: tuple[str, ...] = (),
    *,
    name: str = "items",
    profile: Profile = "native",
    modes: Modes = MODES[0],
    encoding: str = "utf-8",
    partitions: int = 1,
    message_key: tuple[str, ...] | None = None,
    excluded: frozenset[str] = frozenset(),
    hashed: frozenset[str] = frozenset(),
    wire_columns: Sequence[str] | None = None,
    text_columns: frozenset[str] = frozenset(),
) -> RowPlan:
    layout = Layout(
        TableSchema(1, "public", name, tuple(table), key),
        topic=f"shop.public.{name}",
        columns=tuple(column for column in table if column.name not in excluded),
        message_key=key if message_key is None else message_key,
        hashed=hashed,
    )
    return RowPlan(
        layout,
        Options("shop", profile, "größe", encoding, hash_key=b"secret", modes=modes),
        key_schema_id=KEY_SCHEMA_ID if layout.message_key else None,
        value_schema_id=VALUE_SCHEMA_ID,
        partitions=partitions,
        wire_columns=wire_columns or [column.name for column in table],
        text_columns=text_columns,
    )


class ApacheReader:
    """Reads framed records with Apache's library, to the last byte. Logical types are left as numbers."""

    def __init__(self, schema: Any, schema_id: int) -> None:
        plain = json.dumps(schema).replace('"logicalType"', '"ignored"')
        self._reader = avro.io.DatumReader(avro.schema.parse(plain))
        self._header = b"\0" + schema_id.to_bytes(4)

    def read(self, framed: bytes) -> Any:
        body = io.BytesIO(framed)
        assert body.read(5) == self._header
        record = self._reader.read(avro.io.BinaryDecoder(body))
        assert body.read() == b""
        return record
