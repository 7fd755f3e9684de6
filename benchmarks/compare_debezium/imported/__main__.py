"""Runs connector files on Debezium and, imported, on walbridge, and compares what they publish.

Every address in a file is replaced by one of a local server. Exits with 1 on any difference that
docs/guides/debezium.md does not list. A file that `walbridge import` refuses is reported, and is no failure.
"""

import argparse
import logging
import sys
from collections import Counter
from pathlib import Path

from benchmarks.arena import Arena, open_arena
from benchmarks.command import run_command
from benchmarks.compare_debezium.imported import ours, stage, takeover, theirs
from benchmarks.compare_debezium.imported.case import Case
from benchmarks.compare_debezium.imported.judging import differences
from benchmarks.compare_debezium.imported.published import Published
from benchmarks.waiting import Failure
from bridge.config.connector.files import read_connector
from bridge.config.connector.translate import translate
from bridge.errors import BridgeError

OWN_CONNECTORS = Path(__file__).parents[1] / "connectors"
_AT_A_TIME = 6
_FAULTS_SHOWN = 8


def by_debezium(arena: Arena, cases: list[Case], folder: Path) -> dict[str, Published | Failure]:
    results: dict[str, Published | Failure] = {}
    for case in cases:
        file = folder / f"{case.name}.debezium.json"
        if file.exists() and (kept := Published.load(file)).inputs == stage.inputs(arena, case):
            results[case.name] = kept
    missing = [case for case in cases if case.name not in results]
    for start in range(0, len(missing), _AT_A_TIME):
        for case, result in theirs.publish(arena, missing[start : start + _AT_A_TIME]):
            results[case.name] = result
            if isinstance(result, Published):
                result.save(folder / f"{case.name}.debezium.json")
    return results


def compare(arena: Arena, case: Case, expected: Published | Failure, folder: Path, *, handover: bool) -> bool:
    try:
        if isinstance(expected, Failure):
            raise expected
        published = (takeover if handover else ours).publish(arena, case)
    except (Failure, BridgeError) as error:
        print(f"{case.name}: FAILED: {error}", flush=True)
        return False
    published.save(folder / f"{case.name}.{'handover' if handover else 'walbridge'}.json")
    faults = list(differences(case, expected, published))
    verdict = f"DIFFERS in {len(faults)} places" if faults else f"matches in {len(expected.records)} records"
    print(f"{case.name}: {verdict}", *faults[:_FAULTS_SHOWN], sep="\n  ", flush=True)
    return not faults


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.compare_debezium.imported", description=__doc__
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, metavar="CONNECTOR", help="default: the project's own")
    add("--handover", action="store_true", help="let Debezium begin, and walbridge carry on from its slot")
    add(
        "--keep",
        type=Path,
        metavar="DIR",
        help="save both sides here; with --stack, Debezium's is used again",
    )
    add(
        "--stack",
        type=Path,
        metavar="DIR",
        help="use this running stack, which nothing else may use meanwhile",
    )
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    cases, verdicts = [], Counter[str]()
    for file in options.files or sorted(OWN_CONNECTORS.iterdir()):
        case = Case.read(file)
        if refused := translate(read_connector(file).settings, {}).report.refused:
            print(f"{case.name}: refused: {', '.join(refused)}", flush=True)
            verdicts["refused"] += 1
        elif case.name in (other.name for other in cases):
            raise Failure(f"Two files are named like {file.name}. Rename one.")
        else:
            cases.append(case)
    with open_arena(options.stack) as arena:
        folder = options.keep or arena.folder
        folder.mkdir(parents=True, exist_ok=True)
        expected = by_debezium(arena, cases, folder)
        for case in cases:
            is_same = compare(arena, case, expected[case.name], folder, handover=options.handover)
            verdicts["match" if is_same else "differ or fail"] += 1
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return bool(verdicts["differ or fail"])


if __name__ == "__main__":
    sys.exit(run_command(main))
