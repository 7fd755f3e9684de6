"""Debezium's modes: their values, schemas, defaults and placeholders."""

import math

import pytest

from bridge.events import Datum
from bridge.records.types.announced import avro_default
from bridge.records.types.codec import Modes, Options, Overflow
from bridge.records.types.columns import codec_for
from bridge.tables.schema import Column
from tests.type_mapping.test_columns import HSTORE, PRICE, UNAVAILABLE, array_of, built_in

NUMERIC, DECIMAL, MONEY = built_in("numeric"), built_in("numeric", PRICE), built_in("money")
DATE, TIME, TIMESTAMP = built_in("date"), built_in("time"), built_in("timestamp")
BYTEA, INTERVAL = built_in("bytea"), built_in("interval")


def options(mode, profile="debezium"):
    family, name = mode.split("=")
    return Options("test", profile, "db", modes=Modes(**{family: name}))


def codec(mode, pg_type, **column):
    return codec_for(Column("c", 1, pg_type, **column), options(mode))


@pytest.mark.parametrize(
    ("mode", "pg_type", "text", "value"),
    [
        ("decimal=double", DECIMAL, "-1.20", -1.2),
        ("decimal=double", NUMERIC, "-Infinity", -math.inf),
        ("decimal=double", NUMERIC, "NaN", math.nan),
        ("decimal=double", MONEY, "-$1,234.50", -1234.5),
        ("decimal=string", DECIMAL, "-1.20", "-1.20"),
        ("decimal=string", NUMERIC, "0.0000000100", "0.0000000100"),
        ("decimal=string", array_of(NUMERIC), "{NaN,NULL,Infinity}", ["NAN", None, "POSITIVE_INFINITY"]),
        ("decimal=string", MONEY, "-$0.05", "-0.05"),
        ("time=adaptive_time_microseconds", built_in("time", 3), "00:00:01.5", 1_500_000),
        ("time=adaptive_time_microseconds", built_in("timestamp", 3), "1970-01-01 00:00:01.5", 1500),
        ("time=microseconds", built_in("timestamp", 3), "1970-01-01 00:00:01.5", 1_500_000),
        ("time=connect", TIME, "00:00:01.5", 1500),
        ("time=connect", TIMESTAMP, "1969-12-31 23:59:59.9999", -1),
        ("time=connect", TIME, "00:00:00.0019", 1),
        ("decimal=double", NUMERIC, "9007199254740993", 9007199254740992.0),
        ("time=nanoseconds", TIME, "24:00:00", 86_400 * 10**9),
        ("time=nanoseconds", TIMESTAMP, "1969-12-31 23:59:59.999999", -1000),
        ("time=isostring", DATE, "0002-01-02 BC", "-0001-01-02Z"),
        ("time=isostring", TIME, "03:04:00", "03:04:00Z"),
        ("time=isostring", TIMESTAMP, "2026-01-02 03:04:05.6", "2026-01-02T03:04:05.6Z"),
        ("binary=base64", BYTEA, "\\xfbff", "+/8="),
        ("binary=base64-url-safe", BYTEA, "\\xfbff", "-_8="),
        ("binary=hex", array_of(BYTEA), '{"\\\\xfbff"}', ["fbff"]),
        ("interval=string", INTERVAL, "1 year 2 mons 04:05:06.78", "P1Y2M0DT4H5M6.78S"),
        ("interval=string", INTERVAL, "-1 mons +3 days -00:01:10", "P0Y-1M3DT0H-1M-10S"),
        ("hstore=map", HSTORE, '"b"=>NULL, "q"=>"é"', {"q": "é", "b": None}),
    ],
)
def test_exact_values(mode, pg_type, text, value):
    assert repr(codec(mode, pg_type).decode(Datum(False, text.encode()))) == repr(value)


