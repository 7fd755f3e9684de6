"""The schemas of a table's topic."""

import io
import json
import warnings
from dataclasses import replace

import avro.schema
import fastavro
import pytest
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from bridge.records.avro.schemas import AvroSchemas, avro_schemas, message_schemas
from bridge.records.types.codec import Options
from bridge.records.types.table import ENTRIES
from bridge.tables.schema import Column, Layout, PgType, TableSchema

PROFILES = ["native", "debezium"]


def column(name: str, number: int, type_name: str, typmod: int = -1, **rest: object) -> Column:
    return Column(name, number, PgType(1, "pg_catalog", type_name, typmod=typmod), type_name, **rest)


def schemas(columns: list[Column], key: tuple[str, ...], profile: str) -> AvroSchemas:
    schema = TableSchema(7, "public", "orders", tuple(columns), key)
    return avro_schemas(
        Layout(schema, "shop.public.orders", schema.columns, key), Options("shop", profile, "db")
    )


def every_type() -> list[Column]:
    scalars = [PgType(1, "pg_catalog", name, extension=e.extension) for e in ENTRIES for name in e.names]
    arrays = [PgType(2, "pg_catalog", f"_{scalar.name}", "array", element=scalar) for scalar in scalars]
    return [Column(t.name, number, t, not_null=True) for number, t in enumerate(scalars + arrays, 1)]


def parse_strictly(schema: dict) -> avro.schema.Schema:
    fastavro.parse_schema(schema)
    with warnings.catch_warnings():
        # Apache's Python package does not know local-timestamp-micros, and says so.
        warnings.simplefilter("ignore")
        return avro.schema.parse(json.dumps(schema))


@pytest.mark.parametrize("profile", PROFILES)
def test_two_libraries_accept_every_type_in_rows_and_keys(profile):
    columns = every_type()
    table = schemas(columns, tuple(column.name for column in columns), profile)
    assert len(parse_strictly(table.key).fields) == len(columns)
    assert [field.name for field in parse_strictly(table.value).fields] == [
        *("before", "after", "source", "transaction", "op", "ts_ms", "ts_us", "ts_ns"),
        *("unchanged", "overflow", "before_overflow"),
    ]


def test_every_required_field_has_a_filler_and_a_placeholder_of_its_type():
    required = [
        codec for codec in schemas(every_type(), (), "debezium").codecs.values() if codec.null_index is None
    ]
    assert len(required) > 100
    for codec in required:
        for value in (codec.filler, codec.placeholder):
            assert fastavro.validate(value, codec.schema)


def test_debeziums_key_schema_is_the_converters_to_the_letter():
    columns = [
        column("note", 1, "text"),
        column("price", 2, "numeric", (10 << 16 | 2) + 4, not_null=True),
        column("id", 3, "int2", not_null=True, default="nextval('s'::regclass)"),
    ]
    assert json.dumps(schemas(columns, ("id", "price"), "debezium").key, separators=(",", ":")) == (
        '{"type":"record","name":"Key","namespace":"shop.public.orders","fields":['
        '{"name":"id","type":{"type":"int","connect.default":0,"connect.type":"int16"},"default":0},'
        '{"name":"price","type":{"type":"bytes","scale":2,"precision":10,"connect.version":1,'
        '"connect.parameters":{"scale":"2","connect.decimal.precision":"10"},'
        '"connect.name":"org.apache.kafka.connect.data.Decimal","logicalType":"decimal"}}'
        '],"connect.name":"shop.public.orders.Key"}'
    )


def test_a_native_row_says_where_it_came_from():
    table = schemas([column("größe", 4, "int4", not_null=True)], ("größe",), "native")
    row = table.value["fields"][0]["type"][1]
    assert [row[f"walbridge.{name}"] for name in ("schema", "table", "table_id", "key")] == [
        *("public", "orders", 7, ["größe"])
    ]
    assert row["fields"] == [
        {
            "name": table.fields["größe"],
            "type": ["null", "int"],
            "default": None,
            "walbridge.column": "größe",
            "walbridge.number": 4,
            "walbridge.type": "int4",
        }
    ]


def test_a_native_key_has_a_place_for_overflow_and_ignores_a_longer_varchar():
    day, code = column("day", 1, "date", not_null=True), column("code", 2, "varchar", 14, not_null=True)
    key = schemas([day, code], ("day", "code"), "native").key
    assert [field["type"] for field in key["fields"]] == [
        [{"type": "int", "logicalType": "date"}, "string"],
        "string",
    ]
    longer = replace(code, type=replace(code.type, typmod=24), type_name="character varying(20)")
    assert schemas([day, longer], ("day", "code"), "native").key == key


def test_adding_or_dropping_a_native_column_is_compatible_both_ways():
    columns = [column("id", 1, "int4", not_null=True), column("wait", 2, "interval", not_null=True)]
    narrow, wide = (parse_strictly(schemas(columns[:count], ("id",), "native").value) for count in (1, 2))
    for reader, writer in ((narrow, wide), (wide, narrow)):
        result = ReaderWriterCompatibilityChecker().get_compatibility(reader, writer)
        assert result.compatibility is SchemaCompatibilityType.compatible


def test_a_table_without_a_key_or_columns():
    table = schemas([], (), "native")
    assert table.key is None
    assert parse_strictly(table.value).fields[0].type.schemas[1].fields == []


def test_message_schemas():
    key, value = message_schemas(Options("shop", "native", "db"))
    assert fastavro.schemaless_reader(io.BytesIO(b"\x02\x02p"), key) == {"prefix": "p"}
    assert [field.name for field in parse_strictly(value).fields] == [
        "op",
        "ts_ms",
        "source",
        "transaction",
        "message",
    ]
