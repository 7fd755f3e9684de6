"""`init --from-slot` carries on from another tool's slot."""

import pytest

from bridge.errors import BridgeError
from bridge.runtime import admin
from bridge.runtime.prepare import Handover


@pytest.fixture
def bridge(make_bridge):
    """Beside a slot that was made after row 1."""
    bridge = make_bridge(postgres={"publication": "theirs"}, format={"profile": "debezium"})
    bridge.sql(
        "CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)",
        "CREATE PUBLICATION theirs FOR ALL TABLES",
        f"SELECT pg_create_logical_replication_slot('{bridge.name}', 'pgoutput')",
    )
    return bridge


def test_publishes_exactly_the_transactions_that_commit_after_the_position(bridge):
    with bridge.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO items VALUES (3)")
        bridge.sql("INSERT INTO items VALUES (2)")
        ((position,),) = bridge.sql("SELECT pg_current_wal_insert_lsn() - '0/0'")
    bridge.sql("INSERT INTO items VALUES (4)")

    bridge.cli("init", "--from-slot", bridge.name, "--at", str(position))
    bridge.sql(f"SELECT pg_drop_replication_slot('{bridge.name}')", "INSERT INTO items VALUES (5)")
    bridge.catch_up()

    assert [(one["op"], one["after"]["id"]) for one in bridge.changes("items")] == [
        ("c", 3),
        ("c", 4),
        ("c", 5),
    ]


def test_a_wrong_slot_or_position_is_refused(bridge):
    with pytest.raises(BridgeError, match="no pgoutput slot named missing"):
        admin.initialize(bridge.config, Handover("missing"))
    with pytest.raises(BridgeError, match="past the end of the WAL"):
        admin.initialize(bridge.config, Handover(bridge.name, 2**60))