@pytest.mark.parametrize(
    ("mode", "pg_type", "text", "stand_in"),
    [
        ("decimal=double", NUMERIC, "1" + "0" * 309, math.inf),
        ("time=connect", TIMESTAMP, "infinity", 9223372036825200),
        ("time=nanoseconds", TIMESTAMP, "-infinity", -(2**63)),
        ("time=nanoseconds", TIMESTAMP, "2262-04-12 00:00:00", None),
        ("time=isostring", TIME, "24:00:00", "00:00:00Z"),
        ("time=isostring", DATE, "infinity", "-5877611-06-21Z"),
        ("interval=string", INTERVAL, "00:00:01.118", "P0Y0M0DT0H0M1.117999999S"),
        ("interval=string", INTERVAL, "infinity", None),
    ],
)
def test_what_a_mode_loses_goes_to_overflow(mode, pg_type, text, stand_in):
    assert codec(mode, pg_type).decode(Datum(False, text.encode())) == Overflow(text, stand_in)


@pytest.mark.parametrize(
    ("mode", "pg_type", "avro_type", "name", "zero"),
    [
        ("time=connect", DATE, "int", "org.apache.kafka.connect.data.Date", 0),
        ("time=connect", TIME, "int", "org.apache.kafka.connect.data.Time", 0),
        ("time=connect", TIMESTAMP, "long", "org.apache.kafka.connect.data.Timestamp", 0),
        ("time=nanoseconds", TIME, "long", "io.debezium.time.NanoTime", 0),
        ("time=nanoseconds", TIMESTAMP, "long", "io.debezium.time.NanoTimestamp", 0),
        ("time=isostring", DATE, "string", "io.debezium.time.IsoDate", "1970-01-01Z"),
        ("time=isostring", TIME, "string", "io.debezium.time.IsoTime", "00:00:00Z"),
        ("time=isostring", TIMESTAMP, "string", "io.debezium.time.IsoTimestamp", "1970-01-01T00:00:00Z"),
        ("interval=string", INTERVAL, "string", "io.debezium.time.Interval", "P0Y0M0DT0H0M0S"),
    ],
)
def test_the_schema_and_filler_of_a_required_field(mode, pg_type, avro_type, name, zero):
    required = codec(mode, pg_type, not_null=True)
    assert (required.schema["type"], required.schema["connect.name"]) == (avro_type, name)
    assert (required.key_schema, required.filler) == (required.schema, zero)


@pytest.mark.parametrize(
    ("mode", "pg_type", "expression", "default"),
    [
        ("decimal=string", DECIMAL, "2", "2.00"),
        ("decimal=string", DECIMAL, "2.001", None),
        ("decimal=string", NUMERIC, "random()", "0.0"),
        ("decimal=double", NUMERIC, "2", 2.0),
        ("time=isostring", TIMESTAMP, "now()", "1970-01-01T00:00:00Z"),
        ("time=connect", TIME, "'00:00:02'::time without time zone", 2000),
        ("interval=string", INTERVAL, "'1 day'::interval", "P0Y0M1DT0H0M0S"),
    ],
)
def test_defaults(mode, pg_type, expression, default):
    first = codec(mode, pg_type, default=expression).schema[0]
    assert (None if first == "null" else first["connect.default"]) == default


def test_an_announced_default_is_in_the_mode_and_only_where_it_is_exact():
    assert avro_default(BYTEA, "\\x01", options("binary=hex")) == "01"
    assert avro_default(TIME, "24:00:00", options("time=isostring")) is None


@pytest.mark.parametrize(
    ("mode", "pg_type", "placeholder"),
    [
        ("binary=base64", BYTEA, UNAVAILABLE),
        ("binary=hex", array_of(BYTEA), [UNAVAILABLE]),
        ("decimal=string", NUMERIC, UNAVAILABLE),
        ("time=isostring", array_of(DATE), [UNAVAILABLE]),
        ("hstore=map", HSTORE, {UNAVAILABLE: UNAVAILABLE}),
    ],
)
def test_placeholders(mode, pg_type, placeholder):
    assert codec(mode, pg_type).placeholder == placeholder


def test_the_native_profile_has_no_modes():
    native = codec_for(Column("c", 1, DECIMAL), options("decimal=double", "native"))
    assert native.value_schema["logicalType"] == "decimal"
