"""JSON records. The golden texts agree with Kafka's JsonConverter, SimpleHeaderConverter and StringConverter."""

import base64
import json
import math
import struct
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from random import Random

import pytest

from bridge import __version__
from bridge.events import UNCHANGED, Datum, Message
from bridge.records.json.numbers import java_double, java_float
from bridge.records.json.schemas import schema_json
from bridge.records.json.values import json_string, json_writer, plain_json
from bridge.records.side_encoder import SideEncoder
from bridge.records.text import header_text, plain_text
from tests.records.shaping import ITEMS, STAMP, Shaping, row, with_defaults
from tests.records.tables import columns
from tests.records.values import KINDS
from tests.type_mapping.test_schemas import every_type

SOURCE = (
    f'{{"version":"{__version__}","connector":"postgresql","name":"shop","ts_ms":1800000000654,'
    '"snapshot":"false","db":"db","sequence":"[\\"548\\",\\"900\\"]","ts_us":1800000000654321,'
    '"ts_ns":1800000000654321000,"schema":"public","table":"items","txId":42,"lsn":900,"xmin":null,'
    '"origin":null,"origin_lsn":null}'
)


def one_value(kind, text, **keys):
    (record,) = Shaping(columns(v=kind), (), shape="flat", **keys).insert(text)
    return record.value.decode().removeprefix('{"v":').removesuffix("}")


def test_a_debezium_envelope_has_none_of_our_fields():
    (record,) = Shaping(profile="debezium").insert(7, "größe", None)
    assert (record.key, record.headers) == (b'{"id":7}', None)
    assert record.value.decode() == (
        f'{{"before":null,"after":{{"id":7,"name":"größe","body":null}},"source":{SOURCE},"transaction":null,'
        '"op":"c","ts_ms":1800000001000,"ts_us":1800000001000002,"ts_ns":1800000001000002000}'
    )


def test_a_debezium_envelope_says_in_headers_what_it_lacks():
    shaping = Shaping(columns(id="int4!", total="numeric(12,2)", body="text"), profile="debezium")
    (record,) = shaping.update(1, "NaN", UNCHANGED)
    assert shaping.value([record])["after"] == {
        "id": 1,
        "total": None,
        "body": "__debezium_unavailable_value",
    }
    assert record.headers == [
        ("__walbridge.unchanged", b'["body"]'),
        ("__walbridge.overflow", b'{"total":"NaN"}'),
    ]
    delete, tombstone = shaping.delete(1, "NaN", "b", whole=True)
    assert (delete.headers, tombstone.headers) == (
        [("__walbridge.before_overflow", b'{"total":"NaN"}')],
        None,
    )


def test_a_debezium_envelope_has_a_transaction_only_beside_a_transaction_topic():
    shaping = Shaping(profile="debezium", transaction_topic="shop.transaction")
    block = {"id": "42:900", "total_order": 1, "data_collection_order": 1}
    assert shaping.value(shaping.insert(1, "a", "b"))["transaction"] == block
    read = shaping.encoder.snapshot_row(row(1, "a", "b"), STAMP._replace(marker="incremental"))
    assert shaping.value(read)["transaction"] is None


def test_a_native_envelope_is_the_avro_one():
    as_json, as_avro = Shaping(), Shaping(encoding="avro")
    value = as_json.value(as_json.update(1, "a", UNCHANGED))
    assert list(value.items()) == list(as_avro.value(as_avro.update(1, "a", UNCHANGED)).items())
    assert value["unchanged"] == ["body"]


@pytest.mark.parametrize("profile", ["native", "debezium"])
def test_names_stay_as_they_are(profile):
    table = columns(**{"1st id": "int4!", "größe": "text", "a b": "text", "a_b": "text"})
    shaping = Shaping(table, ("1st id",), table_name="my-items", profile=profile, encoding="json_with_schema")
    (record,) = shaping.insert(1, "x", "y", "z")
    assert shaping.value([record])["after"] == {"1st id": 1, "größe": "x", "a b": "y", "a_b": "z"}
    assert json.loads(record.key)["schema"]["name"].startswith("shop.public.my-items")


