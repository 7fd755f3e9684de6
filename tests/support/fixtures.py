"""Fixtures for tests that run a bridge."""

import contextlib

import pytest

from tests.support.bridge import Bridge
from tests.support.stack import new_database


@pytest.fixture(params=["pglogical", "pgoutput"])
def plugin(request):
    return request.param


@pytest.fixture
def make_bridge(stack, tmp_path):
    """Makes bridges on the shared stack, each with a new database unless `dsn` is given."""
    with contextlib.ExitStack() as made:

        def make(
            plugin=None, *, dsn=None, server=None, kafka_at=None, registry_at=None, name=None, **sections
        ):
            dsn = dsn or made.enter_context(new_database(server or stack.postgres))
            folder = tmp_path / f"bridge-{len(list(tmp_path.glob('bridge-*')))}"
            bridge = Bridge(
                folder, dsn, kafka_at or stack.kafka, registry_at or stack.registry, name, **sections
            )
            bridge.configure(postgres={"plugin": plugin} if plugin else {})
            return made.enter_context(contextlib.closing(bridge))

        yield make


@pytest.fixture
def bridge(make_bridge, plugin):
    """A bridge on an empty database, once for each plugin."""
    return make_bridge(plugin)
