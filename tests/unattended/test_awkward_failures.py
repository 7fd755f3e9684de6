"""Trouble that strikes while a table is being mended or readmitted."""

from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic, ResourceType

from bridge.snapshots import watermarks
from tests.support.hints import Hint
from tests.support.stack import new_database
from tests.support.waiting import wait_for

UNATTENDED = {"table": "isolate", "record": "dead_letter"}


def test_a_key_that_cannot_be_decoded_does_not_stop_a_snapshot_beside_the_stream(make_bridge, stack):
    with new_database(stack.postgres, "ENCODING 'SQL_ASCII' LOCALE 'C'") as dsn:
        bridge = make_bridge("pgoutput", dsn=dsn, errors=UNATTENDED, snapshot={"mode": "never"})
        bridge.sql(
            r"CREATE TABLE t (id text PRIMARY KEY); INSERT INTO t VALUES ('a'), (E'b\xfe'), (E'b\xff')"
        )
        bridge.init()
        bridge.cli("snapshot", "t")
        bridge.catch_up()
        status = bridge.table_status("t")
        assert (status["state"], status["dead_letters"]) == ("incomplete", 2)
        assert [change["after"]["id"] for change in bridge.changes("t") if change["op"] == "r"] == ["a"]

        bridge.configure(errors={"record": "stop"})
        bridge.cli("mend")
        bridge.catch_up()
        status = bridge.table_status("t")
        assert status["state"] == "set aside"
        bridge.sql("DELETE FROM t WHERE id <> 'a'")
        Hint("fix the value and run").follow(bridge, status["incomplete"], only="walbridge snapshot public.t")
        bridge.catch_up()
        assert bridge.table_status("t")["state"] == "streaming"


def test_mending_holds_no_more_rows_than_fit_in_a_chunk(make_bridge, monkeypatch):
    bridge = make_bridge("pgoutput", errors=UNATTENDED, kafka={"max_record_bytes": 100_000})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, body text)")
    bridge.sql("INSERT INTO t SELECT generate_series(1, 12), repeat('x', 200000)")
    bridge.catch_up()
    bridge.sql("UPDATE t SET body = repeat('x', 50000)", "UPDATE t SET body = '' WHERE id = 1")
    held, publish = [], watermarks.WatermarkSnapshots._publish_chunk

    def counting(self, job, chunk):
        held.append(chunk.read)
        publish(self, job, chunk)

    monkeypatch.setattr(watermarks, "_CHUNK_BYTES", 100_000)
    monkeypatch.setattr(watermarks.WatermarkSnapshots, "_publish_chunk", counting)
    bridge.cli("mend")
    bridge.catch_up()
    assert sum(held) == 12 and max(held) <= 4
    assert bridge.table_status("t")["state"] == "streaming"


def test_a_topic_that_cannot_be_made_or_is_unfit_is_tried_until_it_is_right(make_bridge):
    bridge = make_bridge("pgoutput", errors=UNATTENDED)
    # Kafka refuses a topic whose name differs from another's only in `.` and `_`.
    rival, compacted = f"{bridge.name}.public_t", f"{bridge.name}.public.keyless"
    topics = [NewTopic(rival, 1), NewTopic(compacted, 1, config={"cleanup.policy": "compact"})]
    for made in bridge.admin.create_topics(topics).values():
        made.result()
    running = bridge.start()
    bridge.sql(
        """CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1);
           CREATE TABLE keyless (n int); ALTER TABLE keyless REPLICA IDENTITY FULL"""
    )

    def states():
        assert running.running, running.output
        return [table["state"] for table in bridge.status()["tables"]]

    wait_for(lambda: states() == ["set aside"] * 2, "both tables to be set aside")
    bridge.admin.delete_topics([rival])[rival].result()
    policy = ConfigEntry("cleanup.policy", "delete", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, compacted, incremental_configs=[policy])
    bridge.admin.incremental_alter_configs([resource])[resource].result()
    wait_for(lambda: states() == ["streaming"] * 2, "both tables to come back")
    running.stop()
    bridge.assert_replica_equals_source("t")


def test_a_running_snapshot_reads_no_partition_whose_deletes_are_not_sent_yet(make_bridge):
    bridge = make_bridge("pgoutput", snapshot={"mode": "never", "max_rows_per_second": 10})
    bridge.configure(postgres={"catalog_poll_seconds": 0.2})
    bridge.sql(
        """CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
           CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (100); INSERT INTO t SELECT generate_series(1, 35);
           CREATE TABLE u (id int PRIMARY KEY)"""
    )
    running = bridge.start()
    with bridge.connect(autocommit=False) as migration:
        bridge.cli("snapshot", "t", "u", "--no-wait")
        # Until this commits, the publication is locked and a new partition stays outside it.
        migration.execute("CREATE TABLE v (id int PRIMARY KEY)")
        wait_for(lambda: (bridge.table_status("t")["snapshot"] or {}).get("rows_done"), "the first chunk")
        bridge.sql(
            "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (100) TO (200)", "INSERT INTO t VALUES (100)"
        )
        wait_for(lambda: bridge.table_status("u")["state"] == "streaming", "the next table")
        assert "not yet in the bridge's publication" in bridge.table_status("t")["incomplete"]
        bridge.sql("DELETE FROM t WHERE id = 100")
    wait_for(lambda: not bridge.table_status("t")["incomplete"], "the partition to be enrolled")
    running.stop()
    bridge.assert_replica_equals_source("t")
