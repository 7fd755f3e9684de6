"""Snapshots while the application writes, and what can get in their way."""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from bridge.local.stack import PostgresServer
from bridge.postgres import chunks
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime import admin
from bridge.runtime.snapshots import send_requests, snapshot_requests
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for

DOCUMENTS = (
    "CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL",
    "INSERT INTO docs SELECT i, 0, repeat(md5(i::text), 100) FROM generate_series(10, 600, 10) i",
)


def ask_for_snapshot(bridge, table, where=None):
    checkpoint, states = admin.prepared_state(bridge.config)
    tables = admin.matching_tables(states, [table])
    send_requests(
        bridge.config, checkpoint, snapshot_requests(bridge.config, tables, where=where, reset=where is None)
    )


def reads(bridge, table):
    return [change["after"] for change in bridge.changes(table) if change["op"] == "r"]


@pytest.fixture
def after_reading_chunk(monkeypatch):
    """Runs SQL right after the bridge has read a chunk, before it writes the mark."""

    def arrange(bridge, statements):
        read = chunks.CopyChunk.close
        remaining = list(statements)

        def close(chunk):
            read(chunk)
            if remaining:
                bridge.sql(remaining.pop(0))

        monkeypatch.setattr(chunks.CopyChunk, "close", close)
        return remaining

    return arrange


@contextlib.contextmanager
def churning(bridge):
    """Updates that leave the TOASTed body alone, key changes, deletes and inserts, all over `docs`."""
    stop, chance = threading.Event(), random.Random(7)
    statements = [
        "UPDATE docs SET n = n + 1 WHERE id = %(a)s",
        "UPDATE docs SET id = %(b)s WHERE id = %(a)s AND NOT EXISTS (SELECT FROM docs WHERE id = %(b)s)",
        "DELETE FROM docs WHERE id = %(a)s AND %(b)s < 100",
        "INSERT INTO docs VALUES (%(a)s, %(b)s, repeat(md5(random()::text), 100)) ON CONFLICT DO NOTHING",
    ]

    def churn():
        with bridge.connect() as connection:
            while not stop.wait(0.002):
                keys = {name: chance.randrange(10, 700, 10) for name in "ab"}
                connection.execute(chance.choice(statements), keys)

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join()


def test_first_and_later_snapshots_under_writes(any_bridge):
    bridge = any_bridge
    bridge.configure(snapshot={"chunk_rows": 7})
    bridge.sql(*DOCUMENTS)
    bridge.init()
    with churning(bridge):
        bridge.catch_up()
    bridge.catch_up()
    bridge.assert_replica_equals_source("docs")
    with churning(bridge):
        ask_for_snapshot(bridge, "docs")
        bridge.catch_up()
    bridge.catch_up()
    bridge.assert_replica_equals_source("docs")
    assert {change["source"]["snapshot"] for change in bridge.changes("docs")} == {
        "true",
        "incremental",
        "false",
    }


def test_changes_between_a_chunks_read_and_its_mark(bridge, after_reading_chunk):
    bridge.configure(snapshot={"chunk_rows": 20})
    bridge.sql(*DOCUMENTS)
    bridge.catch_up()
    ask_for_snapshot(bridge, "docs")
    left = after_reading_chunk(
        bridge,
        [
            # The chunk holds 10 to 200.
            "UPDATE docs SET n = 1 WHERE id = 10; UPDATE docs SET n = 2 WHERE id = 10; DELETE FROM docs WHERE id = 20;"
            "UPDATE docs SET body = NULL WHERE id = 30; UPDATE docs SET id = 45 WHERE id = 40;"
            "UPDATE docs SET id = 555 WHERE id = 50",
            # From the part not yet read into the part that is done.
            "UPDATE docs SET id = 5 WHERE id = 600",
            "UPDATE docs SET id = 6 WHERE id = 5",
        ],
    )
    bridge.catch_up()
    assert not left
    bridge.assert_replica_equals_source("docs")


