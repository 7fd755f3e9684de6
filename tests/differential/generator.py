"""Makes a seed's schedule while running it on a database without walbridge."""

import contextlib
from collections import deque
from random import Random

from psycopg.pq import TransactionStatus

from tests.differential import statements
from tests.differential.catalog import Catalog
from tests.differential.choices import Choices, NothingFits
from tests.differential.schedule import CHECK, INIT, PAUSE, SESSIONS, START, STOP, Step

_FIRST_TABLES = (
    "CREATE TYPE y1 AS ENUM ('sad', 'ok', 'glad')",
    "CREATE TYPE y2 AS (id int, a text)",
    "CREATE TABLE t1 (id int PRIMARY KEY, a text, b y1)",
    "CREATE TABLE t2 (id int PRIMARY KEY, a text, b y2) PARTITION BY RANGE (id)",
    "CREATE TABLE p1 PARTITION OF t2 FOR VALUES FROM (0) TO (6)",
    "INSERT INTO t1 VALUES (1, '1', 'ok'), (2, '2', 'sad')",
    "INSERT INTO t2 VALUES (1, '1', '(1,1)'), (2, '2', NULL)",
)
_BEGINNINGS = (
    "BEGIN",
    "BEGIN",
    "BEGIN",
    # The query fixes the snapshot, which the generator's own look at the catalog would otherwise do.
    "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT",
    "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT",
)


class Generator:
    """A schedule is a row of acts, each ending in a check.

    An act uses only a few families of statement. With all at once, every table would soon be read again, and that
    would hide a change that had gone missing.
    """

    def __init__(self, seed, run, *, generated_columns):
        self.steps = []
        self._random = Random(seed)
        self._run = run
        self._sessions = run.sessions
        self._generated_columns = generated_columns
        self._queued = {name: deque() for name in SESSIONS}
        self._savepoints = dict.fromkeys(SESSIONS, 0)
        self._prepared = []
        self._ddl_done = 0
        self._running = False
        for connection in self._sessions.connections.values():
            Catalog.prepare(connection.pgconn)

    def generate(self, ddl_statements):
        first = [Step("A", statement) for statement in _FIRST_TABLES]
        for step in [INIT, *first] if self._chance(0.5) else [*first, INIT]:
            self._take(step)
        while self._ddl_done < ddl_statements:
            self._act(min(self._ddl_done + self._random.randint(15, 70), ddl_statements))
        return self.steps

    def _chance(self, probability):
        return self._random.random() < probability

    def _take(self, step):
        self.steps.append(step)
        self._run.take(step)
        self._ddl_done += step.is_ddl and self._sessions.outcomes[len(self.steps) - 1].succeeded
        self._running = {START: True, CHECK: True, STOP: False}.get(step, self._running)

    def _act(self, until):
        random = self._random
        families = random.sample(sorted(statements.FAMILIES.keys() - {"rows"}), random.randint(2, 4))
        families += ["partitions"] * self._chance(0.3)
        kinds = [one for family in families for one in statements.FAMILIES[family]]
        kinds += [statements.create_table, statements.drop_table, statements.add_primary_key]
        # How often an idle session begins a transaction.
        overlap = random.choice([0.03, 0.15, 0.4])
        if self._chance(0.3 if self._running else 0.7):
            self._take(STOP if self._running else START)
        while self._ddl_done < until:
            if self._chance(0.001):
                self._take(STOP if self._running else START)
            elif self._running and self._chance(0.015):
                self._take(PAUSE)
            name = random.choice([name for name in SESSIONS if name != self._sessions.waiter])
            self._take(Step(name, self._control(name, overlap) or self._statement(name, kinds)))
        self._finish_act()

    def _finish_act(self):
        while (name := next((name for name in SESSIONS if self._is_open(name)), None)) or self._prepared:
            free = next(one for one in SESSIONS if one != self._sessions.waiter)
            self._take(
                Step(name, "COMMIT") if name else Step(free, f"COMMIT PREPARED '{self._prepared.pop()}'")
            )
        for queue in self._queued.values():
            queue.clear()
        # Rows that follow the last DDL show whether their tables are still followed.
        for _ in range(3):
            self._take(Step("A", self._fresh("A", statements.FAMILIES["rows"])[0]))
        if self._chance(0.25):
            self._write_unpublished()
        self._take(CHECK)

    def _write_unpublished(self):
        pick = self._choices("A")
        with contextlib.suppress(NothingFits):
            table = pick.table()
            writes = [pick.insert(table), f"DELETE FROM {table} WHERE NOT {pick.some_rows(table)}"]
            self._take(Step("admin", pick.one_of([f"remove {table}", f"remove {table}", "narrow"])))
            for write in writes:
                self._take(Step("A", write))
            self._take(Step("admin", "restore"))

    def _is_open(self, name):
        return self._sessions.status(name) in (TransactionStatus.INTRANS, TransactionStatus.INERROR)

    def _control(self, name, overlap):
        """A statement that begins, marks or ends a transaction, if it is time for one."""
        status, random = self._sessions.status(name), self._random
        if status == TransactionStatus.IDLE:
            if self._prepared and self._chance(0.25):
                return f"{random.choice(['COMMIT', 'COMMIT', 'ROLLBACK'])} PREPARED '{self._prepared.pop(0)}'"
            self._savepoints[name] = 0
            return random.choice(_BEGINNINGS) if not self._queued[name] and self._chance(overlap) else None
        if status == TransactionStatus.INERROR:
            self._queued[name].clear()
            return "ROLLBACK TO s" if self._savepoints[name] else "ROLLBACK"
        if self._chance(0.12):
            self._savepoints[name] += 1
            return "SAVEPOINT s"
        if self._savepoints[name] and self._chance(0.15):
            self._savepoints[name] -= 1
            return random.choice(["ROLLBACK TO s; RELEASE s", "RELEASE s"])
        if not self._chance(0.4 if self._sessions.waiter else 0.22):
            return None
        if len(self._prepared) < 2 and self._chance(0.15):
            self._prepared.append(f"g{len(self.steps)}")
            return f"PREPARE TRANSACTION '{self._prepared[-1]}'"
        return "ROLLBACK" if self._chance(0.12) else "COMMIT"

    def _statement(self, name, kinds):
        if not self._queued[name]:
            self._queued[name] += self._fresh(
                name, statements.FAMILIES["rows"] if self._chance(0.35) else kinds
            )
        return self._queued[name].popleft()

    def _choices(self, name):
        catalog = Catalog(self._sessions.connections[name].pgconn)
        return Choices(
            self._random,
            catalog,
            in_transaction=self._is_open(name),
            generated_columns=self._generated_columns,
        )

    def _fresh(self, name, kinds):
        pick = self._choices(name)
        for _ in range(50):
            with contextlib.suppress(NothingFits):
                if found := list(self._random.choice(kinds)(pick)):
                    return found
        return ["SELECT"]