def test_the_schema_beside_a_payload():
    table = columns(id="int2!", total="numeric(12,2)", tags="int4[]", at="timestamp", ratio="float4")
    table = with_defaults(table, total="1.5", ratio="0.1")
    shaping = Shaping(table, profile="debezium", encoding="json_with_schema", shape="flat")
    (record,) = shaping.insert(1, "-0.01", "{7,NULL}", "1970-01-01 00:00:01", None)
    assert record.key == (
        b'{"schema":{"type":"struct","fields":[{"type":"int16","optional":false,"field":"id"}],'
        b'"optional":false,"name":"shop.public.items.Key"},"payload":{"id":1}}'
    )
    assert record.value == (
        b'{"schema":{"type":"struct","fields":[{"type":"int16","optional":false,"field":"id"},'
        b'{"type":"bytes","optional":true,"name":"org.apache.kafka.connect.data.Decimal","version":1,'
        b'"parameters":{"scale":"2","connect.decimal.precision":"12"},"default":"AJY=","field":"total"},'
        b'{"type":"array","items":{"type":"int32","optional":true},"optional":true,"field":"tags"},'
        b'{"type":"int64","optional":true,"name":"io.debezium.time.MicroTimestamp","version":1,"field":"at"},'
        b'{"type":"float","optional":true,"default":0.1,"field":"ratio"}],'
        b'"optional":false,"name":"shop.public.items.Value"},'
        b'"payload":{"id":1,"total":"/w==","tags":[7,null],"at":1000000,"ratio":null}}'
    )


def test_a_map_whose_keys_are_not_strings_is_a_list_of_pairs():
    table = [column for column in every_type() if column.name == "sparsevec"]
    shaping = Shaping(table, (), profile="debezium", encoding="json_with_schema", shape="flat")
    value = json.loads(shaping.insert("{1:1.5,3:2}/5")[0].value)
    assert value["payload"] == {"sparsevec": {"dimensions": 5, "vector": [[1, 1.5], [3, 2.0]]}}
    vector = value["schema"]["fields"][0]["fields"][1]
    assert (vector["type"], vector["keys"]["type"], vector["values"]["type"]) == ("map", "int16", "double")


@pytest.mark.parametrize("profile", ["native", "debezium"])
def test_every_type_has_a_writer_and_one_of_connects_types(profile):
    schema = Shaping(every_type(), (), profile=profile).encoder.events.row_schema
    assert json_writer(schema)({}) == "{}"
    types = {field["type"] for field in json.loads(schema_json(schema))["fields"]}
    known = {
        "boolean",
        "int16",
        "int32",
        "int64",
        "float",
        "double",
        "string",
        "bytes",
        "array",
        "map",
        "struct",
    }
    assert types <= known


@pytest.mark.parametrize("encoding", ["json", "avro"])
def test_a_default_takes_the_place_of_null_only_on_request(encoding):
    table = with_defaults(ITEMS, name="'none'::text", body="'empty'::text")
    for asked, name in ((False, None), (True, "none")):
        shaping = Shaping(table, profile="debezium", encoding=encoding, null_as_default=asked)
        after = shaping.value(shaping.update(1, None, UNCHANGED))["after"]
        assert after == {"id": 1, "name": name, "body": "__debezium_unavailable_value"}


@pytest.mark.parametrize(
    ("kind", "text", "written"),
    [
        ("int8", "-9223372036854775808", "-9223372036854775808"),
        ("float4", "0.1", "0.1"),
        ("float8", "-Infinity", '"-Infinity"'),
        ("float8", "NaN", '"NaN"'),
        ("numeric(12,2)", "-0.50", '"-0.50"'),
        ("numeric(38,0)", "9" * 38, f'"{"9" * 38}"'),
        ("numeric(38,38)", f"0.{'0' * 37}1", f'"0.{"0" * 37}1"'),
        ("numeric", "1.500", '"1.500"'),
        ("bytea", r"\xfbff", '"+/8="'),
        ("jsonb", '{"a": 1.0}', r'"{\"a\": 1.0}"'),
        ("date", "0001-01-01", '"0001-01-01"'),
        ("time", "03:04:05.6", '"03:04:05.600000"'),
        ("timestamp", "1969-12-31 23:59:59.999999", '"1969-12-31T23:59:59.999999"'),
        ("timestamptz", "2026-01-02 03:04:05+00", '"2026-01-02T03:04:05.000000Z"'),
        ("interval", "1 mon -2 days", '{"months":1,"days":-2,"microseconds":0}'),
        ("int4[]", "{7,NULL}", "[7,null]"),
    ],
)
def test_native_forms(kind, text, written):
    assert one_value(kind, text) == written


