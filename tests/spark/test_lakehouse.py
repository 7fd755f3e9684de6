"""One mirror in a REST catalog on S3, and everything that reads it."""

import json
import re
from decimal import Decimal

import pytest

from bridge.errors import ConfigError
from bridge.spark import get_cut, keep_cut, run_mirror
from bridge.spark.mirror.query import query_cut
from tests.security.aws import use_made_up_credentials
from tests.spark.lakes import offline_duckdb, rest_catalog, shown
from tests.spark.support import mirrored, new_bridge, source_rows
from tests.spark.verifying import command

START = r"""
CREATE TABLE orders (id int PRIMARY KEY, tags int[], total numeric(8, 2));
CREATE TABLE lines (id int PRIMARY KEY, order_id int, amount numeric(8, 2));
INSERT INTO orders VALUES (1, '{1,2}', 10), (2, '{}', 5), (3, NULL, 1);
INSERT INTO lines VALUES (1, 1, 4), (2, 1, 6), (3, 2, 5), (4, 3, 1);
CREATE SCHEMA sales;
CREATE TABLE sales."Odd Values" (
    n bigint PRIMARY KEY, exact numeric(38, 20), f float8, t text, at timestamptz, day date, b bytea, yes bool
);
INSERT INTO sales."Odd Values" VALUES
    (9223372036854775807, 123456789012345678.00000000000000000001, 0.1, E'a,"b"\n名',
     '1500-03-01 01:02:03.000004+00', '0001-01-01', '\x00ff', true),
    (1, 0.00000000000000000001, 'NaN', '', NULL, NULL, '', false),
    (2, 'NaN', '-Infinity', NULL, NULL, NULL, NULL, NULL);
"""
CHANGES = """
ALTER TABLE orders ADD note text;
UPDATE orders SET total = 12, note = 'more' WHERE id = 1; INSERT INTO lines VALUES (5, 1, 2);
DELETE FROM orders WHERE id = 3; DELETE FROM lines WHERE order_id = 3;
"""
TOTALS = [(1, Decimal("12.00")), (2, Decimal("5.00"))]


@pytest.fixture(scope="module")
def shop(spark, stack, lakehouse, tmp_path_factory):
    sections = {"postgres": {"plugin": "pgoutput", "tables": ["*.*"]}}
    with new_bridge(stack, tmp_path_factory.mktemp("rest"), **sections) as bridge:
        bridge.configure(mirror={"catalog_properties": rest_catalog(bridge, lakehouse)})
        for statements in (START, CHANGES):
            bridge.sql(statements)
            bridge.catch_up()
            run_mirror(spark, bridge.config, until_caught_up=True)
            if statements is START:
                keep_cut(get_cut(spark, bridge.config), "first")
        yield bridge


def test_the_mirror_is_on_s3_and_equals_the_source(spark, shop):
    """This catalog gives the array's element the id that comes next, and the column after it a later one."""
    cut = get_cut(spark, shop.config)
    assert mirrored(cut.table("lines")) == source_rows(shop, "lines")
    assert [row[:4] for row in cut.table("orders").orderBy("id").collect()] == shop.sql(
        "TABLE orders ORDER BY id"
    )
    files = spark.table(f"{cut.iceberg_name('orders')}.files").select("file_path").collect()
    assert {row.file_path.partition("/" + shop.name)[0] for row in files} == {"s3://warehouse"}
    assert not shop.config.mirror.warehouse.exists()


def test_no_secret_is_in_a_table_or_shown_by_spark(spark, shop, lakehouse):
    cut = get_cut(spark, shop.config)
    table = cut._lake.load(cut.entry("orders").target)
    metadata = spark._jvm.org.apache.iceberg.TableMetadataParser.toJson(table.operations().current())
    settings = str(spark.sql("SET").collect())
    assert "walbridge.owner" in metadata and "s3.secret-access-key" in settings
    assert lakehouse.secret_key not in metadata + settings + repr(shop.config)


