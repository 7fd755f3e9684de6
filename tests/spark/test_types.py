"""Spark reads each type as docs/reference/types.md says, and with its value intact."""

import re
from pathlib import Path

from pyspark.sql import SparkSession

from bridge.spark import read_changes

PAGE = Path(__file__).parents[2] / "docs/reference/types.md"
SETUP = """
CREATE EXTENSION citext; CREATE EXTENSION hstore; CREATE EXTENSION ltree;
CREATE EXTENSION postgis; CREATE EXTENSION vector;
CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE pair AS (a int, b text);
"""
EXAMPLES = {
    "an enum": "mood",
    "a range": "int4range",
    "a multirange": "int4multirange",
    "a composite": "pair",
    "any other type": "regclass",
}
# By type: SQL input, a Spark expression of the column `c`, and its result as a string.
VALUES = {
    "numeric(10,2)": ("-1.29", "c", "-1.29"),
    "numeric(5,-2)": ("9999900", "c", "9999900"),
    "numeric(3,5)": ("0.00999", "c", "0.00999"),
    "numeric": ("1.50", "c", "1.50"),
    "money": ("-92233720368547758.08", "c", "-92233720368547758.08"),
    "oid": ("4294967295", "c", "4294967295"),
    "uuid": ("a" * 32, "c", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    "date": ("1582-10-10", "c", "1582-10-10"),
    "time": ("00:00:01.5", "c", "1500000"),
    "timestamp": ("0001-01-01 00:00:00.000001", "c", "0001-01-01 00:00:00.000001"),
    "timestamptz": ("1969-12-31 23:59:59.999999+00", "unix_micros(c)", "-1"),
    "interval": ("1 mon -2 days 3 microseconds", "c", "{1, -2, 3}"),
    "hstore": ("a=>1, b=>NULL", "c", "{a -> 1, b -> null}"),
    "geometry": ("POINT(0 0)", "hex(c)", "0101" + "0" * 38),
    "vector": ("[0.1,2]", "c", "[0.1, 2.0]"),
    "int4[]": ("{1,NULL}", "c", "[1, null]"),
    "pair": ('(1,"a b")', "c", '(1,"a b")'),
}


def documented_types() -> dict[str, str]:
    table = re.search(r"-->\n((?:\|.*\n)+)", PAGE.read_text(encoding="utf-8"))[1]
    rows = [line.split(" | ") for line in table.splitlines()[2:]]
    return {
        EXAMPLES.get(label, label.strip("`")): row[3].strip("`")
        for row in rows
        for label in row[0].removeprefix("| ").split(", ")
    }


def test_each_type_is_as_documented(spark: SparkSession, make_bridge, postgres_with_extensions) -> None:
    documented = documented_types()
    assert documented.keys() > VALUES.keys()
    # Each column is named after its type, which also shows that Spark gets the original names.
    quoted = {name: '"' + name.replace('"', '""') + '"' for name in documented}
    bridge = make_bridge("pgoutput", server=postgres_with_extensions.dsn, postgres={"tables": ["public.t"]})
    bridge.sql(
        SETUP,
        f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'{quoted[name]} {name}' for name in documented)})",
        f"INSERT INTO t (id, {', '.join(quoted[name] for name in VALUES)})"
        f" VALUES (1, {', '.join(f'$${value[0]}$$' for value in VALUES.values())})",
    )
    bridge.catch_up()

    rows = read_changes(spark, bridge.config, "public.t", streaming=False).select("after.*").drop("id")
    assert dict(rows.dtypes) == documented
    shown = (re.sub(r"\bc\b", f"`{name}`", expression) for name, (_, expression, _) in VALUES.items())
    (row,) = rows.selectExpr(*(f"CAST({expression} AS STRING)" for expression in shown)).collect()
    assert dict(zip(VALUES, row, strict=True)) == {name: value[2] for name, value in VALUES.items()}
