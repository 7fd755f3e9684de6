"""Rewrites records whose schema was registered after a query started, into a schema that the query knows.

Spark fixes each Avro schema when it plans a query, so this is done in Python, on the executors.
"""

import functools
import io
import pickle
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import fastavro
from pyspark.sql import DataFrame
from pyspark.sql import functions as f
from pyspark.sql.types import BinaryType
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_exponential

from bridge.config import model
from bridge.errors import DataError, Unavailable
from bridge.kafka.formats import HEADER, AvroSchema, header
from bridge.kafka.registry import Registry
from bridge.spark.versions import is_envelope, row_in, table_of

_REGISTRY_PATIENCE_SECONDS = 60
_MEANING = ("type", "logicalType", "precision", "scale", "connect.name", "connect.parameters")
# In place of a record of another table on the same topic.
_OTHER_TABLE = b"other table"


@dataclass(frozen=True)
class Target:
    """The schema that late records are rewritten into, and where to find theirs."""

    registry: model.Registry | None
    schema_id: int
    schema: AvroSchema
    is_shared: bool


def with_late_records_rewritten(records: DataFrame, known_ids: list[int], target: Target) -> DataFrame:
    """A record that cannot be rewritten stays as it is, and fails the query where it is decoded."""
    pickled = pickle.dumps(target)

    # It travels as code, and imports nothing until a late record comes.
    def rewritten(value: bytes | None) -> bytes | None:
        if value is None:
            return None
        from bridge.spark.streams import late_schemas

        return late_schemas.rewriter(pickled, bytes(value[:5]))(bytes(value))

    known = ", ".join(f"X'{header(schema_id).hex()}'" for schema_id in known_ids)
    late = f.expr(f"IF(substring(value, 1, {HEADER.size}) IN ({known}), NULL, value)")
    rewrite = f.udf(rewritten, BinaryType(), useArrow=False)
    result = records.withColumn("value", f.coalesce(rewrite(late), "value"))
    return result.where(f"value != X'{_OTHER_TABLE.hex()}'") if target.is_shared else result


@functools.lru_cache(maxsize=256)
def rewriter(pickled_target: bytes, frame: bytes) -> Callable[[bytes], bytes | None]:
    target: Target = pickle.loads(pickled_target)
    written = _registered(target.registry, frame)
    if written is None or not is_envelope(written):
        return lambda _: None
    if table_of(written) != table_of(target.schema):
        return lambda _: _OTHER_TABLE if target.is_shared else None
    pairs = _matching_fields(written, target.schema)
    if pairs is None:
        return lambda _: None
    # Without logical types, values stay the numbers and bytes that they are.
    reading, writing = (fastavro.parse_schema(_plain(schema)) for schema in (written, target.schema))
    fields = {new["name"]: old["name"] for new, old in pairs}
    names = {_column(new): _column(old) for new, old in pairs}

    def rewrite(value: bytes) -> bytes | None:
        result = io.BytesIO()
        result.write(header(target.schema_id))
        try:
            envelope: Any = fastavro.schemaless_reader(io.BytesIO(value[HEADER.size :]), reading, None)
            for image in ("before", "after"):
                if (row := envelope[image]) is not None:
                    envelope[image] = {old: row[new] for new, old in fields.items()}
            envelope["unchanged"] = [names[name] for name in envelope["unchanged"] if name in names]
            for part in ("overflow", "before_overflow"):
                envelope[part] = {names[name]: text for name, text in envelope[part].items() if name in names}
            fastavro.schemaless_writer(result, writing, envelope)
        except (EOFError, ValueError, TypeError, IndexError, OverflowError):
            # The bytes are corrupt, or a column that was NOT NULL has its first null.
            return None
        return result.getvalue()

    return rewrite


def _registered(settings: model.Registry | None, frame: bytes) -> AvroSchema | None:
    if len(frame) < HEADER.size or frame[0] != 0:
        return None
    retrying = Retrying(
        retry=retry_if_exception_type(Unavailable),
        stop=stop_after_delay(_REGISTRY_PATIENCE_SECONDS),
        wait=wait_exponential(max=10),
        reraise=True,
    )
    with closing(Registry(settings)) as registry:
        try:
            return retrying(registry.schema, HEADER.unpack(frame)[1])
        except DataError:
            return None


def _matching_fields(written: AvroSchema, known: AvroSchema) -> list[tuple[AvroSchema, AvroSchema]] | None:
    """For each known field, the written one of the same column. None if one is gone or has another type."""
    new, old = row_in(written), row_in(known)
    if new.get("walbridge.table_id") != old.get("walbridge.table_id"):
        return None
    by_identity = {_identity(field): field for field in new["fields"]}
    pairs = []
    for field in old["fields"]:
        found = by_identity.get(_identity(field))
        if found is None or _meaning(found["type"]) != _meaning(field["type"]):
            return None
        pairs.append((found, field))
    return pairs


def _column(field: AvroSchema) -> str:
    return str(field.get("walbridge.column", field["name"]))


def _identity(field: AvroSchema) -> object:
    return field.get("walbridge.number") or _column(field)


def _meaning(kind: Any) -> object:
    """What a type's values are, apart from whether they may be null and what their default is."""
    if isinstance(kind, list):
        branches = [_meaning(branch) for branch in kind if branch != "null"]
        return branches[0] if len(branches) == 1 else branches
    if isinstance(kind, str):
        return {"type": kind}
    if kind["type"] == "record":
        # As a later field refers to it. A name such as walbridge.Interval has one definition.
        return {"type": f"{kind['namespace']}.{kind['name']}"}
    meaning = {key: kind[key] for key in _MEANING if key in kind}
    if parameters := meaning.pop("connect.parameters", None):
        # An enum's labels are listed here too, and may grow.
        meaning["scale"] = parameters.get("scale", meaning.get("scale"))
    return meaning | {key: _meaning(kind[key]) for key in ("items", "values") if key in kind}


def _plain(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _plain(value) for key, value in node.items() if key not in ("logicalType", "default")}
    return [_plain(item) for item in node] if isinstance(node, list) else node
