"""`stream_transactions` and its example, on the topics of a real bridge; and the short run on Spark 3.5."""

import functools
import runpy
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import TopicPartition
from pyspark.errors import PySparkException

import bridge.spark as public
from bridge.errors import ConfigError, GapError, SetupError
from bridge.spark import get_cut, stream_transactions
from tests.spark.support import LEAN_JVM, mirrored, new_bridge, produce, source_rows
from tests.support.bridge import ROOT
from tests.support.spark_versions import environment_for
from tests.support.spark_versions import tested_version as version_of
from tests.support.waiting import wait_for

EXAMPLE = str(ROOT / "examples/order_totals.py")
SHOP = """
CREATE TABLE orders (id serial PRIMARY KEY, customer text);
CREATE TABLE order_lines (id serial PRIMARY KEY, order_id int, quantity int, price numeric(6, 2));
"""
ORDER = """
WITH placed AS (INSERT INTO orders (customer) VALUES ('ann') RETURNING id)
INSERT INTO order_lines (order_id, quantity, price) SELECT id, n, 2.5 FROM placed, generate_series(1, 1 + id % 7) n
"""
# The mirror, then the example, which dies when it has written its first batch and before the checkpoint says so.
# A JVM costs more than either, so they share one.
MIRROR_THEN_DIE = f"""
import os, runpy, signal, sys
import bridge.spark

config = sys.argv[2]
spark = bridge.spark.start_session(config, {{"spark.driver.defaultJavaOptions": "{LEAN_JVM}"}})
bridge.spark.run_mirror(spark, config, until_caught_up=True)
earlier = bridge.spark.get_cut(spark, config, before=bridge.spark.get_cut(spark, config).commit_lsn)
print(spark.version, *{{row.customer for row in earlier.table("orders").collect()}}, flush=True)
real = bridge.spark.stream_transactions

def dying(spark, config, tables, handle, **options):
    return real(spark, config, tables, lambda batch: (handle(batch), os.killpg(0, signal.SIGKILL)), **options)

bridge.spark.stream_transactions = dying
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def place_orders(bridge):
    running = bridge.start()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: bridge.sql(*[ORDER] * 5), range(3)))
    running.stop()
    bridge.catch_up()


@pytest.fixture(scope="module")
def killed(stack, tmp_path_factory):
    """Runs `MIRROR_THEN_DIE` on the oldest Spark. Gives the bridge, the example's arguments, and the output."""
    folder = tmp_path_factory.mktemp("shop")
    with new_bridge(stack, folder, mirror={"batch_records": 60}) as bridge:
        bridge.sql(SHOP, ORDER)
        bridge.catch_up()
        place_orders(bridge)
        bridge.sql("UPDATE orders SET customer = 'bo' WHERE id < 4")
        bridge.catch_up()
        arguments = [EXAMPLE, str(bridge.config_file), str(folder / "job"), "--once"]
        done = subprocess.run(
            [sys.executable, "-c", MIRROR_THEN_DIE, *arguments],
            env=environment_for("3.5") | {"SPARK_LOCAL_DIRS": str(folder / "scratch")},
            capture_output=True,
            text=True,
            start_new_session=True,
        )
        assert done.returncode == -signal.SIGKILL, done.stderr[-5000:]
        yield bridge, arguments, done.stdout


def test_the_mirror_runs_on_the_oldest_spark(spark, killed):
    bridge, _, printed = killed
    cut = get_cut(spark, bridge.config)

    # The cut before the update has only the first customer.
    assert f"{version_of('3.5')} ann" in printed.splitlines()
    for table in ("orders", "order_lines"):
        assert mirrored(cut.table(table)) == source_rows(bridge, table)


def test_the_example_has_each_order_once_and_whole_through_a_kill(spark, killed, monkeypatch):
    bridge, arguments, _ = killed
    written = f"{arguments[2]}/totals"
    assert spark.read.parquet(written).count() == 16

    # More orders and a smaller limit, so that the batch would not end where it did by itself.
    place_orders(bridge)
    bridge.sql("ALTER TABLE order_lines ADD note text", ORDER)
    bridge.catch_up()
    monkeypatch.setattr(public, "stream_transactions", functools.partial(stream_transactions, max_records=60))
    monkeypatch.setattr(sys, "argv", arguments)
    runpy.run_path(EXAMPLE, run_name="__main__")

    totals = spark.read.parquet(written).orderBy("id").collect()
    assert [(row.id, row.lines, row.total) for row in totals] == bridge.sql(
        "SELECT order_id, count(*), sum(quantity * price) FROM order_lines GROUP BY 1 ORDER BY 1"
    )
    assert len({row.batch for row in totals}) >= 3


def test_starting_points_new_columns_and_what_stops_a_stream(spark, stack, tmp_path):
    seen = []

    def note(batch):
        rows = batch.table("t").orderBy("after.id").select("after").collect()
        seen.append((batch.id, [tuple(row.after) for row in rows]))

    def start(name, handle=note, **options):
        return stream_transactions(spark, bridge.config, ["t"], handle, checkpoint=tmp_path / name, **options)

    def write(*statements):
        bridge.sql(*statements)
        bridge.catch_up()

    with new_bridge(stack, tmp_path, kafka={"partitions": 1}) as bridge:
        write(
            "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1)"
        )
        query = start("first", start="latest", interval_seconds=0.1)
        with pytest.raises(ConfigError, match="already running"):
            start("first")
        write("INSERT INTO t VALUES (2)", "INSERT INTO other VALUES (1)")
        wait_for(lambda: seen or query.exception(), "the first batch")
        write("ALTER TABLE t ADD note text", "INSERT INTO t VALUES (3, 'new')")
        wait_for(lambda: len(seen) == 2 or query.exception(), "the second batch")
        query.processAllAvailable()
        query.stop()
        assert [rows for _, rows in seen] == [[(2,)], [(3, "new")]]

        # With no checkpoint, the id that a sink stored is enough.
        start("second", start=seen[0][0], until_caught_up=True).awaitTermination()
        assert seen[2][1] == [(3, "new")]

        write("INSERT INTO t VALUES (4)")
        produce(bridge, bridge.topic("t"), b"from a stranger")
        write("INSERT INTO t VALUES (5)")
        with pytest.raises(
            PySparkException, match=r"has 3 record\(s\) at offsets \d+ to \d+, and the bridge wrote 2"
        ):
            start("first", until_caught_up=True).awaitTermination()

        [deleted] = bridge.admin.delete_records([TopicPartition(bridge.topic("t"), 0, -1)]).values()
        deleted.result()
        write("INSERT INTO t VALUES (6)")
        with pytest.raises(PySparkException, match="Kafka no longer has all the changes"):
            start("first", until_caught_up=True).awaitTermination()
        start("third", until_caught_up=True).awaitTermination()
        assert [rows for _, rows in seen[3:]] == [[(6, None)]]

        with pytest.raises(GapError, match="No batch ended at 99999"):
            start("fourth", start=99_999)
        with pytest.raises(ConfigError, match="`start` must be"):
            start("fourth", start="now")
        with pytest.raises(SetupError, match="Cannot keep a checkpoint in"):
            start("walbridge.toml")
        (done,) = (tmp_path / "third/walbridge-transactions").glob("done_*")
        done.rename(f"{done}-another")
        with pytest.raises(GapError, match="The checkpoint is of another bridge"):
            start("third")
