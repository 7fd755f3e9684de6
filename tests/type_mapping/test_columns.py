"""What the round trip through PostgreSQL cannot show: Debezium's own values, defaults, hashing, errors."""

import hmac
import struct
from dataclasses import replace

import pytest

from bridge.errors import TextValuesNeeded
from bridge.events import Datum
from bridge.records.types.codec import Codec, Fast, Options, Overflow
from bridge.records.types.columns import codec_for, has_binary
from bridge.records.types.table import ENTRIES
from bridge.tables.schema import Column, PgType

UNAVAILABLE = "__debezium_unavailable_value"
PRICE = (10 << 16 | 2) + 4
MOOD = PgType(20000, "public", "mood", "enum", labels=("sad", "glad"))


def built_in(name: str, typmod: int = -1) -> PgType:
    return PgType(1, "pg_catalog", name, typmod=typmod)


def array_of(element: PgType) -> PgType:
    return PgType(2, element.schema, "_" + element.name, "array", element=element)


def codec(pg_type: PgType, profile: str = "debezium", **column: object) -> Codec:
    return codec_for(Column("c", 1, pg_type, **column), Options("test", profile, "db"))


HSTORE = PgType(3, "public", "hstore", extension="hstore")


@pytest.mark.parametrize(
    ("pg_type", "text", "value"),
    [
        (built_in("numeric", PRICE), "-1.29", b"\xff\x7f"),
        (built_in("numeric"), "1200", {"scale": 0, "value": b"\x04\xb0"}),
        (built_in("money"), "-$1.28", b"\x80"),
        (built_in("bit", 9), "100000010", b"\x02\x01"),
        (built_in("time", 3), "24:00:00", 86_400_000),
        (built_in("timestamp", 3), "1969-12-31 23:59:59.999", -1),
        (built_in("timestamptz"), "2020-01-02 03:04:05.5+00", "2020-01-02T03:04:05.500000Z"),
        (built_in("timestamptz", 0), "10000-01-01 00:00:00+00", "+10000-01-01T00:00:00Z"),
        (built_in("timestamptz"), "-infinity", "-infinity"),
        (built_in("timetz"), "10:00:00+00", "10:00:00Z"),
        (built_in("interval"), "-00:00:01.5", -1_500_000),
        # A HashMap of 16 buckets puts "q" (113) before "b" (98).
        (HSTORE, '"b"=>NULL, "q"=>"é"', '{"q":"é","b":null}'),
    ],
)
def test_debeziums_exact_values(pg_type, text, value):
    assert codec(pg_type).decode(Datum(False, text.encode())) == value


@pytest.mark.parametrize(
    ("pg_type", "text", "stand_in"),
    [
        (built_in("numeric"), "1.50", {"scale": 1, "value": b"\x0f"}),
        (built_in("numeric", PRICE), "NaN", None),
        (built_in("varbit"), "001", b"\x01"),
        (built_in("date"), "infinity", -2147472692),
        (built_in("timestamp"), "-infinity", -9223372036832400000),
        (built_in("timestamp"), "294276-12-31 23:59:59.999999", None),
        (built_in("timetz"), "01:00:00+02", "23:00:00Z"),
        (built_in("interval"), "1 mon", 2_629_800_000_000),
        (array_of(built_in("interval")), '{"1 day",NULL,00:00:01}', [86_400_000_000, None, 1_000_000]),
        (array_of(MOOD), "{sad,NULL}", None),
    ],
)
def test_where_debezium_loses_something_the_text_goes_along(pg_type, text, stand_in):
    assert codec(pg_type).decode(Datum(False, text.encode())) == Overflow(text, stand_in)


