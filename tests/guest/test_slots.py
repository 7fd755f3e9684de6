"""What newer servers do to a slot: hold it back, give it up when idle, and carry it through pg_upgrade."""

import pytest

from bridge.errors import GapError
from bridge.local.stack import PostgresServer
from tests.support.hints import Hint
from tests.support.mending import change, create
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for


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
