"""`python -m tests.campaign --faults 500 --seed 1`"""

import argparse
import math
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.campaign.checker import KINDS
from tests.campaign.faults import MIRROR_WEIGHTS, WEIGHTS, name_of
from tests.campaign.run import run_campaign, run_outage

PLUGINS = ("pglogical", "pgoutput")


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.campaign", description="Injects faults, then checks the topics."
    )
    parser.add_argument("--faults", type=int, default=500, help="how many to inject (default: 500)")
    parser.add_argument("--seed", type=int, default=1, help="draws the faults and the writes (default: 1)")
    parser.add_argument("--plugin", choices=PLUGINS, help="default: both, in turn")
    parser.add_argument("--minutes", type=float, default=math.inf, help="stop injecting after this long")
    parser.add_argument("--mirror", action="store_true", help="run the Iceberg mirror too, and check it")
    parser.add_argument(
        "--streaming", action="store_true", help="turn on postgres.stream_open_transactions, with pgoutput"
    )
    kinds = [name_of(fault) for fault in WEIGHTS | MIRROR_WEIGHTS]
    parser.add_argument(
        "--only", nargs="+", choices=kinds, default=(), metavar="FAULT", help=", ".join(kinds)
    )
    parser.add_argument(
        "--kafka-outage", type=float, metavar="SECONDS", help="in place of faults: memory while Kafka is down"
    )
    options = parser.parse_args()
    if options.faults < 1 or (options.kafka_outage is not None and options.kafka_outage <= 0):
        parser.error("--faults and --kafka-outage must be above zero")
    if not options.mirror and set(options.only) & set(map(name_of, MIRROR_WEIGHTS)):
        parser.error("a fault of the mirror needs --mirror")
    if options.streaming and (options.plugin == "pglogical" or options.kafka_outage):
        parser.error("--streaming goes with neither --plugin pglogical nor --kafka-outage")
    # So that the servers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder, started = Path(tempfile.mkdtemp(prefix="walbridge-campaign-")), time.monotonic()
    plugin = "pgoutput" if options.streaming else options.plugin
    plugins = [plugin] if plugin else PLUGINS
    say(f"Logs and data are in {folder}. They are kept if anything goes wrong.")
    if options.kafka_outage:
        report = run_outage(folder, options.kafka_outage, options.seed, plugins[0], say)
    else:
        seconds = options.minutes * 60
        choice = {"mirror": options.mirror, "streaming": options.streaming, "only": options.only}
        report = run_campaign(folder, options.faults, options.seed, plugins, say, seconds, **choice)
    show(report, time.monotonic() - started)
    if report.findings:
        sys.exit(1)
    shutil.rmtree(folder)


def say(line):
    print(line, file=sys.stderr, flush=True)


def show(report, seconds):
    if report.faults:
        print("| Fault | Injected | Median seconds to progress | Longest |\n|---|--:|--:|--:|")
        for name, times in sorted(report.recoveries.items()):
            print(f"| {name} | {len(times)} | {statistics.median(times):.1f} | {max(times):.1f} |")
        print(f"\n{report.faults} faults in {seconds / 60:.1f} minutes")
    for name, figure in report.figures.items():
        print(f"{name}: {figure:,}")
    found = Counter(finding.kind for finding in report.findings)
    print(", ".join(f"{found[kind]} {kind}" for kind in KINDS))
    for finding in report.findings[:30]:
        print(f"{finding.kind}: {finding.detail}")


main()
