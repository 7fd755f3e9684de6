"""One database goes through three rounds of changes. Each test looks at one side of the result."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta

import pytest
from pyspark.sql import SparkSession

from bridge.errors import BridgeError, ConfigError
from bridge.local.stack import Addresses
from bridge.lsn import format_lsn
from bridge.spark import Cut, get_cut, keep_cut, release_cut, run_mirror
from tests.spark.support import mirrored, new_bridge, source_rows, with_changed
from tests.support.bridge import Bridge

ODD, TWIN = 'public."Odd.One"', "public.odd_one"

START = """
CREATE FUNCTION big(seed text) RETURNS text LANGUAGE sql
    AS $$ SELECT string_agg(md5(seed || n), '') FROM generate_series(1, 200) n $$;
CREATE TABLE docs (
    id int PRIMARY KEY, title text, body text, grid text[], views int, price numeric(6, 2), note text
);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL, ALTER grid SET STORAGE EXTERNAL;
INSERT INTO docs SELECT n, 't' || n, big(n::text), NULL, n, n, 'old' FROM generate_series(1, 9) n;
UPDATE docs SET grid = ARRAY[[big('a')], [big('b')]], price = 'NaN' WHERE id = 2;
CREATE TABLE tally (word text, score float8, tags hstore);
ALTER TABLE tally REPLICA IDENTITY FULL;
INSERT INTO tally VALUES ('a', 0, 'x=>1,y=>2'), ('a', 0, 'x=>1,y=>2'), ('a', 0, 'x=>1,y=>2'),
    ('a', '-0', 'x=>1,y=>2'), (NULL, NULL, NULL);
CREATE TABLE "Odd.One" (
    "Id" numeric(4, 1) PRIMARY KEY, id int, "a b" text, a_x20b text, "a.b" text, "we""i`rd" text, "名前" text,
    "${env:HOME}" text, op text, _overflow text, _file text,
    day date, naive timestamp, aware timestamptz, pause interval
);
INSERT INTO "Odd.One" VALUES
    (1, 10, 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i',
     '1500-03-01', '1500-03-01 01:02:03.000004', '1500-03-01 01:02:03.000004+00', '1 mon -2 days 3 us'),
    ('NaN', 11, '', '', '', '', '', '', '', '', '', 'infinity', '2026-03-29 02:30', '-infinity', NULL);
