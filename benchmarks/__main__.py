"""Measures walbridge beside Debezium, go-pq-cdc-kafka, pg_recvlogical and COPY. See docs/reference/benchmarks.md."""

import argparse
import os
import platform
import sys
import time
from pathlib import Path

import psycopg

from benchmarks import report
from benchmarks.arena import Arena, open_arena
from benchmarks.command import names_among, run_command
from benchmarks.contestants import CONTESTANTS, DEBEZIUM, PEER
from benchmarks.results import Results, describe_machine
from benchmarks.waiting import Failure
from benchmarks.workloads import WORKLOADS, Meeting
from bridge.local.downloads.cache import say
from bridge.records.transcoder import IMPLEMENTATION


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    for flag, known in (("--workloads", WORKLOADS), ("--contestants", CONTESTANTS)):
        add(
            flag,
            type=names_among(known, debezium=DEBEZIUM),
            default=list(known),
            metavar="A,B",
            help=", ".join(known),
        )
    add("--scale", type=float, default=1, help="multiplies every size (default: 1)")
    add("--rounds", type=int, default=3, help="runs of each contestant (default: 3)")
    add("--long-rounds", type=int, default=1, help="the same from the workload idle onwards (default: 1)")
    add("--results", type=Path, default=Path("build/benchmarks.json"), help="default: %(default)s")
    add("--stack", type=Path, metavar="DIR", help="use this running stack as it is, and start none")
    add("--peer", type=Path, metavar="PROGRAM", help=f"a build of {PEER}, which is left out without one")
    add("--report", action="store_true", help="measure nothing, and print the saved results")
    add("--write-docs", action="store_true", help="put the saved results into docs/reference/benchmarks.md")
    options = parser.parse_args()
    if min(options.scale, options.rounds, options.long_rounds) <= 0:
        parser.error("--scale, --rounds and --long-rounds must be positive")
    if options.peer is None:
        options.contestants = [name for name in options.contestants if name != PEER]
    elif not (options.peer.is_file() and os.access(options.peer, os.X_OK)):
        parser.error(f"--peer: {options.peer} is not a program")
    return options


def describe(arena: Arena) -> str:
    with psycopg.connect(arena.stack.postgres.dsn) as connection:
        version = connection.info.server_version
    return (
        f"{describe_machine()}, PostgreSQL {version // 10000}.{version % 100}, "
        f"Python {platform.python_version()}, {IMPLEMENTATION} transcoder"
    )


def measure(options: argparse.Namespace, results: Results) -> list[str]:
    """Returns the workloads that were run."""
    done = []
    with open_arena(options.stack) as arena:
        arena.peer = options.peer and options.peer.absolute()
        meeting = Meeting(arena, options.scale)
        for name in options.workloads:
            workload, started = WORKLOADS[name], time.monotonic()
            if not (contestants := [each for each in workload.contestants if each in options.contestants]):
                continue
            heat = meeting.run(name, contestants, options.long_rounds if workload.is_long else options.rounds)
            results.put(
                name,
                setting=describe(arena),
                scale=options.scale,
                rows=heat.rows,
                samples=heat.samples,
                failures=heat.failures,
            )
            done.append(name)
            say(f"{name} took {time.monotonic() - started:.0f} s")
    return done


def main() -> int:
    options = parse_arguments()
    results = Results(options.results)
    shown = list(results.workloads) if options.report else measure(options, results)
    if not shown:
        raise Failure(
            "There are no results: nothing was saved, or no chosen contestant is in those workloads."
        )
    print(report.table(results, shown))
    if options.write_docs:
        report.write_docs(results)
    return any(results.workloads[name]["failures"] for name in shown)


if __name__ == "__main__":
    sys.exit(run_command(main))
