"""Keys, identities, partitions and the other ways in which tables differ."""

import pytest
from confluent_kafka.admin import NewPartitions, NewTopic

from bridge.errors import DataError, SetupError
from tests.support.waiting import wait_for

UNFIT = {
    "no_key": "CREATE TABLE no_key (id int)",
    "deferred": "CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE)",
    "nothing": "CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING",
    "unlogged": "CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY)",
}
PARTITIONED = (
    "CREATE TABLE events (id int, region text, body text, PRIMARY KEY (id, region)) PARTITION BY LIST (region)",
    "CREATE TABLE events_eu PARTITION OF events FOR VALUES IN ('eu')",
    "CREATE TABLE events_us (junk int, body text, region text NOT NULL, id int NOT NULL)",
    "ALTER TABLE events_us DROP junk; ALTER TABLE events ATTACH PARTITION events_us FOR VALUES IN ('us')",
    "INSERT INTO events VALUES (1, 'eu', 'a'), (2, 'us', 'b')",
)


def test_unfit_tables_are_refused_by_name_or_captured_insert_only(any_bridge):
    bridge = any_bridge
    bridge.sql(*UNFIT.values())
    with pytest.raises(SetupError) as refused:
        bridge.init()
    lines = {line.split()[0]: line for line in refused.value.cause.splitlines()}
    assert set(lines) == {f"public.{table}" for table in UNFIT}
    assert 'ALTER TABLE "public"."no_key" ADD PRIMARY KEY' in lines["public.no_key"]
    assert "SET LOGGED" in lines["public.unlogged"]
    assert "REPLICA IDENTITY DEFAULT" in lines["public.nothing"]

    bridge.sql("ALTER TABLE unlogged SET LOGGED", "INSERT INTO no_key VALUES (0), (0)")
    bridge.configure(postgres={"insert_only": ["no_key", "deferred", "nothing"]})
    bridge.catch_up()
    for table in UNFIT:
        bridge.sql(
            f"INSERT INTO {table} VALUES (1); UPDATE {table} SET id = 2 WHERE id = 1; DELETE FROM {table}"
        )
    bridge.catch_up()
    seen = {table: "".join(change["op"] for change in bridge.changes(table)) for table in UNFIT}
    assert seen == {"no_key": "rrc", "deferred": "c", "nothing": "c", "unlogged": "cdcd"}
    assert {(record.key, record.partition) for record in bridge.records("no_key")} == {(None, 0)}


def test_keys_of_every_make(bridge):
    long_key = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 70) n)"
    bridge.sql(
        "CREATE TABLE multi (a int, b text, c int, PRIMARY KEY (c, a) INCLUDE (b))",
        "CREATE TABLE indexed (id int PRIMARY KEY, code text NOT NULL UNIQUE)",
        "ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_code_key",
        "CREATE TABLE swapped (id int PRIMARY KEY, v text); INSERT INTO swapped VALUES (1, 'a'), (2, 'b')",
        "CREATE TABLE toasted (id text PRIMARY KEY, n int); ALTER TABLE toasted ALTER id SET STORAGE EXTERNAL",
    )
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO multi VALUES (1, 'x', 2), (3, 'y', 4); UPDATE multi SET b = 'z'; DELETE FROM multi WHERE a = 3",
        "INSERT INTO indexed VALUES (1, 'a'), (2, 'b'); UPDATE indexed SET id = 5 WHERE id = 1",
        "DELETE FROM indexed WHERE id = 2",
        "UPDATE swapped SET id = 3 WHERE id = 1; UPDATE swapped SET id = 1 WHERE id = 2; "
        "UPDATE swapped SET id = 2 WHERE id = 3; DELETE FROM swapped WHERE id = 1; INSERT INTO swapped VALUES (1, 'c')",
        f"INSERT INTO toasted VALUES ({long_key}, 1); UPDATE toasted SET n = 2",
    )
    bridge.catch_up()
    assert {tuple(record.key) for record in bridge.records("multi")} == {("c", "a")}
    assert [change["op"] for change in bridge.changes("indexed")] == ["c", "c", "u", "d"]
    assert [(change["op"], change["unchanged"]) for change in bridge.changes("toasted")] == [
        ("c", []),
        ("u", []),
    ]
    for table, key in {
        "multi": ("c", "a"),
        "indexed": ("code",),
        "swapped": ("id",),
        "toasted": ("id",),
    }.items():
        bridge.assert_replica_equals_source(table, key)


