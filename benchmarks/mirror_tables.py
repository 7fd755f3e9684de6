"""The mirror with many small tables: the cost of a batch, the delay to a cut, and what piles up."""

import bisect
import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.compute as pc
import tomli_w
from pyiceberg.table import StaticTable

from benchmarks.arena import Arena, Database
from benchmarks.datasets import create_orders
from benchmarks.waiting import Failure, wait_for
from bridge.lsn import parse_lsn

PRESENT = Path(__file__).parents[1]
# Batches that the JVM gets to warm up, before those that count.
_WARM_UP = 1
_TRANSACTIONS_A_SECOND = 20
_BATCHES_OF_A_ROUND = 50


class Run(NamedTuple):
    seconds: float
    # What the job logged for each batch that had records, and in `at` the time.
    cuts: list[dict[str, Any]]


def _python(release: Path, *arguments: object, **options: Any) -> subprocess.Popen[str]:
    command = [sys.executable, "-P", *map(str, arguments)]
    return subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(release)}, text=True, **options)


class Tables:
    """Copies of `orders`, and the running bridge of a release."""

    def __init__(self, database: Database, config: dict[str, Any], count: int, rows: int) -> None:
        self.database, self.config, self.rows = database, config, rows
        self.names = [f"orders_{number}" for number in range(count)]
        self._choose = random.Random(count)

    def update(self, rows: int, tables: int | None = None) -> int:
        """One transaction, on that many random rows of each table. Returns a position just before its commit."""
        with self.database.connection.transaction():
            for name in self._choose.sample(self.names, tables or len(self.names)):
                ids = self._choose.sample(range(1, self.rows + 1), rows)
                self.database.sql(f"UPDATE {name} SET amount = amount + 1 WHERE id = ANY (%s)", ids)
            return self._position()

    def wait_until_in_kafka(self) -> None:
        confirmed = (
            "SELECT 1 FROM pg_replication_slots"
            " WHERE database = current_database() AND confirmed_flush_lsn - '0/0' >= %s"
        )
        position = self._position()
        wait_for(lambda: self.database.sql(confirmed, position), "the bridge to catch up")

    def folder(self, namespace: str, table: str) -> Path:
        return Path(self.config["mirror"]["warehouse"], f"{namespace}_public", table)

    def check(self, namespace: str) -> None:
        """With PyIceberg, on the first table and the last."""
        for name in {self.names[0], self.names[-1]}:
            metadata = self.folder(namespace, name) / "metadata"
            version = (metadata / "version-hint.text").read_text()
            rows = StaticTable.from_metadata(str(metadata / f"v{version}.metadata.json")).scan().to_arrow()
            found = rows.num_rows, pc.sum(rows["amount"]).as_py()
            (expected,) = self.database.sql(f"SELECT count(*), sum(amount) FROM {name}")
            if found != expected:
                raise Failure(f"The mirror of {name} has (rows, amount) {found}, and the source {expected}.")

    def _position(self) -> int:
        return parse_lsn(self.database.sql("SELECT pg_current_wal_insert_lsn()::text")[0][0])


@contextmanager
def captured_tables(arena: Arena, count: int, rows: int, release: Path = PRESENT) -> Iterator[Tables]:
    with Database(arena) as database:
        name = arena.new_prefix()
        config = {
            "name": name,
            "postgres": {"dsn": database.dsn, "plugin": "pgoutput", "tables": ["public.orders_*"]},
            "kafka": {"bootstrap_servers": arena.kafka},
            "registry": {"url": arena.registry},
            "monitor": {"log_level": "error"},
            "mirror": {"warehouse": str(arena.folder / name)},
        }
        tables = Tables(database, config, count, rows)
        create_orders(database)
        for table in tables.names:
            database.sql(f"CREATE TABLE {table} (LIKE orders INCLUDING ALL)")
            database.sql(f"INSERT INTO {table} SELECT * FROM orders_between(1, %s)", rows)
        path = arena.folder / f"{name}.toml"
        path.write_text(tomli_w.dumps(config))
        run = ("-m", "bridge", "run", "-c", path)
        if _python(release, *run, "--until-caught-up").wait():
            raise Failure("The bridge could not take its snapshot.")
        with _python(release, *run) as bridge:
            try:
                yield tables
            finally:
                bridge.terminate()


