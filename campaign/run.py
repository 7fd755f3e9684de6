"""The two experiments: many faults in a row, and one long outage of Kafka."""

import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import psutil

from campaign.checker import Finding, check
from campaign.faults import WEIGHTS, Faults
from campaign.rig import SHORT_TIMEOUTS, Rig, Servers
from campaign.workload import Workload


@dataclass
class Report:
    # For each kind of fault, the seconds from each injection until the bridge had made progress.
    recoveries: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    figures: Counter[str] = field(default_factory=Counter)
    findings: list[Finding] = field(default_factory=list)

    @property
    def faults(self):
        return sum(map(len, self.recoveries.values()))

    def examine(self, rig, workload):
        evidence = rig.finish()
        self.findings += check(evidence)
        changes = [noted for noted in evidence.noted if noted.op != "r"]
        events = [event["change"] for manifest in evidence.manifests for event in manifest["tables"]]
        self.figures.update(
            {
                "source transactions": len({noted.xid for noted in changes}),
                "changes": len(changes),
                "Kafka transactions": len(evidence.manifests),
                "snapshots finished": events.count("snapshot_done"),
                **{name: workload.done[name] for name in ("rollbacks", "DDL")},
            }
        )


def run_campaign(folder, faults, seed, plugins, say=print):
    """The faults are shared out among the plugins, which take turns on the same servers."""
    report, chance = Report(), random.Random(seed)
    # Every kind comes once before chance takes over, so that a short run misses none.
    first_round = list(WEIGHTS)
    with Servers(folder, brokers=3) as servers:
        for turn, plugin in enumerate(plugins, 1):
            with Rig.running(servers, plugin, instances=2, settings=SHORT_TIMEOUTS) as rig:
                with Workload(rig.bridge.dsn, seed, request_snapshot=rig.snapshot_requester()) as workload:
                    injector = Faults(rig, workload, chance)
                    while report.faults < faults * turn // len(plugins):
                        time.sleep(chance.uniform(0, 0.2))
                        fault = (
                            first_round[0]
                            if first_round
                            else chance.choices(list(WEIGHTS), WEIGHTS.values())[0]
                        )
                        started = time.monotonic()
                        hit = fault(injector)
                        first_round = first_round[1:] + first_round[:1] * (not hit)
                        rig.wait_for_progress()
                        workload.check()
                        if hit:
                            name, seconds = fault.__name__.replace("_", " "), time.monotonic() - started
                            report.recoveries[name].append(seconds)
                            say(f"{report.faults:4}/{faults} {plugin}: {name}, {seconds:.1f} s")
                report.examine(rig, workload)
    return report


def run_outage(folder, seconds, seed, plugin, say=print):
    """With the default timeouts, and writers that keep a backlog growing."""
    report = Report()
    with Servers(folder, brokers=1) as servers, Rig.running(servers, plugin, instances=1, settings={}) as rig:
        process = psutil.Process(rig.instances[rig.leader()].popen.pid)

        def resident():
            return round(process.memory_info().rss / 2**20)

        with Workload(rig.bridge.dsn, seed, per_second=25) as workload:
            rig.wait_for_progress()
            report.figures["MiB resident before"] = resident()
            servers.kafka.kill()
            started, samples = time.monotonic(), []
            while time.monotonic() - started < seconds:
                rig.wait(lambda: samples.append(resident()) or True, "a sample")
                time.sleep(1)
                if len(samples) % 60 == 0:
                    say(f"{len(samples) // 60} min: {samples[-1]} MiB")
            report.figures["MiB resident at most, while Kafka was down"] = max(samples)
            report.figures["MiB of WAL waiting"] = (rig.bridge.wal_end() - rig.bridge.confirmed_lsn()) >> 20
            servers.kafka.start()
            rig.wait_for_progress()
            report.figures["MiB resident after catching up"] = resident()
        report.examine(rig, workload)
    return report
