"""Runs concurrent DDL and DML with and without walbridge: `python -m tests.differential --statements N --seed S`."""

import argparse
import contextlib
import functools
import itertools
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bridge.local.stack import PostgresServer, Stack
from tests.differential.rounds import generate, judge
from tests.differential.runs import MODES, SERVER_SETTINGS, Finding, Servers
from tests.differential.schedule import CHECK, SESSIONS, parse
from tests.differential.shrinking import shrink


def arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.differential", description=__doc__)
    add = parser.add_argument
    add("--statements", type=int, default=1000, help="how many DDL statements must succeed (default: 1000)")
    add("--seed", type=int, default=0, help="the first round's seed; each round takes the next (default: 0)")
    add("--round", type=int, default=400, help="DDL statements in a round (default: 400)")
    add("--mode", choices=MODES, help="default: each in turn, by the seed")
    add("--postgres", type=int, help="a major version (default: the local stack's)")
    add(
        "--shrink", type=float, default=120, metavar="SECONDS", help="time to shrink a finding (default: 120)"
    )
    add("--streaming", action="store_true", help="turn on postgres.stream_open_transactions")
    add("--keep-going", action="store_true", help="go on after a finding")
    add("--replay", type=Path, metavar="FILE", help="run this schedule; needs --mode")
    options = parser.parse_args()
    if options.replay and not options.mode:
        parser.error("--replay needs --mode")
    if min(options.statements, options.round) < 1:
        parser.error("--statements and --round must be at least 1")
    return options


def _stream_everything(version):
    if version and version >= 16:
        return {"debug_logical_replication_streaming": "immediate"}
    return {"logical_decoding_work_mem": "64kB"}


@contextlib.contextmanager
def started(version, streaming):
    """Kafka and the registry are those of WALBRIDGE_TEST_STACK, if it is set. PostgreSQL is always our own."""
    with (
        tempfile.TemporaryDirectory(prefix="walbridge-differential-") as folder,
        contextlib.ExitStack() as running,
    ):
        if shared := os.environ.get("WALBRIDGE_TEST_STACK"):
            addresses = Stack(Path(shared)).addresses
        else:
            stack = Stack(Path(folder, "stack"))
            running.callback(stack.down)
            addresses = stack.up()
        settings = SERVER_SETTINGS | (_stream_everything(version) if streaming else {})
        postgres = running.enter_context(PostgresServer(Path(folder, "postgres"), version, settings))
        modes = [mode for mode in MODES if mode != "pglogical" or postgres.binaries.has_pglogical]
        yield Servers(postgres.dsn, addresses.kafka, addresses.registry, streaming), modes


def play(servers, mode, steps, expected, title, shrink_seconds):
    """The round's counts. A finding is printed in the form that `--replay` reads."""
    try:
        counts = judge(servers, mode, steps, expected)
    except Finding as finding:
        print(f"{title}, {mode}: {finding}", flush=True)
        steps, finding = shrink(steps, finding, functools.partial(judge, servers, mode), shrink_seconds)
        print("".join(f"-- {line}\n" for line in f"{title}, {mode}: {finding}".splitlines()), end="")
        for number, step in enumerate([*steps, CHECK]):
            outcome, *logged = finding.remarks.get(number, [""])
            print(f"{step}  -- {number} {outcome if step.actor in SESSIONS else ''}".rstrip())
            print("".join(f"    -- {line}\n" for line in logged), end="", flush=True)
        return Counter(findings=1)
    print(f"{title}, {mode}: {counts['DDL that succeeded']} DDL statements, no finding", flush=True)
    return counts


def main():
    options, totals = arguments(), Counter()
    with started(options.postgres, options.streaming) as (servers, modes):
        if options.replay:
            steps = parse(options.replay.read_text())
            totals = play(servers, options.mode, steps, None, options.replay, options.shrink)
        for seed in () if options.replay else itertools.count(options.seed):
            mode = options.mode or modes[seed % len(modes)]
            steps, expected = generate(servers, mode, seed, options.round)
            totals += play(servers, mode, steps, expected, f"seed {seed}", options.shrink)
            done = totals["DDL that succeeded"] + totals["findings"] * options.round
            if done >= options.statements or (totals["findings"] and not options.keep_going):
                break
    for what, count in sorted(totals.items()):
        print(f"{count:>10,}  {what}")
    return 1 if totals["findings"] else 0


if __name__ == "__main__":
    sys.exit(main())