CREATE TABLE odd_one (id int PRIMARY KEY);
INSERT INTO odd_one VALUES (1), (2);
"""

ROWS = [
    # Unchanged TOAST values: of a mirrored row, of one in overflow, and one that is set to NULL.
    "UPDATE docs SET views = views + 100 WHERE id IN (1, 2)",
    "UPDATE docs SET body = NULL WHERE id = 3",
    "UPDATE docs SET views = 0 WHERE id = 3",
    # Inserted, updated and moved through five keys without its value ever being sent again.
    "INSERT INTO docs VALUES (20, 'new', big('new'), NULL, 0, 0, 'old')",
    "UPDATE docs SET views = 1 WHERE id = 20",
    *(f"UPDATE docs SET id = {key + 1} WHERE id = {key}" for key in range(20, 25)),
    "UPDATE docs SET id = 12 WHERE id = 2",
    "UPDATE docs SET id = -1 WHERE id = 4; UPDATE docs SET id = 4 WHERE id = 5; "
    "UPDATE docs SET id = 5 WHERE id = -1",
    "DELETE FROM docs WHERE id = 6; INSERT INTO docs (id, title) VALUES (6, 'again')",
    "DELETE FROM docs WHERE id = 7",
    "DELETE FROM tally WHERE ctid = (SELECT min(ctid) FROM tally)",
    "UPDATE tally SET word = 'negative' WHERE score::text = '-0'",
    "INSERT INTO tally VALUES ('b', 1), ('b', 1)",
    "DELETE FROM tally WHERE word IS NULL OR ctid = (SELECT max(ctid) FROM tally)",
    """UPDATE "Odd.One" SET id = id + 1, "${env:HOME}" = 'changed'""",
    "INSERT INTO odd_one VALUES (3)",
]

SHAPES = [
    "UPDATE docs SET title = 'before' WHERE id = 8",
    "ALTER TABLE docs RENAME title TO heading",
    "ALTER TABLE docs RENAME price TO cost",
    "ALTER TABLE docs DROP note",
    "ALTER TABLE docs ADD note int",
    "UPDATE docs SET note = 5 WHERE id = 9",
    "ALTER TABLE docs ALTER cost TYPE numeric(12, 2), ALTER views TYPE bigint",
    "UPDATE docs SET cost = 1234567890.12, views = 2 ^ 40 WHERE id = 1",
    "INSERT INTO tally VALUES ('gone', 1)",
    "TRUNCATE tally; INSERT INTO tally VALUES ('kept', 2)",
    """DELETE FROM "Odd.One" WHERE "Id" = 'NaN'""",
    # Another table takes the name, with other columns under the same numbers.
    "INSERT INTO odd_one VALUES (4)",
    "DROP TABLE odd_one; CREATE TABLE odd_one (code text PRIMARY KEY, id int); "
    "INSERT INTO odd_one VALUES ('x', 9)",
    "CREATE TABLE empty (id int PRIMARY KEY)",
]


@dataclass
class Round:
    cut: Cut
    # A WAL position between this round's changes and the next's.
    lsn: int
    expected: dict[str, list[tuple]]


@dataclass
class Story:
    bridge: Bridge
    rounds: list[Round] = field(default_factory=list)


@pytest.fixture(scope="module")
def story(spark: SparkSession, stack: Addresses, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Story]:
    settings = {"history": ["docs", "tally"]}
    with new_bridge(
        stack, tmp_path_factory.mktemp("story"), mirror=settings, postgres={"plugin": "pgoutput"}
    ) as bridge:
        told = Story(bridge)
        for statements in (["CREATE EXTENSION hstore", START], ROWS, SHAPES):
            bridge.sql(*statements)
            bridge.catch_up()
            run_mirror(spark, bridge.config, until_caught_up=True)
            expected = {table: source_rows(bridge, table) for table in ("docs", "tally", TWIN)}
            told.rounds.append(Round(get_cut(spark, bridge.config), bridge.wal_end(), expected))
        yield told


@pytest.mark.parametrize("table", ["docs", "tally", TWIN])
@pytest.mark.parametrize("number", range(3), ids=["snapshot", "rows", "shapes"])
def test_each_cut_equals_the_source_of_its_time(story: Story, number: int, table: str) -> None:
    done = story.rounds[number]
    assert mirrored(done.cut.table(table)) == done.expected[table]


def test_the_folder_gets_no_checksum_files(story: Story) -> None:
    endings = {path.suffix for path in story.bridge.config.mirror.warehouse.rglob("*")}
    assert {".parquet", ".avro", ".json"} <= endings and ".crc" not in endings


def test_columns_follow_the_source(story: Story) -> None:
    assert story.rounds[2].cut.table("docs").dtypes[:7] == [
        ("id", "int"),
        ("heading", "string"),
        ("body", "string"),
        ("grid", "array<string>"),
        ("views", "bigint"),
        ("cost", "decimal(12,2)"),
        ("note", "int"),
    ]
    assert story.rounds[2].cut.table("empty").collect() == []


def test_odd_names_and_keys_in_overflow_stay_apart(story: Story) -> None:
    changed = story.rounds[1].cut.table(ODD)
    assert changed.columns[:11] == [
        *("Id", "id_2", "a b", "a_x20b_4", "a.b", 'we"i`rd', "名前", "${env:HOME}"),
        *("op", "_overflow_10", "_file_11"),
    ]
    rows = changed.drop("day", "naive", "aware").orderBy("id_2").collect()
    assert [(*row[:11], row._overflow) for row in rows] == [
        (1, 11, "a", "b", "c", "d", "e", "changed", "g", "h", "i", None),
        (None, 12, *[""] * 5, "changed", *[""] * 3, {1: "NaN", 12: "infinity", 14: "-infinity"}),
    ]
    assert [row.id_2 for row in story.rounds[2].cut.table(ODD).select("id_2").collect()] == [11]


def test_times_do_not_shift_in_another_zone_or_before_1582(story: Story) -> None:
    table = story.rounds[0].cut.table(ODD).orderBy("id_2")
    old, spring = table.selectExpr("string(day)", "string(naive)", "unix_micros(aware)", "pause").collect()
    [(micros,)] = story.bridge.sql(
        "SELECT (extract(epoch FROM timestamptz '1500-03-01 01:02:03.000004+00') * 1000000)::bigint"
    )
    assert tuple(old) == ("1500-03-01", "1500-03-01 01:02:03.000004", micros, (1, -2, 3))
    assert spring[1] == "2026-03-29 02:30:00"


@pytest.mark.parametrize("table", ["docs", "tally"])
def test_history_gives_the_table_at_any_earlier_position(story: Story, table: str) -> None:
    history = story.rounds[1].cut.history(table)
    for done in story.rounds[:2]:
        valid = f"_valid_from_lsn < {done.lsn} AND coalesce(_valid_to_lsn >= {done.lsn}, true)"
        assert mirrored(history.where(valid)) == done.expected[table]
    present = story.rounds[2].cut.history(table).where("_valid_to IS NULL")
    assert mirrored(present) == story.rounds[2].expected[table]


def test_history_has_the_versions_inside_a_batch(story: Story) -> None:
    cut = story.rounds[2].cut
    moved = cut.history("docs").where("id BETWEEN 20 AND 24 OR id = -1").orderBy("_valid_from_lsn").collect()
    # The key -1 never outlived its transaction.
    assert [(row.id, row.views) for row in moved] == [(20, 0), *((key, 1) for key in range(20, 25))]
    assert [row._valid_to_lsn for row in moved[:-1]] == [row._valid_from_lsn for row in moved[1:]]
    assert len({row.body for row in moved}) == 1
    words = cut.history("tally").where("word IN ('gone', 'kept')").orderBy("word").collect()
    assert words[0]._valid_to_lsn == words[1]._valid_from_lsn


def test_a_cut_is_found_by_position_or_time(spark: SparkSession, story: Story) -> None:
    config, middle = story.bridge.config_file, story.rounds[1]
    assert get_cut(spark, config, before=format_lsn(middle.lsn)).id == middle.cut.id
    just_after = middle.cut.commit_time + timedelta(microseconds=1)
    assert get_cut(spark, config, before=just_after).id == middle.cut.id
    assert get_cut(spark, config, before=middle.cut.commit_lsn).id == story.rounds[0].cut.id
    with pytest.raises(BridgeError, match="no cut from before"):
        get_cut(spark, config, before=1)
    with pytest.raises(ConfigError, match=r"no table public\.nothing"):
        middle.cut.table("public.nothing")


def test_sql_reads_a_cut(spark: SparkSession, story: Story) -> None:
    middle = story.rounds[1]
    docs = middle.cut.iceberg_name("docs")
    cuts = f"{docs.split('.')[0]}.{story.bridge.config.name}.cuts"
    spark.sql("DECLARE OR REPLACE moment TIMESTAMP")
    spark.sql(
        f"SET VAR moment = (SELECT max(as_of) FROM {cuts} WHERE complete AND commit_lsn < {middle.lsn})"
    )
    found = spark.sql(f"SELECT * FROM {docs} TIMESTAMP AS OF (SELECT moment)")
    assert mirrored(found) == middle.expected["docs"]


def test_upkeep_compacts_and_spares_only_named_cuts(spark: SparkSession, story: Story) -> None:
    """It expires the cuts that the other tests read, so it comes last."""
    bridge, (first, middle, last) = story.bridge, story.rounds
    keep_cut(middle.cut, "audit")
    docs = last.cut.iceberg_name("docs")
    odd = last.cut.iceberg_name(ODD)
    assert spark.table(f"{odd}.data_files").count() > 1

    run_mirror(
        spark,
        with_changed(bridge.config, "mirror", upkeep_minutes=0, keep_cuts_hours=0),
        until_caught_up=True,
    )

    assert spark.table(f"{odd}.data_files").count() == 1
    assert spark.table(f"{docs}.snapshots").count() == 2
    assert mirrored(get_cut(spark, bridge.config).table("docs")) == last.expected["docs"]
    assert mirrored(spark.sql(f"SELECT * FROM {docs} VERSION AS OF 'audit'")) == middle.expected["docs"]
    assert mirrored(get_cut(spark, bridge.config, name="audit").table("tally")) == middle.expected["tally"]
    with pytest.raises(BridgeError, match="no cut from before"):
        get_cut(spark, bridge.config, before=first.lsn)
    release_cut(spark, bridge.config, "audit")
    assert [row.name for row in spark.table(f"{docs}.refs").collect()] == ["main"]
