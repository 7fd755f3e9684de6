"""Concurrent transfers between two tables, mirrored by a job that is killed between the tables."""

import functools
import os
import random
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pyspark
from pyspark.sql import DataFrame, SparkSession

from bridge.local import downloads
from bridge.local.stack import Addresses
from bridge.spark import get_cut, run_mirror
from tests.spark.support import LEAN_JVM, mirrored, new_bridge, source_rows, with_changed
from tests.support.bridge import Bridge

ACCOUNTS, TOTAL = 20, 2 * 20 * 100
TABLES = ("checking", "savings")
BANK = [
    f"CREATE TABLE {table} (id int PRIMARY KEY, balance int);"
    f"INSERT INTO {table} SELECT n, 100 FROM generate_series(1, {ACCOUNTS}) n"
    for table in TABLES
]

# The real command, except that in the second batch it dies once `checking` is published, and before `savings` is.
JOB = """
import os, signal, threading
from bridge.cli.app import main
from bridge.spark.mirror.batch import BatchWriter

publish = BatchWriter._publish

def publish_or_die(self, work, batch):
    if batch == 2 and work.entry.table.name == "savings":
        threading.Event().wait()
    publish(self, work, batch)
    if batch == 2:
        os.killpg(0, signal.SIGKILL)

BatchWriter._publish = publish_or_die
main()
"""


def transfer(bridge: Bridge, seed: int) -> None:
    choose = random.Random(seed)
    with psycopg.connect(bridge.dsn) as connection:
        for _ in range(25):
            amount = choose.randint(1, 50)
            for table, change in zip(TABLES, (-amount, amount), strict=True):
                update = f"UPDATE {table} SET balance = balance + %s WHERE id = %s"
                connection.execute(update, (change, choose.randint(1, ACCOUNTS)))
            connection.commit()


def transfer_concurrently(bridge: Bridge, first_seed: int) -> None:
    running = bridge.start()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(functools.partial(transfer, bridge), range(first_seed, first_seed + 4)))
    running.stop()
    bridge.catch_up()


def submit_until_killed(bridge: Bridge, folder: Path, catalog: dict[str, str]) -> None:
    script = folder / "job.py"
    script.write_text(JOB)
    settings = {
        **catalog,
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraJavaOptions": LEAN_JVM,
        "spark.executor.extraJavaOptions": LEAN_JVM,
        "spark.local.dir": str(folder / "scratch"),
        # Spark's checkpoint is among the driver's temporary files, which the next run never sees.
        "spark.driver.defaultJavaOptions": f"-Djava.io.tmpdir={folder}",
        # Any use of Python on an executor fails.
        "spark.pyspark.python": "/nonexistent",
        "spark.pyspark.driver.python": sys.executable,
    }
    home = Path(pyspark.__file__).parent
    command = [home / "bin" / "spark-submit", "--master", "local-cluster[2,1,1024]"]
    command += ["--jars", ",".join(map(str, downloads.fetch("spark")))]
    command += [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]
    command += [script, "mirror", "--until-caught-up", "-c", bridge.config_file]
    environment = {
        "JAVA_HOME": str(downloads.find_java(21).parents[1]),
        "SPARK_HOME": str(writable_home(home, folder)),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_SCALA_VERSION": "2.13",
    }
    log = folder / "submit.log"
    with log.open("w") as output:
        job = subprocess.run(
            command,
            env=os.environ | environment,
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    assert job.returncode == -signal.SIGKILL, log.read_text()[-5000:]


def writable_home(home: Path, folder: Path) -> Path:
    """A local cluster keeps its work folder in SPARK_HOME."""
    copy = folder / "spark"
    copy.mkdir()
    for part in ("bin", "jars", "python"):
        (copy / part).symlink_to(home / part)
    return copy


def test_the_total_is_constant_at_every_cut_through_a_kill(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    catalog = {
        "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
        "spark.sql.catalog.lake.type": "hadoop",
        "spark.sql.catalog.lake.warehouse": str(tmp_path / "lake"),
        # This session keeps the tables as it first saw them, before the second job wrote.
        "spark.sql.catalog.lake.cache.expiration-interval-ms": "-1",
    }
    # Less than the snapshot's transaction, which is applied whole all the same.
    settings = {"catalog": "lake", "namespace": "bank", "batch_records": 70}
    with new_bridge(stack, tmp_path, mirror=settings) as bridge:
        bridge.sql(*BANK)
        bridge.catch_up()
        transfer_concurrently(bridge, first_seed=0)

        submit_until_killed(bridge, tmp_path, catalog)

        for key, value in catalog.items():
            spark.conf.set(key, value)
        present = sum(
            spark.table(f"lake.bank_public.{table}").groupBy().sum("balance").head()[0] for table in TABLES
        )
        assert present < TOTAL, "the job was to die between the tables"

        # More changes and another batch size, so that the batch would not end where it did by itself.
        transfer_concurrently(bridge, first_seed=4)
        run_mirror(spark, with_changed(bridge.config, "mirror", batch_records=130), until_caught_up=True)

        latest = get_cut(spark, bridge.config)
        for table in TABLES:
            assert mirrored(latest.table(table)) == source_rows(bridge, table)
        cuts = spark.table("lake.bank.cuts").where("complete").select("cut", "snapshots").collect()
        balances = [
            spark.sql(f"SELECT {cut} AS cut, balance FROM lake.bank_{table} VERSION AS OF {snapshot}")
            for cut, snapshots in cuts
            for table, snapshot in snapshots.items()
        ]
        totals = functools.reduce(DataFrame.union, balances).groupBy("cut").sum("balance").collect()
        assert len(totals) >= 3
        assert {total for _, total in totals} == {TOTAL}
