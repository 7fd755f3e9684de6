"""The DSN leads to PgBouncer."""

from contextlib import closing

import psycopg
import pytest

from bridge.postgres.connection import connect, one_value
from tests.support.hints import findings, refusal
from tests.support.pgbouncer import PgBouncer

SETTINGS = "SELECT pg_backend_pid(), array_agg(name || '=' || setting ORDER BY name) FROM pg_settings"


def pooled_sessions(dsn, count):
    """Each server connection's settings, as the application finds them. Open transactions hold one each."""
    clients = [psycopg.connect(dsn, application_name="shop") for _ in range(count)]
    sessions = dict(client.execute(SETTINGS).fetchone() for client in clients)
    for client in clients:
        client.rollback()
        client.close()
    return sessions


@pytest.mark.parametrize(("size", "round_robin"), [(1, 0), (3, 0), (2, 1)])
def test_shared_sessions_are_refused_and_left_as_they_were(make_bridge, tmp_path, size, round_robin):
    bridge = make_bridge("pgoutput")
    settings = {"pool_mode": "transaction", "default_pool_size": size, "server_round_robin": round_robin}
    with PgBouncer(tmp_path / "pgbouncer", bridge.dsn, **settings) as pooler:
        before = pooled_sessions(pooler.dsn, size)
        bridge.configure(postgres={"dsn": pooler.dsn})
        for command in (bridge.init, bridge.catch_up, bridge.status):
            assert "PgBouncer in transaction mode" in refusal(command).cause
        assert ["PgBouncer" in finding.text for finding in findings(bridge, "failed")] == [True]
        assert pooled_sessions(pooler.dsn, size) == before and len(before) == size


def test_a_proxy_that_keeps_sessions_apart_is_let_through(make_bridge, tmp_path):
    bridge = make_bridge("pgoutput")
    with PgBouncer(tmp_path / "pgbouncer", bridge.dsn, pool_mode="session") as pooler:
        bridge.configure(postgres={"dsn": pooler.dsn, "timeout_seconds": 2})
        with closing(connect(bridge.config)) as connection:
            # Silent for longer than the timeout, so the server is asked about a process id, which must be the true one.
            assert one_value(connection, "SELECT 1 FROM pg_sleep(2.4)") == 1
        bridge.configure(postgres={"timeout_seconds": None})
        # Earlier ones take no replication connection.
        if pooler.version >= (1, 23):
            bridge.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
            bridge.catch_up()
            bridge.assert_replica_equals_source("t")
        else:
            assert "connection pooler" in refusal(bridge.init).remedy
