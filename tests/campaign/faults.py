"""The faults. Each method returns whether it hit a running system; one that did not is not counted."""

import os
import signal
import socket
import threading
import time

from tests.support.kafka_proxy import ADD_PARTITIONS, END_TXN, PRODUCE

_TRANSACTIONAL_REQUESTS = (ADD_PARTITIONS, PRODUCE, END_TXN)


class Faults:
    def __init__(self, rig, workload, chance):
        self._rig = rig
        self._servers = rig.servers
        self._workload = workload
        self._chance = chance

    def kill_bridge(self):
        self._replace(self._rig.leader())
        return True

    def kill_both_instances(self):
        if not self._twin_is_ready():
            return False
        for role in self._rig.instances:
            self._rig.instances[role].kill()
        for role in self._rig.instances:
            self._rig.launch(role)
        return True

    def kill_twin_as_it_takes_over(self):
        if not self._twin_is_ready():
            return False
        leader = self._rig.leader()
        self._replace(leader)
        time.sleep(self._chance.uniform(0.1, 0.6))
        self._replace(self._other(leader))
        return True

    def stop_bridge(self):
        leader = self._rig.leader()
        self._rig.instances[leader].stop()
        self._rig.launch(leader)
        return True

    def freeze_bridge(self):
        """It wakes, with whatever it was about to send, once its twin has committed."""
        if not self._twin_is_ready():
            return False
        leader = self._rig.leader()
        frozen = self._rig.instances[leader]
        frozen.signal(signal.SIGSTOP)
        try:
            self._rig.wait(lambda: self._rig.leader() != leader, "the twin to take over")
            self._rig.wait_for_progress()
        finally:
            frozen.signal(signal.SIGCONT)
        return True

    def crash_postgres(self):
        self._servers.postgres.stop("immediate")
        self._servers.postgres.start()
        return True

    def kill_coordinator(self):
        # This topic has one partition here, and its leader coordinates every transaction.
        return self._kill_leader_of(lambda topic: topic == "__transaction_state")

    def kill_partition_leader(self):
        return self._kill_leader_of(lambda topic: topic.startswith(self._rig.bridge.name))

    def freeze_broker(self):
        """It wakes once the bridge has committed without it, and still takes itself for a leader."""
        if (broker := self._leader_of(self._is_in_every_commit)) is None:
            return False
        os.kill(broker.pid, signal.SIGSTOP)
        try:
            self._rig.wait_for_progress()
        finally:
            os.kill(broker.pid, signal.SIGCONT)
        return True

    def isolate_broker(self):
        """The bridge still reaches it, and it takes records that the others will never have."""
        if (broker := self._leader_of(self._is_in_every_commit)) is None:
            return False
        with self._servers.broker_network.isolating(broker):
            self._rig.wait_for_progress()
        return True

    def kill_mirror(self):
        if not self._rig.mirror.is_at_work():
            return False
        self._rig.mirror.replace()
        return True

    def kill_registry(self):
        """It stays away until the bridge has needed it."""
        leader = self._rig.instances[self._rig.leader()]
        complaint = "Cannot reach the registry"
        before = leader.output.count(complaint)
        self._servers.registry.kill()
        self._workload.change_a_schema()
        self._rig.wait(lambda: leader.output.count(complaint) > before, "the bridge to miss the registry")
        self._servers.registry.start()
        return True

    def cut_postgres(self):
        return self._servers.postgres_proxy.cut() > 0

    def cut_kafka(self):
        return sum(proxy.cut() for proxy in self._servers.kafka_proxies) > 0

    def black_hole_postgres(self):
        return self._silence([self._servers.postgres_proxy], requests=True)

    def black_hole_kafka(self):
        return self._silence(self._servers.kafka_proxies, requests=True)

    def lose_kafka_replies(self):
        """The brokers act on a request, a commit for example, and the bridge never hears of it."""
        return self._silence(self._servers.kafka_proxies, requests=False)

    def deliver_request_late(self):
        """A request of the bridge is held up, and reaches its broker in the middle of a later transaction."""
        api, disconnects = self._chance.choice(_TRANSACTIONAL_REQUESTS), self._chance.random() < 0.7
        held, first, is_due = [], threading.Lock(), threading.Event()

        def hold_or_release(link, chunk):
            # A request starts with its length and its kind.
            kind = int.from_bytes(chunk[4:6])
            if kind == api and first.acquire(blocking=False):
                link.flowing.clear()
                held.append(link)
                if disconnects:
                    # The client then repeats it at once, in the same epoch.
                    link.client.shutdown(socket.SHUT_RDWR)
            elif kind == PRODUCE and is_due.is_set():
                held[0].flowing.set()

        for proxy in self._servers.kafka_proxies:
            proxy.on_bytes = hold_or_release
        self._rig.wait(lambda: held, "a request to hold up")
        self._rig.wait_for_progress()
        is_due.set()
        self._rig.wait(held[0].flowing.is_set, "a later transaction")
        for proxy in self._servers.kafka_proxies:
            proxy.on_bytes = lambda link, chunk: None
        return True

    def _silence(self, proxies, *, requests):
        if not sum(proxy.silence(requests=requests) for proxy in proxies):
            return False
        self._rig.wait_for_progress()
        for proxy in proxies:
            proxy.cut_silenced()
        return True

    def _kill_leader_of(self, wanted):
        """The broker starts again in the background, while other faults go on."""
        if (broker := self._leader_of(wanted)) is None:
            return False
        broker.kill()
        broker.launch()
        return True

    def _leader_of(self, wanted):
        """A broker that leads a partition of such a topic. None while a replica is out of sync."""
        topics = self._servers.partitions() or {}
        leaders = [
            one.leader for name, some in topics.items() if wanted(name) for one in some if one.leader > 0
        ]
        return self._servers.kafka.brokers[self._chance.choice(leaders) - 1] if leaders else None

    def _is_in_every_commit(self, topic):
        return topic in ("__transaction_state", f"{self._rig.bridge.name}.commits")

    def _replace(self, role):
        self._rig.instances[role].kill()
        self._rig.launch(role)

    def _other(self, role):
        return next(other for other in self._rig.instances if other != role)

    def _twin_is_ready(self):
        twin = self._rig.instances[self._other(self._rig.leader())]
        return twin.phase == "standby"


# How often each is drawn. The slow ones are rare so that a campaign takes minutes.
WEIGHTS = {
    Faults.kill_coordinator: 2,
    Faults.kill_partition_leader: 2,
    Faults.kill_bridge: 7,
    Faults.kill_both_instances: 1,
    Faults.kill_twin_as_it_takes_over: 1,
    Faults.stop_bridge: 1,
    Faults.freeze_bridge: 2,
    Faults.crash_postgres: 3,
    Faults.kill_registry: 2,
    Faults.cut_postgres: 10,
    Faults.cut_kafka: 12,
    Faults.black_hole_postgres: 2,
    Faults.black_hole_kafka: 2,
    Faults.lose_kafka_replies: 2,
    Faults.freeze_broker: 2,
    Faults.isolate_broker: 2,
    Faults.deliver_request_late: 6,
}
MIRROR_WEIGHTS = {Faults.kill_mirror: 1}


def name_of(fault):
    return fault.__name__.replace("_", " ")
