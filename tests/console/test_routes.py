"""The console's JSON, from a running bridge and from `walbridge console`."""

import contextlib
import socket

import httpx
import pytest
from psycopg.conninfo import conninfo_to_dict

from bridge.errors import DataError
from bridge.local.stack import free_port
from tests.support.hints import Hint
from tests.support.waiting import wait_for

ROUTES = ("status", "tables", "history", "lake", "doctor", "schema-changes?table=public.t")
TABLE = "CREATE TABLE t (id text PRIMARY KEY, body text); INSERT INTO t VALUES ('private-1', 'private')"
TOO_LARGE = "INSERT INTO t VALUES ('private-2', repeat('private', 300000))"


def client(address):
    return httpx.Client(base_url=f"http://{address}/api/", trust_env=False, timeout=120)


@contextlib.contextmanager
def console_of(bridge):
    address = f"127.0.0.1:{free_port()}"
    process = bridge.spawn("console", "--listen", address).wait_for_output(f"http://{address}/")
    with client(address) as http:
        yield http
    process.stop()


def problem(http, title):
    """As text, once there is one with this title."""

    def found():
        listed = http.get("status").json()["problems"]
        return next(
            ("{title}\n{cause}\n{remedy}".format(**one) for one in listed if title in one["title"]), None
        )

    wait_for(found, lambda: f"{title!r} in {http.get('status').text}", pause=0.3)
    return found()


def assert_nothing_private(http, bridge):
    everything = "".join(http.get(route).raise_for_status().text for route in ROUTES)
    assert "public.t" in everything and "private" not in everything
    assert conninfo_to_dict(bridge.dsn)["password"] not in everything


@pytest.mark.parametrize(
    ("errors", "title"), [({"table": "isolate"}, "is set aside"), ({"record": "dead_letter"}, "dead letter")]
)
def test_a_row_that_failed_is_reported_without_its_key(make_bridge, errors, title):
    bridge = make_bridge("pgoutput", errors=errors)
    bridge.sql(TABLE)
    running = bridge.start()
    bridge.sql(TOO_LARGE)
    with client(running.probes) as http:
        shown = problem(http, title)
        assert_nothing_private(http, bridge)
    if "record" in errors:
        bridge.sql("UPDATE t SET body = ''")
        assert "public.t is complete" in Hint("Its topic lacks those changes").follow(bridge, shown)
    else:
        assert "private-2" in bridge.table_status("t")["incomplete"]


def test_it_only_reads_and_a_client_that_stalls_holds_nothing_up(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(TABLE)
    running = bridge.start()
    host, port = running.probes.split(":")
    with client(running.probes) as http, contextlib.ExitStack() as sockets:
        for request in (b"GET /api/sta", b"GET /Chart.bundle.js HTTP/1.0\r\n\r\n") * 5:
            stalled = sockets.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect((host, int(port)))
            stalled.send(request)
        bridge.sql("DELETE FROM t")
        bridge.wait_until_caught_up()
        assert http.get("status").json()["tables"] == {"streaming": 1}
        assert {http.request(method, "status").status_code for method in ("POST", "PUT", "DELETE")} == {501}
        assert http.get("%2e%2e/routes.py").status_code == 404
        policy = http.get(f"http://{running.probes}/").headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy


def test_with_no_bridge_it_says_what_to_do_next(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(TABLE)
    with console_of(bridge) as http:
        shown = problem(http, "has not been set up")
        Hint("or just start it").follow(bridge, shown)
        Hint("No bridge is running").follow(bridge, problem(http, "No bridge is running"), only="run")
        bridge.sql(TOO_LARGE)
        with pytest.raises(DataError, match="private-2"):
            bridge.catch_up()
        assert "kafka.max_record_bytes" in problem(http, "The bridge stopped")
        status = http.get("status").json()
        assert status["slot"]["name"] == bridge.config.slot and status["tables"] == {"streaming": 1}
        assert_nothing_private(http, bridge)


def test_a_server_that_is_away_is_a_problem_on_the_page(make_bridge):
    away = free_port()
    bridge = make_bridge(
        postgres={"dsn": f"host=127.0.0.1 port={away} password=private"},
        kafka={"bootstrap_servers": f"127.0.0.1:{away}", "timeout_seconds": 2},
    )
    with console_of(bridge) as http:
        assert "private" not in problem(http, "PostgreSQL cannot be read")
        assert str(away) in problem(http, "Kafka cannot be read")
        assert http.get("status").json()["phase"] == "unknown"
        assert http.get("schema-changes?table=public.t").status_code == 503
