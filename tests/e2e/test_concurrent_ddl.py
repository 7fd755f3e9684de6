"""The event trigger beside other sessions' DDL."""


def test_ddl_under_an_outdated_snapshot_garbles_nothing_and_fails_nothing(bridge):
    bridge.configure(registry={"on_incompatible": "override"})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, v int, w int); CREATE TABLE calm (id int PRIMARY KEY)")
    bridge.catch_up()
    with bridge.connect() as migration:
        migration.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        bridge.sql(
            "ALTER TABLE t ALTER v TYPE real",
            "CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)",
        )
        migration.execute("ALTER TABLE t ALTER w SET DEFAULT 1; ALTER TABLE late DROP CONSTRAINT late_pkey")
        migration.execute("ALTER TABLE calm ADD x int; INSERT INTO calm VALUES (1, 2); COMMIT")
    bridge.sql("INSERT INTO t VALUES (1, 1.5)", "UPDATE late SET id = 2")
    bridge.catch_up()
    bridge.catch_up()
    assert {change["after"]["v"] for change in bridge.changes("t") if change["after"]} == {1.5}
    bridge.assert_replica_equals_source("t")
    assert [change["op"] for change in bridge.changes("calm")] == ["c"]
    assert bridge.table_status("late")["state"] == "refused"


def test_altering_a_type_or_a_schema_keeps_no_lock_on_its_tables(bridge):
    bridge.configure(postgres={"tables": ["*.*"]})
    bridge.sql(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY, m mood DEFAULT 'sad')"
    )
    bridge.catch_up()
    with bridge.connect(autocommit=False) as migration:
        migration.execute("ALTER TYPE mood ADD VALUE 'ok'; ALTER SCHEMA s RENAME TO renamed")
        assert (
            migration.execute(
                "SELECT mode FROM pg_locks WHERE relation = to_regclass('renamed.t')"
            ).fetchall()
            == []
        )
    bridge.sql("INSERT INTO renamed.t VALUES (1, 'ok')")
    bridge.catch_up()
    assert bridge.changes("t", "renamed")[0]["op"] == "c"


def test_a_locked_table_does_not_hold_up_the_start(make_bridge):
    bridge = make_bridge("pglogical")
    bridge.sql("CREATE TABLE busy (id int PRIMARY KEY DEFAULT 1); CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t VALUES (1)")
    with bridge.connect(autocommit=False) as migration:
        migration.execute("LOCK TABLE busy")
        bridge.catch_up()
    assert len(bridge.changes("t")) == 1
