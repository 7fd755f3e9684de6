"""DDL that lands between two of the bridge's own statements, which a schedule hits only by chance."""

import threading

import pytest

from bridge.postgres import capture, queries
from bridge.postgres.audit import Auditor
from bridge.postgres.capture import Capture
from bridge.postgres.chunks import CopyChunk
from tests.e2e.conftest import as_plain_owner
from tests.support.waiting import wait_for


def once_before(monkeypatch, owner, method, action):
    original = getattr(owner, method)

    def interrupted(*arguments):
        monkeypatch.setattr(owner, method, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, method, interrupted)


def commit_once_awaited(bridge, statements):
    """Runs the statements, and commits them as soon as another session waits for their locks."""
    session = bridge.connect(autocommit=False)
    session.execute(statements)
    awaited = f"SELECT 1 FROM pg_stat_activity WHERE {session.info.backend_pid} = ANY (pg_blocking_pids(pid))"

    def commit():
        with session:
            wait_for(lambda: bridge.sql(awaited), "a wait for the lock")

    threading.Thread(target=commit).start()


def states(bridge):
    return {table["table"]: table["state"] for table in bridge.status()["tables"]}


@pytest.mark.parametrize(
    ("statements", "tables"),
    [
        ("DROP TABLE t", {}),
        (
            "ALTER TABLE t RENAME TO old; CREATE TABLE t (id int PRIMARY KEY)",
            {"public.old": "streaming", "public.t": "streaming"},
        ),
    ],
)
@pytest.mark.parametrize("way", ["_announce_by_trigger", "_announce_ourselves"])
def test_a_table_loses_its_name_while_it_is_enrolled(make_bridge, monkeypatch, way, statements, tables):
    bridge = make_bridge("pgoutput")
    if way == "_announce_ourselves":
        as_plain_owner(bridge)
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    # A lock that timed out would give the same answer.
    for name in ("_ANNOUNCE", "_LOCK_TIMEOUT"):
        monkeypatch.setattr(capture, name, getattr(capture, name).replace("'200ms'", "'60s'"))

    def overtake():
        if way == "_announce_by_trigger":
            bridge.sql("ALTER FUNCTION walbridge.announce SET lock_timeout = '60s'")
        commit_once_awaited(bridge, statements)

    once_before(monkeypatch, Capture, way, overtake)
    announce, answers = Capture.announce, []

    def noted(*arguments, **options):
        answers.append(announce(*arguments, **options))
        return answers[-1]

    monkeypatch.setattr(Capture, "announce", noted)
    monkeypatch.setattr("bridge.runtime.prepare._LOCK_ATTEMPTS", 1)
    bridge.catch_up()
    assert answers[0] is False
    assert states(bridge) == tables


def test_a_table_loses_its_name_while_it_is_read(make_bridge, monkeypatch):
    bridge = make_bridge("pgoutput", postgres={"tables": ["*.*"]})
    bridge.sql("CREATE SCHEMA old; CREATE TABLE old.t (id int PRIMARY KEY); INSERT INTO old.t VALUES (1)")
    once_before(monkeypatch, CopyChunk, "pieces", lambda: bridge.sql("ALTER SCHEMA old RENAME TO new"))
    bridge.catch_up()
    assert states(bridge) == {"new.t": "streaming"}


def test_a_type_goes_while_its_table_is_described(make_bridge, monkeypatch):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.init()
    bridge.sql("INSERT INTO t VALUES (1)")
    original = queries.describe_tables

    def overtaken(*arguments):
        monkeypatch.setattr(queries, "describe_tables", original)
        return "SELECT array_in('{}', 1, -1)::text"  # cache lookup failed for type 1

    monkeypatch.setattr(queries, "describe_tables", overtaken)
    bridge.catch_up()
    assert queries.describe_tables is original
    bridge.assert_replica_equals_source("t")


def test_a_detached_partition_is_reported_before_its_root(make_bridge, monkeypatch):
    bridge = as_plain_owner(make_bridge("pgoutput"))
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id)",
        "CREATE TABLE p PARTITION OF t DEFAULT; INSERT INTO t VALUES (1)",
    )
    bridge.catch_up()
    bridge.sql("ALTER TABLE t DETACH PARTITION p")
    announce = Capture.announce
    monkeypatch.setattr(
        Capture, "announce", lambda self, oid, name: name.name == "p" and announce(self, oid, name)
    )
    monkeypatch.setattr(Auditor, "look", lambda *arguments: None)
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")
    bridge.assert_replica_equals_source("p")
