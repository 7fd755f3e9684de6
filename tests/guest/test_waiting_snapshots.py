"""Snapshots beside other people's transactions and DDL."""

from bridge.postgres.protocol.control_messages import SnapshotRequest
from bridge.runtime import admin
from bridge.runtime.snapshots import send_requests
from bridge.tables.repairs import Repairs
from tests.support.mending import create
from tests.support.waiting import wait_for


def ask_for_snapshots(bridge, *tables):
    requests = [SnapshotRequest("public", table, where=None, reset=True) for table in tables]
    send_requests(bridge.config, admin.prepared_state(bridge.config)[0], requests)


def test_a_table_that_waits_holds_up_no_other_and_says_for_whom(bridge):
    create(bridge, "written", "prepared", "locked", "free")
    bridge.catch_up()
    with (
        bridge.connect(autocommit=False, application_name="billing") as writer,
        bridge.connect(False) as locker,
    ):
        writer.execute("UPDATE written SET n = 5")
        locker.execute("LOCK TABLE locked")
        bridge.sql(f"BEGIN; DELETE FROM prepared WHERE id = 1; PREPARE TRANSACTION '{bridge.name}'")
        try:
            ask_for_snapshots(bridge, "written", "prepared", "locked", "free")
            running = bridge.start()
            running.wait_for_output("table snapshot done")
            wait_for(lambda: bridge.table_status("prepared")["snapshot"]["waits_for"], "the wait to show")
            tables = {one["table"].removeprefix("public."): one for one in bridge.status()["tables"]}
            assert tables["free"]["state"] == "streaming"
            assert tables["locked"]["state"] == "snapshot"
            (open_one,) = tables["written"]["snapshot"]["waits_for"]
            assert f"process {writer.info.backend_pid} (postgres, billing)" in open_one
            assert f"prepared as '{bridge.name}'" in tables["prepared"]["snapshot"]["waits_for"][0]
            assert "billing" in bridge.cli("status").stdout
        finally:
            bridge.sql(f"COMMIT PREPARED '{bridge.name}'")
    bridge.wait_until_caught_up()
    running.stop()
    for table in ("written", "prepared", "locked"):
        bridge.assert_replica_equals_source(table)


def test_a_keys_collation_changes_under_the_cursor(bridge, monkeypatch):
    """By ICU the first chunk ends at b. By bytes, C and E lie before that. The key is a domain over an enum, too."""
    bridge.configure(snapshot={"chunk_rows": 2})
    bridge.sql(
        "CREATE TYPE mood AS ENUM ('fine'); CREATE DOMAIN feeling AS mood",
        'CREATE TABLE t (m feeling, id text COLLATE "und-x-icu", PRIMARY KEY (m, id))',
        "INSERT INTO t SELECT 'fine', unnest('{A, b, C, d, E, f}'::text[])",
    )
    record, collations = Repairs.snapshot_advanced, []

    def alter_after_the_first_chunk(self, name, progress):
        record(self, name, progress)
        if progress.cursor and collations:
            bridge.sql(f'ALTER TABLE t ALTER id TYPE text COLLATE "{collations.pop()}"')

    monkeypatch.setattr(Repairs, "snapshot_advanced", alter_after_the_first_chunk)
    # Under the first snapshot's export, and then between watermarks.
    for _ in range(2):
        collations.append("C")
        bridge.catch_up()
        assert not collations
        bridge.assert_replica_equals_source("t")
        bridge.sql('ALTER TABLE t ALTER id TYPE text COLLATE "und-x-icu"')
        ask_for_snapshots(bridge, "t")