@pytest.mark.parametrize(
    ("pg_type", "expression", "default"),
    [
        (built_in("int8"), "nextval('public.t_id_seq'::regclass)", 0),
        (built_in("int4"), "'-1'::integer", -1),
        (built_in("int4"), "(1 + 2)", None),
        (built_in("bool"), "false", False),
        (built_in("float4"), "1.1", 1.1),
        (built_in("float8"), "'NaN'::double precision", None),
        (built_in("text"), "'it''s'::text", "it's"),
        (built_in("varchar"), "NULL::character varying", None),
        (built_in("numeric", PRICE), "2", "\x00\xc8"),
        (built_in("numeric"), "2", None),
        (built_in("uuid"), "gen_random_uuid()", "00000000-0000-0000-0000-000000000000"),
        (built_in("timestamptz"), "CURRENT_TIMESTAMP", "1970-01-01T00:00:00.000000Z"),
        (built_in("date"), "'1970-01-03'::date", 2),
        (built_in("bytea"), "'\\x00'::bytea", None),
        (MOOD, "'glad'::public.mood", "glad"),
        (replace(built_in("int4"), declared_oid=9), "1", None),
    ],
)
def test_a_default_goes_first_in_the_union_as_the_converter_has_it(pg_type, expression, default):
    nullable = codec(pg_type, default=expression)
    if default is None:
        assert (nullable.schema[0], nullable.null_index, nullable.value_index) == ("null", 0, 1)
    else:
        assert (nullable.schema[0]["connect.default"], nullable.null_index) == (default, 1)
    assert codec(pg_type, "native", default=expression).schema[0] == "null"


@pytest.mark.parametrize(
    ("pg_type", "placeholder"),
    [
        (built_in("jsonb"), UNAVAILABLE),
        (built_in("bytea"), UNAVAILABLE.encode()),
        (array_of(built_in("text")), [UNAVAILABLE]),
        (array_of(built_in("int8")), [*UNAVAILABLE.encode()]),
        (array_of(built_in("uuid")), ["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]),
        (HSTORE, f'{{"{UNAVAILABLE}":"{UNAVAILABLE}"}}'),
        (array_of(built_in("float8")), None),
    ],
)
def test_placeholders_for_unchanged_toast_values(pg_type, placeholder):
    assert codec(pg_type).placeholder == placeholder
    assert codec(pg_type, "native").placeholder is None


def test_a_hash_is_of_the_text_whichever_form_the_value_came_in():
    options = Options("test", "native", "db", hash_key=b"key")
    hashed = codec_for(Column("c", 1, built_in("int4")), options, hashed=True)
    expected = hmac.new(b"key", b"42", "sha256").hexdigest()
    for datum in (Datum(False, b"42"), Datum(True, struct.pack(">i", 42))):
        assert hashed.decode(datum) == hashed.text(datum) == expected
    assert (hashed.schema, hashed.fast) == (["null", "string"], Fast.NONE)


@pytest.mark.parametrize(
    "pg_type", [PgType(9, "public", "int4"), PgType(9, "public", "vector", extension="other")]
)
def test_a_name_alone_does_not_make_a_type_known(pg_type):
    assert not has_binary(pg_type)
    assert codec(pg_type, "native").decode(Datum(False, b"x")) == "x"


@pytest.mark.parametrize("binary", [struct.pack(">iIiIi", 2, 1, -1, 1, -1), struct.pack(">iIi", 1, 25, -1)])
def test_a_composite_that_has_changed_needs_text(binary):
    pair = PgType(9, "public", "pair", "composite", fields=(("a", built_in("int4")),))
    with pytest.raises(TextValuesNeeded):
        codec(pair).decode(Datum(True, binary))


def test_a_long_tsquery_needs_no_recursion():
    query = struct.pack(">i", 3999) + b"\x02\x03\x01\0\0a\0" * 1999 + b"\x01\0\0a\0"
    assert codec(built_in("tsquery")).text(Datum(True, query)) == " | ".join(["'a'"] * 2000)


@pytest.mark.parametrize("profile", ["native", "debezium"])
def test_malformed_text_is_refused_and_not_quoted(profile):
    for entry in ENTRIES:
        pg_type = PgType(1, "pg_catalog", entry.names[0], extension=entry.extension)
        for converted in (codec(pg_type, profile), codec(array_of(pg_type), profile)):
            try:
                assert converted.decode(Datum(False, b"secret")) == "secret"
            except ValueError as error:
                assert "secret" not in str(error)
                assert error.__suppress_context__