def test_bigints_as_strings_survive_a_reader_that_has_only_doubles():
    shaping = Shaping(columns(id="int8!", size="int4"), bigints="string")
    for cell in (Datum(False, b"9007199254740993"), Datum(True, (2**53 + 1).to_bytes(8))):
        (record,) = shaping.encoder.snapshot_row((cell, *row(5)), STAMP)
        assert json.loads(record.value, parse_int=float)["after"] == {"id": "9007199254740993", "size": 5}
        assert record.key == b'{"id":"9007199254740993"}'


def test_decimals_as_numbers_are_printed_as_bigdecimal_prints_them():
    keys = {"profile": "debezium", "decimals": "number"}
    assert one_value("numeric(12,2)", "-1.50", **keys) == "-1.50"
    assert one_value("numeric(20,8)", "0.00000001", **keys) == "1E-8"
    assert one_value("numeric", "1.5", **keys) == '{"scale":1,"value":"Dw=="}'


@pytest.mark.parametrize("keys", [{"bigints": "string"}, {"decimals": "number", "profile": "debezium"}])
def test_the_choices_of_json_are_refused_beside_avro(keys):
    with pytest.raises(ValueError, match="no Avro"):
        Shaping(key_encoding="avro", **keys)


def as_float4(text):
    return struct.unpack("f", struct.pack("f", float(text)))[0]


def as_avro_has_it(kind, value):
    """Reads a native JSON value back with Python's own parsers."""
    microsecond, epoch = timedelta(microseconds=1), datetime(1970, 1, 1)
    match kind.partition("(")[0]:
        case "numeric" if kind not in ("numeric", "numeric(50,10)"):
            assert -Decimal(value).as_tuple().exponent == int(kind[:-1].partition(",")[2])
            return int(value.replace(".", ""))
        case "float4":
            return as_float4(value)
        case "float8":
            return float(value)
        case "bytea":
            return base64.b64decode(value, validate=True)
        case "date":
            return (date.fromisoformat(value) - epoch.date()).days
        case "time":
            return (datetime.combine(epoch, time.fromisoformat(value)) - epoch) // microsecond
        case "timestamp" | "timestamptz":
            return (datetime.fromisoformat(value).replace(tzinfo=None) - epoch) // microsecond
    return value


def test_native_json_holds_exactly_what_avro_holds():
    rng = Random(14)
    table = columns(**{f"c{number}": kind for number, kind in enumerate(KINDS)})
    as_json, as_avro = Shaping(table, ()), Shaping(table, (), encoding="avro")
    for _ in range(100):
        cells = tuple(kind.datum(rng, rng.random() < 0.5) for kind in KINDS.values())
        (record,) = as_json.encoder.snapshot_row(cells, STAMP)
        found = json.loads(record.value, parse_float=str, parse_constant=pytest.fail)
        expected = as_avro.value(as_avro.encoder.snapshot_row(cells, STAMP))
        assert found["overflow"] == expected["overflow"]
        for kind, value, exact in zip(
            KINDS, found["after"].values(), expected["after"].values(), strict=True
        ):
            if kind.startswith("numeric") and isinstance(exact, bytes):
                exact = int.from_bytes(exact, signed=True)
            # As text, so that NaN equals itself and -0.0 differs from 0.0.
            assert repr(None if value is None else as_avro_has_it(kind, value)) == repr(exact), kind


def test_strings_have_jacksons_escapes():
    text = '"\\/\b\t\n\f\r\x01\x0b\x1f\x7fé\u2028😀\\u001f'
    assert (
        json_string(text)
        == '"\\"\\\\/\\b\\t\\n\\f\\r\\u0001\\u000B\\u001F\x7fé\u2028\\uD83D\\uDE00\\\\u001f"'
    )
    rng = Random(14)
    for _ in range(500):
        sample = "".join(rng.choices([*text, "u", "00ab", chr(rng.randrange(32)), chr(0x10FFFF)], k=8))
        assert json.loads(json_string(sample)) == sample


