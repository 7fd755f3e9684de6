"""PostgreSQL 17 with a real standby, and both hosts in the DSN."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from bridge.errors import GapError
from bridge.local.stack import PostgresServer
from tests.faults.support import insert, inserted, wait_until_confirmed, with_items
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for


def ask(server, query):
    with psycopg.connect(server.dsn, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


class Pair:
    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        # The standby comes first, so that a bridge which took any host would fail.
        self.dsn = make_conninfo(
            primary.dsn, host="127.0.0.1,127.0.0.1", port=f"{standby.port},{primary.port}"
        )

    def wait_for_replay(self):
        end = ask(self.primary, "SELECT pg_current_wal_flush_lsn()::text")
        wait_for(lambda: ask(self.standby, f"SELECT pg_last_wal_replay_lsn() >= '{end}'"), "the standby")

    def synchronize(self, bridge):
        """The standby keeps a copy of a running bridge's slot once that needs nothing that the standby lacks."""

        def kept():
            # The message makes the bridge commit at once, and takes no transaction id.
            bridge.sql(
                "SELECT pg_log_standby_snapshot()", "SELECT pg_logical_emit_message(false, 'tick', '', true)"
            )
            wait_until_confirmed(bridge)
            self.wait_for_replay()
            ask(self.standby, "SELECT pg_sync_replication_slots()")
            return ask(
                self.standby, "SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary"
            )

        wait_for(kept, "a synchronized slot")

    def fail_over(self, *bridges):
        self.primary.stop("immediate")
        self.standby.start()
        assert ask(self.standby, "SELECT pg_promote()")
        for bridge in bridges:
            bridge.dsn = self.standby.dsn


@pytest.fixture
def pair(tmp_path):
    with PostgresServer(tmp_path / "primary", 17, TEST_SETTINGS) as primary:
        following = {
            "primary_conninfo": primary.dsn,
            "primary_slot_name": "standby",
            "hot_standby_feedback": "on",
        }
        standby = PostgresServer(tmp_path / "standby", 17, TEST_SETTINGS | following)
        standby.copy_from(primary, "--create-slot", "--slot=standby")
        standby.add_file("data/standby.signal", "")
        with standby:
            yield Pair(primary, standby)


def attach(make_bridge, pair):
    return make_bridge("pgoutput", dsn=pair.primary.dsn, postgres={"dsn": pair.dsn})


def test_a_running_bridge_follows_the_promoted_standby(pair, make_bridge):
    bridge = attach(make_bridge, pair)
    bridge.sql("ALTER SYSTEM SET synchronized_standby_slots = 'standby'", "SELECT pg_reload_conf()")
    process = with_items(bridge).start()
    pair.synchronize(bridge)
    # The standby's copy of the slot stays behind these, which must not come twice.
    insert(bridge, 1, 2)
    wait_until_confirmed(bridge)
    # This never reaches the standby, so the primary must not let the bridge have it either.
    pair.standby.stop()
    insert(bridge, 3)
    pair.fail_over(bridge)
    insert(bridge, 4)
    bridge.wait_until_caught_up()
    process.stop()
    insert(bridge, 5)
    bridge.catch_up()
    assert inserted(bridge) == [1, 2, 4, 5]
    bridge.assert_replica_equals_source("items")
    assert bridge.commits()[-1]["timeline"] == 2


def test_a_promoted_standby_that_lacks_published_changes_or_the_slot(pair, make_bridge):
    ahead, unsynchronized = with_items(attach(make_bridge, pair)), attach(make_bridge, pair)
    process = ahead.start()
    pair.synchronize(ahead)
    process.stop()
    unsynchronized.catch_up()
    pair.wait_for_replay()
    pair.standby.stop()
    insert(ahead, 1)
    ahead.catch_up()
    pair.fail_over(ahead, unsynchronized)
    with pytest.raises(GapError, match=r"new primary took over at .* and lacks WAL that was published"):
        ahead.catch_up()
    with pytest.raises(GapError, match="the slot had not been synchronized"):
        unsynchronized.catch_up()
    ahead.cli("rebuild", "--yes")
    ahead.assert_replica_equals_source("items")
