"""Values of every type, as SQL input: the awkward ones by hand, and seeded random ones."""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from random import Random
from uuid import UUID

Generator = Callable[[Random], str]

SETUP = """
CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
CREATE EXTENSION isn; CREATE EXTENSION cube;
CREATE TYPE public.mood AS ENUM ('sad', 'so, so', 'NULL', 'größer "x"');
CREATE DOMAIN public.price AS numeric(10,2);
CREATE DOMAIN public.net_price AS public.price;
CREATE DOMAIN public.int_list AS int[];
CREATE TYPE public.text_range AS RANGE (subtype = text, multirange_type_name = public.text_ranges);
CREATE TYPE public.inner_pair AS (label text, gone int, flag bool);
ALTER TYPE public.inner_pair DROP ATTRIBUTE gone;
CREATE TYPE public.parcel AS (pair public.inner_pair, cost public.net_price, seen timestamptz[], raw bytea);
CREATE TYPE public.int4 AS ENUM ('one', '2');
CREATE TYPE public.geometry AS (sides int);
CREATE TYPE public.grant_pair AS (who regrole, what regclass);
"""
EXTENSION_SETUP = "CREATE EXTENSION postgis; CREATE EXTENSION vector;"


@dataclass(frozen=True)
class Sample:
    type: str
    values: tuple[str, ...]
    random: Generator | None = None
    # Values that the native profile carries in `overflow`.
    overflowing: tuple[str, ...] = ()
    has_binary: bool = True


def text(rng: Random) -> str:
    return "".join(rng.choices("ab NUL\"'\\{}()[],;=>\t\n\r\v\féß名😀\u00a0\u2028", k=rng.randrange(9)))


def word(rng: Random) -> str:
    return "".join(rng.choices("abcXYZ_09", k=rng.randint(1, 6)))


def quoted(value: str) -> str:
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def several(one: Generator, separator: str = ",", least: int = 1) -> Generator:
    return lambda rng: separator.join(one(rng) for _ in range(rng.randint(least, 4)))


def pattern(template: str, *parts: Generator) -> Generator:
    return lambda rng: template % tuple(part(rng) for part in parts)


def integer(bits: int, signed: bool = True) -> Generator:
    def generate(rng: Random) -> str:
        value = rng.getrandbits(rng.randint(1, bits - signed))
        return str(~value if signed and rng.random() < 0.5 else value)

    return generate


def floating(code: str) -> Generator:
    def generate(rng: Random) -> str:
        size = struct.calcsize(code)
        anything = struct.unpack(code, rng.randbytes(size))[0]
        short = rng.randint(-999, 999) * 10.0 ** rng.randint(-8, 25)
        return repr(rng.choice([anything, short, 2.0 ** rng.randint(-126, 127), rng.uniform(-1e6, 1e6)]))

    return generate


def numeric(precision: int, scale: int | None) -> Generator:
    def generate(rng: Random) -> str:
        digits = "".join(rng.choices("000123456789", k=rng.randint(1, precision)))
        exponent = rng.randint(-30, 30) if scale is None else -scale
        return format(Decimal(f"{rng.choice('+-')}{digits}e{exponent}"), "f")

    return generate


def day(rng: Random) -> str:
    return f"J{rng.choice([rng.randint(1_721_430, 5_373_480), rng.randint(1, 90_000_000)])}"


def clock(rng: Random) -> str:
    fraction = str(rng.randrange(10**6))[: rng.randint(1, 6)]
    return f"{rng.randrange(24):02}:{rng.randrange(60):02}:{rng.randrange(59):02}.{fraction}"


def offset(rng: Random) -> str:
    return f"{rng.choice('+-')}{rng.randrange(16):02}:{rng.choice((0, 0, 30)):02}:{rng.choice((0, 0, 7)):02}"


def interval(rng: Random) -> str:
    parts = [rng.choice(["0", "1", "-1", integer(bits)(rng)]) for bits in (28, 28, 62)]
    return "{} months {} days {} microseconds".format(*parts)


def ipv6(rng: Random) -> str:
    return ":".join(rng.choice(["0", "0", "0", "ffff", "1", f"{rng.getrandbits(16):x}"]) for _ in range(8))


def lexeme(rng: Random) -> str:
    return "'" + (word(rng) + text(rng)).replace("\\", "\\\\").replace("'", "''") + "'"


