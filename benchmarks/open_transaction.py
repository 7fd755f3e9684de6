"""What `postgres.stream_open_transactions` gains: `python -m benchmarks.open_transaction`.

One transaction writes `orders` at an even pace while a bridge runs. What counts is the time from its commit until a
read_committed consumer has its last row.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

from benchmarks import datasets, stopwatch
from benchmarks.arena import Arena, Database, open_arena
from benchmarks.command import run_command
from benchmarks.contestants import Course, Walbridge
from benchmarks.stopwatch import FINISH, Sample
from benchmarks.topics import committed_batches, partitions_of, reading
from benchmarks.waiting import Failure

_STATEMENTS = 100
_TARGET = 0.6


def _write(database: Database, rows: int, seconds: float) -> None:
    started, each = time.monotonic(), rows // _STATEMENTS
    database.sql("BEGIN")
    for done in range(_STATEMENTS):
        time.sleep(max(started + seconds * done / _STATEMENTS - time.monotonic(), 0))
        database.sql(
            "INSERT INTO orders SELECT * FROM orders_between(%s, %s)", done * each + 1, (done + 1) * each
        )
    database.sql(f"INSERT INTO {FINISH} VALUES (1)")
    database.sql("COMMIT")


def measure(arena: Arena, rows: int, seconds: float, *, streaming: bool) -> Sample:
    with Database(arena) as database:
        datasets.orders(rows).create(database)
        database.sql(f"CREATE TABLE {FINISH} (id bigint PRIMARY KEY)")
        course = Course(arena, database, ["orders", FINISH])
        bridge = Walbridge(course, "pgoutput", sections={"postgres": {"stream_open_transactions": streaming}})
        bridge.enter()
        last_place = partitions_of({bridge.topic(FINISH): course.partitions})
        with reading(arena, last_place) as consumer, stopwatch.running(bridge):
            stopwatch.await_streaming(bridge)
            meter = stopwatch.Meter(bridge.pid)
            _write(database, rows, seconds)
            committed = time.monotonic()
            stopwatch.watch(bridge, lambda: consumer.consume(1, 1), "the last row", 0)
            sample = {"seconds": time.monotonic() - committed, **meter.read()}
            query = "SELECT stream_txns FROM pg_stat_replication_slots WHERE slot_name = %s"
            if streaming and not database.sql(query, bridge.name)[0][0]:
                raise Failure("The server streamed nothing. The rows must exceed logical_decoding_work_mem.")
        if (delivered := sum(map(len, committed_batches(arena, bridge.topic("orders"))))) != rows:
            raise Failure(f"It delivered {delivered} records, not {rows}.")
    arena.delete_topics()
    return sample


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.open_transaction", description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=2_000_000, help="in the transaction (default: %(default)s)")
    add("--seconds", type=float, default=60, help="over which they are written (default: %(default)s)")
    add("--rounds", type=int, default=3, help="runs with and without streaming (default: %(default)s)")
    add("--stack", type=Path, metavar="DIR", help="use this running stack, and start none")
    options = parser.parse_args()
    if min(options.rows, options.rounds) <= 0 or options.rows % _STATEMENTS or not 0 <= options.seconds < 1e5:
        parser.error("--rounds must be positive, --rows a positive multiple of 100, and --seconds a duration")
    samples: dict[bool, list[Sample]] = {False: [], True: []}
    with open_arena(options.stack) as arena:
        for _ in range(options.rounds):
            for streaming, taken in samples.items():
                taken.append(measure(arena, options.rows, options.seconds, streaming=streaming))

    def median(name: str, *, streaming: bool) -> float:
        return statistics.median(sample[name] for sample in samples[streaming])

    print("| Streaming | From the commit to the last row | The bridge's CPU time | Its peak memory |")
    print("|---|---|---|---|")
    for on in samples:
        delay, cpu, peak = (median(name, streaming=on) for name in ("seconds", "cpu_seconds", "peak_mib"))
        print(f"| {'On' if on else 'Off'} | {delay:.1f} s | {cpu:.1f} s | {peak:.0f} MiB |")
    ratio = median("seconds", streaming=True) / median("seconds", streaming=False)
    print(
        f"\nThe ratio is {ratio:.2f}. The target of {_TARGET} is {'met' if ratio <= _TARGET else 'missed'}."
    )
    return 0


if __name__ == "__main__":
    sys.exit(run_command(main))