def test_duckdb_reads_a_table_and_a_cut(shop, lakehouse, tmp_path):
    table, cut = shown("DuckDB", "sql", lakehouse, shop.name)
    with offline_duckdb(tmp_path) as duck:
        assert duck.execute(table).fetchall() == TOTALS
        assert duck.execute(cut).fetchall() == [(key, total, total) for key, total in TOTALS]
        earlier = duck.execute(cut.replace("cut DESC", "cut")).fetchall()
    assert earlier == [(1, 10, 10), (2, 5, 5), (3, 1, 1)]


def test_pyiceberg_reads_a_table_and_a_cut(shop, lakehouse, monkeypatch, tmp_path):
    use_made_up_credentials(monkeypatch)
    monkeypatch.setenv("PYICEBERG_HOME", str(tmp_path))
    (code,) = shown("PyIceberg", "python", lakehouse, shop.name)
    latest, earliest = {}, {}
    exec(code, latest)
    exec(code.replace("max(", "min("), earliest)

    def rows(table, *columns):
        return sorted(tuple(row.values()) for row in table.select(columns).to_pylist())

    assert rows(latest["latest"], "id", "total") == rows(latest["orders"], "id", "total") == TOTALS
    assert rows(latest["lines"], "id", "order_id", "amount") == shop.sql("TABLE lines ORDER BY id")
    assert rows(earliest["orders"], "id", "tags") == [(1, [1, 2]), (2, []), (3, None)]


def test_sql_prints_exact_values(shop):
    query = 'SELECT n, exact, f, t, at, day, b, yes FROM sales."Odd Values" ORDER BY n'
    assert command(shop, "sql", query, "--format", "csv") == (
        "n,exact,f,t,at,day,b,yes\n"
        '1,0.00000000000000000001,NaN,"",,,\\x,false\n'
        "2,,-Infinity,,,,,\n"
        '9223372036854775807,123456789012345678.00000000000000000001,0.1,"a,""b""\n名",'
        "1500-03-01 01:02:03.000004+00,0001-01-01,\\x00ff,true\n"
    )
    printed = command(shop, "sql", query.replace("yes", "yes, _overflow"), "-f", "json").splitlines()
    small, lacking, large = (json.loads(line, parse_float=Decimal) for line in printed)
    assert (small["exact"], small["f"], small["t"], small["at"]) == (Decimal("1e-20"), "NaN", "", None)
    assert (lacking["exact"], lacking["_overflow"]) == (None, {"2": "NaN"})
    assert (large["n"], large["t"], large["yes"]) == (2**63 - 1, 'a,"b"\n名', True)
    assert large["exact"] == Decimal("123456789012345678.00000000000000000001")


def test_sql_reads_every_table_at_the_named_cut(shop):
    query = """WITH lines AS (SELECT '🙂' AS face, order_id, sum(amount) AS due FROM public.LINES GROUP BY ALL)
               SELECT orders.id, face, tags, due FROM orders JOIN lines ON order_id = id
               WHERE total IN (SELECT o.total FROM Orders o) ORDER BY 1;"""
    assert command(shop, "sql", query, "--cut", "first").splitlines() == [
        "id | face | tags  |   due",
        "---+------+-------+------",
        " 1 | 🙂   | [1,2] | 10.00",
        " 2 | 🙂   | []    |  5.00",
        " 3 | 🙂   | NULL  |  1.00",
        "(3 rows)",
    ]


def test_sql_says_which_tables_hide_a_value(spark, shop):
    answer = query_cut(spark, shop.config, 'SELECT count(*) FROM "odd values", lines')
    assert list(map(str, answer.tables_with_overflow())) == ['sales."Odd Values"']


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM order_lines", "no table order_lines in cut"),
        ("SELECT price FROM orders", "`price` cannot be resolved"),
        ("SELEC 1", "Syntax error"),
        ("SELECT * FROM orders__history", "keeps no history"),
        ("SELECT * FROM orders VERSION AS OF 1", "Choose another cut"),
        ("DELETE FROM orders", "Only a query"),
        ("WITH x AS (SELECT 1) INSERT INTO orders SELECT * FROM x", "Only a query"),
    ],
)
def test_sql_refuses_with_the_reason(spark, shop, query, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        query_cut(spark, shop.config, query)
