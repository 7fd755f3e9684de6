"""The first snapshot with several workers gives each row once, whatever happens to them."""

import threading
from collections import Counter

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from bridge.postgres.chunks import CopyChunk
from bridge.postgres.leadership import snapshot_application
from bridge.snapshots.reader import ChunkReader
from tests.e2e.conftest import as_plain_owner
from tests.faults.support import kill_at
from tests.support.waiting import wait_for

WORKERS = 4


def keyed(table, rows, key="id int"):
    return f"CREATE TABLE {table} ({key} PRIMARY KEY, name text); INSERT INTO {table} SELECT generate_series(1, {rows})"


def reads(bridge, table):
    return Counter(change["after"]["id"] for change in bridge.changes(table) if change["op"] == "r")


def sessions(bridge):
    return f"FROM pg_stat_activity WHERE application_name = '{snapshot_application(bridge.config)}'"


@pytest.fixture
def bridge(make_bridge):
    return make_bridge(
        "pgoutput", postgres={"insert_only": ["public.log"]}, snapshot={"workers": WORKERS, "chunk_rows": 50}
    )


@pytest.fixture
def before_writing(monkeypatch):
    """Calls a function once, as the snapshot comes to write its nth piece."""

    def arrange(number, action):
        write, calls = ChunkReader.write, []

        def interrupted(*arguments):
            calls.append(arguments)
            if len(calls) == number:
                action()
            write(*arguments)

        monkeypatch.setattr(ChunkReader, "write", interrupted)
        return calls

    return arrange


@pytest.mark.parametrize(
    "tables",
    [
        {"items": keyed("items", 420)},
        {f"t{number}": keyed(f"t{number}", rows) for number, rows in enumerate([7, 7, 7, 7, 120, 50, 0, 7])},
        {
            "log": """CREATE TABLE log (id int, name text) PARTITION BY RANGE (id);
                      CREATE TABLE early PARTITION OF log FOR VALUES FROM (1) TO (100) WITH (fillfactor = 10);
                      CREATE TABLE late PARTITION OF log DEFAULT WITH (fillfactor = 10);
                      INSERT INTO log SELECT generate_series(1, 400), repeat('x', 200)"""
        },
    ],
    ids=["ranges of keys", "tables", "ranges of pages"],
)
def test_all_workers_read_at_once(bridge, monkeypatch, tables):
    meeting, pieces, met = threading.Barrier(WORKERS), CopyChunk.pieces, []

    def together(*arguments):
        if not met:
            meeting.wait(60)
            met.append(True)
        yield from pieces(*arguments)

    monkeypatch.setattr(CopyChunk, "pieces", together)
    monkeypatch.setattr("bridge.postgres.chunks._PAGE_RANGE_BYTES", 100_000)
    bridge.sql(*tables.values())
    bridge.catch_up()
    assert met
    for table in tables:
        assert reads(bridge, table) == Counter(row["id"] for row in bridge.source_rows(table))
    wait_for(lambda: not bridge.sql(f"SELECT {sessions(bridge)}"), "the workers' connections to end")


def test_killed_in_one_table_after_another(bridge):
    bridge.sql(
        keyed("a", 400),
        keyed("b", 400),
        # With one row to a page, it is large enough to be shared out.
        "CREATE TABLE log (id int, name text) WITH (fillfactor = 10)",
        "INSERT INTO log SELECT generate_series(1, 3300), repeat('x', 500)",
    )
    for number, rate in enumerate([100, 100, 1000]):
        bridge.configure(snapshot={"max_rows_per_second": rate})
        kill_at(bridge, "before the second commit")
        for table in "ab":
            bridge.sql(
                f"UPDATE {table} SET name = '{number}' WHERE id % 50 = {number}",
                f"DELETE FROM {table} WHERE id % 50 = 49 - {number}",
            )
        bridge.sql(f"INSERT INTO log VALUES (-{number})")
    assert all(0 < len(reads(bridge, table)) < 370 for table in "ab") and reads(bridge, "log")
    bridge.configure(snapshot={"max_rows_per_second": None})
    bridge.catch_up()
    bridge.assert_replica_equals_source("log", key=())
    for table in "ab":
        bridge.assert_replica_equals_source(table)
        assert set(reads(bridge, table).values()) == {1}


def test_workers_lose_their_connections(bridge, monkeypatch, before_writing):
    monkeypatch.setattr("bridge.snapshots.exported._COMMIT_SECONDS", 0)
    bridge.sql(keyed("items", 600))
    before_writing(3, lambda: bridge.sql(f"SELECT pg_terminate_backend(pid) {sessions(bridge)}"))
    assert bridge.catch_up().retries
    assert reads(bridge, "items") == Counter(range(1, 601))


@pytest.mark.parametrize("change", ['ALTER id TYPE text COLLATE "und-x-icu"', "ADD extra int"])
def test_a_table_is_altered_while_its_later_ranges_are_planned(bridge, before_writing, change):
    bridge.sql(
        'CREATE TABLE items (id text COLLATE "C" PRIMARY KEY)',
        "INSERT INTO items SELECT chr(65 + n % 26 + n % 2 * 32) || n FROM generate_series(1, 600) n",
    )
    before_writing(2, lambda: bridge.sql(f"ALTER TABLE items {change}"))
    bridge.catch_up()
    bridge.assert_replica_equals_source("items")
    assert "incremental" in {one["source"]["snapshot"] for one in bridge.changes("items")}


def test_the_log_says_when_the_workers_have_no_room(bridge):
    as_plain_owner(bridge).sql(keyed("items", 600))
    bridge.init()
    with psycopg.connect(bridge.superuser_dsn, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} CONNECTION LIMIT 7")
    process = bridge.spawn("run", "--until-caught-up").wait_for_output("snapshot.workers is 4")
    process.kill()
    bridge.configure(snapshot={"workers": 1})
    bridge.catch_up()
    assert reads(bridge, "items") == Counter(range(1, 601))


def test_a_role_that_may_read_only_some_columns_gets_a_keyless_table_from_one_worker(bridge, monkeypatch):
    monkeypatch.setattr("bridge.postgres.chunks._PAGE_RANGE_BYTES", 9000)
    role = f"{bridge.name}_role"
    bridge.sql(
        "CREATE TABLE log AS SELECT generate_series(1, 1000) id; CREATE PUBLICATION p FOR TABLE log",
        f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'x'; GRANT SELECT (id) ON log TO {role}",
    )
    bridge.configure(postgres={"dsn": make_conninfo(bridge.dsn, user=role, password="x"), "publication": "p"})
    bridge.catch_up()
    assert reads(bridge, "log") == Counter(range(1, 1001))
