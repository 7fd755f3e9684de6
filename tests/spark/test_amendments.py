"""Announced defaults and removed partitions, through `verify`, a crash, the mirror and its history."""

from decimal import Decimal

import pytest

from bridge.spark import get_cut, read_changes, run_mirror
from bridge.spark.mirror.writes import TableWriter
from tests.spark.support import mirrored, source_rows
from tests.spark.verifying import verified

TABLES = """
CREATE TABLE events (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
CREATE TABLE events_jan PARTITION OF events FOR VALUES FROM ('2026-01-01') TO ('2026-02-01');
CREATE TABLE events_feb PARTITION OF events FOR VALUES FROM ('2026-02-01') TO ('2026-03-01');
INSERT INTO events VALUES (1, '-infinity'), (2, '2025-12-31'), (3, '2026-01-01'), (4, '2026-02-01');

CREATE TABLE tally (region text, n int) PARTITION BY LIST (region);
CREATE TABLE tally_some PARTITION OF tally FOR VALUES IN ('it''s', NULL);
CREATE TABLE tally_rest PARTITION OF tally DEFAULT;
ALTER TABLE tally_some REPLICA IDENTITY FULL;
ALTER TABLE tally_rest REPLICA IDENTITY FULL;
INSERT INTO tally VALUES ('it''s', 1), (NULL, 2), ('east', 3), ('east', 4);
"""

# The mirror gets each from Avro's JSON form, and `verify` compares it with the source's value.
MORE_DEFAULTS = """
ALTER TABLE events ADD flag boolean DEFAULT false, ADD big bigint DEFAULT -9007199254740993, ADD ratio real DEFAULT 0.1,
    ADD raw bytea DEFAULT '\\x00ff80', ADD at timestamptz DEFAULT '2026-03-29 02:30:00.5+02',
    ADD naive timestamp DEFAULT '1500-03-01 01:02',
    ADD pause interval DEFAULT '1 mon -2 days', ADD wait interval DEFAULT '3 us', ADD tags text[] DEFAULT '{}'
"""

CHANGES = [
    "INSERT INTO events VALUES (5, '2026-02-02'), (6, '2026-01-06'), (7, '2025-01-01')",
    "ALTER TABLE events ADD price numeric(6, 2) DEFAULT -1.5, ADD word text DEFAULT 'it''s größe'",
    MORE_DEFAULTS,
    "UPDATE events SET price = NULL WHERE id = 4",
    "DROP TABLE events_old",
    # The same key on both sides of the removal, in one transaction.
    "UPDATE events SET price = 1 WHERE id = 3; TRUNCATE events_jan;"
    "INSERT INTO events VALUES (3, '2026-01-01', 2)",
    # Without a key, a row is known by all its values, the default among them.
    "INSERT INTO tally VALUES ('west', 5), (NULL, 6)",
    "ALTER TABLE tally ADD since date DEFAULT '1500-03-01'",
    "DELETE FROM tally WHERE n IN (3, 5)",
    "TRUNCATE tally_some; INSERT INTO tally VALUES ('it''s', 1), (NULL, 2); DELETE FROM tally WHERE n = 2",
]


def test_the_mirror_applies_them_in_place_through_a_crash(spark, make_bridge, monkeypatch, tmp_path):
    # Unlike the embedded catalog, this one caches tables, so a step that misses another's snapshot would show.
    catalog = {
        "": "org.apache.iceberg.spark.SparkCatalog",
        ".type": "hadoop",
        ".warehouse": str(tmp_path / "lake"),
    }
    for key, value in catalog.items():
        spark.conf.set(f"spark.sql.catalog.amended{key}", value)
    mirror = {"catalog": "amended", "history": ["public.events"]}
    bridge = make_bridge("pgoutput", snapshot={"repair": "minimal"}, mirror=mirror)
    bridge.sql(TABLES)
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)
    first = get_cut(spark, bridge.config)
    bridge.sql(*CHANGES)
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("events")] == list("rrrrcccuuc")

    def crash(*_arguments, **_options):
        raise InterruptedError

    # By then the rows that the tables held are amended in a draft, which no reader sees.
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(TableWriter, "mirror", crash)
        run_mirror(spark, bridge.config, until_caught_up=True)
    assert spark.table(first.iceberg_name("public.events")).count() == 4
    assert first.table("public.events").count() == 4
    # It works from the last cut, so it applies the amendments itself.
    assert {table: outcome.verdict for table, outcome in verified(spark, bridge).items()} == {
        "events": "equal",
        "tally": "equal",
    }

    run_mirror(spark, bridge.config, until_caught_up=True)

    cut = get_cut(spark, bridge.config)
    assert mirrored(cut.table("public.tally")) == source_rows(bridge, "tally")
    events = cut.table("public.events").orderBy("id")
    assert events.select("id", "price").collect() == bridge.sql("SELECT id, price FROM events ORDER BY id")
    # Rows 3 and 4 came through the stream with their defaults, and row 5 without.
    assert events.select(events.columns[3:13]).distinct().count() == 1
    dropped, truncated = (r["commit_lsn"] for r in bridge.catalog("events") if r["removed_partitions"])
    updated = bridge.changes("events")[7]["source"]["commit_lsn"]
    default = Decimal("-1.50")
    history = cut.history("public.events").orderBy("id", "_valid_from_lsn").collect()
    assert [(row.id, row.price, row._valid_to_lsn) for row in history] == [
        (1, default, dropped),
        (2, default, dropped),
        (3, default, truncated),
        (3, 2, None),
        (4, default, updated),
        (4, None, None),
        (5, default, None),
        (6, default, truncated),
        (7, default, dropped),
    ]
    assert all(row._valid_to is None or row._valid_to > row._valid_from for row in history)
    reads = read_changes(spark, bridge.config, "public.events", streaming=False).where("op = 'r'")
    assert reads.select("after.price").distinct().collect() == [(default,)]
