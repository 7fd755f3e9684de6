"""What newer servers do to a slot: hold it back, give it up when idle, and carry it through pg_upgrade."""

import subprocess

import pytest
from psycopg.conninfo import make_conninfo

from bridge.errors import ConfigError, GapError, SetupError
from bridge.local.stack import PostgresServer
from bridge.local.stack.account import server_account
from bridge.runtime import admin
from bridge.runtime.upgraded import accept_upgrade
from tests.e2e.conftest import as_plain_owner
from tests.support.hints import Hint
from tests.support.mending import assert_mends, change, create, leave_and_return
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for

# pg_upgrade connects through a socket of its own.
HBA = "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256\n"


def test_a_slot_that_is_held_back_or_left_idle(make_bridge, tmp_path):
    with PostgresServer(tmp_path / "server", 18, TEST_SETTINGS) as server:
        bridge = make_bridge("pgoutput", dsn=server.dsn, postgres={"catalog_poll_seconds": 0.2})
        create(bridge, "t")
        running = bridge.start()
        bridge.sql(
            "SELECT pg_create_physical_replication_slot('standby')",
            "ALTER SYSTEM SET synchronized_standby_slots = 'standby'",
            "SELECT pg_reload_conf()",
        )
        running.wait_for_output("the slot standby, which has no standby connected")
        bridge.sql("SELECT pg_drop_replication_slot('standby')", change("t"))
        running.wait_for_output("the slot standby, which does not exist")
        assert running.phase == "retrying"
        held_back = bridge.status()["slot"]["held_back"]
        assert "synchronized_standby_slots" in bridge.cli("status").stdout
        Hint("PostgreSQL sends nothing, because synchronized_standby_slots").follow(bridge, held_back)
        bridge.wait_until_caught_up()
        running.stop()
        bridge.assert_replica_equals_source("t")

        def invalidated():
            bridge.sql("CHECKPOINT")
            return bridge.status()["slot"]["invalid"]

        bridge.sql("ALTER SYSTEM SET idle_replication_slot_timeout = '1s'", "SELECT pg_reload_conf()")
        wait_for(invalidated, "the slot's invalidation")
        with pytest.raises(GapError, match="unused for longer than idle_replication_slot_timeout"):
            bridge.catch_up()


def pg_upgrade(old, new):
    new.start()
    new.wait_ready()
    new.stop()
    new.run("pg_checksums", "--disable", "--no-sync", new.data)
    arguments = ["-b", old.bin, "-B", new.bin, "-d", old.data, "-D", new.data, "-U", "postgres"]
    done = subprocess.run(
        [new.bin / "pg_upgrade", *arguments, "-p", str(old.port), "-P", str(new.port), "--link", "--no-sync"],
        cwd=new.home,
        env=new.binaries.environment | {"LC_ALL": "C"},
        capture_output=True,
        text=True,
        **server_account().process_options,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_pg_upgrade_needs_no_snapshot_and_then_generated_columns_are_sent(make_bridge, tmp_path):
    new = PostgresServer(tmp_path / "new", 18, TEST_SETTINGS, hba=HBA)
    with PostgresServer(tmp_path / "old", 17, TEST_SETTINGS, hba=HBA) as old:
        with_trigger = make_bridge("pgoutput", dsn=old.dsn, postgres={"tables": ["a*"]})
        without = as_plain_owner(make_bridge("pgoutput", dsn=old.dsn, postgres={"tables": ["b*"]}))
        bridges = {"a": with_trigger, "b": without}
        for table, bridge in bridges.items():
            create(bridge, table)
            bridge.catch_up()
            with pytest.raises(SetupError, match="same cluster"):
                accept_upgrade(bridge.config)
        # As RDS and Azure ask.
        names = with_trigger.sql("SELECT string_agg(evtname, ', ') FROM pg_event_trigger")[0][0]
        with_trigger.sql(f"DROP EVENT TRIGGER {names}")
        running = [bridge.start() for bridge in bridges.values()]
        for table, bridge in bridges.items():
            bridge.sql(change(table))
        old.stop()
        for process in running:
            process.stop()
        pg_upgrade(old, new)

    with new:
        for table, bridge in bridges.items():
            bridge.dsn = make_conninfo(bridge.dsn, port=new.port)
            bridge.configure(postgres={"dsn": bridge.dsn})
            with pytest.raises(GapError, match="come from the cluster") as stop:
                bridge.catch_up()
            printed = Hint("If pg_upgrade has kept the slot").follow(bridge, stop.value, only="--upgraded")
            Hint("now follows the upgraded server").follow(bridge, printed)

            bridge.sql(
                change(table),
                f"CREATE TABLE {table}_new (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)",
            )
            assert_mends(bridge)
            bridge.sql(f"INSERT INTO {table}_new VALUES (4)")
            assert_mends(bridge)
            assert [one["after"] for one in bridge.changes(f"{table}_new")] == [{"id": 4, "twice": 8}]
            assert "".join(one["op"] for one in bridge.changes(table)) == "rr" + "uucd" * 2

            leave_and_return(bridge, table)
            assert_mends(bridge, table)


def test_drop_leaves_alone_what_the_bridge_never_made(make_bridge):
    bridge = make_bridge("pgoutput")
    name = f"theirs_{bridge.config.slot}"
    bridge.configure(postgres={"slot": name})
    bridge.sql(
        f"CREATE PUBLICATION {name}", f"SELECT pg_create_logical_replication_slot('{name}', 'pgoutput')"
    )
    left = f"""SELECT (SELECT count(*) FROM pg_replication_slots WHERE slot_name = '{name}'),
                      (SELECT count(*) FROM pg_publication)"""
    with pytest.raises(SetupError) as refusal:
        admin.drop(bridge.config)
    assert bridge.sql(left) == [(1, 1)]

    hint = Hint("Kafka has no record that the bridge {} made the slot")
    hint.follow(bridge, refusal, only="SELECT")
    with pytest.raises(ConfigError, match="exists already"):
        admin.drop(bridge.config)
    assert bridge.sql(left) == [(0, 1)]
