"""`read_changes` on the topics of a real bridge."""

import subprocess
import sys
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from bridge.errors import ConfigError
from bridge.local.stack import Addresses
from bridge.spark import read_changes
from tests.spark.support import TASK_FAILURES, new_bridge, produce
from tests.support.releases import imported, release
from tests.support.waiting import wait_for


def in_order(changes: DataFrame) -> list:
    return changes.orderBy("source.commit_lsn", "transaction.total_order").collect()


def test_all_versions_arrive_in_the_present_shape(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    with new_bridge(stack, tmp_path, snapshot={"repair": False}) as bridge:
        bridge.sql(
            'CREATE TABLE t (id int PRIMARY KEY, "Id" text, "a b" numeric(5, 2), n int, gone text, code text)',
            "INSERT INTO t VALUES (1, 'upper', 'NaN', 7, 'old', 'seven')",
        )
        bridge.catch_up()
        bridge.sql(
            'ALTER TABLE t RENAME "a b" TO "größe"',
            "ALTER TABLE t DROP gone, ADD gone int, ALTER n TYPE bigint, ALTER code TYPE int USING 7",
            "INSERT INTO t VALUES (2, 'other', 1.5, 2 ^ 40, 8, 9)",
            "DELETE FROM t WHERE id = 1",
        )
        bridge.catch_up()

        changes = read_changes(spark, bridge.config_file, "public.t", streaming=False)

        assert changes.schema["after"].dataType.simpleString() == (
            "struct<id:int,Id:string,größe:decimal(5,2),n:bigint,code:int,gone:int,gone_5:string>"
        )
        read, inserted, deleted = in_order(changes)
        assert (read.op, tuple(read.after)) == ("r", (1, "upper", None, 7, None, None, "old"))
        assert read.overflow == {"größe": "NaN", "code": "seven"}
        assert (inserted.op, tuple(inserted.after)) == ("c", (2, "other", Decimal("1.5"), 2**40, 8, 9, None))
        assert (deleted.op, deleted.before.id, deleted.after) == ("d", 1, None)

        offset = produce(bridge, bridge.topic("t"), b"not Avro")
        with pytest.raises(TASK_FAILURES, match=f"partition 0, offset {offset}: the bridge did not write it"):
            changes.count()
        with pytest.raises(ConfigError, match=r"Tables there: public\.t"):
            read_changes(spark, bridge.config, "public.u")


def test_a_stream_outlives_an_added_column_and_stops_at_a_retyped_one(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    with new_bridge(stack, tmp_path, format={"profile": "debezium"}) as bridge:
        bridge.sql(
            "CREATE TABLE t (id int PRIMARY KEY, price money, n int); INSERT INTO t VALUES (1, 2.5, 1)"
        )
        bridge.catch_up()
        seen = []

        def start():
            changes = read_changes(spark, bridge.config, "t").where("op IN ('r', 'c')").select("after")
            writer = changes.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
            return writer.foreachBatch(lambda batch, _: seen.extend(batch.collect())).start()

        query = start()
        query.processAllAvailable()
        bridge.sql("ALTER TABLE t ADD note text", "INSERT INTO t VALUES (2, 0.01, 2, 'unseen')")
        bridge.catch_up()
        wait_for(lambda: len(seen) == 2 or query.exception(), "the row with the added column")
        bridge.configure(snapshot={"repair": False})
        bridge.sql("ALTER TABLE t ALTER n TYPE bigint", "INSERT INTO t VALUES (3, NULL, 2 ^ 40, 'new')")
        bridge.catch_up()
        with pytest.raises(PySparkException, match="call read_changes again"):
            query.awaitTermination(120)
        query = start()
        query.processAllAvailable()
        query.stop()

        assert [row.after.asDict() for row in seen] == [
            {"id": 1, "price": (250).to_bytes(2, "big"), "n": 1},
            {"id": 2, "price": b"\x01", "n": 2},
            {"id": 3, "price": None, "n": 2**40, "note": "new"},
        ]


def test_a_stateful_query_of_the_first_release_goes_on_through_added_columns(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    checkpoint = tmp_path / "checkpoint"
    latest = {}

    def start(changes: DataFrame):
        """Its state holds whole rows."""
        rows = changes.groupBy("after.id").agg(
            f.max_by(f.struct("after", "overflow"), "source.commit_lsn").alias("row"),
            f.count("*").alias("changes"),
        )
        writer = rows.writeStream.outputMode("update").option("checkpointLocation", str(checkpoint))
        return writer.foreachBatch(
            lambda batch, _: latest.update((row.id, row) for row in batch.collect())
        ).start()

    def run_until(query, statement: str, changes: int):
        bridge.sql(statement)
        bridge.catch_up()
        wait_for(lambda: query.exception() or (1 in latest and latest[1].changes == changes), "the change")
        query.processAllAvailable()
        query.stop()
        return latest[1].row.after.asDict(), latest[1].row.overflow

    with new_bridge(stack, tmp_path, snapshot={"repair": False}) as bridge:
        bridge.sql("CREATE TABLE t (id int PRIMARY KEY, price numeric(5, 2), day date, n int)")
        bridge.catch_up()
        with imported(release()) as first_release:
            query = start(first_release("bridge.spark").read_changes(spark, bridge.config_file, "t"))
        run_until(query, "INSERT INTO t VALUES (1, 1.5, '1500-01-01', 1)", 1)

        query = start(read_changes(spark, bridge.config, "t", checkpoint=checkpoint))
        altered = (
            "ALTER TABLE t RENAME price TO cost; ALTER TABLE t ADD price numeric(3), ADD pause interval;"
            "UPDATE t SET cost = 'NaN', price = 'NaN', pause = '1 day', n = 2"
        )
        row = {"id": 1, "price": None, "day": date(1500, 1, 1)}
        assert run_until(query, altered, 2) == (row | {"n": 2}, {"price": "NaN"})

        query = start(read_changes(spark, bridge.config, "t", checkpoint=checkpoint))
        assert run_until(query, "UPDATE t SET cost = 2, n = 3", 3) == (
            row | {"price": Decimal(2), "n": 3},
            {},
        )

        chosen = read_changes(spark, bridge.config, "t", columns=["n", "id"])
        assert chosen.schema["after"].dataType.names == ["n", "id"]
        with pytest.raises(ConfigError, match="has no column size"):
            read_changes(spark, bridge.config, "t", columns=["size"])
        bridge.sql("ALTER TABLE t ALTER n TYPE bigint")
        bridge.catch_up()
        with pytest.raises(
            ConfigError, match=r"n of public\.t is now bigint, and this checkpoint has it as int"
        ):
            read_changes(spark, bridge.config, "t", checkpoint=checkpoint)


def test_without_pyspark_the_command_says_what_to_install(tmp_path: Path) -> None:
    config = tmp_path / "walbridge.toml"
    config.write_text(
        'name = "a"\npostgres.dsn = ""\nkafka.bootstrap_servers = "a:1"\nregistry.url = "http://a"'
    )
    program = "import sys; sys.modules['pyspark'] = None; from bridge.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "mirror", "-c", config], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert done.stderr == "error: PySpark is not installed. Install it with: pip install 'walbridge[spark]'\n"
