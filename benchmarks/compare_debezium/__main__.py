"""Runs Debezium and walbridge on the same writes, and moves from one to the other.

Exits with 1 on any difference that docs/guides/debezium.md does not list, and on any row lost or repeated.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from benchmarks.arena import Arena, open_arena
from benchmarks.command import names_among, run_command
from benchmarks.compare_debezium import writes
from benchmarks.compare_debezium.capture import Capture, capture
from benchmarks.compare_debezium.deliberate import explanation
from benchmarks.compare_debezium.differences import find_differences
from benchmarks.compare_debezium.handover import hand_over
from bridge.local.stack import PostgresServer
from tests.support.stack import binaries_with_extensions

_FAULTS_SHOWN = 40


def judge(captured: Capture) -> list[str]:
    explained = [(explanation(found), found) for found in find_differences(captured)]
    print(f"  {sum(map(len, captured.debezium.values()))} records of {len(captured.types)} columns compared")
    for name, count in Counter(name for name, _ in explained if name).items():
        print(f"  deliberate: {name} ({count})")
    return [str(found) for name, found in explained if not name]


def records(arena: Arena) -> list[str]:
    return judge(capture(arena, arena.stack.postgres, writes.STANDARD))


def extensions(arena: Arena) -> list[str]:
    with PostgresServer(arena.folder / "extensions", binaries=binaries_with_extensions()) as server:
        return judge(capture(arena, server, writes.EXTENSIONS))


def handover(arena: Arena) -> list[str]:
    summary, faults = hand_over(arena)
    print(f"  {summary}")
    return faults


PARTS = {part.__name__: part for part in (records, extensions, handover)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare_debezium", description=__doc__)
    add = parser.add_argument
    add("--parts", type=names_among(PARTS), default=list(PARTS), metavar="A,B", help=", ".join(PARTS))
    add("--stack", type=Path, metavar="DIR", help="use this running stack, and start none")
    options = parser.parse_args()
    failed = False
    with open_arena(options.stack) as arena:
        for name in options.parts:
            print(f"{name}:", flush=True)
            faults = PARTS[name](arena)
            for fault in faults[:_FAULTS_SHOWN]:
                print(f"  UNEXPECTED: {fault}")
            print(f"  FAILED in {len(faults)} places" if faults else "  passed", flush=True)
            failed |= bool(faults)
    return failed


if __name__ == "__main__":
    sys.exit(run_command(main))
