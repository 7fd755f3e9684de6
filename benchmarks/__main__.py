"""Measures walbridge beside Debezium, go-pq-cdc-kafka, pg_recvlogical and COPY. See docs/reference/benchmarks.md."""

import argparse
import os
import platform
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import psycopg

from benchmarks import report
from benchmarks.arena import Arena, open_arena
from benchmarks.command import names_among, run_command
from benchmarks.contestants import CONTESTANTS, DEBEZIUM, PEER
from benchmarks.network import obstacle, on_near_host
from benchmarks.releases import contestant_at, present_revision
from benchmarks.results import Results, describe_machine
from benchmarks.waiting import Failure
from benchmarks.workloads import WORKLOADS, Meeting
from bridge.local.downloads.cache import say
from bridge.records.transcoder import IMPLEMENTATION

_AT_REVISION = "walbridge@"


def parse_contestants(text: str) -> tuple[list[str], list[str]]:
    """Those that run in the workloads that list them, and the revisions, which run in all."""
    names = text.split(",")
    others = [name for name in names if not name.startswith(_AT_REVISION)]
    try:
        revisions = [contestant_at(name.removeprefix(_AT_REVISION)) for name in names if name not in others]
    except Failure as failure:
        raise argparse.ArgumentTypeError(str(failure)) from None
    # A revision is shown beside the present code.
    others += ["walbridge"] * bool(revisions)
    return names_among(CONTESTANTS, debezium=DEBEZIUM)(",".join(others)), revisions


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--workloads", type=names_among(WORKLOADS), metavar="A,B", help=", ".join(WORKLOADS))
    add(
        "--contestants",
        type=parse_contestants,
        default=(list(CONTESTANTS), []),
        metavar="A,B",
        help=f"{', '.join(CONTESTANTS)}; debezium for both converters; {_AT_REVISION}REV for a git revision",
    )
    add("--scale", type=float, default=1, help="multiplies every size (default: 1)")
    add("--rounds", type=int, default=3, help="runs of each contestant (default: 3)")
    add("--long-rounds", type=int, default=1, help="the same from the workload idle onwards (default: 1)")
    add("--results", type=Path, default=Path("build/benchmarks.json"), help="default: %(default)s")
    add("--stack", type=Path, metavar="DIR", help="use this running stack as it is, and start none")
    add("--peer", type=Path, metavar="PROGRAM", help=f"a build of {PEER}, which is left out without one")
    add("--report", action="store_true", help="measure nothing, and print the saved results")
    add("--write-docs", action="store_true", help="merge the saved results into docs/reference/benchmarks.md")
    options = parser.parse_args()
    options.contestants, options.revisions = options.contestants
    if min(options.scale, options.rounds, options.long_rounds) <= 0:
        parser.error("--scale, --rounds and --long-rounds must be positive")
    if options.peer is None:
        options.contestants = [name for name in options.contestants if name != PEER]
    elif not (options.peer.is_file() and os.access(options.peer, os.X_OK)):
        parser.error(f"--peer: {options.peer} is not a program")
    return options


def runnable_workloads(options: argparse.Namespace) -> list[str]:
    """One that cannot run here is left out, unless it was asked for by name."""
    names = []
    for name in options.workloads or WORKLOADS:
        link = WORKLOADS[name].link
        reason = link and ("It needs servers of its own, not --stack." if options.stack else obstacle(link))
        if not reason:
            names.append(name)
        elif options.workloads:
            raise Failure(f"The workload {name} cannot run. {reason}")
        else:
            say(f"The workload {name} is left out. {reason}")
    return names


def describe(arena: Arena) -> str:
    with psycopg.connect(arena.stack.postgres.dsn) as connection:
        version = connection.info.server_version
    return (
        f"{describe_machine()}, PostgreSQL {version // 10000}.{version % 100}, "
        f"Python {platform.python_version()}, {IMPLEMENTATION} transcoder"
    )


def measure(options: argparse.Namespace, results: Results) -> list[str]:
    """Returns the workloads that were run."""
    names, revision, done = runnable_workloads(options), present_revision(), []
    host = on_near_host() if any(WORKLOADS[name].link for name in names) else nullcontext()
    with host as network, open_arena(options.stack) as arena:
        arena.peer = options.peer and options.peer.absolute()
        meeting = Meeting(arena, options.scale, network)
        for name in names:
            workload, started = WORKLOADS[name], time.monotonic()
            listed = [each for each in workload.contestants if each in options.contestants]
            if not (contestants := list(dict.fromkeys(listed + options.revisions))):
                continue
            heat = meeting.run(name, contestants, options.long_rounds if workload.is_long else options.rounds)
            results.put(
                name,
                revision=revision,
                setting=describe(arena),
                note=heat.note,
                scale=options.scale,
                rounds=heat.rounds,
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
    if options.report:
        shown = [name for name in options.workloads or results.workloads if name in results.workloads]
    else:
        shown = measure(options, results)
    if not shown:
        raise Failure(
            "There are no results: nothing was saved, or no chosen contestant is in those workloads."
        )
    print(report.table(results, shown))
    if options.write_docs:
        report.write_docs(results, shown)
    return any(results.workloads[name]["failures"] for name in shown)


if __name__ == "__main__":
    sys.exit(run_command(main))
