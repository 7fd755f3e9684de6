"""Where the stream resumes, and what is confirmed."""

import struct
import time

import psycopg
import pytest
from confluent_kafka import Producer

from bridge.lsn import parse_lsn
from tests.campaign.rig import RETRY_LINE
from tests.faults.support import MESSAGE_START, insert, inserted, wait_until_confirmed, with_items
from tests.support.waiting import wait_for

# Two commit records with nothing between them take no more than this.
TWO_COMMITS_BYTES = 96


@pytest.fixture
def quiet_bridge(own_postgres, make_bridge, plugin):
    return with_items(make_bridge(plugin, server=own_postgres.dsn))


def commit_back_to_back(bridge):
    """The transaction that began first commits last, directly after the other. Returns their keys."""
    with bridge.connect(False) as early, bridge.connect(False) as late, bridge.connect() as observer:

        def position():
            return parse_lsn(observer.execute("SELECT pg_current_wal_insert_lsn()::text").fetchone()[0])

        for key in range(1, 40, 2):
            early.execute("INSERT INTO items VALUES (%s, %s)", [key, f"early {key}."])
            late.execute("INSERT INTO items VALUES (%s, %s)", [key + 1, f"late {key + 1}."])
            before = position()
            late.commit()
            early.commit()
            if position() - before <= TWO_COMMITS_BYTES:
                return key, key + 1
    raise AssertionError("the server always wrote something between the commits")


def test_a_restart_between_two_interleaved_and_adjacent_commits(quiet_bridge, through_proxy):
    bridge = quiet_bridge
    early, late = commit_back_to_back(bridge)
    proxy, passed = through_proxy(bridge), []

    def up_to_the_first_commit(frame):
        if passed and passed[-1][MESSAGE_START:].startswith(b"C"):
            return []
        if passed or f"late {late}.".encode() in frame:
            passed.append(frame)
        return [frame]

    proxy.rewrite = up_to_the_first_commit
    process = bridge.start()
    wait_for(lambda: late in inserted(bridge), "the first commit")
    process.kill()
    checkpoint = bridge.commits()[-1]["end_lsn"]
    assert early not in inserted(bridge)

    bridge.configure(postgres={"dsn": bridge.dsn})
    bridge.catch_up()
    assert inserted(bridge)[-2:] == [late, early]
    assert len(inserted(bridge)) == late
    assert bridge.changes("items")[-1]["source"]["commit_lsn"] == checkpoint


def test_rows_of_one_copy_share_a_position_and_all_arrive(bridge):
    with (
        with_items(bridge).connect() as connection,
        connection.cursor().copy("COPY items (id) FROM STDIN") as copy,
    ):
        copy.write("".join(f"{key}\n" for key in range(1, 501)))
    bridge.catch_up()
    assert inserted(bridge) == list(range(1, 501))
    assert len({change["source"]["lsn"] for change in bridge.changes("items")}) < 10


def test_a_keepalive_inside_a_transaction_is_not_confirmed(make_bridge, through_proxy):
    bridge = with_items(make_bridge("pgoutput", postgres={"timeout_seconds": 2}))
    bridge.sql("INSERT INTO items VALUES (1, 'the first half'), (2, 'the rest')")
    keepalive = struct.pack(">cQq?", b"k", bridge.wal_end(), 0, True)
    proxy = through_proxy(bridge)

    def then_silence(frame):
        if b"the first half" not in frame:
            return [frame]
        proxy.rewrite = lambda frame: []
        return [frame, keepalive]

    proxy.rewrite = then_silence
    bridge.spawn("run").wait_for_output("has been silent for 2 s").kill()
    confirmed = bridge.confirmed_lsn()
    bridge.configure(postgres={"dsn": bridge.dsn, "timeout_seconds": None})
    bridge.catch_up()
    assert inserted(bridge) == [1, 2]
    assert confirmed <= bridge.changes("items")[-1]["source"]["commit_lsn"]


def test_a_slot_that_a_crash_moved_back_repeats_nothing(quiet_bridge, own_postgres):
    bridge = quiet_bridge
    for key in (1, 2):
        insert(bridge, key)
        bridge.catch_up()
    confirmed = bridge.confirmed_lsn()
    own_postgres.stop("immediate")
    own_postgres.start()
    assert bridge.confirmed_lsn() < confirmed
    insert(bridge, 3)
    bridge.catch_up()
    assert inserted(bridge) == [1, 2, 3]


def test_others_wal_is_released_and_a_fast_shutdown_is_not_held_up(quiet_bridge, own_postgres):
    bridge = quiet_bridge
    process = bridge.start()
    noise = "CREATE TABLE IF NOT EXISTS noise (n int); INSERT INTO noise SELECT generate_series(1, 50000)"
    bridge.sql(f"CREATE SCHEMA other; SET search_path = other; {noise}")
    with psycopg.connect(own_postgres.dsn, autocommit=True) as other_database:
        other_database.execute(noise)
        wait_until_confirmed(bridge)
        assert RETRY_LINE not in process.output
        other_database.execute(noise)

    # The server waits until all of its WAL is confirmed, and the stack kills one that waits too long.
    started = time.monotonic()
    own_postgres.stop("fast")
    assert time.monotonic() - started < bridge.config.postgres.timeout_seconds
    assert own_postgres.log.read_text().rstrip().endswith("database system is shut down")
    own_postgres.start()
    insert(bridge, 1)
    bridge.wait_until_caught_up()
    assert inserted(bridge) == [1]


def test_the_checkpoint_is_found_behind_many_aborted_transactions(make_bridge):
    bridge = with_items(make_bridge("pgoutput"))
    insert(bridge, 1)
    bridge.catch_up()
    topic = f"{bridge.name}.commits"
    stale = bridge.reader.records(topic)[1]
    producer = Producer(
        {
            "bootstrap.servers": bridge.kafka,
            "transactional.id": bridge.config.transactional_id,
            "retry.backoff.ms": 5,
        }
    )
    producer.init_transactions()
    for _ in range(12):
        producer.begin_transaction()
        for _ in range(100):
            producer.produce(topic, stale.raw_value, stale.raw_key, 0)
        producer.flush()
        producer.abort_transaction()
    insert(bridge, 2)
    bridge.catch_up()
    assert inserted(bridge) == [1, 2]
    sequences = [commit["sequence"] for commit in bridge.commits()]
    assert sequences == list(range(1, len(sequences) + 1))
