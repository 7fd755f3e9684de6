"""What the event trigger adds to DDL: `python -m benchmarks.ddl`.

One server has three equal databases: one plain, and one set up for each plugin. Each statement runs in all three
by turns. What counts is the backend's CPU time, in a session that has run the statement before: waiting for the
disk would hide the trigger's share. No bridge runs, since the application's statement never involves it.
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import psycopg
from psycopg.conninfo import make_conninfo

from bridge.config import load_config
from bridge.local.stack import PostgresServer
from bridge.postgres.capture import Capture
from bridge.postgres.connection import connect
from bridge.postgres.plugins import PLUGINS, Plugin
from bridge.postgres.system_catalog import SystemCatalog

PARTITIONS = 730
TABLES = 2000
_WARM_UP = 5
_COLUMNS = "(id int PRIMARY KEY, made timestamptz DEFAULT now(), amount numeric(10, 2), note text)"


class Case(NamedTuple):
    name: str
    # {n} is the round.
    statement: str
    captured: bool
    before: str = ""
    after: str = ""

    def allows(self, plain_ms: float) -> float:
        return max(3 * plain_ms, plain_ms + 3) if self.captured else plain_ms + 1


_NEW_PARTITION = "CREATE TABLE fresh PARTITION OF events FOR VALUES IN (-1)"
CASES = (
    Case(f"A new partition beside {PARTITIONS}", _NEW_PARTITION, True, after="DROP TABLE fresh"),
    Case(
        f"`ATTACH PARTITION` beside {PARTITIONS}",
        "ALTER TABLE events ATTACH PARTITION fresh FOR VALUES IN (-1)",
        True,
        before="CREATE TABLE fresh (LIKE events INCLUDING ALL)",
        after="DROP TABLE fresh",
    ),
    Case(f"Dropping a partition beside {PARTITIONS}", "DROP TABLE fresh", True, before=_NEW_PARTITION),
    Case(f"`ALTER TABLE` among {TABLES:,} tables", "ALTER TABLE t{n} ADD extra int", True),
    Case("A new table", f"CREATE TABLE fresh {_COLUMNS}", True, after="DROP TABLE fresh"),
    Case("A temporary table", f"CREATE TEMP TABLE scratch {_COLUMNS}", False, after="DROP TABLE scratch"),
    Case("Not captured: a new table", f"CREATE TABLE other.t{{n}} {_COLUMNS}", False),
    Case("Not captured: `ALTER TABLE`", "ALTER TABLE other.t{n} ADD extra int", False),
    Case(
        "Not captured: `DROP INDEX`",
        "DROP INDEX other.i",
        False,
        before="CREATE INDEX i ON other.t{n} (made)",
    ),
    Case("Not captured: `DROP TABLE`", "DROP TABLE other.t{n}", False),
)


def fill(connection: psycopg.Connection[Any]) -> None:
    connection.execute(f"CREATE SCHEMA other; CREATE TABLE events {_COLUMNS} PARTITION BY LIST (id)")
    statements = [f"CREATE TABLE t{n} (id int PRIMARY KEY, made date)" for n in range(TABLES)]
    statements += [f"CREATE TABLE p{n} PARTITION OF events FOR VALUES IN ({n})" for n in range(PARTITIONS)]
    for start in range(0, len(statements), 200):
        connection.execute("; ".join(statements[start : start + 200]))
    connection.execute("VACUUM ANALYZE pg_class, pg_attribute, pg_depend, pg_index, pg_inherits, pg_type")


def set_up(folder: Path, dsn: str, plugin: Plugin) -> None:
    """What `init` does in the database, except for the slot."""
    path = folder / "walbridge.toml"
    path.write_text(
        f'name = "ddl"\n[postgres]\ndsn = "{dsn}"\n[kafka]\nbootstrap_servers = "unused:1"\n'
        '[registry]\nurl = "http://unused"\n'
    )
    config = load_config(path, {})
    with closing(connect(config)) as connection:
        capture = Capture(SystemCatalog(connection, config, plugin), config, "0123456789abcdef" * 2)
        capture.install()
        capture.register()


def cpu_seconds(connection: psycopg.Connection[Any]) -> float:
    """Of its backend. The number is the one that clock_getcpuclockid gives on Linux."""
    return time.clock_gettime(~connection.info.backend_pid << 3 | 2)


def measure(case: Case, connections: dict[str, psycopg.Connection[Any]], rounds: int) -> dict[str, float]:
    """The median, in milliseconds, for each database."""
    times: dict[str, list[float]] = {name: [] for name in connections}
    for n in range(_WARM_UP + rounds):
        for name, connection in connections.items():
            if case.before:
                connection.execute(case.before.format(n=n))
            started = cpu_seconds(connection)
            connection.execute(case.statement.format(n=n))
            times[name].append((cpu_seconds(connection) - started) * 1000)
            if case.after:
                connection.execute(case.after)
    return {name: statistics.median(taken[_WARM_UP:]) for name, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description="What the event trigger adds to DDL.")
    parser.add_argument("--rounds", type=int, default=60, help="how often each statement is timed")
    rounds = parser.parse_args().rounds
    missed = False
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="walbridge-ddl-")))
        server = stack.enter_context(
            PostgresServer(folder / "postgres", settings={"fsync": "off", "autovacuum": "off"})
        )
        admin = stack.enter_context(psycopg.connect(server.dsn, autocommit=True))
        connections = {}
        for name, plugin in {"plain": None, **{str(name): one for name, one in PLUGINS.items()}}.items():
            admin.execute(f"CREATE DATABASE {name} TEMPLATE template0")
            dsn = make_conninfo(server.dsn, dbname=name)
            if plugin:
                set_up(folder, dsn, plugin)
            connections[name] = stack.enter_context(
                psycopg.connect(dsn, autocommit=True, prepare_threshold=None)
            )
            fill(connections[name])
            if plugin:
                enrolled = connections[name].execute(plugin.memberships_sql).rowcount
                if enrolled < TABLES + PARTITIONS:
                    raise RuntimeError(f"the trigger enrolled only {enrolled} tables for {name}")
        print(f"| Statement | Plain | {' | '.join(PLUGINS)} | Target |\n|---|{'--:|' * (len(PLUGINS) + 2)}")
        for case in CASES:
            taken = measure(case, connections, rounds)
            plain = taken.pop("plain")
            limit = case.allows(plain)
            cells = [
                f"{ms:.2f} ms ({ms / plain:.1f}x){' **missed**' * (ms > limit)}" for ms in taken.values()
            ]
            print(f"| {case.name} | {plain:.2f} ms | {' | '.join(cells)} | {limit:.2f} ms |", flush=True)
            missed |= max(taken.values()) > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
