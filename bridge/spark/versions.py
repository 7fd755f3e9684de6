"""One writer schema of a table's topic: its columns, and the expression that decodes its records."""

import copy
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.avro.functions import from_avro
from pyspark.sql.types import ArrayType, DataType, DecimalType, StructType

from bridge.errors import DataError
from bridge.kafka.formats import HEADER, AvroSchema, header
from bridge.spark.literals import avro_literal
from bridge.spark.sql import case

# PERMISSIVE gives a null `op` for bytes that do not decode, so the caller can name their offset.
_OPTIONS = {"mode": "PERMISSIVE", "datetimeRebaseMode": "CORRECTED"}
_WIDENINGS = ({"int", "bigint"}, {"float", "double"})
_LARGEST_PRECISION = 38
_ENVELOPE = {"before", "after", "source", "transaction", "op", "unchanged", "overflow", "before_overflow"}


@dataclass(frozen=True)
class Field:
    """A source column as one schema version has it."""

    name: str
    # pg_attribute.attnum. The debezium profile does not carry it, and there it is 0.
    number: int
    type: DataType
    declared: str
    # Its name in the decoded struct, which is safe in SQL and differs from the others by more than case.
    slot: str
    # The SQL for its value in records from before it was added, if the bridge announced one.
    default: str | None = None


@dataclass(frozen=True)
class SchemaVersion:
    """A value schema from the registry, with the Spark types of its columns."""

    id: int
    # PostgreSQL's id of the table. Column numbers compare only under the same id.
    table_id: int | None
    fields: tuple[Field, ...]
    key: tuple[Field, ...]
    schema: AvroSchema

    @classmethod
    def parse(cls, spark: SparkSession, schema_id: int, registered: AvroSchema) -> "SchemaVersion":
        schema = copy.deepcopy(registered)
        if not is_envelope(schema):
            raise DataError(
                f"Schema {schema_id} in the registry is not an envelope that walbridge wrote.",
                "Check that registry.url names the bridge's registry, and that it has kept its schemas.",
            )
        row = row_in(schema)
        described = [dict(field) for field in row["fields"]]
        # Avro's binary form has no names, so the same bytes decode under the new ones.
        row["fields"] = [{"name": f"f{at}", "type": field["type"]} for at, field in enumerate(described)]
        _fit_decimals(row)
        decoded: Any = spark.range(0).select(from_avro(f.lit(b""), json.dumps(row))).schema[0].dataType
        fields = tuple(
            Field(
                field.get("walbridge.column", field["name"]),
                field.get("walbridge.number", 0),
                _nullable(slot.dataType),
                field.get("walbridge.type", ""),
                slot.name,
                avro_literal(field["default"], slot.dataType)
                if field.get("walbridge.announced_default")
                else None,
            )
            for field, slot in zip(described, decoded, strict=True)
        )
        by_name = {field.name: field for field in fields}
        key = tuple(by_name[name] for name in row.get("walbridge.key", ()))
        return cls(schema_id, row.get("walbridge.table_id"), fields, key, schema)

    def field(self, number: int) -> Field | None:
        return next((field for field in self.fields if field.number == number), None)

    def decoder(self, keep: dict[str, set[str]] | None) -> Column:
        options = _OPTIONS if keep is None else {**_OPTIONS, "avroSchema": json.dumps(self._narrowed(keep))}
        body = f.expr(f"substring(value, {HEADER.size + 1})")
        return from_avro(body, json.dumps(self.schema), options)

    def _narrowed(self, keep: dict[str, set[str]]) -> AvroSchema:
        schema = copy.deepcopy(self.schema)
        schema["fields"] = [field for field in schema["fields"] if field["name"] in keep]
        for field in schema["fields"]:
            if inner := keep[field["name"]]:
                record = record_in(field["type"])
                record["fields"] = [part for part in record["fields"] if part["name"] in inner]
        return schema


def decode(
    records: DataFrame, versions: Iterable[SchemaVersion], keep: dict[str, set[str]] | None = None
) -> DataFrame:
    """Adds `schema_id` (null for an id that is not among `versions`), and an envelope `v<id>` for each.

    `keep` names the envelope's fields to decode, each with the inner fields to keep (none for all).
    """
    listed = list(versions)
    frames = " ".join(f"WHEN X'{header(version.id).hex()}' THEN {version.id}" for version in listed)
    known = records.withColumn("schema_id", f.expr(f"CASE substring(value, 1, {HEADER.size}) {frames} END"))
    return known.withColumns(
        {
            f"v{version.id}": f.when(f.col("schema_id") == version.id, version.decoder(keep))
            for version in listed
        }
    )


def common_part(versions: Iterable[SchemaVersion], path: str) -> str:
    """A part of the envelope that all versions share, from whichever decoded the record."""
    return case("schema_id", {version.id: f"v{version.id}.{path}" for version in versions})


def wider(first: DataType, second: DataType) -> DataType | None:
    """The one of two types that holds every value of both, as Iceberg's promotions allow."""
    if first == second:
        return first
    if isinstance(first, ArrayType) and isinstance(second, ArrayType):
        element = wider(first.elementType, second.elementType)
        return None if element is None else ArrayType(element)
    if isinstance(first, DecimalType) and isinstance(second, DecimalType) and first.scale == second.scale:
        return first if first.precision > second.precision else second
    if {first.simpleString(), second.simpleString()} in _WIDENINGS:
        return first if first.simpleString() in ("bigint", "double") else second
    return None


def is_envelope(schema: object) -> bool:
    return isinstance(schema, dict) and {field["name"] for field in schema.get("fields", ())} >= _ENVELOPE


def row_in(envelope: AvroSchema) -> AvroSchema:
    return record_in(next(part for part in envelope["fields"] if part["name"] == "before")["type"])


def table_of(schema: AvroSchema) -> object:
    """Equal for the envelopes of one table. The debezium profile has the table only in its namespace."""
    if not is_envelope(schema):
        return None
    row = row_in(schema)
    return (row["walbridge.schema"], row["walbridge.table"]) if "walbridge.table" in row else row["namespace"]


def record_in(kind: Any) -> AvroSchema:
    """A record type, which may be a branch of a union."""
    branches = kind if isinstance(kind, list) else [kind]
    return next(branch for branch in branches if isinstance(branch, dict))


def _fit_decimals(node: Any) -> None:
    """Spark refuses a decimal of over 38 digits, as the debezium profile has. Its bytes are kept."""
    if isinstance(node, dict):
        if node.get("logicalType") == "decimal" and node["precision"] > _LARGEST_PRECISION:
            del node["logicalType"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _fit_decimals(child)


def _nullable(kind: DataType) -> DataType:
    """As Iceberg gives the type back, and as a cast in SQL writes it."""
    described = json.dumps(StructType().add("only", kind).jsonValue())
    for flag in ("nullable", "containsNull", "valueContainsNull"):
        described = described.replace(f'"{flag}": false', f'"{flag}": true')
    return StructType.fromJson(json.loads(described))[0].dataType
