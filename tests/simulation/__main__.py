"""Runs any number of seeds: `python -m tests.simulation --seeds N`."""

import argparse
import logging
import sys
import traceback
from collections import Counter

from tests.simulation.world import simulate


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, help="how many seeds to run (default: 1000)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: 0)")
    options = parser.parse_args(arguments)
    if options.seeds < 1:
        parser.error("--seeds must be at least 1")
    seen: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.seeds):
        try:
            seen += simulate(seed)
        except Exception:
            traceback.print_exc()
            return 1
    for situation, count in sorted(seen.items()):
        print(f"{count:>10,}  {situation}")
    print(f"{options.seeds:,} seeds passed.")
    return 0


if __name__ == "__main__":
    logging.disable()
    sys.exit(main())
