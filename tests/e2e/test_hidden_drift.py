"""Changes to rows that leave the names and types in the stream as they were."""


def test_a_rewritten_key_removes_the_rows_under_the_old_keys(any_bridge):
    bridge = any_bridge
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    bridge.catch_up()
    bridge.sql("ALTER TABLE t ALTER id TYPE int USING id + 100")
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("t")][-3:] == ["t", "r", "r"]
    bridge.assert_replica_equals_source("t")


def test_without_the_trigger_a_column_is_not_taken_for_its_namesake(plain_owner):
    bridge = plain_owner
    for table in ("replaced", "came_twice", "backfilled"):
        bridge.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, v int); INSERT INTO {table} VALUES (1, 1)")
    bridge.sql("ALTER TABLE backfilled ADD w int DEFAULT 3", "ALTER TABLE backfilled ALTER w DROP DEFAULT")
    bridge.catch_up()
    bridge.sql(
        "ALTER TABLE replaced DROP v, ADD v int",
        "ALTER TABLE came_twice ADD w int; UPDATE came_twice SET w = 5",
        "ALTER TABLE came_twice DROP w, ADD w int",
        "ALTER TABLE backfilled ALTER w TYPE int USING w * 2",
    )
    bridge.catch_up()
    assert bridge.changes("replaced")[-1]["after"] == {"id": 1, "v": None}
    assert bridge.changes("came_twice")[-1]["after"] == {"id": 1, "v": 1, "w": None}
    assert bridge.changes("backfilled")[-1]["after"] == {"id": 1, "v": 1, "w": 6}
