"""The two experiments: many faults in a row, and one long outage of Kafka."""

import math
import random
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import cycle

import psutil

from bridge.runtime.admin import prepared_state
from tests.campaign import outputs
from tests.campaign.checker import Finding, check
from tests.campaign.faults import MIRROR_WEIGHTS, WEIGHTS, Faults, name_of
from tests.campaign.rig import SHORT_TIMEOUTS, Rig, Servers
from tests.campaign.trouble import Trouble
from tests.campaign.workload import Workload

_ROUND_FAULTS = 125
_STREAMING_SERVER = {"logical_decoding_work_mem": "64kB"}
_STREAMING = SHORT_TIMEOUTS | {"postgres": SHORT_TIMEOUTS["postgres"] | {"stream_open_transactions": True}}
_PADDED_SHARE = 0.2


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
        written = outputs.gather(evidence, rig.bridge.kafka, rig.bridge.registry, rig.bridge.name)
        self.findings += check(evidence)
        self.findings += outputs.check_flat(evidence, written) + outputs.check_outbox(evidence, written)
        changes = [noted for noted in evidence.noted if noted.op != "r"]
        events = [event["change"] for manifest in evidence.manifests for event in manifest["tables"]]
        self.figures.update(
            {
                "source transactions": len({noted.xid for noted in changes}),
                "changes": len(changes),
                "flat rows": sum(map(len, written.flat.values())),
                "outbox events": sum(map(len, written.events.values())),
                "Kafka transactions": len(evidence.manifests),
                "snapshots finished": events.count("snapshot_done"),
                "tables set aside": events.count("set_aside"),
                "tables with dead letters": events.count("dead_letter"),
                **{name: workload.done[name] for name in ("rollbacks", "DDL")},
            }
        )
        return evidence


def run_campaign(
    folder, faults, seed, plugins, say=print, seconds=math.inf, *, mirror=False, streaming=False, only=()
):
    """In rounds, each with a new database and the next plugin. It ends early at a finding, or after `seconds`."""
    possible = WEIGHTS | MIRROR_WEIGHTS if mirror else WEIGHTS
    weights = {fault: weight for fault, weight in possible.items() if not only or name_of(fault) in only}
    report, chance, deadline = Report(), random.Random(seed), time.monotonic() + seconds
    round_size = min(_ROUND_FAULTS, math.ceil(faults / len(plugins)))
    # Every kind comes once before chance takes over, so that a short run misses none.
    untried = list(weights)
    settings, padded = (_STREAMING, _PADDED_SHARE) if streaming else (SHORT_TIMEOUTS, 0)
    with Servers(folder, 3, _STREAMING_SERVER if streaming else ()) as servers:
        for goal, plugin in zip(range(round_size, faults + round_size, round_size), cycle(plugins)):
            with Rig.running(servers, plugin, instances=2, settings=settings) as rig:
                if mirror:
                    rig.start_mirror()
                request = rig.snapshot_requester()
                trouble = Trouble(rig.bridge, prepared_state(rig.bridge.config)[0])
                with Workload(
                    rig.bridge.dsn, chance.random(), request_snapshot=request, padded=padded
                ) as workload:
                    injector, streamed = Faults(rig, workload, chance), 0
                    while report.faults < min(goal, faults) and time.monotonic() < deadline:
                        time.sleep(chance.uniform(0, 0.2))
                        trouble.now_and_then(chance)
                        fault = untried[0] if untried else chance.choices(list(weights), weights.values())[0]
                        name, started = name_of(fault), time.monotonic()
                        hit = fault(injector)
                        untried = untried[1:] + untried[:1] * (not hit)
                        rig.wait_for_progress()
                        workload.check()
                        if streaming:
                            before, streamed = streamed, rig.streamed_transactions()
                            report.figures["transactions streamed while open"] += max(streamed - before, 0)
                        if hit:
                            report.recoveries[name].append(time.monotonic() - started)
                            say(
                                f"{report.faults:4}/{faults} {plugin}: {name}, {report.recoveries[name][-1]:.1f} s"
                            )
                trouble.cure()
                evidence = report.examine(rig, workload)
                report.findings += trouble.check(evidence.manifests)
                if mirror:
                    report.figures["cuts of the mirror"] += rig.mirror.cuts
                    report.findings += rig.mirror.check(evidence)
            say(f"Checked: {len(report.findings)} findings in {report.figures['changes']:,} changes so far")
            if report.findings or time.monotonic() > deadline:
                break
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
