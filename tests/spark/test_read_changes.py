"""`read_changes` on the topics of a real bridge."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from bridge.errors import ConfigError
from bridge.local.stack import Addresses
from bridge.spark import read_changes
from tests.spark.support import new_bridge, produce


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
        with pytest.raises(
            PySparkException, match=f"partition 0, offset {offset}: the bridge did not write it"
        ):
            changes.count()
        with pytest.raises(ConfigError, match=r"Tables there: public\.t"):
            read_changes(spark, bridge.config, "public.u")


def test_a_stream_stops_at_a_new_schema_and_goes_on_after_a_restart(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    with new_bridge(stack, tmp_path, format={"profile": "debezium"}) as bridge:
        bridge.sql("CREATE TABLE t (id int PRIMARY KEY, price money); INSERT INTO t VALUES (1, 2.5)")
        bridge.catch_up()
        seen = []

        def start():
            changes = read_changes(spark, bridge.config, "t").select("after")
            writer = changes.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
            return writer.foreachBatch(lambda batch, _: seen.extend(batch.collect())).start()

        query = start()
        query.processAllAvailable()
        bridge.sql("ALTER TABLE t ADD note text", "INSERT INTO t VALUES (2, NULL, 'new')")
        bridge.catch_up()
        with pytest.raises(PySparkException, match="call read_changes again"):
            query.awaitTermination(120)
        query = start()
        query.processAllAvailable()
        query.stop()

        assert [row.after.asDict() for row in seen] == [
            {"id": 1, "price": (250).to_bytes(2, "big")},
            {"id": 2, "price": None, "note": "new"},
        ]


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
