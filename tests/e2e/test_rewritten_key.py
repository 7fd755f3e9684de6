"""A rewrite that gives rows new keys, and leaves the key's type as it was."""


def test_rows_under_their_old_keys_are_removed(any_bridge):
    bridge = any_bridge
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    bridge.catch_up()
    bridge.sql("ALTER TABLE t ALTER id TYPE int USING id + 100")
    bridge.catch_up()
    assert [change["op"] for change in bridge.changes("t")][-3:] == ["t", "r", "r"]
    bridge.assert_replica_equals_source("t")