def test_identity_full_needs_no_key_on_pgoutput_and_is_refused_on_pglogical(bridge, plugin):
    bridge.sql(
        "CREATE TABLE t (n int, body text); ALTER TABLE t REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO t VALUES (1, 'twin'), (1, 'twin'), (2, repeat('x', 9000))",
    )
    if plugin == "pglogical":
        with pytest.raises(SetupError, match="pglogical refuses REPLICA IDENTITY FULL"):
            bridge.init()
        return
    bridge.catch_up()
    bridge.sql("DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)", "UPDATE t SET n = n + 10")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t", key=())
    bridge.sql("ALTER TABLE t ADD extra int DEFAULT 1", "INSERT INTO t VALUES (3, 'new', 2)")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t", key=())


def test_partitions_are_published_under_their_root(any_bridge):
    bridge = any_bridge
    bridge.configure(postgres={"exclude_tables": ["events_*"]})
    bridge.sql(*PARTITIONED)
    bridge.catch_up()

    def catch_up_after(*statements):
        known = len(bridge.changes("events"))
        bridge.sql(*statements)
        bridge.catch_up()
        bridge.assert_replica_equals_source("events", key=("id", "region"))
        return "".join(change["op"] for change in bridge.changes("events")[known:])

    moved_and_added = catch_up_after(
        "UPDATE events SET region = 'us' WHERE id = 1",
        "ALTER TABLE events ADD extra int; INSERT INTO events VALUES (3, 'us', 'c', 3)",
        "CREATE TABLE events_jp PARTITION OF events FOR VALUES IN ('jp'); INSERT INTO events VALUES (4, 'eu')",
    )
    assert moved_and_added == "dccc"
    # Without the trigger, a truncated root cannot be told from a root and then a partition truncated.
    unsure = "tr" if hasattr(bridge, "superuser_dsn") else ""
    assert catch_up_after("TRUNCATE events; INSERT INTO events VALUES (5, 'eu', 'e', 5)") == "tc" + unsure
    assert (
        catch_up_after(
            "CREATE TABLE events_br (LIKE events); INSERT INTO events_br VALUES (6, 'br', 'f', 6)",
            "ALTER TABLE events ATTACH PARTITION events_br FOR VALUES IN ('br')",
        )
        == "r"
    )
    assert catch_up_after("INSERT INTO events VALUES (7, 'jp', 'g', 7)", "TRUNCATE events_eu") == "ctrr"
    assert (
        catch_up_after(
            "ALTER TABLE events DETACH PARTITION events_br", "INSERT INTO events_br VALUES (8, 'br')"
        )
        == "tr"
    )
    assert catch_up_after("DROP TABLE events_jp") == "t"
    assert [table["table"] for table in bridge.status()["tables"]] == ["public.events"]


def test_inheritance_dropped_columns_no_columns_and_1600_columns(bridge):
    bridge.configure(postgres={"insert_only": ["bare"]})
    bridge.sql(
        "CREATE TABLE parent (id int PRIMARY KEY, old int, v int); ALTER TABLE parent DROP old",
        "CREATE TABLE child (extra int, PRIMARY KEY (id)) INHERITS (parent)",
        "CREATE TABLE bare (); INSERT INTO bare DEFAULT VALUES",
        f"CREATE TABLE wide (id int PRIMARY KEY, {', '.join(f'c{n} smallint' for n in range(1599))})",
        "INSERT INTO parent VALUES (1, 1); INSERT INTO child VALUES (1, 2, 3)",
        "INSERT INTO wide (id, c1598) VALUES (1, 5)",
    )
    bridge.catch_up()
    bridge.sql("UPDATE parent SET v = v + 10; INSERT INTO bare DEFAULT VALUES; UPDATE wide SET c0 = 1")
    bridge.sql("ALTER TABLE parent ADD late int; UPDATE parent SET late = 1")
    bridge.catch_up()
    assert bridge.changes("parent")[-1]["after"] == {"id": 1, "v": 11, "late": 1}
    assert [change["op"] for change in bridge.changes("parent")] == ["r", "u", "u"]
    assert [(change["op"], change["after"]) for change in bridge.changes("bare")] == [("r", {}), ("c", {})]
    bridge.assert_replica_equals_source("child")
    bridge.assert_replica_equals_source("wide")


