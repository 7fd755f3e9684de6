"""`init --from-slot` carries on from another tool's slot."""

import pytest

from bridge.errors import BridgeError
from bridge.runtime import admin
from bridge.runtime.prepare import Handover
from tests.support.hints import Hint, refusal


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


def test_partitions_that_would_move_to_another_topic_are_refused(bridge):
    bridge.sql(
        "CREATE TABLE events (id int PRIMARY KEY) PARTITION BY RANGE (id)",
        "CREATE TABLE events_1 PARTITION OF events DEFAULT",
        "CREATE PUBLICATION leaves FOR TABLE items, events_1",
    )
    bridge.configure(postgres={"publication": "leaves"})
    # First it is not published via its root, and then its root is not in the publication.
    for _ in range(2):
        error = refusal(lambda: admin.initialize(bridge.config, Handover(bridge.name)))
        assert "public.events_1" in error.cause
        Hint("would move from their present topic").follow(bridge, error)
    assert admin.initialize(bridge.config, Handover(bridge.name))
