"""One mirror, left behind by its source. The tests run in order, and the later ones damage it."""

import itertools
from collections.abc import Iterator

import pytest
from psycopg.conninfo import make_conninfo
from pyspark.sql import SparkSession

from bridge.errors import ConfigError, SetupError, Unavailable
from bridge.local.stack import Addresses
from bridge.postgres.consistent_snapshot import open_consistent_snapshot
from bridge.spark import get_cut, run_mirror
from tests.spark.support import new_bridge, with_changed
from tests.spark.verifying import command, report, verified, writing
from tests.support.bridge import Bridge

ODD = '''"Odd?'{One}"'''

START = f"""
CREATE FUNCTION big(seed text) RETURNS text LANGUAGE sql
    AS $$ SELECT string_agg(md5(seed || n), '') FROM generate_series(1, 200) n $$;
CREATE TABLE docs (id int PRIMARY KEY, body text, views int, price numeric(6, 2), score float8, gone text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs SELECT n, CASE WHEN n < 10 THEN big(n::text) END, n, n, 0, 'x' FROM generate_series(1, 300) n;
UPDATE docs SET price = 'NaN' WHERE id IN (2, 104);
CREATE TABLE tally (word text, score float8);
ALTER TABLE tally REPLICA IDENTITY FULL;
INSERT INTO tally VALUES ('a', 0), ('a', 0), ('a', 0), ('a', '-0'), (NULL, NULL), ('b', 1), ('b', 1);
CREATE TABLE {ODD} (
    "Id" text, id date, part int, "we""i`rd ?" text, "${{env:HOME}}" text, email inet, card text,
    PRIMARY KEY ("Id", id)
);
INSERT INTO {ODD} SELECT chr(n) || 'é', '2026-01-01', n, 'a', 'b', '10.0.0.1', '4111' FROM generate_series(32, 95) n;
INSERT INTO {ODD} VALUES ('', 'infinity'), ('', '-infinity');
CREATE TABLE heir (PRIMARY KEY ("Id", id)) INHERITS ({ODD});
INSERT INTO heir ("Id", id) VALUES ('only here', '2026-01-01');
"""

AFTER_THE_CUT = [
    "UPDATE docs SET views = 0 WHERE id IN (1, 2)",
    "UPDATE docs SET id = -id WHERE id = 3",
    "DELETE FROM docs WHERE id = 4",
    "ALTER TABLE docs DROP gone, ADD note text",
    "ALTER TABLE docs RENAME views TO reads",
    "INSERT INTO docs (id, note) VALUES (400, 'new')",
    "DELETE FROM tally WHERE ctid = (SELECT min(ctid) FROM tally)",
    "UPDATE tally SET word = 'negative' WHERE score::text = '-0'",
]


@pytest.fixture(scope="module")
def mirrored(
    spark: SparkSession, stack: Addresses, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Bridge]:
    settings = {
        "postgres": {"plugin": "pgoutput", "exclude_tables": ["public.heir"], "catalog_poll_seconds": 0.1},
        "columns": {"hash": ["*.*.email"], "hash_key": "k" * 70, "exclude": ["*.*.card"]},
    }
    with new_bridge(stack, tmp_path_factory.mktemp("verify"), **settings) as bridge:
        bridge.sql(START)
        bridge.catch_up()
        run_mirror(spark, bridge.config, until_caught_up=True)
        bridge.sql(*AFTER_THE_CUT)
        yield bridge


def test_the_command_says_that_the_bridge_is_not_running(mirrored: Bridge) -> None:
    assert "The bridge is not running" in mirrored.cli("verify", expect=1).stderr


def test_another_hash_key_is_refused(mirrored: Bridge) -> None:
    refusal = mirrored.cli("load", "docs", expect=2, env={"WALBRIDGE_COLUMNS__HASH_KEY": "other"})
    assert "columns.hash_key" in refusal.stderr


def test_waiting_for_the_bridge_ends(mirrored: Bridge) -> None:
    with open_consistent_snapshot(with_changed(mirrored.config, "postgres", timeout_seconds=2)) as source:
        with pytest.raises(Unavailable, match="bytes short of"):
            source.wait_for_bridge(0)
        with pytest.raises(SetupError, match="not running"):
            source.wait_for_bridge(60)


