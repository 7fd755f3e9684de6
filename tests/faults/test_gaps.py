"""The source and Kafka no longer share a history: the bridge stops, and `rebuild` mends it."""

import subprocess

import pytest

from bridge.errors import GapError
from bridge.local.stack import PostgresServer, RegistryServer
from bridge.lsn import format_lsn
from tests.faults.support import insert, inserted, wait_until_confirmed, with_items
from tests.support.hints import Hint
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for

MISSED = "DELETE FROM items WHERE id = 0; INSERT INTO items VALUES (1, 'missed')"
WRONG_SERVER = Hint("Point the DSN at the right server")


def drop_slot(bridge):
    bridge.sql(f"SELECT pg_drop_replication_slot('{bridge.config.slot}')")


def recreate_slot(bridge):
    drop_slot(bridge)
    bridge.sql(f"SELECT pg_create_logical_replication_slot('{bridge.config.slot}', 'pgoutput')")


def advance_slot(bridge):
    bridge.sql(f"SELECT pg_replication_slot_advance('{bridge.config.slot}', pg_current_wal_lsn())")


def invalidate_slot(bridge):
    def lost():
        bridge.sql("SELECT txid_current()", "SELECT pg_switch_wal()", "CHECKPOINT")
        return bridge.sql("SELECT 1 FROM pg_replication_slots WHERE wal_status = 'lost'")

    bridge.sql("ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()")
    wait_for(lost, "the slot's invalidation")
    bridge.sql("ALTER SYSTEM RESET max_slot_wal_keep_size", "SELECT pg_reload_conf()")


def delete_topic(bridge, suffix):
    topic = f"{bridge.name}.{suffix}"
    bridge.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in bridge.admin.list_topics(timeout=30).topics, "the deletion")


def delete_commits(bridge):
    delete_topic(bridge, "commits")


def delete_catalog(bridge):
    delete_topic(bridge, "catalog")


def assert_refused(bridge, words):
    """Twice, because a refusal must not destroy the evidence for it."""
    for _ in range(2):
        with pytest.raises(GapError, match=words) as refusal:
            bridge.catch_up()
        assert "walbridge rebuild" in refusal.value.remedy
    return refusal.value


def assert_rebuilds(bridge, refusal, hint=WRONG_SERVER):
    hint.follow(bridge, refusal)
    insert(bridge, 100)
    bridge.catch_up()
    bridge.assert_replica_equals_source("items")


@pytest.mark.parametrize(
    ("plugin", "damage", "words", "hint"),
    [
        ("pgoutput", recreate_slot, "advanced or made again, so changes may be missing", WRONG_SERVER),
        ("pglogical", advance_slot, "advanced or made again, so changes may be missing", WRONG_SERVER),
        ("pgoutput", invalidate_slot, "invalidated the slot .* so changes may be missing", WRONG_SERVER),
        (
            "pglogical",
            delete_commits,
            "holds no checkpoint, so changes may be missing",
            Hint("holds no checkpoint"),
        ),
        ("pgoutput", delete_catalog, "describes 0 tables", Hint("was deleted or lost records")),
    ],
)
def test_a_damaged_slot_or_topic(own_postgres, make_bridge, plugin, damage, words, hint):
    bridge = with_items(make_bridge(plugin, server=own_postgres.dsn))
    bridge.sql(MISSED)
    damage(bridge)
    assert_rebuilds(bridge, assert_refused(bridge, words), hint)


def test_a_dropped_slot_through_the_commands(make_bridge):
    bridge = with_items(make_bridge("pglogical"))
    bridge.sql(MISSED)
    drop_slot(bridge)
    assert "slot is gone, so changes may be missing" in bridge.cli("run", expect=1).stderr
    bridge.cli("rebuild", "--yes")
    bridge.assert_replica_equals_source("items")


def test_a_registry_that_lost_its_schemas(make_bridge, tmp_path):
    with RegistryServer(tmp_path / "registry") as registry:
        bridge = with_items(make_bridge("pgoutput", registry_at=registry.url))
        bridge.configure(postgres={"catalog_poll_seconds": 0.2})
        running = bridge.start()
        registry.stop()
        (registry.folder / "schemas.jsonl").unlink()
        registry.start()
        assert running.wait() == 1
        assert "no longer has schema" in running.output
        bridge.sql(MISSED)
        assert_rebuilds(
            bridge, assert_refused(bridge, "no longer has schema"), Hint("Restore the registry's storage")
        )


def test_another_cluster_is_refused(own_postgres, make_bridge):
    bridge = with_items(make_bridge("pgoutput"))
    bridge.configure(postgres={"dsn": own_postgres.dsn})
    assert_refused(bridge, "come from the cluster .* so changes may be missing")


class Backup:
    """A copy of the server's files, slots included, as a disk snapshot would make."""

    def __init__(self, server):
        self._server = server
        self._copy = server.home / "backup"
        server.stop()
        subprocess.run(["cp", "-a", server.data, self._copy], check=True)
        server.start()

    def restore(self):
        self._server.stop()
        self._server.data.rename(self._server.home / "lost")
        self._copy.rename(self._server.data)
        self._server.start()


@pytest.fixture
def restorable(tmp_path):
    with PostgresServer(tmp_path / "postgres", settings=TEST_SETTINGS) as server:
        yield server


def write_elsewhere(bridge, kilobytes):
    """WAL that holds no transaction for the bridge."""
    bridge.sql(
        f"SELECT pg_logical_emit_message(false, 'walbridge', repeat('x', {kilobytes * 1024}))", "CHECKPOINT"
    )


def test_a_restored_copy_that_lacks_published_changes(restorable, make_bridge):
    bridge = with_items(make_bridge("pglogical", dsn=restorable.dsn))
    backup = Backup(restorable)
    write_elsewhere(bridge, 500)
    insert(bridge, 1)
    bridge.catch_up()
    backup.restore()
    assert_refused(bridge, "WAL ends at .* restored copy")
    insert(bridge, 2)
    write_elsewhere(bridge, 1000)
    refusal = assert_refused(bridge, "lacks the transaction .* restored copy")
    assert inserted(bridge) == [1]
    assert_rebuilds(bridge, refusal)


def test_a_restored_copy_that_wrote_where_the_bridge_had_been_idle(restorable, make_bridge):
    bridge = with_items(make_bridge("pgoutput", dsn=restorable.dsn))
    # Saves the slot's position, which a shutdown alone does not.
    bridge.sql(
        f"SELECT pg_replication_slot_advance('{bridge.config.slot}', '{format_lsn(bridge.confirmed_lsn())}')"
    )
    backup = Backup(restorable)
    write_elsewhere(bridge, 500)
    process = bridge.start()
    wait_until_confirmed(bridge)
    process.stop()
    backup.restore()
    insert(bridge, 1)
    write_elsewhere(bridge, 1000)
    assert_refused(bridge, "unpublished transaction .* restored copy")
