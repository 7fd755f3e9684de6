import contextlib

import pytest

from bridge.local.stack import PostgresServer
from tests.campaign.rig import Servers
from tests.support.proxy import PostgresProxy
from tests.support.stack import TEST_SETTINGS


@pytest.fixture(scope="module")
def own_postgres(tmp_path_factory):
    """A quiet server that the tests of one module may restart."""
    with PostgresServer(tmp_path_factory.mktemp("postgres"), settings=TEST_SETTINGS) as server:
        yield server


@pytest.fixture(scope="module")
def own_servers(tmp_path_factory):
    """A stack whose broker is behind a proxy, and quick to abort a transaction that has timed out."""
    servers = Servers(tmp_path_factory.mktemp("servers"), brokers=1)
    servers.kafka.properties["transaction.abort.timed.out.transaction.cleanup.interval.ms"] = 250
    with servers:
        yield servers


@pytest.fixture
def through_proxy():
    """`through_proxy(bridge)` puts a proxy between the bridge and PostgreSQL, and returns it."""
    with contextlib.ExitStack() as proxies:

        def attach(bridge):
            proxy = proxies.enter_context(contextlib.closing(PostgresProxy(bridge.dsn)))
            bridge.configure(postgres={"dsn": proxy.dsn})
            return proxy

        yield attach
