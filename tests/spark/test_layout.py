"""`mirror.tables` and `[mirror.layout]`: each key, through DDL, `verify`, `load` and a later change."""

from datetime import date

import pytest

from bridge.config.mirror import Mirror
from bridge.errors import ConfigError
from bridge.spark import get_cut, run_mirror
from bridge.spark.load import load_tables
from bridge.spark.mirror.batch import BatchWriter
from bridge.spark.mirror.dropping import drop_columns, drop_unneeded_remnants, remnants
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.selection import TableLayouts
from bridge.tables.schema import TableName
from tests.monitoring.samples import config_listening_on
from tests.spark.support import mirrored, source_rows, with_changed
from tests.spark.verifying import command, snapshot_opener, verified

# Long enough to be kept out of line, and so to be left out of an update that does not change it.
NOTES = """
CREATE TABLE notes (id int PRIMARY KEY, n int, body text);
ALTER TABLE notes ALTER body SET STORAGE EXTERNAL;
INSERT INTO notes VALUES (1, 10, repeat('a', 3000)), (2, 20, 'b'), (3, 30, 'c');
"""


def mirror(spark, bridge, *statements):
    if statements:
        bridge.sql(*statements)
    bridge.catch_up()
    run_mirror(spark, bridge.config, until_caught_up=True)
    return get_cut(spark, bridge.config, complete=False)


def rows(table, *columns, order="id"):
    return [tuple(row) for row in table.orderBy(*order.split()).selectExpr(*columns).collect()]


def iceberg(cut, table):
    return cut._lake.load(cut.entry(table).target)


def verdicts(spark, bridge):
    return {table: outcome.obstacle or outcome.verdict for table, outcome in verified(spark, bridge).items()}


def test_a_name_comes_before_a_pattern_and_a_long_pattern_before_a_short():
    sections = {
        "*.*": {"sort_by": "a"},
        "public.event*": {"sort_by": "b"},
        "Events": {"sort_by": "c"},
        "x": {},
    }
    layouts = TableLayouts(Mirror(layout=sections, tables=["public.*"], exclude_tables=["*_old"]))
    tables = [TableName("sales", "events"), TableName("public", "events_old"), TableName("public", "events")]
    assert [layouts.of(table).sort_by for table in tables] == [("a",), ("b",), ("c",)]
    assert [layouts.mirrors(table) for table in tables] == [False, False, True]
    assert layouts.unused(tables) == ["x"]


def test_partitions_order_and_properties_follow_the_configuration_and_ddl(spark, make_bridge):
    def lay_out(excluded=("skipped",), **layout):
        settings = {"exclude_tables": list(excluded), "layout": {"public.sales": layout}}
        bridge.configure(
            mirror=settings | {"upkeep_minutes": 0 if not excluded else 60, "keep_cuts_hours": 0}
        )

    bridge = make_bridge("pgoutput", errors={"table": "isolate"})
    lay_out(partition_by=["month(dya)"])
    with pytest.raises(ConfigError, match=r"partition_by does not fit public\.sales: it has no column dya"):
        mirror(
            spark,
            bridge,
            """CREATE TABLE sales (id int PRIMARY KEY, day date, "Shop" text, n int);
               INSERT INTO sales VALUES (1, '2026-01-05', 'a', 1), (2, '2026-01-06', 'a', 2), (3, 'infinity', 'b', 3);
               CREATE TABLE skipped (id int PRIMARY KEY); INSERT INTO skipped VALUES (1)""",
        )
    properties = {"write.parquet.row-group-size-bytes": "1048576", "comment": "it's ours"}
    layout = {"partition_by": ["month(day)", "shop"], "sort_by": ["n desc"], "properties": properties}
    lay_out(**layout)
    cut = first = mirror(spark, bridge)
    assert (cut.tables, cut.incomplete) == ((TableName("public", "sales"),), ())
    assert not spark.catalog.tableExists(cut.iceberg_name("sales").replace("sales", "skipped"))
    files = spark.table(f"{cut.iceberg_name('sales')}.files").collect()
    assert {(*file.partition, file.record_count) for file in files} == {(672, "a", 2), (None, "b", 1)}
    january = next(file.file_path for file in files if file.record_count == 2)
    assert [row.n for row in spark.read.parquet(january).collect()] == [2, 1]
    assert iceberg(cut, "sales").properties()["comment"] == "it's ours"

    cut = mirror(
        spark,
        bridge,
        "UPDATE sales SET day = '2026-02-01' WHERE id = 1; DELETE FROM sales WHERE id = 3",
        'ALTER TABLE sales RENAME day TO sold; ALTER TABLE sales DROP "Shop", DROP n; INSERT INTO skipped VALUES (2)',
    )
    table = iceberg(cut, "sales")
    assert [(x.sourceId(), x.transform().toString()) for x in table.spec().fields()] == [(2, "month")]
    assert table.sortOrder().isUnsorted()
    assert rows(cut.table("sales"), "id", "sold") == [(1, date(2026, 2, 1)), (2, date(2026, 1, 6))]
    assert rows(first.table("sales"), "id", "Shop") == [(1, "a"), (2, "a"), (3, "b")]
    assert verdicts(spark, bridge) == {"sales": "equal"}

    lay_out((), partition_by=["bucket(2, id)"], sort_by=["sold"], properties={"gc.enabled": False})
    cut = mirror(spark, bridge, "UPDATE sales SET sold = NULL; INSERT INTO skipped VALUES (3)")
    assert cut.incomplete == (TableName("public", "skipped"),)
    assert cut.table("sales").columns[-1] == "_walbridge_dropped_3"
    assert rows(first.table("sales"), "id") == [(1,), (2,), (3,)]
    command(bridge, "snapshot", "skipped")
    cut = mirror(spark, bridge)
    table = iceberg(cut, "sales")
    assert [x.transform().toString() for x in table.spec().fields()] == ["bucket[2]"]
    assert table.properties().get("comment") is None
    assert table.properties()["write.parquet.row-group-size-bytes"] == str(16 << 20)
    for name in ("sales", "skipped"):
        assert mirrored(cut.table(name)) == source_rows(bridge, name)