def test_a_generated_column_is_carried_or_named(bridge, plugin):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    if plugin == "pgoutput":
        with pytest.raises(SetupError, match=r'generated column "twice" of public\.t'):
            bridge.init()
        bridge.configure(columns={"exclude": ['public.t."twice"']})
    bridge.sql("INSERT INTO t VALUES (1)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t VALUES (2)")
    bridge.catch_up()
    expected = [{"id": n} | ({"twice": 2 * n} if plugin == "pglogical" else {}) for n in (1, 2)]
    assert [change["after"] for change in bridge.changes("t")] == expected


def test_truncate_cascade_keeps_its_place_also_on_a_compacted_topic(bridge):
    compacted = NewTopic(f"{bridge.name}.public.b", 3, config={"cleanup.policy": "compact"})
    bridge.admin.create_topics([compacted])[compacted.topic].result()
    bridge.sql("CREATE TABLE a (id int PRIMARY KEY)", "CREATE TABLE b (id int PRIMARY KEY REFERENCES a)")
    bridge.catch_up()
    both = "INSERT INTO a VALUES ({0}); INSERT INTO b VALUES ({0})"
    bridge.sql(f"{both.format(1)}; TRUNCATE a CASCADE; {both.format(2)}")
    bridge.catch_up()
    orders = {
        table: [(change["op"], change["transaction"]["total_order"]) for change in bridge.changes(table)]
        for table in "ab"
    }
    assert orders == {"a": [("c", 1), ("t", 3), ("c", 5)], "b": [("c", 2), ("t", 4), ("c", 6)]}
    truncates = [record for record in bridge.records("b") if record.value["op"] == "t"]
    assert [(record.partition, record.key) for record in truncates] == [
        (n, {"name": bridge.name}) for n in range(3)
    ]


def test_keys_keep_their_partition_when_the_topic_grows(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(1, 40)")
    bridge.catch_up()
    topic = bridge.topic("t")
    bridge.admin.create_partitions([NewPartitions(topic, 5)])[topic].result()
    wait_for(lambda: len(bridge.reader.partitions(topic)) == 5, "the new partitions")
    bridge.sql("UPDATE t SET v = 1")
    bridge.catch_up()
    assert len({(record.key["id"], record.partition) for record in bridge.records("t")}) == 40
    bridge.sql("TRUNCATE t; INSERT INTO t SELECT generate_series(1, 40)")
    bridge.catch_up()
    assert {r.partition for r in bridge.records("t") if r.value["op"] == "c"} == set(range(5))


def test_row_level_security_stops_the_snapshot(plain_owner):
    bridge = plain_owner
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)",
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY one ON t USING (id = 1)",
    )
    with pytest.raises(SetupError, match=r"(?i)row-level security") as stopped:
        bridge.catch_up()
    assert "BYPASSRLS" in stopped.value.remedy
    assert bridge.table_status("t")["state"] == "snapshot"
    assert bridge.changes("t") == []


def test_a_record_too_large_names_table_key_size_and_setting(make_bridge):
    bridge = make_bridge("pglogical", kafka={"topic_config": {"max.message.bytes": 5_000_000}})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, body text)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t VALUES (1, 'small'), (42, repeat('x', 3000000))")
    with pytest.raises(
        DataError, match=r"public\.t with the key \{'id': 42\} makes a record of 3000\d\d\d bytes"
    ) as big:
        bridge.catch_up()
    assert "kafka.max_record_bytes" in big.value.remedy
    assert bridge.changes("t") == []
    bridge.configure(kafka={"max_record_bytes": 5_000_000})
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")


def test_a_captured_table_that_becomes_a_partition_moves_to_its_root(make_bridge):
    bridge = make_bridge("pglogical")
    bridge.sql(
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE loose (id int PRIMARY KEY)"
    )
    bridge.catch_up()
    bridge.sql("ALTER TABLE p ATTACH PARTITION loose DEFAULT", "INSERT INTO p VALUES (1)")
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("p")] == ["c"]
    assert [table["table"] for table in bridge.status()["tables"]] == ["public.p"]
