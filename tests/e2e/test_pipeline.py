"""The ordinary path, from a table's first snapshot to each kind of change."""

import json

import pytest

from bridge.kafka import enqueue, publisher


@pytest.mark.parametrize("values", ["binary", "text"])
def test_snapshot_then_every_kind_of_change(bridge, values):
    bridge.configure(postgres={"values": values})
    bridge.sql(
        "CREATE TABLE items (id int PRIMARY KEY, name text, body text)",
        "ALTER TABLE items ALTER body SET STORAGE EXTERNAL",
        "INSERT INTO items VALUES (1, 'one', repeat('x', 5000)), (2, 'two', NULL)",
    )
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO items VALUES (3, 'three', '')",
        "UPDATE items SET name = 'uno' WHERE id = 1",
        "UPDATE items SET id = 10 WHERE id = 1",
        "DELETE FROM items WHERE id = 2",
    )
    bridge.catch_up()
    seen = [
        (change["op"], (change["after"] or change["before"])["id"], change["unchanged"])
        for change in bridge.changes("items")
    ]
    assert seen == [
        ("r", 1, []),
        ("r", 2, []),
        ("c", 3, []),
        ("u", 1, ["body"]),
        ("d", 1, []),
        ("c", 10, ["body"]),
        ("d", 2, []),
    ]
    assert sorted(r.key["id"] for r in bridge.records("items") if r.value is None) == [1, 2]
    bridge.assert_replica_equals_source("items")

    bridge.sql("INSERT INTO items VALUES (4); TRUNCATE items; INSERT INTO items VALUES (5)")
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("items")[-3:]] == ["c", "t", "c"]
    assert [r.partition for r in bridge.records("items") if r.value and r.value["op"] == "t"] == [0, 1]
    bridge.assert_replica_equals_source("items")


def test_a_backlog_across_schema_changes_is_read_in_the_shape_of_its_time(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, a int)")
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO t VALUES (1, 10)",
        "ALTER TABLE t ADD b text; INSERT INTO t VALUES (2, 20, 'two')",
        "ALTER TABLE t RENAME a TO c; INSERT INTO t VALUES (3, 30, 'three')",
        "ALTER TABLE t DROP b; INSERT INTO t VALUES (4, 40)",
    )
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("t")] == [
        {"id": 1, "a": 10},
        {"id": 2, "a": 20, "b": "two"},
        {"id": 3, "c": 30, "b": "three"},
        {"id": 4, "c": 40},
    ]


def test_manifests_cover_exactly_the_records(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t SELECT generate_series(1, 500)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t SELECT generate_series(501, 900)", "DELETE FROM t WHERE id % 7 = 0")
    bridge.catch_up()
    commits = bridge.commits()
    listed = [
        (one["partition"], offset)
        for commit in commits
        for one in commit["ranges"]
        for offset in range(one["start"], one["end"])
    ]
    assert sorted(listed) == [(record.partition, record.offset) for record in bridge.records("t")]
    assert sum(one["records"] for commit in commits for one in commit["ranges"]) == len(listed)
    assert [commit["sequence"] for commit in commits] == list(range(1, len(commits) + 1))
    assert bridge.confirmed_lsn() == commits[-1]["end_lsn"]


def test_the_commands_of_a_first_day(bridge, plugin):
    # Once in new interpreters, which shows that each command imports what it needs and ends cleanly.
    bridge.forks = plugin != "pgoutput"
    bridge.sql('CREATE TABLE t (id int PRIMARY KEY, "a b" text)', "INSERT INTO t VALUES (1, 'x')")
    assert "is set up" in bridge.cli("init").stdout
    running = bridge.start()
    running.wait_for_output("transcoder=compiled")
    assert "already" in bridge.cli("init").stdout
    bridge.wait_until_caught_up()
    bridge.sql("UPDATE t SET \"a b\" = 'y'")
    bridge.wait_until_caught_up()
    assert "is complete" in bridge.cli("snapshot", "t").stdout

    status = json.loads(bridge.cli("status", "--json").stdout)
    assert status["running"] and status["slot"]["active"]
    assert [(table["table"], table["state"]) for table in status["tables"]] == [("public.t", "streaming")]
    assert "public.t" in bridge.cli("status").stdout
    changes = [json.loads(line) for line in bridge.cli("tail", "--json", "--no-follow").stdout.splitlines()]
    assert sorted(change["op"] for change in changes) == ["r", "r", "t", "u"]
    assert 'update id=1 a b="y"' in bridge.cli("tail", "t", "--no-follow").stdout
    bridge.spawn("status", "--watch", "--json").wait_for_output('"running": true', times=2).kill()
    assert "starting again" not in running.output
    running.stop()

    assert "Nothing was done" in bridge.cli("drop", expect=1).stderr
    bridge.cli("drop", stdin="y\n")
    assert bridge.sql(
        """SELECT (SELECT count(*) FROM pg_replication_slots WHERE database = current_database()),
                  (SELECT count(*) FROM pg_event_trigger), (SELECT count(*) FROM pg_publication),
                  to_regnamespace('walbridge')"""
    ) == [(0, 0, 0, None)]
    bridge.sql("DELETE FROM t", "INSERT INTO t VALUES (2, 'z')")
    bridge.cli("run", "--until-caught-up")
    assert [change["op"] for change in bridge.changes("t")[-2:]] == ["t", "r"]


@pytest.mark.parametrize("way", ["compiled", "together", "each"])
def test_a_full_producer_queue_loses_and_reorders_nothing(make_bridge, monkeypatch, way):
    chosen = enqueue.compiled_enqueuer() if way == "compiled" else getattr(enqueue, f"enqueue_{way}")
    monkeypatch.setattr(publisher, "enqueuer_for", lambda _: chosen)
    bridge = make_bridge("pgoutput", kafka={"properties": {"queue.buffering.max.messages": 37}})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t SELECT generate_series(1, 600); DELETE FROM t WHERE id % 3 = 0")
    bridge.catch_up()
    seen = [(change["op"], (change["after"] or change["before"])["id"]) for change in bridge.changes("t")]
    assert seen == [("c", n) for n in range(1, 601)] + [("d", n) for n in range(3, 601, 3)]
    records = bridge.records("t")
    assert sum(record.value is None for record in records) == 200
    for partition in {record.partition for record in records}:
        orders = [
            record.value["transaction"]["total_order"]
            for record in records
            if record.value and record.partition == partition
        ]
        assert orders == sorted(orders)
