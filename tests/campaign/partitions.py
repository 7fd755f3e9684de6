"""The network between the brokers, which can leave one of them alone while clients still reach it."""

import contextlib
from functools import partial

import psutil

from tests.support.proxy import Proxy

# For replication and markers, and for the controllers' quorum.
PEER_LISTENERS = ("PEERS", "CONTROLLER")


def proxy_before(broker, listener):
    return Proxy(int(broker.address(listener).rpartition(":")[2]))


class BrokerNetwork:
    """Make it before the brokers start. They then reach each other only through its proxies."""

    def __init__(self, kafka):
        self._proxies = {
            (broker, listener): proxy_before(broker, listener)
            for broker in kafka.brokers
            for listener in PEER_LISTENERS
        }
        voters = (f"{one.node_id}@{self._proxies[one, 'CONTROLLER'].address}" for one in kafka.brokers)
        kafka.properties |= {
            "inter.broker.listener.name": "PEERS",
            "controller.quorum.voters": ",".join(voters),
        }

    def advertised(self, broker):
        return [f"{listener}://{self._proxies[broker, listener].address}" for listener in PEER_LISTENERS]

    @contextlib.contextmanager
    def isolating(self, broker):
        """Nothing passes between it and the others. As with TCP, what was sent meanwhile arrives afterwards."""
        process = psutil.Process(broker.pid)

        def crosses(target, link):
            own = {(one.laddr.port, one.raddr.port) for one in process.net_connections("tcp") if one.raddr}
            return (link.ports in own) != (target is broker)

        try:
            for (target, _), proxy in self._proxies.items():
                proxy.stall(partial(crosses, target))
            yield
        finally:
            for proxy in self._proxies.values():
                proxy.resume()

    def close(self):
        for proxy in self._proxies.values():
            proxy.close()
