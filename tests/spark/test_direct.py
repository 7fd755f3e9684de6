"""The direct writer gives the same tables as Spark SQL, and declines what it cannot write."""

import random
from collections.abc import Iterator
from decimal import Decimal

import pyarrow as pa
import pytest
from pyiceberg.conversions import from_bytes
from pyiceberg.table import StaticTable
from pyiceberg.types import BinaryType, BooleanType, DateType, DecimalType, LongType, StringType
from pyspark.sql import DataFrame

from bridge.spark import get_cut, run_mirror
from bridge.spark.mirror.direct import writer
from bridge.spark.mirror.direct.commit import IcebergApi, OpenTable
from bridge.spark.mirror.direct.jobs import Delta, Unsuited
from bridge.spark.mirror.direct.parquet import _bounds
from bridge.spark.mirror.direct.store import Store
from bridge.spark.mirror.table import TableBatch
from bridge.spark.sql import exact_json
from tests.spark.lakes import offline_duckdb
from tests.spark.support import mirrored, new_bridge, source_rows, with_changed

ROWS = 4000
# So many rows make a file that is worth a delete file.
START = f"""
CREATE EXTENSION hstore;
CREATE FUNCTION big(seed text) RETURNS text LANGUAGE sql
    AS $$ SELECT string_agg(md5(seed || n), '') FROM generate_series(1, 100) n $$;
CREATE TABLE wide (
    id int, region text, body text, grid text[], "a b" text, small real, price numeric(6, 2), huge numeric(38, 20),
    day date, naive timestamp, times timestamptz[], clock time, pause interval, tags hstore, raw bytea, yes bool,
    code uuid, PRIMARY KEY (id, region)
);
ALTER TABLE wide ALTER body SET STORAGE EXTERNAL, ALTER grid SET STORAGE EXTERNAL;
INSERT INTO wide (id, region, "a b", code)
    SELECT n / 2, 'r' || n % 2, md5(n::text), md5('c' || n)::uuid FROM generate_series(0, {ROWS - 1}) n;
UPDATE wide SET body = big(id::text), grid = ARRAY[[big('a')], [big('b')]] WHERE id < 6;
"""
VALUES = {
    "body": ["NULL", "big(random()::text)"],
    "small": ["'NaN'", "'-0'", "0.1"],
    "price": ["'NaN'", "-9999.99", "NULL"],
    "huge": ["-123456789012345678.00000000000000000001", "1e-20"],
    "day": ["'1500-03-01'", "'infinity'"],
    "naive": ["'0001-01-01 00:00:00.000001'", "'2026-03-29 02:30'"],
    "times": ["""'{"1500-03-01 01:02:03.000004+00",NULL}'""", "'{}'"],
    "clock": ["'23:59:59.999999'"],
    "pause": ["'1 mon -2 days 3 us'", "NULL"],
    "tags": ["'x=>1,y=>NULL'", "''"],
    "raw": [r"'\x00ff'", "''"],
    "yes": ["true", "false"],
    '"a b"': ["repeat('名', 20)", "''"],
}
ALTERED = "ALTER TABLE wide RENAME price TO cost; ALTER TABLE wide DROP clock; ALTER TABLE wide ADD late int"
WITH_NAN = "UPDATE wide SET small = CASE region WHEN 'r0' THEN real 'NaN' ELSE 0.5 END WHERE id = 20"


def transactions(choose: random.Random, values: dict[str, list[str]]) -> Iterator[str]:
    """On few keys, so that rows come, move and go several times, also within a transaction."""

    def statement() -> str:
        row, other = (f"({choose.randrange(9)}, 'r{choose.randrange(2)}')" for _ in range(2))
        these = f"WHERE (id, region) = {row}"
        changed = ", ".join(f"{x} = {choose.choice(values[x])}" for x in choose.sample(sorted(values), 3))
        return choose.choice(
            [
                *[f"UPDATE wide SET {changed} {these}"] * 4,
                f"DELETE FROM wide {these}",
                f"INSERT INTO wide (id, region, body) VALUES {row[:-1]}, big('new')) ON CONFLICT DO NOTHING",
                *[
                    f"UPDATE wide SET (id, region) = {other} {these}"
                    f" AND NOT EXISTS (SELECT FROM wide WHERE (id, region) = {other})"
                ]
                * 3,
            ]
        )

    for _ in range(40):
        yield "; ".join(statement() for _ in range(choose.randint(1, 5)))