def tsquery(rng: Random, depth: int = 3) -> str:
    if not depth or rng.random() < 0.25:
        return lexeme(rng) + rng.choice(["", ":*", ":AC", ":*BD"])
    operator = rng.choice(["&", "|", "<->", "<3>", "!"])
    left = "" if operator == "!" else f"({tsquery(rng, depth - 1)})"
    return f"{left} {operator} ({tsquery(rng, depth - 1)})"


def bounded(low_then_high: Callable[[Random], list[str]]) -> Generator:
    def generate(rng: Random) -> str:
        low, high = (rng.choice([quoted(bound)] * 3 + [""]) for bound in low_then_high(rng))
        return f"{rng.choice('[(')}{low},{high}{rng.choice('])')}"

    return generate


def ordered(one: Generator, key: Callable[[str], object]) -> Generator:
    return bounded(lambda rng: sorted([one(rng), one(rng)], key=key))


def hexadecimal(size: int) -> Generator:
    return lambda rng: rng.randbytes(size).hex()


def bits(least: int, most: int) -> Generator:
    return lambda rng: "".join(rng.choices("01", k=rng.randint(least, most)))


def small(rng: Random) -> str:
    return repr(rng.randint(-8000, 8000) / rng.choice([1, 3, 100, 1e7]))


def _quoted_text(rng: Random) -> str:
    return quoted(text(rng))


def _julian(value: str) -> int:
    return int(value[1:])


point = pattern("(%s,%s)", floating("d"), floating("d"))
tame_point = pattern("(%s,%s)", small, small)
timestamp = pattern("%s %s", day, clock)
text_range = ordered(text, str.encode)

FLOATS = ("NaN", "Infinity", "-Infinity", "-0", "0", "1.5", "100000", "1e6", "1e15", "0.0001", "0.00001")
TEXTS = ("", " ", "NULL", "null", 'a"b,c{d}\\', "größe 名前 😀", "line\nbreak")
BYTE_EDGES = ("0", "-1.28", "-1.29", "1.27", "1.28", "327.68", "-327.68", "-327.69", "99999999.99")
DAYS = ("0001-01-01", "1582-10-10", "1969-12-31", "1970-01-01", "2000-02-29", "9999-12-31")
FAR_DAYS = ("infinity", "-infinity", "0001-12-31 BC", "0044-03-15 BC", "4714-11-24 BC", "10000-01-01")
MOMENTS = (*DAYS, "1969-12-31 23:59:59.999", "1969-12-31 23:59:59.000001", "1883-01-01 12:00")
LAST_MOMENT = "294276-12-31 23:59:59.999999"
RANGES = ("empty", "(,)")
JSON = ("null", '""', '{"b": [1.50, null],  "a": "é\\n\\u00e9"}')

