"""The application's DDL neither waits nor fails on the trigger's account."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from bridge.runtime import admin
from tests.support.application import Application
from tests.support.hints import Hint, findings, refusal
from tests.support.sessions import blockers_of, never_waiting, operations
from tests.support.stack import new_database
from tests.support.waiting import wait_for

EVENTS = """CREATE TABLE events (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
            CREATE TABLE events_0 PARTITION OF events FOR VALUES FROM (0) TO (10);
            INSERT INTO events VALUES (1, 1), (2, 2)"""


def identity_of(bridge, table):
    return bridge.sql(f"SELECT relreplident FROM pg_class WHERE oid = '{table}'::regclass")[0][0]


def test_two_migrations_that_share_a_row_neither_wait_for_us_nor_deadlock(bridge):
    bridge.sql("CREATE TABLE shared (id int PRIMARY KEY, n int); INSERT INTO shared VALUES (1, 0)")
    bridge.catch_up()
    levels = ("READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE")
    with (
        bridge.connect() as a,
        bridge.connect() as b,
        bridge.connect() as observer,
        ThreadPoolExecutor(1) as pool,
    ):
        for round, level in enumerate(levels):
            b.execute(f"BEGIN ISOLATION LEVEL {level}; UPDATE shared SET n = n + 1")
            a.execute(f"BEGIN ISOLATION LEVEL {level}; CREATE TABLE a{round} (id int PRIMARY KEY)")
            a.execute(f"INSERT INTO a{round} VALUES (1)")
            update = pool.submit(a.execute, "UPDATE shared SET n = n + 1")
            wait_for(lambda: blockers_of(observer, a), "A to wait for B's row")
            tables = [f"b{round}_{number}" for number in range(6)]
            never_waiting(bridge, b, *(f"CREATE TABLE {table} (id int PRIMARY KEY)" for table in tables))
            never_waiting(
                bridge, b, f"INSERT INTO b{round}_0 VALUES (1)", *(f"DROP TABLE {one}" for one in tables[1:])
            )
            b.execute("COMMIT")
            # Above READ COMMITTED, the second update of a row fails with or without us.
            assert type(update.exception()) is (psycopg.errors.SerializationFailure if round else type(None))
            a.execute("COMMIT")

        # One depends on the other, and nothing of ours may close the circle.
        a.execute(
            "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM shared; CREATE TABLE first (id int PRIMARY KEY)"
        )
        never_waiting(
            bridge, b, "BEGIN ISOLATION LEVEL SERIALIZABLE; CREATE TABLE second (id int PRIMARY KEY)"
        )
        b.execute("UPDATE shared SET n = 0; DROP TABLE b1_0; COMMIT")
        a.execute("CREATE TABLE third (id int PRIMARY KEY); DROP TABLE b2_0; COMMIT")
    bridge.catch_up()
    assert (operations(bridge, "a0"), operations(bridge, "b0_0")) == ("c", "r")
    assert {table["state"] for table in bridge.status()["tables"]} == {"streaming"}


def test_keys_and_partitions_change_beside_an_open_migration(bridge, plugin):
    application = Application(bridge)
    names = ("rekeyed", "keyless", "whole")
    application.sql(
        EVENTS, *(f"CREATE TABLE {t} (id int PRIMARY KEY, n int); INSERT INTO {t} VALUES (1)" for t in names)
    )
    bridge.catch_up()
    with (
        psycopg.connect(application.dsn) as migration,
        psycopg.connect(application.dsn, autocommit=True) as other,
    ):
        migration.execute("CREATE TABLE a (id int PRIMARY KEY)")
        # Nor can a table's owner silence the trigger.
        other.execute("SET walbridge.busy = on; SET walbridge.working = on")
        for table in names:
            never_waiting(
                bridge,
                other,
                f"ALTER TABLE {table} DROP CONSTRAINT {table}_pkey",
                f"UPDATE {table} SET n = 1",
            )
        never_waiting(
            bridge,
            other,
            "ALTER TABLE rekeyed ADD PRIMARY KEY (id)",
            "CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (10) TO (20)",
            "CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (20) TO (30)",
            "INSERT INTO events VALUES (11, 0), (3, 3); UPDATE events SET id = 12 WHERE id = 2",
        )
        assert identity_of(bridge, "rekeyed") == "d"
        bridge.catch_up()
        assert "events_1" in bridge.table_status("events")["incomplete"]
        assert bridge.table_status("keyless")["state"] == "refused"
        assert bridge.commits()[-1]["incomplete"].count(bridge.topic("events")) == 1
        never_waiting(bridge, other, "ALTER TABLE whole REPLICA IDENTITY FULL")
    bridge.catch_up()

    # Only the late partition is read, and nothing is truncated.
    assert sorted(operations(bridge, "events")) == sorted("rr" + "cd" + "rr")
    assert bridge.table_status("events")["state"] == "streaming"
    for table in ("events", "rekeyed"):
        bridge.assert_replica_equals_source(table)
    assert [identity_of(bridge, table) for table in names] == ["d", "d", "f"]
    if plugin == "pglogical":
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            application.sql("ALTER TABLE rekeyed DISABLE TRIGGER ALL")
    application.sql("ALTER TABLE rekeyed DISABLE TRIGGER USER")
    application.sql(*(f"UPDATE {table} SET n = 2; DELETE FROM {table}; TRUNCATE {table}" for table in names))


def test_a_key_is_dropped_under_a_snapshot_older_than_the_enrolment(bridge):
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int NOT NULL); INSERT INTO t VALUES (1)"
    )
    bridge.sql("CREATE UNIQUE INDEX u_id ON u (id); ALTER TABLE u REPLICA IDENTITY USING INDEX u_id")
    bridge.configure(postgres={"exclude_tables": ["t", "u"]})
    bridge.catch_up()
    bridge.configure(postgres={"exclude_tables": None})
    with bridge.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        bridge.catch_up()
        old.execute(
            "ALTER TABLE t DROP CONSTRAINT t_pkey; DROP INDEX u_id; UPDATE t SET id = 2; DELETE FROM u; COMMIT"
        )
    bridge.catch_up()
    assert {table["state"] for table in bridge.status()["tables"]} == {"refused"}


@pytest.mark.parametrize(
    ("kind", "link", "unlink"),
    [
        ("", "ALTER TABLE {1} INHERIT {0}", "ALTER TABLE {1} NO INHERIT {0}"),
        (
            "PARTITION BY LIST (id)",
            "ALTER TABLE {0} ATTACH PARTITION {1} FOR VALUES IN (1)",
            "ALTER TABLE {0} DETACH PARTITION {1}",
        ),
    ],
    ids=["inheritance", "partitions"],
)
def test_parent_and_child_change_places_under_an_old_snapshot(bridge, kind, link, unlink):
    bridge.configure(postgres={"include_children": ["*.*"]})
    bridge.sql(*(f"CREATE TABLE {name} (id int PRIMARY KEY) {kind}" for name in "ab"), link.format("a", "b"))
    if kind:
        bridge.sql("CREATE TABLE of_a PARTITION OF a DEFAULT")
    bridge.catch_up()
    with bridge.connect(options="-c statement_timeout=30s") as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        bridge.sql(unlink.format("a", "b"))
        old.execute(link.format("b", "a"))
        old.execute("ALTER TABLE b ADD n int; INSERT INTO a VALUES (1, 1); COMMIT")
    bridge.catch_up()
    bridge.catch_up()
    assert bridge.table_status("b")["state"] == "streaming"
    bridge.assert_replica_equals_source("b")
    assert bridge.source_rows("b") == [{"id": 1, "n": 1}]


@pytest.mark.parametrize("altered", ["parent", "child"])
def test_a_family_is_altered_under_a_snapshot_older_than_its_child(bridge, altered):
    bridge.sql("CREATE TABLE parent (id int PRIMARY KEY)")
    bridge.catch_up()
    with bridge.connect() as old:
        old.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        bridge.sql("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (parent)")
        old.execute(f"ALTER TABLE {altered} ADD n int; INSERT INTO child VALUES (1, 1); COMMIT")
    bridge.catch_up()
    bridge.catch_up()
    assert bridge.table_status("child")["state"] == "streaming"
    bridge.assert_replica_equals_source("child")


def test_the_statements_that_postgresql_does_not_let_through(bridge, plugin):
    """docs/reference/postgres.md lists them, with the ways round that are tried here."""
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int NOT NULL); CREATE UNIQUE INDEX u_id ON u (id)",
        "ALTER TABLE u REPLICA IDENTITY USING INDEX u_id",
    )
    bridge.catch_up()
    if plugin == "pgoutput":
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
            bridge.sql("ALTER TABLE t SET UNLOGGED")
        bridge.sql(f"ALTER PUBLICATION {bridge.config.slot} DROP TABLE t; ALTER TABLE t SET UNLOGGED")
    else:
        bridge.sql("ALTER TABLE t SET UNLOGGED")
    bridge.sql("INSERT INTO t VALUES (1)", "ALTER TABLE t SET LOGGED")

    with (
        bridge.connect() as dropper,
        ThreadPoolExecutor(1) as pool,
        bridge.connect(autocommit=False) as reader,
    ):
        reader.execute("SELECT FROM u")
        dropping = pool.submit(dropper.execute, "DROP INDEX CONCURRENTLY u_id")
        wait_for(lambda: blockers_of(reader, dropper), "the drop to wait for the reader")
        if plugin == "pgoutput":
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
                bridge.sql("UPDATE u SET id = 1")
        else:
            bridge.sql("UPDATE u SET id = 1")
    dropping.result()
    bridge.sql("UPDATE u SET id = 1")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")
    assert bridge.table_status("u")["state"] == "refused"


def test_a_subscriber_to_all_tables_goes_on(make_bridge, postgres_version):
    bridge = make_bridge("pglogical")
    table = "CREATE TABLE t (id int PRIMARY KEY)"
    bridge.sql(table, "CREATE PUBLICATION everything FOR ALL TABLES")
    with new_database(postgres_version(14).dsn) as dsn, psycopg.connect(dsn, autocommit=True) as subscriber:
        subscriber.execute(table)
        subscriber.execute(
            f"CREATE SUBSCRIPTION {bridge.name} CONNECTION '{bridge.dsn}' "
            "PUBLICATION everything WITH (copy_data = false)"
        )
        try:
            hint = Hint("is FOR ALL TABLES, so it would carry")
            assert "pgoutput" in hint.text_in(refusal(bridge.init))
            hint.text_in(findings(bridge, "failed"))
            assert bridge.sql("SELECT to_regnamespace('pglogical'), to_regnamespace('walbridge')") == [
                (None, None)
            ]

            bridge.configure(postgres={"plugin": "pgoutput"})
            bridge.catch_up()
            bridge.configure(postgres={"exclude_tables": ["other"]})
            bridge.sql("ALTER TABLE t ALTER id SET DEFAULT 1", "INSERT INTO t DEFAULT VALUES")
            bridge.catch_up()
            bridge.sql("INSERT INTO t VALUES (2)")
            wait_for(lambda: subscriber.execute("SELECT FROM t").rowcount == 2, "both rows at the subscriber")
        finally:
            subscriber.execute(f"DROP SUBSCRIPTION {bridge.name}")


def test_dropping_one_of_two_bridges_with_like_names(make_bridge, plugin):
    one = make_bridge(plugin)
    other = make_bridge(plugin, dsn=one.dsn, name=f"{one.name}-inserts")
    one.sql("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE log (id int)")
    one.configure(postgres={"insert_only": ["log"]})
    other.configure(postgres={"tables": ["t"]})
    one.catch_up()
    # Its publication would be named as the first bridge's for inserts.
    assert "postgres.slot" in str(refusal(other.init))
    admin.drop(other.config)
    other.configure(postgres={"slot": f"other_{one.name}"})
    other.init()
    admin.drop(other.config)
    one.sql("INSERT INTO t VALUES (1); INSERT INTO log VALUES (1)")
    one.catch_up()
    assert operations(one, "t") == operations(one, "log") == "c"


@pytest.mark.parametrize("partitioning", ["", "PARTITION BY LIST (id)"])
def test_a_migration_takes_a_stronger_lock_while_the_bridge_enrols_its_table(bridge, partitioning):
    """PostgreSQL fails the newcomer at once if it meets a waiter that holds a weaker lock on the same table."""
    bridge.configure(postgres={"exclude_tables": ["t"], "catalog_poll_seconds": 0.1})
    bridge.sql(f"CREATE TABLE t (id int PRIMARY KEY) {partitioning}")
    if partitioning:
        bridge.sql("CREATE TABLE t_rest PARTITION OF t DEFAULT")
    bridge.catch_up()
    with bridge.connect() as migration, bridge.connect() as observer:
        migration.execute("BEGIN; LOCK t IN SHARE MODE")
        bridge.configure(postgres={"exclude_tables": None})
        running = bridge.spawn("run")
        holds_and_waits = """
            SELECT FROM pg_locks waiting JOIN pg_locks held USING (pid, database, relation)
            WHERE held.granted AND NOT waiting.granted"""
        running.wait_for_phase("streaming")
        for _ in range(100):
            assert observer.execute(holds_and_waits).fetchall() == []
            migration.execute("SAVEPOINT s; LOCK t; ROLLBACK TO s; SELECT pg_sleep(0.01)")
        migration.execute("INSERT INTO t VALUES (1); COMMIT")
    wait_for(lambda: [one["state"] for one in bridge.status()["tables"]] == ["streaming"], "the table")
    bridge.wait_until_caught_up()
    bridge.assert_replica_equals_source("t")


def test_a_serializable_read_is_not_taken_for_a_lock(bridge):
    bridge.sql(
        "CREATE TABLE read (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY); CREATE INDEX i ON t (id)"
    )
    bridge.catch_up()
    with bridge.connect() as reader, bridge.connect() as other:
        # Only the predicate lock outlasts the savepoint.
        reader.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; SELECT FROM read; ROLLBACK TO s")
        bridge.sql("ALTER TABLE read ADD n int")
        other.execute("BEGIN; LOCK read")
        never_waiting(
            bridge, reader, "DROP INDEX i", "ALTER TABLE t ADD n int", "INSERT INTO t VALUES (1, 1); COMMIT"
        )
    bridge.catch_up()
    assert (operations(bridge, "t"), operations(bridge, "read")) == ("c", "")
