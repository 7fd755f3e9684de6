"""The mirror as a job that goes on."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyspark.sql import SparkSession
from structlog.testing import capture_logs

from bridge.errors import GapError
from bridge.local.stack import Addresses
from bridge.spark import get_cut, run_mirror
from tests.spark.support import mirrored, new_bridge, source_rows
from tests.support.waiting import wait_for


def test_it_follows_a_new_key_and_starts_a_history_late(
    spark: SparkSession, stack: Addresses, tmp_path: Path
) -> None:
    with new_bridge(stack, tmp_path, mirror={"interval_seconds": 0.2}) as bridge:
        bridge.sql(
            "CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL); INSERT INTO t VALUES (1, 'a'), (2, 'b')"
        )
        bridge.catch_up()
        run_mirror(spark, bridge.config, until_caught_up=True)
        first = get_cut(spark, bridge.config)
        bridge.configure(mirror={"history": ["t"]})
        stop = threading.Event()

        def change(*statements: str) -> None:
            bridge.sql(*statements)
            bridge.catch_up()
            records = sum(
                written["records"] for commit in bridge.commits()[seen:] for written in commit["ranges"]
            )
            wait_for(
                lambda: job.done() or sum(line.get("records", 0) for line in log) >= records, "a cut", 300
            )

        seen = len(bridge.commits())
        with capture_logs() as log, ThreadPoolExecutor(1) as pool:
            job = pool.submit(run_mirror, spark, bridge.config, stop=stop)
            try:
                change("UPDATE t SET code = 'c' WHERE id = 2")
                versions = get_cut(spark, bridge.config).history("t").orderBy("code").collect()
                change(
                    "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (code)",
                    "INSERT INTO t VALUES (1, 'd')",
                )
            finally:
                stop.set()
                job.result()

        assert [(row.code, row._valid_to is None) for row in versions] == [
            ("a", True),
            ("b", False),
            ("c", True),
        ]
        last = get_cut(spark, bridge.config)
        assert mirrored(last.table("t")) == source_rows(bridge, "t")
        assert last.entry("t").history.endswith("t__history_2")

        # Rolled back by hand, the table would silently lack a batch.
        table = last.iceberg_name("t")
        catalog = table.split(".")[0]
        spark.sql(f"CALL {catalog}.system.rollback_to_snapshot('{table}', {first.entry('t').snapshot_id})")
        bridge.sql("DELETE FROM t WHERE code = 'a'")
        bridge.catch_up()
        with pytest.raises(GapError, match="dropped or rolled back"):
            run_mirror(spark, bridge.config, until_caught_up=True)
