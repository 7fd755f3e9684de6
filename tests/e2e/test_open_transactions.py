"""`postgres.stream_open_transactions` on servers that stream whatever exceeds 64 kB."""

import io
import itertools
import random
from functools import partial

import pytest

from bridge.errors import ConfigError, SetupError
from bridge.local.stack import PostgresServer
from bridge.lsn import parse_lsn
from bridge.postgres.open_transactions import checks
from bridge.postgres.open_transactions.reassembly import Reassembly
from bridge.postgres.open_transactions.spool import Disk
from bridge.postgres.protocol.walsender import frame_lsn
from tests.e2e.conftest import as_plain_owner
from tests.support.frames import wal_data
from tests.support.stack import TEST_SETTINGS
from tests.support.waiting import wait_for

SETTINGS = TEST_SETTINGS | {"logical_decoding_work_mem": "64kB", "max_prepared_transactions": 2}
TABLES = """CREATE TYPE mood AS ENUM ('calm');
            CREATE TABLE t (id int PRIMARY KEY, body text, mood mood DEFAULT 'calm')"""
READ_AGAIN = "will be read after its commit"


@pytest.fixture(scope="module", params=[14, 18])
def server(request, tmp_path_factory):
    """Its own, because any replication origin on a server turns streaming off."""
    with PostgresServer(tmp_path_factory.mktemp("streaming"), request.param, SETTINGS) as server:
        yield server


newest = pytest.mark.parametrize("server", [18], indirect=True)


@pytest.fixture
def bridge(make_bridge, server):
    return make_bridge("pgoutput", server=server.dsn, postgres={"stream_open_transactions": True})


def rows(first, count=600, table="t"):
    return (
        f"INSERT INTO {table} (id, body) SELECT g, 'row' FROM generate_series({first}, {first + count - 1}) g"
    )


def started(bridge):
    """The first snapshot would wait for any open transaction."""
    return bridge.start().wait_for_output("table snapshot done")


def write(bridge, session, *statements):
    """Returns once the walsender has read them, so that they were streamed before whatever comes next."""
    session.execute("; ".join(statements))
    # A commit flushes the WAL of the open transaction too.
    ((lsn,),) = bridge.sql("CREATE TEMPORARY TABLE flush ()", "SELECT pg_current_wal_flush_lsn()::text")
    query = f"""SELECT 1 FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
                WHERE slot_name = '{bridge.config.slot}' AND sent_lsn >= '{lsn}'"""
    wait_for(lambda: bridge.sql(query), lambda: "the walsender")


def streamed_transactions(bridge):
    query = f"SELECT stream_txns FROM pg_stat_replication_slots WHERE slot_name = '{bridge.config.slot}'"
    return bridge.sql(query)[0][0]


def finish(bridge, process):
    """Sooner than waiting for the slot, which an idle bridge confirms only every few seconds."""
    bridge.sql("INSERT INTO t (id) SELECT least(min(id), 0) - 1 FROM t")
    ((last,),) = bridge.sql("SELECT min(id) FROM t")
    wait_for(lambda: not process.running or last in ids(bridge), lambda: process.output)
    assert process.running, process.output
    process.stop()


def ids(bridge):
    return [change["after"]["id"] for change in bridge.changes("t") if change["after"]]


def comparable(bridge, table):
    """All of each change but the bridge's name and clock."""
    changes = bridge.changes(table)
    return [
        {name: value for name, value in change.items() if not name.startswith("ts_")}
        | {"source": change["source"] | {"name": None, "sequence": None}}
        for change in changes
    ]


