"""Writes plain values with fastavro."""

import io
from typing import Any

import fastavro


class AvroWriter:
    """Encodes values of one Avro type. Dates must already be ints, decimals bytes, and so on."""

    def __init__(self, schema: Any, prefix: bytes = b"") -> None:
        # fastavro parses a schema again on each call unless it is a record. Wrapping it in one adds no bytes.
        holder = {"type": "record", "name": "_Holder", "fields": [{"name": "value", "type": _plain(schema)}]}
        self._schema = fastavro.parse_schema(holder)
        self._prefix = prefix

    def encode(self, value: object) -> bytes:
        buffer = io.BytesIO()
        buffer.write(self._prefix)
        fastavro.schemaless_writer(buffer, self._schema, {"value": value})
        return buffer.getvalue()


def _plain(schema: Any) -> Any:
    """Only what decides the bytes: no logical types for fastavro to convert, no defaults to fill in."""
    if isinstance(schema, list):
        return [_plain(branch) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    plain = {key: schema[key] for key in ("name", "namespace", "symbols", "size") if key in schema}
    return plain | {
        key: _plain(schema[key]) for key in ("type", "fields", "items", "values") if key in schema
    }