@pytest.mark.parametrize("first", [True, False], ids=["first", "online"])
def test_ddl_and_truncate_during_a_snapshot(make_bridge, after_reading_chunk, first):
    bridge = make_bridge("pglogical", snapshot={"chunk_rows": 20})
    bridge.sql(*DOCUMENTS, "CREATE TABLE later (id int PRIMARY KEY, n int); INSERT INTO later VALUES (1, 1)")
    bridge.sql("CREATE TABLE empty (id int PRIMARY KEY)")
    if not first:
        bridge.catch_up()
        ask_for_snapshot(bridge, "*")
    left = after_reading_chunk(
        bridge,
        [
            "ALTER TABLE docs RENAME n TO m; ALTER TABLE later ALTER n TYPE bigint",
            "ALTER TABLE docs ADD extra int DEFAULT 3",
            "SELECT",
            "TRUNCATE docs; INSERT INTO docs VALUES (1, 1, 'after')",
        ],
    )
    bridge.catch_up()
    bridge.catch_up()
    assert not left
    for table in ("docs", "later", "empty"):
        bridge.assert_replica_equals_source(table)


def test_keys_of_any_type_and_collation_resume_at_the_last_chunk(make_bridge, monkeypatch):
    bridge = make_bridge("pgoutput", snapshot={"chunk_rows": 10})
    words = "CASE WHEN i % 2 = 0 THEN upper(md5(i::text)) ELSE 'ä''\\ ' || md5(i::text) END"
    keys = {
        "by_pair": ("a int, b date, PRIMARY KEY (b, a)", "i % 7, date '2000-01-01' + i / 7", ("b", "a")),
        "by_text": ('a text COLLATE "und-x-icu" PRIMARY KEY', words, ("a",)),
        "by_citext": ("a citext PRIMARY KEY", words, ("a",)),
        "by_both": (
            "a int, b citext, PRIMARY KEY (b, a)",
            "i, CASE i % 2 WHEN 0 THEN 'a' ELSE 'B' END",
            ("b", "a"),
        ),
        "by_uuid": ("a uuid PRIMARY KEY", "md5(i::text)::uuid", ("a",)),
    }
    bridge.sql("CREATE EXTENSION citext")
    for table, (columns, values, _) in keys.items():
        bridge.sql(
            f"CREATE TABLE {table} ({columns}); INSERT INTO {table} SELECT {values} FROM generate_series(1, 45) i"
        )

    class Interrupted(Exception):
        pass

    opened, open_chunk = [], chunks.CopyChunk.__init__

    def every_fourth_chunk_fails(chunk, *arguments):
        opened.append(chunk)
        if len(opened) % 4 == 0:
            raise Interrupted
        open_chunk(chunk, *arguments)

    monkeypatch.setattr("bridge.snapshots.exported._COMMIT_SECONDS", 0)
    monkeypatch.setattr(chunks.CopyChunk, "__init__", every_fourth_chunk_fails)
    for _ in range(20):
        with contextlib.suppress(Interrupted):
            bridge.catch_up()
            break
    assert len(opened) > 20
    for table, (_, _, key) in keys.items():
        assert len(reads(bridge, table)) == 45
        bridge.assert_replica_equals_source(table, key)


def test_where_a_rate_limit_and_a_role_with_short_timeouts(plain_owner):
    bridge = plain_owner
    bridge.configure(snapshot={"max_rows_per_second": 40})
    bridge.sql(*DOCUMENTS)
    dsn = bridge.dsn + " options='-c statement_timeout=200 -c idle_in_transaction_session_timeout=200'"
    bridge.configure(postgres={"dsn": dsn})
    bridge.catch_up()
    assert len(reads(bridge, "docs")) == 60
    assert len({change["ts_ms"] for change in bridge.changes("docs")}) > 1

    assert (
        "not a condition"
        in bridge.cli("snapshot", "docs", "--where", "true); DROP TABLE docs; --", expect=2).stderr
    )
    ask_for_snapshot(bridge, "docs", "id % 100 = 0 AND body LIKE '%' AND pg_sleep(0.05) IS NOT NULL")
    bridge.catch_up()
    assert [row["id"] for row in reads(bridge, "docs")[60:]] == [100, 200, 300, 400, 500, 600]

    ask_for_snapshot(bridge, "docs", "1 / n = 0")
    bridge.sql("INSERT INTO docs VALUES (1, 1, 'the stream goes on')")
    bridge.catch_up()
    assert "DivisionByZero" in bridge.table_status("docs")["incomplete"]
    bridge.assert_replica_equals_source("docs")