class Mirror:
    """The mirror of a release, in a process of its own. It is idle between its runs."""

    def __init__(self, arena: Arena, namespace: str, release: Path = PRESENT) -> None:
        self.namespace = namespace
        script = Path(__file__).with_name("mirror_worker.py")
        worker = _python(release, script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=arena.folder)
        self._worker = arena.resources.enter_context(worker)

    def run(self, tables: Tables, *, seconds: float = 0, **settings: object) -> Run:
        """For that long, or else until it has caught up."""
        mirror = tables.config["mirror"] | {"namespace": self.namespace} | settings
        asked = {"config": tables.config | {"mirror": mirror}, "seconds": seconds}
        print(json.dumps(asked), file=self._worker.stdin, flush=True)
        if not (line := self._worker.stdout.readline()):
            raise Failure("The mirror failed.")
        answer = json.loads(line)
        return Run(answer["seconds"], [cut for cut in answer["cuts"] if cut["records"]])


class Cost(NamedTuple):
    """Seconds for a batch in a running job, and for a call of `run_mirror` that has one batch to do."""

    batch: float
    call: float


def batch_costs(tables: Tables, mirrors: list[Mirror], updates: int, rounds: int) -> list[Cost]:
    """All mirrors read the same topics."""

    def backlog(batches: int) -> list[Run]:
        for _ in range(batches):
            tables.update(updates // len(tables.names))
            tables.wait_until_in_kafka()
        runs = [mirror.run(tables, batch_records=updates) for mirror in mirrors]
        if any([cut["records"] for cut in run.cuts] != [updates] * batches for run in runs):
            raise Failure("The batches were not those that were meant.")
        return runs

    for mirror in mirrors:
        mirror.run(tables)
    running, single = backlog(_WARM_UP + rounds), backlog(1)
    for mirror in mirrors:
        tables.check(mirror.namespace)
    return [
        Cost(statistics.median(cut["seconds"] for cut in many.cuts[_WARM_UP:]), one.seconds)
        for many, one in zip(running, single, strict=True)
    ]


def delays(tables: Tables, mirror: Mirror, seconds: float) -> list[float]:
    """From each commit until a cut has it, with the default settings. A transaction updates 10 rows in 2 tables."""
    mirror.run(tables)
    commits = []
    with ThreadPoolExecutor(1) as pool:
        # Long enough for the last transaction's cut, even if that is late.
        running = pool.submit(mirror.run, tables, seconds=seconds + 25)
        started = time.monotonic()
        for number in range(int(seconds * _TRANSACTIONS_A_SECOND)):
            time.sleep(max(0, started + number / _TRANSACTIONS_A_SECOND - time.monotonic()))
            commits.append((tables.update(5, tables=2), time.time()))
        cuts = running.result().cuts
    print("Seconds for each batch:", *(cut["seconds"] for cut in cuts), flush=True)
    ends = [parse_lsn(cut["end_lsn"]) for cut in cuts]
    if not ends or ends[-1] <= commits[-1][0]:
        raise Failure("The last transaction was in no cut within 25 seconds.")
    tables.check(mirror.namespace)
    return sorted(cuts[bisect.bisect_right(ends, lsn)]["at"] - at for lsn, at in commits)


class Footprint(NamedTuple):
    """What the warehouse holds after so many batches, just before upkeep."""

    batches: int
    data_files: int
    metadata_files: int
    metadata_bytes: int


def footprints(tables: Tables, mirror: Mirror, batches: int) -> Iterator[Footprint]:
    """Upkeep follows every 50 batches, and keeps their cuts. The first table has a history, the last only inserts."""
    settings = {"history": [tables.names[0]], "batch_records": 1, "upkeep_minutes": 1_000_000}
    changing = tables.names[:-1]
    mirror.run(tables, history=settings["history"])
    choose, done, last_id = random.Random(batches), 0, tables.rows
    while done < batches:
        for _ in range(_BATCHES_OF_A_ROUND):
            ids = ", ".join(map(str, choose.sample(range(1, last_id + 1), 50)))
            new = f"SELECT * FROM orders_between({last_id + 1}, {last_id + 2})"
            statements = [f"INSERT INTO {name} {new}" for name in tables.names]
            for name in changing:
                statements.append(f"UPDATE {name} SET amount = amount + 1 WHERE id IN ({ids})")
                statements.append(f"DELETE FROM {name} WHERE id = {choose.randint(1, last_id)}")
            tables.database.sql("; ".join(statements))
            last_id += 2
            # So that the bridge gives each transaction a manifest, and the mirror a batch.
            time.sleep(0.1)
        tables.wait_until_in_kafka()
        started = time.monotonic()
        done += len(mirror.run(tables, **settings).cuts)
        files = [path for path in Path(tables.config["mirror"]["warehouse"]).rglob("[!.]*") if path.is_file()]
        metadata = [path.stat().st_size for path in files if path.parent.name == "metadata"]
        yield Footprint(done, len(files) - len(metadata), len(metadata), sum(metadata))
        hours = (time.monotonic() - started) / 3600
        mirror.run(tables, **settings | {"upkeep_minutes": 0, "keep_cuts_hours": hours})
    tables.check(mirror.namespace)