def test_no_false_alarm_while_the_application_writes(spark: SparkSession, mirrored: Bridge) -> None:
    def transaction(n: int) -> str:
        return f"UPDATE docs SET reads = reads + 1 WHERE id = {5 + n % 90}; INSERT INTO tally VALUES ('w', {n % 3})"

    def after_the_snapshot() -> None:
        mirrored.sql("DELETE FROM docs WHERE id > 290", f"UPDATE {ODD} SET part = 0")

    running = mirrored.start()
    with writing(mirrored, transaction):
        outcomes = verified(spark, mirrored, ranges=3, then=after_the_snapshot)
    running.stop()
    assert [outcome.verdict for outcome in outcomes.values()] == ["equal"] * 3, report(outcomes)
    assert (outcomes["docs"].rows, outcomes["Odd?'{One}"].rows) == (300, 66)


def test_a_truncate_during_the_read_makes_it_read_again(spark: SparkSession, mirrored: Bridge) -> None:
    """A snapshot from before a truncate sees no rows at all."""
    statements = itertools.chain([f"TRUNCATE {ODD}; INSERT INTO {ODD} VALUES ('a', 'today')"], ["SELECT"])
    outcomes = verified(spark, mirrored, ODD, then=lambda: mirrored.sql(next(statements)))
    assert report(outcomes) == [f"public.{ODD}: equal (1 row)"]


def test_it_names_the_keys_and_columns_that_differ(spark: SparkSession, mirrored: Bridge) -> None:
    cut = get_cut(spark, mirrored.config)
    docs, tally = cut.iceberg_name("docs"), cut.iceberg_name("tally")
    spark.sql(
        f"""MERGE INTO {docs} USING (SELECT id AS n FROM range(101, 105)) ON id = n
        WHEN MATCHED AND n = 101 THEN UPDATE SET price = price + 0.01
        WHEN MATCHED AND n = 102 THEN UPDATE SET body = '', score = double('-0.0')
        WHEN MATCHED AND n = 103 THEN DELETE
        WHEN MATCHED AND n = 104 THEN UPDATE SET _overflow = NULL"""
    )
    spark.sql(f"INSERT INTO {docs} (id) VALUES (999), (105), (106)")
    mirrored.sql("UPDATE docs SET reads = 0 WHERE id = 106")
    spark.sql(f"DELETE FROM {tally} WHERE word = 'b'")
    ((tallied,),) = mirrored.sql("SELECT count(*) FROM tally")
    running = mirrored.start()
    printed = command(mirrored, "verify", "docs", "tally", "--limit", "6", expect=1)
    running.stop()
    assert printed.splitlines() == [
        f"public.docs: differs ({mirrored.sql('SELECT count(*) FROM docs')[0][0]} rows, 3 altered, 3 extra, 1 missing)",
        "  altered id=101: price",
        "  altered id=102: body, score",
        "  altered id=104: price",
        "  extra   id=105",
        "  extra   id=106",
        "  extra   id=999",
        "  and 1 more",
        f"public.tally: differs ({tallied:,} rows, 2 missing)",
        "  missing word=b, score=1.0 (2 times)",
        "Equal to the source: 0 of 2 table(s).",
    ]


def test_what_cannot_be_compared_is_named(spark: SparkSession, mirrored: Bridge) -> None:
    role = f"{mirrored.name}_reader"
    mirrored.sql(
        "CREATE TABLE late (id int PRIMARY KEY); CREATE UNLOGGED TABLE scratch (id int PRIMARY KEY)",
        f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'reads'; GRANT SELECT ON docs, late, {ODD} TO {role}",
        f"ALTER TABLE docs ENABLE ROW LEVEL SECURITY; ALTER TABLE {ODD} ADD extra int DEFAULT 1",
    )
    mirrored.configure(snapshot={"repair": False})
    running = mirrored.start()
    mirrored.configure(postgres={"dsn": make_conninfo(mirrored.dsn, user=role, password="reads")})
    outcomes = verified(spark, mirrored)
    with pytest.raises(ConfigError, match="No captured table matches nothing"):
        verified(spark, mirrored, "nothing")
    running.stop()
    assert {outcome.verdict for outcome in outcomes.values()} == {"not compared"}
    assert "Row-level security" in outcomes["docs"].obstacle
    assert "permission denied for table tally" in outcomes["tally"].obstacle
    assert "not in the mirror yet" in outcomes["late"].obstacle
    assert "unlogged" in outcomes["scratch"].obstacle
    assert "It is incomplete" in outcomes["Odd?'{One}"].obstacle