def test_a_table_added_to_the_configuration_keeps_the_rows_of_an_open_transaction(make_bridge):
    bridge = make_bridge("pgoutput", postgres={"tables": ["a"]})
    bridge.sql(
        "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1)"
    )
    bridge.catch_up()
    bridge.configure(postgres={"tables": ["a", "b"]})
    with bridge.connect(autocommit=False) as open_transaction:
        open_transaction.execute("INSERT INTO b VALUES (2)")
        bridge.start().wait_for_output("table added")
        bridge.sql("INSERT INTO a VALUES (1); INSERT INTO b VALUES (3)")
        wait_for(lambda: bridge.changes("a"), "the stream to go on meanwhile")
    bridge.wait_until_caught_up()
    bridge.assert_replica_equals_source("b")


def test_a_new_slot_says_whose_transaction_it_waits_for(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    with bridge.connect(autocommit=False, application_name="slow_report") as long_transaction:
        long_transaction.execute("SELECT pg_current_xact_id()")
        waiting = bridge.spawn("run", "--until-caught-up").wait_for_output("slow_report")
        assert f"pid={long_transaction.info.backend_pid}" in waiting.output
    assert waiting.wait() == 0


def test_no_stale_row_follows_a_commit_that_queries_do_not_see_yet(make_bridge, tmp_path):
    # Commits that ask for it wait, already in the WAL, for a standby that never comes.
    settings = TEST_SETTINGS | {"synchronous_standby_names": "absent", "synchronous_commit": "local"}
    with PostgresServer(tmp_path / "postgres", settings=settings) as server:
        bridge = make_bridge("pgoutput", dsn=server.dsn, snapshot={"max_rows_per_second": 20})
        bridge.sql(
            "CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t SELECT generate_series(1, 60), 0"
        )
        bridge.configure(snapshot={"mode": "never"})
        bridge.start()
        ask_for_snapshot(bridge, "t")
        wait_for(lambda: reads(bridge, "t"), "the first chunk")
        with psycopg.connect(bridge.dsn, autocommit=True, options="-c synchronous_commit=on") as writer:
            update = threading.Thread(target=writer.execute, args=["UPDATE t SET n = 1 WHERE id > 20"])
            update.start()
            wait_for(lambda: any(change["op"] == "u" for change in bridge.changes("t")), "the update")
            # Long enough for the next chunk to fall due: the idle checkpoint comes later than that.
            for _ in range(2):
                end = bridge.sql("CREATE TEMP TABLE moves_the_wal ()", "SELECT 1") and bridge.wal_end()
                wait_for(lambda end=end: bridge.confirmed_lsn() >= end, "an idle checkpoint")
            assert bridge.sql("SELECT max(n) FROM t") == [(0,)]
            writer.cancel_safe()
            update.join()
        bridge.wait_until_caught_up()
        bridge.assert_replica_equals_source("t")
        bridge.close()


def test_ddl_that_queues_behind_a_chunk_does_not_deadlock_with_the_bridge(bridge, monkeypatch):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1); INSERT INTO t VALUES (1)")
    bridge.init()
    schema_today, altering = SystemCatalog.schema_today, []
    queued = "SELECT 1 FROM pg_locks WHERE relation = 't'::regclass AND NOT granted"

    def after_ddl_has_queued(catalog, relation_id, **options):
        if not altering:
            altering.append(pool.submit(bridge.sql, "SET lock_timeout = '15s'", "ALTER TABLE t ADD late int"))
            wait_for(lambda: bridge.sql(queued), "the DDL to wait for the chunk's lock", seconds=10)
        return schema_today(catalog, relation_id, **options)

    monkeypatch.setattr(SystemCatalog, "schema_today", after_ddl_has_queued)
    with ThreadPoolExecutor() as pool:
        bridge.catch_up()
        altering[0].result()
    bridge.sql("UPDATE t SET late = 2")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")
