"""The steps of docs/guides/debezium.md, taken while an application writes."""

import random
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from benchmarks.arena import Arena, Database
from benchmarks.compare_debezium.capture import Record, await_record, read_records
from benchmarks.contestants import Course, Debezium, Walbridge
from benchmarks.stopwatch import await_streaming, running, watch
from benchmarks.topics import offset_sum, partitions_of

_WRITERS = 2
_ACCOUNTS = 50
_RECORDS_A_STAGE = 500
_TABLES = f"""
    CREATE TABLE accounts (id serial PRIMARY KEY, version integer NOT NULL DEFAULT 0);
    CREATE TABLE entries (id bigserial PRIMARY KEY, note text, at timestamptz NOT NULL DEFAULT now());
    INSERT INTO accounts SELECT FROM generate_series(1, {_ACCOUNTS})"""


@contextmanager
def _application(database: Database) -> Iterator[None]:
    stopping = threading.Event()

    def write(seed: int) -> None:
        chance = random.Random(seed)
        with psycopg.connect(database.dsn) as connection:
            while not stopping.wait(0.05):
                connection.execute(
                    "INSERT INTO entries SELECT FROM generate_series(1, %s)", [chance.randint(1, 20)]
                )
                account = chance.randint(1, _ACCOUNTS)
                connection.execute("UPDATE accounts SET version = version + 1 WHERE id = %s", [account])
                connection.commit()

    with ThreadPoolExecutor(_WRITERS) as pool:
        writers = [pool.submit(write, seed) for seed in range(_WRITERS)]
        try:
            yield
        finally:
            stopping.set()
        for writer in writers:
            writer.result()


def _await_more(writer: Debezium | Walbridge) -> None:
    arena = writer.course.arena
    places = partitions_of(arena.topics(writer.topic("entries")))
    goal = offset_sum(arena, places, committed=True) + _RECORDS_A_STAGE
    watch(writer, lambda: offset_sum(arena, places, committed=True) >= goal, "more records", 0.2)


def _stop_between_transactions(debezium: Debezium) -> int:
    worker, database = debezium.course.arena.worker, debezium.course.database
    # Under constant writes its batches nearly always end inside a transaction.
    with database.connection.transaction():
        database.sql("LOCK TABLE entries, accounts IN SHARE MODE")
        with psycopg.connect(database.dsn, autocommit=True) as other:
            ((mark,),) = other.execute("SELECT pg_logical_emit_message(true, 'handover', '') - '0/0'")
        watch(debezium, lambda: worker.offset(debezium.name)["lsn"] >= mark, "the mark's offset", 0.2)
        worker.halt(debezium.name)
    return int(mark)


def hand_over(arena: Arena) -> tuple[str, list[str]]:
    """Returns a summary, and what went wrong."""
    with Database(arena) as database:
        database.sql(_TABLES)
        course = Course(arena, database, ["accounts", "entries"], snapshot=True)
        debezium = Debezium(course, "avro", {})
        debezium.enter()
        arena.create_topics([f"{debezium.name}.message"], 1)
        sections = {
            "postgres": {"publication": "dbz_publication", "slot": f"{debezium.name}_bridge"},
            "format": {"profile": "debezium"},
        }
        bridge = Walbridge(course, "pgoutput", sections=sections, name=debezium.name)
        with _application(database):
            with running(debezium):
                await_streaming(debezium)
                await_record(debezium, "accounts")
                _await_more(debezium)
                position = _stop_between_transactions(debezium)
                bridge.complete("init", "--from-slot", debezium.name, "--at", str(position))
            with running(bridge):
                _await_more(bridge)
        bridge.complete("run", "--until-caught-up")
        records = read_records(arena, bridge.name)
        entries = [number for (number,) in database.sql("SELECT id FROM entries")]
        versions = dict(database.sql("SELECT id, version FROM accounts"))
    by_bridge = Counter("overflow" in record.value for record in records["entries"] + records["accounts"])
    summary = f"{by_bridge[False]:,} records by Debezium, then {by_bridge[True]:,} by walbridge"
    return summary, [
        *_entry_faults(records["entries"], entries),
        *_account_faults(records["accounts"], versions),
    ]


def _entry_faults(records: list[Record], entries: list[int]) -> Iterator[str]:
    published, written = Counter(record.value["after"]["id"] for record in records), Counter(entries)
    if lost := written - published:
        yield f"{len(lost)} rows were lost, first of all {min(lost)}"
    if repeated := published - written:
        yield f"{len(repeated)} rows were repeated, first of all {min(repeated)}"


def _account_faults(records: list[Record], versions: dict[int, int]) -> Iterator[str]:
    histories = defaultdict(list)
    for record in records:
        histories[record.key["id"]].append(record)
    for account, last in versions.items():
        history = histories[account]
        if len({(record.raw_key, record.partition) for record in history}) != 1:
            yield f"the key or the partition of account {account} changed"
        seen = [record.value["after"]["version"] for record in history]
        if not seen or seen != list(range(seen[0], last + 1)):
            yield f"account {account} is at version {last}, and its records hold {seen}"
