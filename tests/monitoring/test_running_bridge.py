"""The endpoints of a real bridge, while it works and while a server is away."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from bridge.local.stack import KafkaCluster, RegistryServer
from bridge.monitoring.server import serving
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from tests.monitoring.samples import scrape
from tests.support.waiting import wait_for

SETTINGS = {"monitor": {"listen": "127.0.0.1:0"}, "postgres": {"catalog_poll_seconds": 0.2}}


@contextlib.contextmanager
def monitored(bridge):
    """In this process, so that the test can see the pulse that /healthz goes by."""
    process_state = ProcessState()
    with (
        serving(bridge.config, process_state.stats) as port,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(run_bridge, bridge.config, process_state)
        try:
            wait_for(lambda: running.done() or http.get("/readyz").is_success, "readiness")
            assert not running.done()
            yield http, process_state.stats
        finally:
            process_state.ask_to_stop()
            running.result()


def wait_for_metric(http, name, holds):
    wait_for(
        lambda: (found := scrape(http).get(name)) and holds(found),
        lambda: f"{name} in {scrape(http)}",
        pause=0.1,
    )


def test_metrics_follow_the_database(make_bridge):
    bridge = make_bridge(**SETTINGS)
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1), (2)")
    with monitored(bridge) as (http, _):
        bridge.sql("CREATE TABLE keyless (n int)")
        wait_for_metric(http, "walbridge_rows_total", lambda rows: rows.get(("snapshot", "public.t")) == 2)
        bridge.sql(
            "INSERT INTO t VALUES (3), (4), (5)",
            "UPDATE t SET n = 1 WHERE id < 5",
            "DELETE FROM t WHERE id = 1",
            "TRUNCATE t",
        )
        counts = {"snapshot": 2, "insert": 3, "update": 4, "delete": 1, "truncate": 1}
        expected = {(operation, "public.t"): count for operation, count in counts.items()}
        wait_for_metric(http, "walbridge_rows_total", lambda rows: rows == expected)
        # With nothing more to publish, the lag must still fall.
        idle_since = time.time()
        wait_for_metric(http, "walbridge_lag_seconds", lambda lag: lag[()] < time.time() - idle_since - 0.5)
        found = scrape(http)
    assert found["walbridge_table_refused"] == {("public.keyless",): 1}
    assert found["walbridge_tables"] == {(): 1}
    assert "walbridge_table_incomplete" not in found
    assert found["walbridge_source_transactions_total"][()] >= 4
    assert found["walbridge_kafka_commit_seconds_sum"][()] > 0
    assert found["walbridge_retained_wal_bytes"][()] > 0


@pytest.mark.parametrize("away", ["registry", "kafka"])
def test_an_outage_shows_in_readiness_and_metrics_but_not_in_health(make_bridge, tmp_path, away):
    with RegistryServer(tmp_path / away) if away == "registry" else KafkaCluster(tmp_path / away) as server:
        where = {"registry_at": server.url} if away == "registry" else {"kafka_at": server.bootstrap_servers}
        bridge = make_bridge(**where, **SETTINGS)
        bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
        bridge.catch_up()
        bridge.configure(kafka={"timeout_seconds": 2})
        with monitored(bridge) as (http, stats):
            server.kill()
            bridge.sql("ALTER TABLE t ADD n int; INSERT INTO t VALUES (0)")
            wait_for(lambda: http.get("/readyz").text == "retrying\n", "a retry")

            # The alerts about the slot matter most now, so its figures must keep moving.
            lag = scrape(http)["walbridge_lag_bytes"][()]
            bridge.sql("INSERT INTO t SELECT generate_series(1, 5000)")
            pulse = time.monotonic()
            wait_for_metric(http, "walbridge_lag_bytes", lambda now: now[()] > lag + 200_000)
            wait_for(lambda: stats.alive_at > pulse, "a pulse")
            assert http.get("/healthz").status_code == 200
            assert scrape(http)["walbridge_retries_total"][()] >= 1
            if away == "registry":
                server.start()
                wait_for_metric(
                    http, "walbridge_rows_total", lambda rows: rows == {("insert", "public.t"): 5001}
                )
                assert http.get("/readyz").status_code == 200
