"""The process ends at the worst moments."""

import signal
from collections import Counter

from tests.faults.launcher import INIT_WINDOWS
from tests.faults.support import TABLE, insert, inserted, kill_at, launch, with_items


def test_killed_on_either_side_of_the_kafka_commit(bridge):
    with_items(bridge)
    confirmed = bridge.confirmed_lsn()
    insert(bridge, 1, 2, 3)
    kill_at(bridge, "before the commit")
    assert inserted(bridge) == []

    kill_at(bridge, "before feedback")
    assert confirmed <= bridge.confirmed_lsn() < bridge.wal_end()

    insert(bridge, 4)
    stats = bridge.catch_up()
    assert stats.rows.total() == 1
    assert inserted(bridge) == [1, 2, 3, 4]


def test_killed_during_the_first_snapshot(bridge):
    bridge.configure(postgres={"insert_only": ["public.log"]}, snapshot={"max_rows_per_second": 100})
    bridge.sql(
        TABLE,
        "CREATE TABLE log (id int)",
        "INSERT INTO items SELECT generate_series(1, 1000)",
        "INSERT INTO log SELECT generate_series(1, 1000)",
    )
    kill_at(bridge, "before the second commit")
    bridge.sql(
        "UPDATE items SET name = 'changed' WHERE id IN (1, 999)",
        "DELETE FROM items WHERE id IN (2, 998)",
        "INSERT INTO log VALUES (1)",
    )
    bridge.configure(snapshot={"max_rows_per_second": None})
    assert 0 < bridge.catch_up().rows.total() < 2000
    bridge.assert_replica_equals_source("items")
    bridge.assert_replica_equals_source("log", key=())
    read = Counter(change["after"]["id"] for change in bridge.changes("items") if change["op"] == "r")
    assert set(read.values()) == {1}


def test_killed_between_the_steps_of_init(bridge):
    bridge.sql(TABLE)
    for key, window in enumerate(INIT_WINDOWS):
        kill_at(bridge, window, "init")
        bridge.sql(f"INSERT INTO items VALUES ({key}); UPDATE items SET name = '{window}'")
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("items")] == ["r"] * len(INIT_WINDOWS)
    bridge.assert_replica_equals_source("items")


def test_what_was_rolled_back_leaves_nothing(bridge):
    with_items(bridge).sql(
        "BEGIN; INSERT INTO items VALUES (1); TRUNCATE items; ROLLBACK",
        """BEGIN; INSERT INTO items VALUES (2);
           SAVEPOINT undone; INSERT INTO items VALUES (3); DELETE FROM items; ROLLBACK TO undone;
           SAVEPOINT kept; INSERT INTO items VALUES (4); RELEASE kept; COMMIT""",
    )
    bridge.catch_up()
    assert [(one["op"], one["after"]["id"]) for one in bridge.changes("items")] == [
        ("r", 0),
        ("c", 2),
        ("c", 4),
    ]


def test_sigterm_while_idle_confirms_and_frees_the_slot(make_bridge):
    bridge = with_items(make_bridge("pglogical"))
    process = bridge.start()
    insert(bridge, 1)
    bridge.wait_until_caught_up()
    process.stop()
    assert bridge.confirmed_lsn() == bridge.commits()[-1]["end_lsn"]
    assert not bridge.status()["running"]


def test_sigterm_inside_a_large_transaction_publishes_none_of_it(make_bridge):
    bridge = with_items(make_bridge("pgoutput"))
    bridge.sql("INSERT INTO items SELECT generate_series(1, 12000)")
    process = launch(bridge, signal.SIGTERM, "after the first rows", "run")
    assert process.wait() == 0, process.output
    assert inserted(bridge) == []
    bridge.catch_up()
    assert inserted(bridge) == list(range(1, 12001))