def test_the_records_are_those_of_a_bridge_that_does_not_stream(bridge, make_bridge):
    bridge.sql(
        TABLES,
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "CREATE TABLE p (id int PRIMARY KEY, body text) PARTITION BY HASH (id)",
        *(f"CREATE TABLE p{n} PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
    )
    ordinary = make_bridge("pgoutput", dsn=bridge.dsn)
    ordinary.catch_up()
    process = started(bridge)
    with bridge.connect() as first, bridge.connect() as second, bridge.connect() as doomed:
        write(bridge, first, "BEGIN", rows(1000), "SAVEPOINT a", rows(2000), rows(0, table="p"))
        write(bridge, second, "BEGIN", "SAVEPOINT a", rows(3000), "RELEASE a", rows(1000, table="p"))
        write(bridge, doomed, "BEGIN", rows(4000))
        write(bridge, first, "SAVEPOINT b", rows(5000), "RELEASE b", rows(6000))
        bridge.sql(rows(1, 1))
        wait_for(lambda: ids(bridge), lambda: process.output)
        assert ids(bridge) == [1]
        write(bridge, first, "ROLLBACK TO a", rows(2000, table="p"), "DELETE FROM t WHERE id = 1001")
        write(bridge, second, "UPDATE t SET body = repeat('x', 99000) WHERE id IN (3000, 3001)")
        doomed.execute("ROLLBACK")
        second.execute("UPDATE t SET id = 2 WHERE id = 3000; PREPARE TRANSACTION 'second'")
        second.execute("COMMIT PREPARED 'second'")
        first.execute("COMMIT")
    finish(bridge, process)
    ordinary.catch_up()
    assert "starting again" not in process.output
    assert streamed_transactions(bridge) >= 3
    for table in ("t", "p"):
        assert comparable(bridge, table) == comparable(ordinary, table)
        bridge.assert_replica_equals_source(table)


def write_at_random(sessions, dice):
    """Each session has keys of its own, so that none waits for another."""
    keys, depths = itertools.count(0, 1000), dict.fromkeys(sessions, 0)
    for first in itertools.islice(keys, 80):
        session = dice.choice(sessions)
        if not depths[session]:
            session.execute("BEGIN")
            depths[session] = 1
        own = f"id BETWEEN {first} AND {first + 3}"
        choices = [
            (rows(first, dice.choice([1, 300])), 0),
            (rows(first, table="unpublished"), 0),
            (f"{rows(first, 9)}; {rows(first, 200)} ON CONFLICT DO NOTHING; DELETE FROM t WHERE {own}", 0),
            (f"{rows(first, 9)}; UPDATE t SET body = repeat('x', 30000) WHERE {own}", 0),
            *[("SAVEPOINT s", 1)] * 2,
            (dice.choice(["COMMIT", "COMMIT", "ROLLBACK"]), -depths[session]),
            *[("RELEASE s", -1), ("ROLLBACK TO s", 0), ("ROLLBACK TO s; RELEASE s", -1)]
            * (depths[session] > 1),
        ]
        statement, deeper = dice.choice(choices)
        session.execute(statement)
        depths[session] += deeper
    for session in sessions:
        session.execute("COMMIT")


def peek(connection, slot, *options):
    query = (
        "SELECT lsn::text, data FROM pg_logical_slot_peek_binary_changes(%s, NULL, NULL, VARIADIC %s::text[])"
    )
    found = connection.execute(query, [slot, ["publication_names", "p", *options]])
    return [wal_data(data, parse_lsn(lsn)) for lsn, data in found]


def test_random_sessions_give_the_frames_that_the_server_sends_without_streaming(bridge):
    def essence(frames):
        """Without keepalives, descriptions and stray aborts. On 14, only the server knows where a Begin stands."""
        kept = (one for one in frames if one[25:26] not in (b"", b"R", b"Y", b"A"))
        return [(0 if version < 150000 and one[25:26] == b"B" else frame_lsn(one), one[25:]) for one in kept]

    bridge.sql(
        TABLES,
        "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
        "CREATE TABLE unpublished (LIKE t); CREATE PUBLICATION p FOR TABLE t",
        "SELECT pg_create_logical_replication_slot('witness', 'pgoutput')",
    )
    with bridge.connect() as first, bridge.connect() as second, bridge.connect() as third:
        write_at_random([first, second, third], random.Random(3))
        streamed = peek(first, "witness", "proto_version", "2", "streaming", "true")
        assert {b"S", b"A", b"c"} <= {one[25:26] for one in streamed}
        disk, version = Disk(io.BytesIO, "memory", 10**8), first.info.server_version
        reassembly = Reassembly(disk, version, partial(checks.doubt, first))
        reassembled = itertools.chain.from_iterable(reassembly.feed(streamed))
        assert essence(reassembled) == essence(peek(first, "witness", "proto_version", "1"))
        assert disk.used_bytes == 0


@newest
def test_an_abort_that_the_server_sends_although_streaming_is_off_is_passed_over(bridge):
    bridge.configure(postgres={"stream_open_transactions": False})
    bridge.sql(TABLES)
    bridge.catch_up()
    # A second slot shows that the server does send the abort.
    bridge.sql(
        "CREATE PUBLICATION p FOR TABLE t", "SELECT pg_create_logical_replication_slot('witness', 'pgoutput')"
    )
    bridge.sql(f"BEGIN; SAVEPOINT a; {rows(2, 1)}; RELEASE a; {rows(1000)}; ROLLBACK", rows(1, 1))
    with bridge.connect() as connection:
        assert b"A" in [one[25:26] for one in peek(connection, "witness", "proto_version", "1")]
    bridge.catch_up()
    assert ids(bridge) == [1]


def test_kills_lose_and_repeat_nothing_although_the_slot_moves_on(bridge):
    bridge.sql(TABLES)
    process = started(bridge)
    with bridge.connect() as session:
        write(bridge, session, "BEGIN", rows(1000))
        inside = bridge.wal_end()
        bridge.sql(rows(1, 1))
        wait_for(lambda: bridge.confirmed_lsn() > inside, lambda: process.output)
        process.kill()
        process = bridge.start()
        write(bridge, session, rows(2000))
        write(bridge, session, "COMMIT")
        process.kill()
    bridge.catch_up()
    assert sorted(ids(bridge)) == [1, *range(1000, 1600), *range(2000, 2600)]


def test_a_savepoint_that_the_server_spilled_before_it_streamed_it_is_rolled_back(bridge):
    """The server then sends no abort. After a start it spills all that precedes the checkpoint."""
    bridge.sql(TABLES)
    bridge.catch_up()
    with bridge.connect() as session:
        session.execute(f"BEGIN; {rows(1, 1)}; SAVEPOINT a; {rows(10000, 5000)}")
        bridge.catch_up()
        process = bridge.start()
        write(bridge, session, "SAVEPOINT b", rows(20000))
        session.execute("ROLLBACK TO a; COMMIT")
    finish(bridge, process)
    assert sorted(ids(bridge)) == [-1, 1]
    assert "did not report the rollback" in process.output


@newest
def test_ddl_and_messages_are_read_after_the_commit_and_then_streaming_resumes(bridge):
    bridge.configure(postgres={"catalog_poll_seconds": 0.2})
    bridge.sql(TABLES)
    process = started(bridge)
    with bridge.connect() as session:
        undone = "ALTER TABLE t DROP mood; SELECT pg_logical_emit_message(true, 'app', 'undone')"
        write(bridge, session, "BEGIN", rows(1000), "SAVEPOINT a", undone, rows(2000))
        process.wait_for_output(READ_AGAIN)
        kept = "ALTER TABLE t ADD n int; SELECT pg_logical_emit_message(true, 'app', 'kept')"
        session.execute(f"ROLLBACK TO a; {kept}; {rows(3000)}; COMMIT")

    def resumed():
        # A checkpoint lets the slot's restart position move.
        bridge.sql("CHECKPOINT", "UPDATE t SET n = 1 WHERE id = 1000")
        return "can be streamed again" in process.output

    wait_for(resumed, lambda: process.output)
    before = streamed_transactions(bridge)
    with bridge.connect() as session:
        write(bridge, session, "BEGIN", rows(4000))
        wait_for(lambda: streamed_transactions(bridge) > before, lambda: process.output)
        session.execute("COMMIT")
    finish(bridge, process)
    assert process.output.count(READ_AGAIN) == 1
    bridge.assert_replica_equals_source("t")
    messages = bridge.reader.records(f"{bridge.name}.message", bridge.ends(f"{bridge.name}.message"))
    assert [one.value["message"]["content"] for one in messages] == [b"kept"]


@newest
def test_without_the_event_trigger_ddl_is_streamed_too(bridge):
    as_plain_owner(bridge).sql(TABLES)
    # The test needs to see how far the walsender is. The bridge stays with the plain role.
    bridge.dsn = bridge.superuser_dsn
    process = started(bridge)
    with bridge.connect() as session:
        write(bridge, session, "BEGIN", rows(1000), "TRUNCATE t", rows(2000))
        write(bridge, session, "SAVEPOINT a", "ALTER TABLE t DROP mood", rows(3000))
        write(bridge, session, "ROLLBACK TO a", rows(4000), "ALTER TABLE t ADD n int", rows(5000))
        session.execute("COMMIT")
    finish(bridge, process)
    assert READ_AGAIN not in process.output
    assert streamed_transactions(bridge) >= 1
    bridge.assert_replica_equals_source("t")


@newest
def test_an_origin_that_the_streamed_form_leaves_out_still_counts(bridge):
    bridge.configure(postgres={"origins": "local"})
    bridge.sql(TABLES, "CREATE SCHEMA aside; CREATE TABLE aside.t (id int)")
    process = started(bridge)
    bridge.sql("SELECT pg_replication_origin_create('east')")
    try:
        with bridge.connect() as session:
            session.execute("SELECT pg_replication_origin_session_setup('east')")
            write(bridge, session, "BEGIN", "ANALYZE aside.t", "TRUNCATE aside.t", rows(1000))
            session.execute("COMMIT; SELECT pg_replication_origin_session_reset()")
        finish(bridge, process)
    finally:
        bridge.sql("SELECT pg_replication_origin_drop('east')")
    assert ids(bridge) == [-1]
    assert "may have a replication origin" in process.output
    assert "the server has replication origins" in process.output


@newest
def test_a_bad_folder_and_a_reached_bound_stop_the_bridge_and_lose_nothing(bridge, tmp_path):
    bridge.sql(TABLES)
    bridge.configure(postgres={"spool_folder": tmp_path / "spool", "spool_max_bytes": 100_000})
    with pytest.raises(SetupError, match="spool: No such file or directory"):
        bridge.catch_up()
    (tmp_path / "spool").mkdir()
    bridge.sql(rows(0, 3000))
    with pytest.raises(SetupError, match=r"Raise postgres\.spool_max_bytes"):
        bridge.catch_up()
    bridge.configure(postgres={"spool_max_bytes": 1_000_000})
    bridge.catch_up()
    assert sorted(ids(bridge)) == list(range(3000))
    assert list((tmp_path / "spool").iterdir()) == []


def test_pglogical_is_refused(make_bridge):
    with pytest.raises(ConfigError, match="needs pgoutput"):
        make_bridge("pglogical", postgres={"stream_open_transactions": True}).catch_up()