def test_a_dropped_partition_column_stays_until_its_files_have_expired(spark, tmp_path):
    lake = Lake(spark, with_changed(config_listening_on(None), "mirror", warehouse=tmp_path))
    spark.sql(f"CREATE TABLE {lake.name('n.t')} (shop string, id int) USING iceberg PARTITIONED BY (shop)")
    spark.sql(f"INSERT INTO {lake.name('n.t')} VALUES ('a', 1)")

    def columns_after(alter):
        transaction = lake.load("n.t").newTransaction()
        alter(transaction)
        transaction.commitTransaction()
        return lake.read("n.t").columns

    assert columns_after(lambda at: drop_columns(at, ["shop"])) == ["id", "_walbridge_dropped_1"]
    assert columns_after(drop_unneeded_remnants) == ["id", "_walbridge_dropped_1"]
    spark.sql(f"INSERT OVERWRITE {lake.name('n.t')} VALUES (2, NULL)")
    spark.sql(f"INSERT INTO {lake.name('n.t')} VALUES (3, NULL)")
    lake.load("n.t").expireSnapshots().expireOlderThan(2**62).cleanExpiredMetadata(True).commit()
    assert columns_after(drop_unneeded_remnants) == ["id"]
    assert remnants(lake.load("n.t")) == []


def test_soft_deletes(spark, make_bridge):
    bridge = make_bridge("pgoutput", registry={"on_incompatible": "override"})
    mirror(spark, bridge, NOTES)
    bridge.configure(mirror={"layout": {"notes": {"mode": "soft_delete"}}})
    shown = "id", "n", "length(body)", "_deleted_at IS NOT NULL"
    cut = mirror(spark, bridge, "DELETE FROM notes WHERE id = 2")
    assert rows(cut.table("notes"), *shown) == [(1, 10, 3000, False), (2, 20, 1, True), (3, 30, 1, False)]
    assert not iceberg(cut, "notes").schema().identifierFieldIds()

    # This merge reads the table that it writes, as those of a history do.
    bridge.configure(mirror={"write_mode": "copy_on_write"})
    cut = mirror(
        spark,
        bridge,
        "UPDATE notes SET n = 11 WHERE id = 1",
        "DELETE FROM notes WHERE id IN (1, 3)",
        "INSERT INTO notes VALUES (2, 21, 'back'), (4, 40, 'd')",
        "INSERT INTO notes VALUES (5, 50, 'never seen'); DELETE FROM notes WHERE id = 5",
    )
    deleted = [(1, 11, 3000, True), (2, 21, 4, False), (3, 30, 1, True), (4, 40, 1, False)]
    assert rows(cut.table("notes"), *shown) == deleted
    deletes = [change["source"]["commit_lsn"] for change in bridge.changes("notes") if change["op"] == "d"]
    assert rows(cut.table("notes").where("id = 1"), "_deleted_lsn")[0][0] in deletes
    assert verdicts(spark, bridge) == {"notes": "equal"}

    cut = mirror(spark, bridge, "ALTER TABLE notes ALTER n TYPE text USING n || '!'")
    assert rows(cut.table("notes"), "id", "n", "_overflow", "_deleted_at IS NOT NULL") == [
        (1, None, {2: "11"}, True),
        (2, "21!", None, False),
        (3, None, {2: "30"}, True),
        (4, "40!", None, False),
    ]

    bridge.configure(mirror={"layout": {}})
    cut = mirror(spark, bridge, "DELETE FROM notes WHERE id = 4")
    assert mirrored(cut.table("notes")) == source_rows(bridge, "notes")
    assert "_deleted_at" not in spark.table(cut.iceberg_name("notes")).columns
    (tag,) = (name for name in iceberg(cut, "notes").refs() if name.startswith("walbridge.last-soft_delete"))
    assert spark.sql(f"SELECT * FROM {cut.iceberg_name('notes')} VERSION AS OF '{tag}'").count() == 4