def exact(table: DataFrame) -> list[str]:
    columns = [f"`{name}`" for name in table.columns if name != "_overflow"]
    row = f"struct({', '.join(columns)}, array_sort(map_entries(_overflow)))"
    return sorted(text for (text,) in table.selectExpr(exact_json(row)).collect())


@pytest.fixture(scope="module")
def bridge(spark, stack, tmp_path_factory):
    """Its mirror was written directly in three batches."""
    sections = {"mirror": {"history": ["wide"]}, "postgres": {"plugin": "pgoutput"}}
    choose = random.Random(15)
    later = {name: values for name, values in VALUES.items() if name not in ("price", "clock")}
    rounds = [
        [START],
        transactions(choose, VALUES),
        [*transactions(choose, VALUES), ALTERED, *transactions(choose, later | {"late": ["1"]}), WITH_NAN],
    ]
    with new_bridge(stack, tmp_path_factory.mktemp("direct"), **sections) as made:
        for statements in rounds:
            made.sql(*statements)
            made.catch_up()
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(TableBatch, "apply", lambda _: pytest.fail("the direct writer declined"))
                run_mirror(spark, made.config, until_caught_up=True)
        yield made


def test_it_equals_spark_sql_in_every_column(spark, bridge, monkeypatch):
    by_sql = with_changed(bridge.config, "mirror", namespace="by_sql")
    monkeypatch.setattr(writer, "_MOST_RECORDS", -1)
    run_mirror(spark, by_sql, until_caught_up=True)

    ours, theirs = get_cut(spark, bridge.config), get_cut(spark, by_sql)
    assert (ours.commit_lsn, ours.commit_time) == (theirs.commit_lsn, theirs.commit_time)
    assert ours.table("wide").dtypes == theirs.table("wide").dtypes
    assert exact(ours.table("wide")) == exact(theirs.table("wide"))
    assert exact(ours.history("wide")) == exact(theirs.history("wide"))
    # Only without nested columns does Spark take Iceberg's vectorized reader.
    flat = ", ".join(f"`{name}`" for name, kind in ours.table("wide").dtypes if "<" not in kind)
    first, second = (cut.table("wide").selectExpr(exact_json(f"struct({flat})")) for cut in (ours, theirs))
    assert sorted(first.collect()) == sorted(second.collect())
    assert ours.table("wide").where("_missing IS NULL AND _overflow IS NOT NULL AND id < 9").count() > 0


def test_other_engines_read_its_few_files(spark, bridge, tmp_path):
    cut = get_cut(spark, bridge.config)
    table = cut._lake.load(cut.entry("wide").target)
    summary = table.currentSnapshot().summary()
    assert (summary["total-data-files"], summary["total-delete-files"]) == ("2", "1")
    assert int(summary["total-records"]) - int(summary["total-position-deletes"]) == cut.table("wide").count()

    other = StaticTable.from_metadata(table.operations().current().metadataFileLocation())
    assert other.schema().identifier_field_names() == {"id", "region"}
    rows = other.scan("id < 10", ("id", "region", "body")).to_arrow().to_pylist()
    expected = bridge.sql("SELECT id, region, body FROM wide WHERE id < 10 ORDER BY 1, 2")
    assert sorted(tuple(row.values()) for row in rows) == expected

    # No bounds of a file or a row group may hide a NaN, which is greater than any number.
    query = "SELECT id, region FROM {} WHERE small > 1 ORDER BY 1, 2"
    not_numbers = bridge.sql(query.format("wide"))
    assert not_numbers
    with offline_duckdb(tmp_path) as duck:
        found = duck.execute(query.format("iceberg_scan(?)"), [other.metadata_location]).fetchall()
    assert found == not_numbers
    assert sorted(cut.table("wide").where("small > 1").select("id", "region").collect()) == not_numbers


