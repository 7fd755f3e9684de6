"""The bridge against a registry that others wrote, and that prints schemas and levels in its own way."""

from contextlib import closing

import httpx
import pytest

from bridge.errors import GapError, SchemaRefused
from tests.support.apicurio import Apicurio
from tests.support.registry_proxy import RegistryProxy, error

TABLES = [f"t{n}" for n in range(5)]


@pytest.fixture(scope="module")
def apicurio(tmp_path_factory):
    server = Apicurio(tmp_path_factory.mktemp("apicurio"))
    try:
        server.start()
        httpx.put(f"{server.url}/config", json={"compatibility": "BACKWARD"}, timeout=60).raise_for_status()
        yield server.url
    finally:
        server.kill()


def test_a_restart_a_new_column_an_override_and_a_lost_subject(make_bridge, apicurio):
    with closing(RegistryProxy(apicurio)) as proxy:
        # Confluent's consumer asks for this resource, which Apicurio lacks, and waits for answers without limit.
        proxy.intercept = lambda call: error(404) if call.path.startswith("/associations/") else None
        bridge = make_bridge("pgoutput", registry_at=proxy.url, kafka={"partitions": 1})
        bridge.sql(";".join(f"CREATE TABLE {name} (id int PRIMARY KEY, name text)" for name in TABLES))
        bridge.catch_up()

        def write_to_all(key):
            bridge.sql(";".join(f"INSERT INTO {name} (id) VALUES ({key})" for name in TABLES))

        write_to_all(1)
        proxy.calls.clear()
        assert bridge.catch_up().rows.total() == len(TABLES)
        assert not [call.path for call in proxy.calls if call.writes]

        bridge.sql("ALTER TABLE t0 ADD note text", "INSERT INTO t0 VALUES (2, '7', 'new')")
        bridge.catch_up()
        bridge.assert_replica_equals_source("t0")

        # Each change is refused first, so the override has left the subject under the registry's level.
        for kind in ("int", "boolean"):
            bridge.sql(f"ALTER TABLE t0 ALTER name TYPE {kind} USING name::{kind}")
            bridge.configure(registry={"on_incompatible": "stop"})
            with pytest.raises(SchemaRefused):
                bridge.catch_up()
            bridge.configure(registry={"on_incompatible": "override"})
            bridge.catch_up()
        bridge.assert_replica_equals_source("t0")

        httpx.delete(f"{apicurio}/subjects/{bridge.topic('t4')}-value").raise_for_status()
        write_to_all(3)
        with pytest.raises(GapError, match="no longer has schema"):
            bridge.catch_up()