SAMPLES = (
    Sample("bool", ("t", "f")),
    Sample("int2", ("-32768", "32767"), integer(16)),
    Sample("pg_catalog.int4", ("-2147483648", "2147483647", "0"), integer(32)),
    Sample("int8", ("-9223372036854775808", "9223372036854775807"), integer(64)),
    Sample("oid", ("2147483648", "4294967295"), integer(32, signed=False)),
    Sample("xid", ("4294967295",), integer(32, signed=False)),
    Sample("cid", ("4294967295",), integer(32, signed=False)),
    Sample("xid8", ("18446744073709551615",), integer(64, signed=False)),
    Sample("float4", (*FLOATS, "1e-45", "3.4028235e38", "7.038531e-26", "-7.038531e-26"), floating("f")),
    Sample(
        "float8", (*FLOATS, "5e-324", "1.7976931348623157e308", "1e23", "9007199254740993"), floating("d")
    ),
    Sample(
        "numeric",
        (
            "NaN",
            "Infinity",
            "-Infinity",
            "0",
            "0.000",
            "1.50",
            "-128",
            "-129",
            "128",
            "9" * 1000,
            "1e5000",
            "1e-5000",
        ),
        numeric(60, None),
    ),
    Sample("numeric(10,2)", BYTE_EDGES, numeric(10, 2), ("NaN",)),
    Sample("numeric(38,0)", ("9" * 38, "-" + "9" * 38, "-128", "-129", "128"), numeric(38, 0), ("NaN",)),
    Sample("numeric(38,38)", ("0", "-0." + "9" * 38), numeric(38, 38)),
    Sample("numeric(5,-2)", ("0", "9999900", "-100"), numeric(5, -2), ("NaN",)),
    Sample("numeric(3,5)", ("0", "0.00999", "-0.00001"), numeric(3, 5)),
    Sample("numeric(50,10)", ("NaN", "0", "9" * 40), numeric(50, 10)),
    Sample("money", ("-92233720368547758.08", "92233720368547758.07", "0", "-0.05"), numeric(18, 2)),
    Sample("text", TEXTS, text),
    Sample("varchar(20)", TEXTS, text),
    Sample("char(12)", TEXTS, text),
    Sample("name", TEXTS, text),
    Sample("refcursor", TEXTS),
    Sample('"char"', ("", "a", "\\", '"', " ", "\\351")),
    Sample("bytea", ("", "\\x00ff5c"), pattern("\\x%s", several(hexadecimal(3), ""))),
    Sample("bit(1)", ("0", "1")),
    Sample("bit(9)", ("000000000", "000000001", "100000000"), bits(9, 9)),
    Sample("varbit(1)", ("", "0", "1")),
    Sample("varbit", ("", "0", "001"), bits(0, 40)),
    Sample("uuid", (str(UUID(int=0)),), hexadecimal(16)),
    Sample("json", JSON),
    Sample("jsonb", JSON, pattern('{"%s": [%s]}', word, numeric(20, None))),
    Sample("jsonpath", ('strict $.a[*] ? (@ > 1.50)."é"',)),
    Sample(
        "xml",
        ("", "<a b='é'>x</a>", '<?xml version="1.1"?><a/>', '<?xml version="1.0" standalone="yes"?>\n<a/>'),
    ),
    Sample("date", DAYS, day, (*FAR_DAYS, "5874897-12-31")),
    Sample("time", ("00:00", "23:59:59.999999"), clock, ("24:00",)),
    Sample("time(3)", ("00:00", "23:59:59.999"), clock, ("24:00",)),
    Sample(
        "timetz", ("24:00+00", "00:00+15:59", "12:00-15:59", "10:00:00.5+00"), pattern("%s%s", clock, offset)
    ),
    Sample("timestamp", (*MOMENTS, "9999-12-31 23:59:59.999999"), timestamp, (*FAR_DAYS, LAST_MOMENT)),
    Sample("timestamp(3)", MOMENTS, timestamp, FAR_DAYS),
    Sample("timestamptz", MOMENTS, pattern("%s%s", timestamp, offset), (*FAR_DAYS, LAST_MOMENT)),
    Sample("timestamptz(0)", MOMENTS, timestamp, FAR_DAYS),
    Sample("timestamptz(2)", MOMENTS, timestamp),
    Sample(
        "interval",
        (
            "0",
            "1 mon -1 day +00:00:01",
            "-1 year -2 mons 3 days -04:05:06.7",
            "24:00",
            "1 day",
            "178000000 years",
        ),
        interval,
    ),
    Sample(
        "inet",
        ("1.2.3.4", "10.1.2.3/8", "::", "::1", "::2", "::1.2.3.4", "::ffff:1.2.3.4/120", "1::", "0.0.0.0/0"),
        ipv6,
    ),
    Sample("cidr", ("10.0.0.0/8", "1.2.3.4/32", "::/0", "2001:db8::/32"), ipv6),
    Sample("macaddr", (), hexadecimal(6)),
    Sample("macaddr8", (), hexadecimal(8)),
    Sample("point", ("(NaN,-Infinity)", "(-0,0)"), point),
    Sample("line", (), pattern("{1,%s,%s}", small, small)),
    Sample("lseg", (), pattern("[%s,%s]", point, point)),
    Sample("box", (), pattern("%s,%s", tame_point, tame_point)),
    Sample("path", ("((1,2),(3,4))",), pattern("[%s]", several(point))),
    Sample("polygon", (), pattern("(%s)", several(point))),
    Sample("circle", (), pattern("<%s,2.5>", point)),
    Sample("tsvector", ("", "a b"), several(pattern("%s:1A,2B,3C,16383", lexeme), " ")),
    Sample("tsquery", ("", "!!a", "a <-> (b <-> c)"), tsquery),
    Sample("tid", ("(4294967295,65535)", "(0,1)")),
    Sample("pg_lsn", ("0/0",), pattern("%s/%s", hexadecimal(4), hexadecimal(2))),
    Sample("pg_snapshot", ("10:20:10,14,15", "5:5:")),
    Sample("txid_snapshot", ("10:20:",)),
    Sample("int2vector", ("",), several(integer(16), " ")),
    Sample("oidvector", ("",), several(integer(32, signed=False), " ")),
    Sample("int4range", RANGES, ordered(integer(30), int)),
    Sample("int8range", RANGES, ordered(integer(60), int)),
    Sample("numrange", (*RANGES, "[1.50,NaN]"), ordered(numeric(20, None), Decimal)),
    Sample("daterange", (*RANGES, "[-infinity,infinity]"), ordered(day, _julian)),
    Sample("tsrange", (*RANGES, "[0044-03-15 BC,infinity)"), ordered(day, _julian)),
    Sample("tstzrange", RANGES, ordered(day, _julian)),
    Sample("public.text_range", (*RANGES, '["",a]'), text_range),
    Sample("int4multirange", ("{}",), pattern("{%s}", several(ordered(integer(30), int)))),
    Sample("tstzmultirange", ("{}",), pattern("{%s}", several(ordered(day, _julian)))),
    Sample("public.text_ranges", ("{}",), pattern("{%s}", several(text_range))),
    Sample("public.mood", ("sad", "so, so", "NULL", 'größer "x"')),
    Sample("public.int4", ("one", "2")),
    Sample("public.geometry", ("(3)", "()")),
    Sample("public.net_price", BYTE_EDGES, numeric(10, 2), ("NaN",)),
    Sample("public.int_list", ("{}", "{1,NULL}"), overflowing=("{{1},{2}}",)),
    Sample("public.inner_pair", ("(,)", '("",t)'), pattern("(%s,f)", _quoted_text)),
    Sample("public.parcel", ("(,,,)", r'("(""a b"",t)",1.5,"{""2020-01-01 10:00+02"",NULL}","\\x00")')),
    Sample("public.citext", TEXTS, text),
    Sample(
        "public.hstore",
        ("", 'a=>NULL, "NULL"=>"NULL", ""=>""'),
        several(pattern("%s=>%s", _quoted_text, _quoted_text)),
    ),
    Sample("public.ltree", ("",), several(word, ".")),
    Sample("public.lquery", ("a.*{1,2}.!b|c@",)),
    Sample("public.ltxtquery", ("a & !(b* | c)",)),
    Sample(
        "text[]",
        ("{}", "{NULL}", '{"NULL",null,"",a b}', r'{"a\"b","c,d","{e}","\\"}', '{"{{"}'),
        pattern("{%s}", several(_quoted_text)),
        ('{{a,"b c"},{NULL,""}}', "[0:1]={a,b}", "[-2:-1][1:1][5:6]={{{a,b}},{{c,d}}}"),
    ),
    Sample("box[]", ("{(1,1),(0,0);NULL;(3,3),(2,2)}",), overflowing=("{{(1,1),(0,0)};{(3,3),(2,2)}}",)),
    Sample("date[]", ("{2020-01-01,NULL}",), overflowing=("{2020-01-01,infinity}",)),
    Sample("regclass", ("pg_class", "information_schema.tables"), has_binary=False),
    Sample("regtype", ("integer",), has_binary=False),
    Sample("regconfig", ("english",), has_binary=False),
    Sample("aclitem", ("=r/postgres",), has_binary=False),
    Sample("public.grant_pair", ("(postgres,pg_class)",), has_binary=False),
    Sample("public.isbn13", ("978-0-393-04002-9",), has_binary=False),
    Sample("public.cube", ("(1,2),(3,4)",), has_binary=False),
)

# For PostgreSQL 17 or later, with PostGIS and pgvector.
EXTENSION_SAMPLES = (
    Sample("interval", ("1 day",), overflowing=("infinity", "-infinity")),
    Sample(
        "public.geometry",
        (
            "POINT EMPTY",
            "SRID=3857;LINESTRING Z(0 0 1,1 1 2)",
            "GEOMETRYCOLLECTION(POINT(1 2))",
            "POINT M(1 2 3)",
        ),
        pattern("POINT(%s %s)", small, small),
    ),
    Sample("public.geography(Point,4326)", ("POINT(13.4 52.5)",)),
    Sample("public.box2d", ("BOX(1 2,3 4)",), has_binary=False),
    Sample("public.vector", ("[0,-0,3.4028235e38,7.038531e-26]",), pattern("[%s]", several(small))),
    Sample("public.halfvec", ("[65504,6e-8,0.1]",), pattern("[%s]", several(small))),
    Sample("public.sparsevec", ("{}/3", "{1:0.1,70000:2}/70000"), pattern("{2:%s,5:%s}/9", small, small)),
)