def test_a_commit_is_refused_if_the_batch_has_landed_meanwhile(spark, bridge):
    cut = get_cut(spark, bridge.config)
    first, second = (
        OpenTable(IcebergApi(spark), cut._lake.load(cut.entry("wide").target), is_history=False) for _ in "12"
    )

    def commit(table: OpenTable, name: str) -> int:
        file = {"spec-id": 0, "content": "DATA", "file-format": "PARQUET", "record-count": 1}
        delta = Delta([file | {"file-path": f"{name}.parquet", "file-size-in-bytes": 1}])
        return table.commit(delta, "late", cut.entry("wide").snapshot_id, 9)

    commit(first, "late")
    with pytest.raises(Exception, match="conflicting files"):
        commit(second, "again")


def test_a_table_takes_another_write_mode_or_format(spark, stack, tmp_path):
    with new_bridge(stack, tmp_path) as bridge:
        bridge.sql(
            "CREATE TABLE t (id int PRIMARY KEY, code text);"
            f"INSERT INTO t SELECT n, md5(n::text) || md5((-n)::text) FROM generate_series(1, {ROWS}) n"
        )
        bridge.catch_up()
        run_mirror(spark, bridge.config, until_caught_up=True)
        choices = [({"write_mode": "copy_on_write"}, []), ({"format_version": 3}, [("PUFFIN",)])]
        for number, (settings, delete_formats) in enumerate(choices, 1):
            bridge.sql(
                f"UPDATE t SET code = 'new' WHERE id = {number}; DELETE FROM t WHERE id = {number + 9}"
            )
            bridge.catch_up()
            run_mirror(spark, with_changed(bridge.config, "mirror", **settings), until_caught_up=True)

            cut = get_cut(spark, bridge.config)
            assert mirrored(cut.table("t")) == source_rows(bridge, "t")
            deletes = spark.table(f"{cut.iceberg_name('t')}.delete_files")
            assert deletes.select("file_format").collect() == delete_formats


@pytest.mark.parametrize(
    ("values", "kind", "iceberg", "expected"),
    [
        ([3, None, -(2**63)], pa.int64(), LongType(), (-(2**63), 3)),
        ([-200_000, 5], pa.date32(), DateType(), (-200_000, 5)),
        ([True], pa.bool_(), BooleanType(), (True, True)),
        ([Decimal("-1.28"), Decimal("1.28")], pa.decimal128(5, 2), DecimalType(5, 2), None),
        ([Decimal("-" + "9" * 38), Decimal("9" * 38)], pa.decimal128(38), DecimalType(38, 0), None),
        (["a" * 17, "名" * 17], pa.string(), StringType(), ("a" * 16, "名" * 15 + chr(ord("名") + 1))),
        (["a" + "\U0010ffff" * 16], pa.string(), StringType(), ("a" + "\U0010ffff" * 15, "b")),
        ([b"\xff" * 17], pa.binary(), BinaryType(), (b"\xff" * 16, None)),
    ],
)
def test_bounds_hold_every_value_as_pyiceberg_reads_them(values, kind, iceberg, expected):
    bounds = _bounds(pa.chunked_array([values], kind))
    assert tuple(edge and from_bytes(iceberg, edge) for edge in bounds) == (expected or tuple(values))


@pytest.mark.parametrize(
    ("location", "properties", "reason"),
    [
        ("gs://lake/t", {}, "neither in a folder nor on S3"),
        ("file://host/t", {}, "neither in a folder nor on S3"),
        ("s3://lake/t", {"s3.sse.type": "kms"}, "sets s3.sse.type"),
        ("s3://lake/t", {"s3.remote-signing-enabled": "true"}, "sets s3.remote-signing-enabled"),
        ("s3://lake/t", {"client.assume-role.arn": "role"}, "sets client.assume-role.arn"),
    ],
)
def test_a_store_that_it_cannot_reach_as_iceberg_would_is_declined(location, properties, reason):
    with pytest.raises(Unsuited, match=reason):
        Store(location, properties)
