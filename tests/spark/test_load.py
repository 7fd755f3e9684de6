"""A table that reaches the mirror without passing through Kafka."""

import json
import re

import pytest
from pyspark.sql import SparkSession

from bridge.errors import BridgeError
from bridge.spark import get_cut
from bridge.spark.load import load_tables
from tests.spark.support import mirrored, source_rows
from tests.spark.verifying import command, follow_hint, snapshot_opener, writing
from tests.support.hints import Hint, refusal

START = """
CREATE TABLE big (id int PRIMARY KEY, hits int, price numeric(6, 2));
INSERT INTO big SELECT n, 0, CASE WHEN n = 7 THEN 'NaN' ELSE 1.5 END FROM generate_series(1, 4000) n;
CREATE TABLE log (n int);
ALTER TABLE log REPLICA IDENTITY FULL;
INSERT INTO log SELECT n % 10 FROM generate_series(1, 2000) n;
CREATE TABLE small (id int PRIMARY KEY);
INSERT INTO small VALUES (1);
"""


def transaction(n: int) -> str:
    """In `log`, which has no key, a repeated or a lost insert cannot hide behind a later change."""
    return f"""UPDATE big SET hits = hits + 1 WHERE id = {n * 37 % 4000}; DELETE FROM big WHERE id = {n * 41 % 4000};
               INSERT INTO big VALUES ({4000 + n}, 0, 0); INSERT INTO log VALUES ({n % 10})"""


def test_streaming_takes_over_with_no_gap_and_no_repeat(spark: SparkSession, make_bridge) -> None:
    bridge = make_bridge("pgoutput", snapshot={"exclude_tables": ["public.big", "public.log"]})
    bridge.sql(START)
    Hint("has no working slot").follow(bridge, refusal(lambda: command(bridge, "load", "big")))
    (start,) = Hint("The mirror job need not run").steps(refusal(lambda: command(bridge, "verify")))
    running = bridge.spawn(*start.split()[1:]).wait_for_phase("streaming")
    bridge.wait_until_caught_up()
    with writing(bridge, transaction):
        printed = command(bridge, "load", "big", "log", "--ranges", "4")
        # No mirror job has run yet, so this also shows that the load alone was right.
        checked = json.loads(command(bridge, "verify", "big", "log", "--json"))
    bridge.wait_until_caught_up()
    running.stop()

    (_, big_lsn), (loaded, log_lsn) = re.findall(r"loaded (\S+) row.* in 4 range.* as of (\S+)", printed)
    assert big_lsn == log_lsn
    assert [table["verdict"] for table in checked["tables"]] == ["equal", "equal"]
    # Rows were written before the load's snapshot, and between it and verify's.
    assert 2000 < int(loaded.replace(",", "")) < checked["tables"][1]["rows"]
    assert "r" not in {record.value["op"] for record in bridge.records("log")}
    follow_hint(Hint("It goes on from that position"), bridge, printed)
    cut = get_cut(spark, bridge.config)
    for table in ("big", "log", "small"):
        assert mirrored(cut.table(table)) == source_rows(bridge, table)


def test_a_rewrite_during_the_load_leaves_the_table_incomplete(spark: SparkSession, make_bridge) -> None:
    """An older snapshot sees a rewritten table as empty."""
    bridge = make_bridge(snapshot={"exclude_tables": ["public.big"], "repair": False})
    bridge.sql("CREATE TABLE big (id int PRIMARY KEY, n int); INSERT INTO big VALUES (1, 1)")
    bridge.catch_up()
    rewriting = snapshot_opener(
        bridge, then=lambda: bridge.sql("ALTER TABLE big ALTER n TYPE int USING n + 1")
    )
    with pytest.raises(BridgeError, match="altered or truncated while it was read"):
        list(load_tables(spark, bridge.config, rewriting, ["big"]))
    assert get_cut(spark, bridge.config, complete=False).tables == ()