@pytest.mark.parametrize(
    ("write", "texts"),
    [
        (java_double, "0.0 -0.0 1.0 0.001 9.99E-4 9999999.5 1.0E7 -1.2345678E7 2.0E23 4.9E-324 9.9E-324 NaN"),
        (
            java_float,
            "0.1 100.0 0.001 1.0E-4 1.0E10 1.2345679E8 3.4028235E38 1.4E-45 1.2621775E-29 -Infinity",
        ),
    ],
)
def test_numbers_are_printed_as_java_prints_them(write, texts):
    assert [write(float(text)) for text in texts.split()] == texts.split()


def test_every_finite_number_reads_back_as_itself():
    rng = Random(14)
    for _ in range(2000):
        single, double = struct.unpack(">fd", rng.randbytes(12))
        if math.isfinite(single) and math.isfinite(double):
            assert (as_float4(java_float(single)), float(java_double(double))) == (single, double)


def test_values_with_no_schema():
    assert (
        plain_json({"a": [1, 2.5, True, None, Decimal("1.50"), b"\xff"]})
        == '{"a":[1,2.5,true,null,1.50,"/w=="]}'
    )
    for unfit in ({1: 2}, {1}):
        with pytest.raises(ValueError, match="JSON has no form"):
            plain_json(unfit)


def test_a_key_as_a_header_and_as_text():
    table = columns(name="text!", total="numeric(20,8)!", day="date!", ratio="float4!", on="bool!", no="text")
    events = Shaping(table, tuple(c.name for c in table), profile="debezium", times="connect").encoder.events
    key = events.key(row('a"\n', "0.00000001", "2273-10-06", "1e10", "t", None))
    assert header_text(events.key_schema, key) == (
        b'{"name":"a\\"\n","total":1E-8,"day":2273-10-06,"ratio":1.0E10,"on":true,"no":null}'
    )
    assert plain_text(events.key_schema, key) == (
        'Struct{name=a"\n,total=1E-8,day=Mon Oct 06 00:00:00 UTC 2273,ratio=1.0E10,on=true}'
    )


def side_records(**keys):
    shaping = Shaping(**keys)
    encoder = SideEncoder(shaping.output, shaping.options, shaping.registry.register, "side")
    return shaping, [
        encoder.heartbeat(5_000),
        encoder.begin(42, 1000, 7_000, 900),
        encoder.end(42, 1000, 7_000, 1048, {"public.a": 2, "public.b": 1}),
        *encoder.message(Message(True, 900, "audit", b"\xff"), STAMP),
    ]


def test_heartbeats_transactions_and_messages_as_debezium_writes_them():
    _, records = side_records(profile="debezium", binary="hex", transaction_topic="side")
    source = SOURCE.replace('"public","table":"items"', '"","table":""')
    assert [(record.key.decode(), record.value.decode()) for record in records] == [
        ('{"serverName":"shop"}', '{"ts_ms":5}'),
        (
            '{"id":"42:900"}',
            '{"status":"BEGIN","id":"42:900","event_count":null,"data_collections":null,"ts_ms":7}',
        ),
        (
            '{"id":"42:1048"}',
            '{"status":"END","id":"42:1048","event_count":3,"data_collections":[{"data_collection":"public.a",'
            '"event_count":2},{"data_collection":"public.b","event_count":1}],"ts_ms":7}',
        ),
        (
            '{"prefix":"audit"}',
            f'{{"op":"m","ts_ms":1800000001000,"source":{source},"transaction":{{"id":"42:900","total_order":1,'
            '"data_collection_order":1},"message":{"prefix":"audit","content":"ff"}}',
        ),
    ]


@pytest.mark.parametrize("encoding", ["avro", "json", "json_with_schema"])
def test_native_transactions_have_one_id_in_every_encoding(encoding):
    shaping, records = side_records(encoding=encoding)
    heartbeat, begin, end, message = (shaping.value([record]) for record in records)
    assert heartbeat == {"ts_ms": 5}
    assert begin["id"] == end["id"] == message["transaction"]["id"] == "42:1000"
    assert end["data_collections"][1] == {"data_collection": "public.b", "event_count": 1}
    assert message["source"]["commit_lsn"] == 1000
