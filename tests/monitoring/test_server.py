"""The endpoints, over HTTP, for counts that the test sets."""

import socket
import sys
import threading
import time
from collections.abc import Iterator

import httpx
import pytest

from bridge.errors import SetupError
from bridge.monitoring.server import serving
from bridge.monitoring.stats import Stats
from bridge.pipeline.recovery import SlotUsage
from bridge.tables.lifecycle import Status
from bridge.tables.schema import TableName
from bridge.tables.state import SnapshotProgress
from tests.monitoring.samples import ORDERS, config_listening_on, scrape, state


@pytest.fixture
def stats() -> Stats:
    return Stats(phase="streaming", alive_at=time.monotonic())


@pytest.fixture
def http(stats: Stats) -> Iterator[httpx.Client]:
    with (
        serving(config_listening_on("127.0.0.1:0"), stats) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as client,
    ):
        yield client


def test_counts_appear_as_they_change(stats, http):
    assert "walbridge_lag_seconds" not in scrape(http)
    stats.rows[ORDERS, "c"] += 7
    stats.rows[ORDERS, "r"] += 2
    stats.kafka_commits, stats.kafka_commit_seconds, stats.retries = 4, 0.5, 3
    stats.slot = SlotUsage(lag_bytes=10, retained_bytes=20, room_bytes=0)
    stats.current_as_of = time.time() - 100
    found = scrape(http)
    assert found["walbridge_rows_total"] == {("insert", "public.orders"): 7, ("snapshot", "public.orders"): 2}
    assert found["walbridge_kafka_commit_seconds_count"] == {(): 4}
    assert found["walbridge_kafka_commit_seconds_sum"] == {(): 0.5}
    assert found["walbridge_retries_total"] == {(): 3}
    assert found["walbridge_lag_bytes"] == {(): 10}
    assert found["walbridge_retained_wal_bytes"] == {(): 20}
    assert found["walbridge_wal_room_bytes"] == {(): 0}
    assert 100 <= found["walbridge_lag_seconds"][()] < 700
    assert [phase for (phase,), value in found["walbridge_phase"].items() if value] == ["streaming"]


def test_unlimited_room_is_absent_and_not_zero(stats, http):
    stats.slot = SlotUsage(lag_bytes=0, retained_bytes=20, room_bytes=None)
    assert "walbridge_wal_room_bytes" not in scrape(http)


def test_tables_that_need_attention_are_named(stats, http):
    states = {
        "whole": state(),
        "filling": state(
            status=Status.SNAPSHOT, reason="new", progress=SnapshotProgress(rows_done=5, rows_estimated=50)
        ),
        "waiting": state(status=Status.INCOMPLETE, reason="rewritten"),
        "keyless": state(status=Status.REFUSED, reason="no key"),
        "gone": state(status=Status.DROPPED),
    }
    stats.tables = {TableName("s", name): value for name, value in states.items()}
    found = scrape(http)
    assert found["walbridge_tables"] == {(): 3}
    assert found["walbridge_table_refused"] == {("s.keyless",): 1}
    assert found["walbridge_table_incomplete"] == {("s.filling",): 1, ("s.waiting",): 1}
    assert found["walbridge_snapshot_rows_done"] == {("s.filling",): 5}
    assert found["walbridge_snapshot_rows_estimated"] == {("s.filling",): 50}


def test_a_table_name_stays_text(stats, http):
    table = TableName("é", 'a"} 1\nb\\')
    stats.rows[table, "d"] = 1
    assert scrape(http)["walbridge_rows_total"] == {("delete", str(table)): 1}


def test_a_standby_reports_nothing_stale(stats, http):
    stats.current_as_of, stats.tables = 1.0, {ORDERS: state(status=Status.REFUSED, reason="no key")}
    stats.phase = "standby"
    assert not {"walbridge_lag_seconds", "walbridge_table_refused"} & scrape(http).keys()


def test_scrapes_survive_a_thread_that_adds_tables(stats, http):
    done = threading.Event()
    whole = state()

    def churn() -> None:
        while not done.is_set():
            for number in range(100):
                stats.rows[TableName("s", f"t{number}"), "c"] += 1
                stats.tables[TableName("s", f"t{number}")] = whole
            stats.rows.clear()
            stats.tables.clear()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=churn)
    thread.start()
    try:
        assert {http.get("/metrics").status_code for _ in range(30)} == {200}
    finally:
        done.set()
        thread.join()
        sys.setswitchinterval(interval)


@pytest.mark.parametrize(
    ("phase", "ready"), [("starting", 503), ("retrying", 503), ("standby", 200), ("streaming", 200)]
)
def test_only_readiness_depends_on_the_phase(stats, http, phase, ready):
    stats.phase = phase
    assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (200, ready)


def test_a_stuck_loop_fails_both_probes(stats, http):
    stats.alive_at = time.monotonic() - 60
    assert http.get("/healthz").status_code == 200
    stats.alive_at = time.monotonic() - 121
    assert "stuck" in http.get("/healthz").text
    assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (503, 503)


def test_a_bridge_that_has_only_just_started_is_healthy(stats, http):
    stats.alive_at = 0.0
    assert http.head("/healthz/?from=balancer").status_code == 200


def test_a_silent_client_holds_nobody_up(http):
    with socket.create_connection(("127.0.0.1", http.base_url.port)):
        assert http.get("/").status_code == 404


def test_a_busy_port_is_explained(stats, http):
    config = config_listening_on(f"127.0.0.1:{http.base_url.port}")
    with pytest.raises(SetupError, match=r"(?s)already in use.*monitor\.listen"), serving(config, stats):
        pass


def test_nothing_runs_unless_asked_for(stats):
    before = set(threading.enumerate())
    with serving(config_listening_on(None), stats) as port:
        assert port is None
        assert set(threading.enumerate()) <= before