TALLY = """
CREATE TABLE tally (region text, n int) PARTITION BY LIST (region);
CREATE TABLE tally_east PARTITION OF tally FOR VALUES IN ('east');
CREATE TABLE tally_west PARTITION OF tally FOR VALUES IN ('west');
ALTER TABLE tally_east REPLICA IDENTITY FULL;
ALTER TABLE tally_west REPLICA IDENTITY FULL;
INSERT INTO tally VALUES ('east', 1), ('west', 2), ('west', 2);
"""


def test_a_log_has_each_change_once_through_a_crash(spark, make_bridge, monkeypatch):
    layout = {"*.*": {"mode": "log", "partition_by": ["day(_commit_time)"]}}
    bridge = make_bridge("pgoutput", snapshot={"repair": "minimal"}, mirror={"layout": layout})
    in_order = "_batch _commit_lsn _total_order"
    mirror(spark, bridge, NOTES, TALLY)

    def crash(*_):
        raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(BatchWriter, "_publish", crash)
        mirror(
            spark,
            bridge,
            "UPDATE notes SET n = 11 WHERE id = 1; DELETE FROM notes WHERE id = 2",
            "UPDATE notes SET id = 7 WHERE id = 1",
            "DELETE FROM tally_west WHERE ctid = '(0,1)'",
            "INSERT INTO tally VALUES ('east', 3); TRUNCATE tally_east; INSERT INTO tally VALUES ('east', 1)",
        )
    cut = mirror(spark, bridge)
    assert rows(cut.table("notes").where("_op <> 'r'"), "_op", "id", "n", "_missing", order=in_order) == [
        ("u", 1, 11, [3]),
        ("d", 2, None, None),
        ("d", 1, None, None),
        ("c", 7, 11, [3]),
    ]
    changes = rows(cut.table("tally").where("_op <> 'r'"), "_op", "n", order=f"{in_order} _op n")
    assert sorted(changes) == [("c", 1), ("c", 3), ("d", 1), ("d", 2), ("d", 3)]
    assert verdicts(spark, bridge) == {"notes": "equal", "tally": "equal"}

    bridge.configure(mirror={"layout": {"tally": layout["*.*"]}})
    cut = mirror(
        spark,
        bridge,
        "UPDATE notes SET n = 12 WHERE id = 7",
        "ALTER TABLE tally ADD tag text DEFAULT 'x'",
        "TRUNCATE tally; INSERT INTO tally VALUES ('east', 9)",
    )
    assert mirrored(cut.table("notes")) == source_rows(bridge, "notes")
    logged = rows(cut.table("tally"), "_op", "n", "tag", order=in_order)
    assert (len(logged), logged[0][2], logged[-2:]) == (10, "x", [("t", None, None), ("c", 9, "x")])

    (loaded,) = load_tables(spark, bridge.config, snapshot_opener(bridge), ["tally"])
    cut = mirror(spark, bridge, "INSERT INTO tally VALUES ('west', 8)")
    assert loaded.rows == 1
    assert rows(cut.table("tally"), "_op", "n", order=in_order)[10:] == [("t", None), ("r", 9), ("c", 8)]
