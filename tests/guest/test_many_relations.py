"""What the trigger sends and the bridge stores is in proportion to the statement, not to the database."""

import json

from bridge.postgres.capture import Capture
from bridge.postgres.plugins import PLUGINS
from tests.support.sessions import backlog_bytes, operations

PARTITIONS = 300


def making(numbers):
    return "; ".join(f"CREATE TABLE p{n} PARTITION OF events FOR VALUES IN ({n})" for n in numbers)


def cost(bridge, plugin, statements):
    """The bytes that the statements put into the slot, and then on the catalog topic."""
    before = len(bridge.catalog())
    bridge.sql(statements)
    sent = backlog_bytes(bridge, plugin)
    bridge.catch_up()
    return sent, sum(len(json.dumps(record)) for record in bridge.catalog()[before:])


def test_partitions_cost_the_same_each_however_many_there_are(bridge, plugin):
    bridge.sql("CREATE TABLE events (id int PRIMARY KEY) PARTITION BY LIST (id)")
    bridge.catch_up()

    sent, stored = cost(bridge, plugin, making(range(PARTITIONS)))
    assert sent < 1000 * PARTITIONS
    assert stored < 2000 * PARTITIONS
    assert [record["change"] for record in bridge.catalog("events")].count("altered") == 1

    attach = """CREATE TABLE late (LIKE events INCLUDING ALL);
                ALTER TABLE events ATTACH PARTITION late FOR VALUES IN (-2)"""
    one_more = cost(bridge, plugin, f"{making([999])}; {attach}; INSERT INTO events VALUES (-2), (999), (7)")
    assert one_more[0] < 5000
    assert one_more[1] < stored / 8
    assert operations(bridge, "events") == "ccc"

    doomed = ", ".join(f"p{n}" for n in range(30, PARTITIONS))
    sent, stored = cost(bridge, plugin, f"DROP TABLE {doomed}; ALTER TABLE events DETACH PARTITION p29")
    assert sent < 1000 + 20 * PARTITIONS
    assert stored < 500 * PARTITIONS
    assert operations(bridge, "events") == "ccc"


def test_init_enrols_its_tables_without_reports(bridge, plugin, monkeypatch):
    """An older slot sees what the bridge's own starts too late for."""
    bridge.configure(snapshot={"mode": "never"})
    bridge.sql("CREATE TABLE control (id int PRIMARY KEY); CREATE TABLE t (id int PRIMARY KEY)")
    announce, slot, sent = Capture.announce, bridge.config.slot, {}

    def watched(capture, table_id, table, *, before_slot):
        bridge.sql(f"SELECT pg_create_logical_replication_slot('{slot}', '{PLUGINS[plugin].library}')")
        done = announce(capture, table_id, table, before_slot=before_slot and table.name != "control")
        sent[table.name] = backlog_bytes(bridge, plugin)
        bridge.sql(f"SELECT pg_drop_replication_slot('{slot}')")
        return done

    with monkeypatch.context() as patch:
        patch.setattr(Capture, "announce", watched)
        bridge.init()
    assert sent["control"] - sent["t"] > 500
    bridge.sql("INSERT INTO t VALUES (1)")
    bridge.catch_up()
    assert operations(bridge, "t") == "c"


def test_a_new_label_is_one_message_and_locks_no_table(bridge, plugin):
    bridge.configure(postgres={"tables": ["t0"]})
    tables = (
        f"CREATE TABLE t{n} (id int PRIMARY KEY, m mood[])" if n == 0 else f"CREATE TABLE t{n} (m mood)"
        for n in range(200)
    )
    bridge.sql("CREATE TYPE mood AS ENUM ('ok')", "; ".join(tables))
    bridge.catch_up()
    with bridge.connect(autocommit=False) as migration:
        migration.execute("ALTER TYPE mood ADD VALUE 'sad'")
        locked = (
            "SELECT relname FROM pg_locks JOIN pg_class c ON c.oid = relation WHERE relname ~ '^t[0-9]+$'"
        )
        assert migration.execute(locked).fetchall() == []
    # pglogical adds its startup reply, and an empty transaction for each ANALYZE. A message a table would be far more.
    assert backlog_bytes(bridge, plugin) < 4000
    bridge.sql("INSERT INTO t0 VALUES (1, '{sad}')")
    bridge.catch_up()
    assert operations(bridge, "t0") == "c"
    assert "sad" in bridge.catalog("t0")[-1]["state"]
