"""The first snapshot with one worker and with four, over a slow link: `python -m benchmarks.snapshot_workers`.

A relay holds back what PostgreSQL sends. It sets no limit on the bytes under way, as TCP's window would, so it favours
the single worker. The clock runs while the snapshot's temporary slot exists.
"""

import argparse
import queue
import socket
import statistics
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from psycopg.conninfo import make_conninfo

from benchmarks import datasets, stopwatch
from benchmarks.arena import Arena, Database, open_arena
from benchmarks.command import run_command
from benchmarks.contestants import Course, Walbridge
from benchmarks.topics import committed_batches
from benchmarks.waiting import Failure

WORKERS = (1, 4)
TARGET = 2.5
_HOST = "127.0.0.1"
_READS_UNDER_WAY = 64
_EXPORT = """SELECT 1 FROM pg_replication_slots
             WHERE database = current_database() AND temporary AND confirmed_flush_lsn IS NOT NULL"""


class SlowLink:
    """A port on loopback that leads to another. Each round trip takes that much longer."""

    def __init__(self, port: int, seconds: float) -> None:
        self._target, self._seconds = (_HOST, port), seconds
        self._listener = socket.create_server((_HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.create_connection(self._target)
                for source, target, seconds in ((client, server, 0), (server, client, self._seconds)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    line: queue.Queue[tuple[float, bytes]] = queue.Queue(_READS_UNDER_WAY)
                    threading.Thread(target=_take, args=(source, line, seconds), daemon=True).start()
                    threading.Thread(target=_deliver, args=(line, target), daemon=True).start()


def _take(source: socket.socket, line: queue.Queue[tuple[float, bytes]], seconds: float) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 18):
            line.put((time.monotonic() + seconds, data))
    line.put((0, b""))


def _deliver(line: queue.Queue[tuple[float, bytes]], target: socket.socket) -> None:
    with suppress(OSError):
        for due, data in iter(line.get, (0, b"")):
            time.sleep(max(0, due - time.monotonic()))
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


def _seconds(course: Course, link: SlowLink, workers: int, rows: int) -> float:
    bridge = Walbridge(course, "pgoutput")
    bridge.enter()
    slow = {"dsn": make_conninfo(course.database.dsn, port=link.port)}
    sections = {"postgres": slow, "snapshot": {"workers": workers}}
    bridge = Walbridge(course, "pgoutput", sections=sections, name=bridge.name)
    sql = course.database.sql
    with stopwatch.running(bridge):
        stopwatch.watch(bridge, lambda: sql(_EXPORT), "the snapshot to begin", 0.01)
        started = time.monotonic()
        stopwatch.watch(bridge, lambda: not sql(_EXPORT), "the snapshot to end", 0.02)
        seconds = time.monotonic() - started
    if (delivered := sum(map(len, committed_batches(course.arena, bridge.topic())))) != rows:
        raise Failure(f"With {workers} workers it delivered {delivered} records, not {rows}.")
    return seconds


def measure(arena: Arena, tables: int, rows: int, rounds: int, delay: float) -> dict[int, list[float]]:
    """The rows a second of each round, by the number of workers."""
    rates: dict[int, list[float]] = {workers: [] for workers in WORKERS}
    dataset = datasets.many_orders(tables)
    with Database(arena) as database, closing(SlowLink(database.server.port, delay)) as link:
        dataset.create(database)
        dataset.write(database, rows)
        database.sql("VACUUM ANALYZE")
        course = Course(arena, database, ["orders_*"], snapshot=True, partitions=3 if tables == 1 else 1)
        for number in range(rounds):
            for workers in WORKERS[:: -1 if number % 2 else 1]:
                rates[workers].append(rows / _seconds(course, link, workers, rows))
            arena.delete_topics()
    return rates


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.snapshot_workers", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the one table (default: %(default)s)")
    parser.add_argument("--tables", type=int, default=100, help="of 1,000 rows each (default: %(default)s)")
    parser.add_argument("--delay", type=float, default=5, help="in milliseconds (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each case (default: %(default)s)")
    parser.add_argument("--stack", type=Path, metavar="DIR", help="use this running stack, and start none")
    options = parser.parse_args()
    if min(options.rows, options.tables, options.rounds) <= 0 or not 0 <= options.delay <= 1000:
        parser.error("--rows, --tables and --rounds must be positive, and --delay from 0 to 1000")
    cases = {
        f"One table of {options.rows:,} rows": (1, options.rows),
        f"{options.tables:,} tables of 1,000 rows": (options.tables, options.tables * 1000),
    }
    print(
        "| First snapshot | Rows a second, one worker | Four | Ratio | Target | Result |\n" + "|---" * 6 + "|"
    )
    with open_arena(options.stack) as arena:
        for name, (tables, rows) in cases.items():
            rates = measure(arena, tables, rows, options.rounds, options.delay / 1000)
            one, four = (statistics.median(rates[workers]) for workers in WORKERS)
            result = "met" if four / one >= TARGET else "MISSED"
            print(
                f"| {name} | {one:,.0f} | {four:,.0f} | {four / one:.2f} | ≥ {TARGET} | {result} |",
                flush=True,
            )
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
