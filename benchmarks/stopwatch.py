"""Times one run from outside. PostgreSQL says when it starts, and a read_committed reader when it ends."""

import math
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from benchmarks.arena import Database, finish
from benchmarks.contestants import Contestant, Recvlogical, ServerAlone, Walbridge
from benchmarks.topics import Decoder, committed_batches, offset_sum, partitions_of, reading
from benchmarks.waiting import Failure, T, wait_for

Sample = dict[str, float]

# The table whose only row ends a backlog.
FINISH = "finish"
# Above this rate, a call of the writer commits several transactions. Round trips would fill a core.
_MOST_CALLS_A_SECOND = 1000
_LATENCY_WARM_UP = 0.3
_QUIET_SECONDS = 1.0
_STREAMING = """SELECT clock_timestamp() FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
                WHERE slot_name = %s AND state <> 'startup'"""
_SENDER = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s"
_READING_ORDERS = """SELECT query_start FROM pg_stat_activity
                     WHERE datname = current_database() AND pid <> pg_backend_pid() AND query_start > to_timestamp(%s)
                       AND query ~ '^(COPY|SELECT "id").*orders'"""


class Meter:
    """The CPU time and peak memory of a process from now on. It needs Linux's /proc."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._cpu = self._cpu_seconds()

    def read(self) -> Sample:
        peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())
        return {"cpu_seconds": self._cpu_seconds() - self._cpu, "peak_mib": int(peak[0]) / 1024}

    def _cpu_seconds(self) -> float:
        return sum(self._process.cpu_times()[:2])


@contextmanager
def running(contestant: Contestant) -> Iterator[None]:
    try:
        contestant.start()
        # A process that is used again starts each run with its peak forgotten.
        Path(f"/proc/{contestant.pid}/clear_refs").write_text("5")
        yield
    finally:
        contestant.stop()
        contestant.course.database.drop_slots(contestant.name)


def watch(contestant: Contestant, condition: Callable[[], T | None], what: str, every: float) -> T:
    check_at = time.monotonic() + 2

    def checked() -> T | None:
        nonlocal check_at
        if time.monotonic() > check_at:
            contestant.check()
            check_at += 2
        return condition()

    return wait_for(checked, what, every)


def _moment(contestant: Contestant, query: str, parameter: object) -> float:
    sql = contestant.course.database.sql
    return watch(contestant, lambda: sql(query, parameter), "it to start", 0.004)[0][0].timestamp()


def await_streaming(contestant: Contestant) -> float:
    return _moment(contestant, _STREAMING, contestant.name)


def _check_delivery(contestant: Contestant, rows: int) -> None:
    delivered = sum(map(len, committed_batches(contestant.course.arena, contestant.topic())))
    if delivered != rows:
        raise Failure(f"It delivered {delivered} records, not {rows}.")


def drain(contestant: Contestant, rows: int, end_lsn: str) -> Sample:
    if isinstance(contestant, Recvlogical):
        return _drain_to_nowhere(contestant, end_lsn)
    if isinstance(contestant, ServerAlone):
        return _decode_only(contestant, rows, end_lsn)
    last_place = partitions_of({contestant.topic(FINISH): contestant.course.partitions})
    with reading(contestant.course.arena, last_place) as consumer:
        launched = time.time()
        with running(contestant):
            started = await_streaming(contestant)
            meter = Meter(contestant.pid)
            sender = Meter(contestant.course.database.sql(_SENDER, contestant.name)[0][0])
            broker = Meter(contestant.course.arena.broker_pid)
            (last,) = watch(contestant, lambda: consumer.consume(1, 1), "the last row", 0)
            sample = {"seconds": time.time() - started, "start_seconds": started - launched, **meter.read()}
            sample["sender_seconds"] = sender.read()["cpu_seconds"]
            sample["broker_seconds"] = broker.read()["cpu_seconds"]
    if last.error():
        raise Failure(f"Cannot read {last.topic()}: {last.error().str()}")
    _check_delivery(contestant, rows + 1)
    return sample


def _drain_to_nowhere(contestant: Recvlogical, end_lsn: str) -> Sample:
    contestant.end_lsn = end_lsn
    sql = contestant.course.database.sql
    confirmed = "SELECT confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots WHERE slot_name = %s"
    with running(contestant):
        started = await_streaming(contestant)
        assert contestant.process
        contestant.process.wait()
        sample = {"seconds": time.time() - started}
        contestant.check()
        wait_for(lambda: sql(confirmed, end_lsn, contestant.name)[0][0], "it to confirm the whole backlog")
    return sample


def _decode_only(server: ServerAlone, rows: int, end_lsn: str) -> Sample:
    try:
        server.start()
        started = time.time()
        messages = server.decode(end_lsn)
        sample = {"seconds": time.time() - started}
    finally:
        server.stop()
    if messages <= rows:
        raise Failure(f"It decoded only {messages} messages for {rows} rows.")
    return sample


def snapshot(contestant: Contestant, rows: int) -> Sample:
    """The first snapshot where the course asks for one, and otherwise one that is asked for while streaming."""
    arena, launched = contestant.course.arena, time.time()
    places = partitions_of({contestant.topic("orders"): contestant.course.partitions})
    sample: Sample = {}
    reached, reached_at = 0, 0.0

    def has_ended() -> bool:
        nonlocal reached, reached_at
        if (now := offset_sum(arena, places, committed=True)) != reached:
            reached, reached_at = now, time.time()
            sample.update(meter.read())
        return reached >= rows and time.time() - reached_at > _QUIET_SECONDS

    with running(contestant):
        request = None
        if isinstance(contestant, Walbridge) and not contestant.course.snapshot:
            await_streaming(contestant)
            request = contestant.command("snapshot", "public.orders", "--no-truncate", "--no-wait")
        started = _moment(contestant, _READING_ORDERS, launched)
        meter = Meter(contestant.pid)
        watch(contestant, has_ended, "the last row", 0.04)
        if request:
            request.wait()
    _check_delivery(contestant, rows)
    return {"seconds": reached_at - started, **sample}


def copy_to_nowhere(database: Database) -> Sample:
    started = time.time()
    finish(database.client("psql", "--no-psqlrc", "-c", "COPY orders TO STDOUT (FORMAT binary)"))
    return {"seconds": time.time() - started}


def latency(contestant: Contestant, rows: int, rate: int) -> Sample:
    """From the commit time in each record to its arrival. Records are decoded only afterwards."""
    arena, database = contestant.course.arena, contestant.course.database
    script = arena.folder / "one-order.sql"
    burst = max(rate // _MOST_CALLS_A_SECOND, 1)
    script.write_text(f"CALL write_orders({burst})")
    # With one seed, every run gets its transactions at the same moments.
    pace = ("--no-vacuum", "--protocol=prepared", "--random-seed=1", f"--rate={rate // burst}", "--client=2")
    arrivals: list[tuple[float, bytes]] = []

    def all_arrived() -> bool:
        while len(arrivals) < rows and (message := consumer.poll(1)) is not None:
            arrivals.append((time.time(), message.value()))
        return len(arrivals) == rows

    places = partitions_of({contestant.topic("orders"): contestant.course.partitions})
    with reading(arena, places) as consumer, running(contestant):
        await_streaming(contestant)
        writer = database.client("pgbench", *pace, "-t", rows // burst // 2, "-f", script)
        watch(contestant, lambda: writer.poll() or all_arrived(), "the last row", 0)
        finish(writer)
    _check_delivery(contestant, rows)
    decode = Decoder(arena.registry).decode
    times = sorted((decode(value)["source"]["ts_us"] / 1e6, arrived) for arrived, value in arrivals)
    times = times[int(rows * _LATENCY_WARM_UP) :]
    reached = len(times) / (times[-1][0] - times[0][0])
    # The gaps are random, so few calls can be slow by chance.
    if reached < rate * min(0.8, 1 - 3 / math.sqrt(len(times) / burst)):
        raise Failure(f"The writer reached only {reached:.0f} transactions a second. Is the machine idle?")
    delays = [(arrived - committed) * 1000 for committed, arrived in times]
    percentiles = statistics.quantiles(delays, n=100, method="inclusive")
    return {"p50_ms": percentiles[49], "p99_ms": percentiles[98], "transactions_per_second": reached}


def idle(contestant: Contestant, seconds: float) -> Sample:
    with running(contestant):
        await_streaming(contestant)
        time.sleep(2)
        meter = Meter(contestant.pid)
        time.sleep(seconds)
        contestant.check()
        return {"seconds": seconds, **meter.read()}
