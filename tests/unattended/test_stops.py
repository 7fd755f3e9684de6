"""A stop explains itself afterwards, and nobody waits for a bridge that is gone."""

import pytest

from bridge.errors import BridgeError, DataError
from bridge.postgres.protocol.control_messages import SnapshotRequest
from bridge.runtime import admin, snapshots

TABLE = "CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t SELECT generate_series(1, 50)"


def test_status_and_doctor_give_the_last_stop(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(TABLE)
    bridge.catch_up()
    assert bridge.status()["last_stop"] is None
    bridge.sql("INSERT INTO t VALUES (0, repeat('x', 2000000))")
    with pytest.raises(DataError) as stopped:
        bridge.catch_up()
    stop = bridge.status()["last_stop"]
    assert (stop["cause"], stop["remedy"], stop["resumed"]) == (
        stopped.value.cause,
        stopped.value.remedy,
        False,
    )
    before, last = bridge.commits()[-2:]
    assert (last["end_lsn"], last["sequence"], last["ranges"]) == (
        before["end_lsn"],
        before["sequence"] + 1,
        [],
    )
    for shown in (bridge.cli("status").stdout, bridge.cli("doctor", expect=1).stdout):
        assert stop["at"] in shown and "kafka.max_record_bytes" in shown

    bridge.configure(columns={"exclude": ["public.t.body"]})
    bridge.catch_up()
    assert bridge.status()["last_stop"] == stop | {"resumed": True}
    bridge.cli("doctor")


@pytest.fixture
def watch(make_bridge, monkeypatch):
    """Follows one request to a running bridge, whose snapshots are slow."""
    monkeypatch.setattr(snapshots, "_CHECK_SECONDS", 0.1)
    monkeypatch.setattr(snapshots, "_ABSENCE_SECONDS", 1.5)
    bridge = make_bridge("pgoutput", snapshot={"mode": "never", "max_rows_per_second": 1})
    bridge.sql(TABLE)
    running = bridge.start()

    def follow(request):
        checkpoint, states = admin.prepared_state(bridge.config)
        watcher = snapshots.SnapshotWatch(bridge.config, list(states.values()))
        return watcher.follow(snapshots.send_requests(bridge.config, checkpoint, [request]))

    return bridge, running, follow


def test_snapshot_does_not_wait_for_a_refused_request_or_a_dead_bridge(watch):
    _, running, follow = watch
    with pytest.raises(BridgeError, match="did not take it up"):
        list(follow(SnapshotRequest("public", "t", "id < 9", False, "a wrong signature")))
    states = follow(SnapshotRequest("public", "t", None, False))
    next(states)
    running.kill()
    with pytest.raises(BridgeError, match="no longer running"):
        list(states)


def test_snapshot_says_why_the_bridge_stopped(watch, monkeypatch):
    monkeypatch.setattr(snapshots, "_ABSENCE_SECONDS", 120)
    bridge, _, follow = watch
    states = follow(SnapshotRequest("public", "t", None, False))
    bridge.sql("INSERT INTO t VALUES (0, repeat('x', 2000000))")
    with pytest.raises(BridgeError, match=r"has stopped: A row of public\.t"):
        list(states)
