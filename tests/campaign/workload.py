"""The application: concurrent writers, and an operator who alters tables and asks for snapshots."""

import contextlib
import itertools
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

SCHEMA = Path(__file__).with_name("schema.sql").read_text()
INSERT_ONLY = ["public.events"]

_KEYS = {"accounts": 400, "documents": 200}
_WRITERS = 3
_MOST_NEW_TABLES = 4
_MOST_NEW_COLUMNS = 4
# A lock that is never freed must first fail the campaign, and then not keep it from ending.
_OPTIONS = "-c deadlock_timeout=50ms -c lock_timeout=200s"
# More than the least `logical_decoding_work_mem`, in a table that is not captured.
_PAD = "INSERT INTO oracle.padding SELECT generate_series(1, 700)"
_STAMP = "stamp = nextval('oracle.stamps')"
# What a busy application meets anyway: deadlocks, a key that was taken meanwhile, a server that is away.
_EXPECTED = (psycopg.OperationalError, psycopg.errors.UniqueViolation)


class Workload:
    """Runs inside `with`. `request_snapshot(table, reset)` turns the operator on.

    That `padded` share of the transactions is made large enough to be streamed while it is open.
    """

    def __init__(self, dsn, seed, *, per_second=10, request_snapshot=None, padded=0):
        self.done = Counter()
        self._dsn = dsn
        self._seed = seed
        self._pause = _WRITERS / per_second
        self._request_snapshot = request_snapshot
        self._padded = padded
        self._numbers = itertools.count(1)
        self._new_tables = []
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(_WRITERS + 1)
        self._jobs = []

    def __enter__(self):
        roles = [(self._write, self._pause)] * _WRITERS + [(self._operate, 3.0)] * bool(
            self._request_snapshot
        )
        for number, (act, pause) in enumerate(roles):
            self._jobs.append(
                self._pool.submit(self._repeat, act, pause, random.Random(f"{self._seed}/{number}"))
            )
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        self.check()

    def check(self):
        for job in self._jobs:
            if job.done():
                job.result()

    def change_a_schema(self):
        """Makes the bridge need the registry."""
        with psycopg.connect(self._dsn, autocommit=True) as connection:
            while True:
                with contextlib.suppress(psycopg.errors.DeadlockDetected), connection.transaction():
                    connection.execute(f"ALTER TABLE accounts ADD extra_{next(self._numbers)} int")
                    return

    def _repeat(self, act, pause, chance):
        while not self._stopping.wait(0.1):
            with (
                contextlib.suppress(psycopg.OperationalError),
                psycopg.connect(
                    self._dsn, autocommit=True, prepare_threshold=None, options=_OPTIONS
                ) as connection,
            ):
                while not (connection.broken or self._stopping.wait(chance.uniform(0, 2 * pause))):
                    with contextlib.suppress(*_EXPECTED):
                        self.done[act(connection, chance)] += 1

    def _write(self, connection, chance):
        rolled_back = chance.random() < 0.1
        is_padded = self._padded and chance.random() < self._padded
        with connection.transaction(force_rollback=rolled_back):
            for _ in range(chance.randint(1, 5)):
                with connection.transaction(force_rollback=chance.random() < 0.1):
                    connection.execute(self._statement(chance))
                    if is_padded:
                        connection.execute(_PAD)
            # Staying open lets later transactions commit first.
            self._stopping.wait(0.3 if is_padded else chance.choice((0, 0, 0, 0.05)))
        return "rollbacks" if rolled_back else "commits"

    def _statement(self, chance):
        table = chance.choice(list(_KEYS))
        key, other = chance.randint(1, _KEYS[table]), chance.randint(1, _KEYS[table])
        # 2,560 characters are stored out of line, so an update that leaves them alone does not send them.
        body = f"repeat(md5('{chance.random()}'), {80 if table == 'documents' else 1})"
        log = chance.choice(["events", "events", *self._new_tables[-1:]])
        append = f"INSERT INTO {log} (id, body) SELECT nextval('oracle.stamps'), 'e' FROM generate_series"
        weights = {
            f"INSERT INTO {table} (id, body) VALUES ({key}, {body}) "
            f"ON CONFLICT (id) DO UPDATE SET body = excluded.body, {_STAMP}": 100,
            f"UPDATE {table} SET {_STAMP} WHERE id BETWEEN {key} AND {key + 3}": 80,
            f"UPDATE {table} SET id = {other}, {_STAMP} "
            f"WHERE id = {key} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})": 60,
            f"DELETE FROM {table} WHERE id = {key}": 40,
            "SELECT oracle.emit()": 60,
            "DELETE FROM outbox WHERE id = (SELECT min(id) FROM outbox)": 20,
            f"{append}(1, 2)": 60,
            f"{append}(1, 300)": 1,
        }
        return chance.choices(list(weights), list(weights.values()))[0]

    def _operate(self, connection, chance):
        if chance.random() < 0.4:
            self._request_snapshot(chance.choice([*_KEYS, "events", "outbox"]), chance.random() < 0.7)
            return "snapshot requests"
        table, number = chance.choice(list(_KEYS)), next(self._numbers)
        query = "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attname LIKE 'extra%%'"
        extras = [name for (name,) in connection.execute(query, [table])]
        touch = f"UPDATE {table} SET {_STAMP} WHERE id < 4"
        choices = [
            f"{touch}; ALTER TABLE {table} ADD extra_{number} int; "
            f"UPDATE {table} SET extra_{number} = id, {_STAMP} WHERE id < 6",
            f"ALTER TABLE {table} ADD extra_{number} int DEFAULT {number}",
            f"BEGIN; ALTER TABLE {table} DROP body; ROLLBACK",
            f"VACUUM FULL {table}",
            "TRUNCATE events; INSERT INTO events (id, body) VALUES (nextval('oracle.stamps'), 'first')",
            *(f"ALTER TABLE {table} ALTER {name} TYPE bigint USING {name} + 1" for name in extras[:1]),
        ]
        if len(extras) > _MOST_NEW_COLUMNS:
            choices = [
                f"{touch}; ALTER TABLE {table} {', '.join(f'DROP {name}' for name in extras[2:])}; {touch}"
            ]
        if len(self._new_tables) < _MOST_NEW_TABLES and chance.random() < 0.1:
            name = f"added_{number}"
            connection.execute(
                f"CALL oracle.create_table('{name}', true); INSERT INTO {name} (id) VALUES (0)"
            )
            self._new_tables.append(name)
        else:
            connection.execute(chance.choice(choices))
        return "DDL"
