"""The fixed Avro schemas, the names of the bridge's own topics, and Confluent's framing."""

import io
import json
import struct
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import fastavro

from bridge.errors import DataError

AvroSchema: TypeAlias = dict[str, Any]

FORMAT_VERSION = 1
# In the records of the bridge's own topics, where it has no registry.
NO_SCHEMA_ID = 0
HEADER = struct.Struct(">BI")

_PACKAGED = Path(__file__).parents[1] / "schemas"
_FOLDER = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "schemas"


def commits_topic(name: str) -> str:
    return f"{name}.commits"


def catalog_topic(name: str) -> str:
    return f"{name}.catalog"


def message_topic(name: str) -> str:
    return f"{name}.message"


def dead_letters_topic(name: str) -> str:
    return f"{name}.dead_letters"


def own_topics(name: str) -> tuple[str, ...]:
    return commits_topic(name), catalog_topic(name), dead_letters_topic(name)


def load_schema(name: str) -> AvroSchema:
    """A fresh copy of `schemas/<name>.avsc`."""
    schema: AvroSchema = json.loads(_text(name))
    return schema


def header(schema_id: int) -> bytes:
    return HEADER.pack(0, schema_id)


def schema_id_of(framed: bytes) -> int:
    if len(framed) < HEADER.size or framed[0] != 0:
        raise DataError("The record is not Avro in Confluent's framing.")
    return int(HEADER.unpack_from(framed)[1])


def encode_fixed(name: str, schema_id: int, record: dict[str, Any]) -> bytes:
    buffer = io.BytesIO()
    buffer.write(header(schema_id))
    fastavro.schemaless_writer(buffer, _parsed(name), record)
    return buffer.getvalue()


def decode_fixed(name: str, framed: bytes) -> dict[str, Any]:
    """Reads a commit or catalog record. Its version comes first, so that no registry is needed."""
    foreign = DataError(
        f"A record on the {name} topic was not written by walbridge.",
        "Only the bridge may write to its topics. Choose another `name` if the prefix is in use.",
    )
    if len(framed) <= HEADER.size or framed[0] != 0:
        raise foreign
    body = io.BytesIO(framed[HEADER.size :])
    try:
        version: Any = fastavro.schemaless_reader(body, "int", None)
        body.seek(0)
        record: Any = _read_fields(name, body) if version == 1 else None
    except (EOFError, ValueError, IndexError, OverflowError, MemoryError) as error:
        raise foreign from error
    if record is None:
        raise DataError(
            f"A {name} record has format version {version}, and this release reads {FORMAT_VERSION}.",
            "Run the release that wrote it, or a later one.",
        )
    return dict(record)


def _read_fields(name: str, body: io.BytesIO) -> dict[str, Any]:
    """A schema grows only at its end, by fields with defaults. Earlier releases leave those bytes unread."""
    original, appended = _parts(name)
    record: Any = fastavro.schemaless_reader(body, original, None)
    size = len(body.getvalue())
    for defaults, part in appended:
        record |= fastavro.schemaless_reader(body, part, None) if body.tell() < size else deepcopy(defaults)
    return dict(record)


@cache
def _parts(name: str) -> tuple[Any, list[tuple[dict[str, Any], Any]]]:
    schema = load_schema(name)

    def record_of(fields: list[Any]) -> Any:
        return fastavro.parse_schema(schema | {"fields": fields})

    original = [field for field in schema["fields"] if "default" not in field]
    appended = schema["fields"][len(original) :]
    return record_of(original), [({one["name"]: one["default"]}, record_of([one])) for one in appended]


@cache
def _text(name: str) -> str:
    return (_FOLDER / f"{name}.avsc").read_text(encoding="utf-8")


@cache
def _parsed(name: str) -> Any:
    return fastavro.parse_schema(load_schema(name))
