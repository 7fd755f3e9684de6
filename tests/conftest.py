"""Fixtures for every test: the local stack, and databases on it."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bridge.local.stack import Addresses, PostgresServer, Stack
from tests.support.bridge import Bridge
from tests.support.stack import TEST_SETTINGS, binaries_with_extensions, new_database

pytest_plugins = ["tests.support.fixtures", "tests.security.servers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_sessionstart() -> None:
    Bridge.forks = True


# In starting order: tests that mostly wait run beside Spark, and the quick ones are left to fill the end.
SLOW_FOLDERS = ("spark", "e2e", "demo", "faults", "security", "deploy")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Tests that share servers run in one worker: those of a file, or of a folder with costly fixtures."""
    ranks = {folder: rank for rank, folder in enumerate(SLOW_FOLDERS)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))
    for item in items:
        folder = item.path.parent.name
        group = folder if folder in ("spark", "security", "deploy") else f"{folder}-{item.path.stem}"
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Addresses]:
    """Servers that all tests share. A test that stops or reconfigures a server starts its own."""
    if folder := os.environ.get("WALBRIDGE_TEST_STACK"):
        running = Stack(Path(folder))
        if not running.is_up:
            pytest.fail(
                f"WALBRIDGE_TEST_STACK is set, but no stack is up. Run: walbridge stack up --dir {folder}"
            )
        yield running.addresses
        return
    own = Stack(tmp_path_factory.mktemp("stack"))
    own.postgres.settings |= TEST_SETTINGS
    try:
        yield own.up()
    finally:
        own.kafka.kill()  # a clean shutdown would flush every partition that the tests made
        own.down()


@pytest.fixture
def database(stack: Addresses) -> Iterator[str]:
    """The superuser DSN of a new, empty database."""
    with new_database(stack.postgres) as dsn:
        yield dsn


@pytest.fixture(scope="session")
def postgres_version(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[int], PostgresServer]]:
    """`postgres_version(17)` is a running server of that major version, shared by all tests."""
    with contextlib.ExitStack() as servers:

        @functools.cache
        def server(version: int) -> PostgresServer:
            folder = tmp_path_factory.mktemp(f"postgres{version}-")
            return servers.enter_context(PostgresServer(folder, version, TEST_SETTINGS))

        yield server


@pytest.fixture(scope="session")
def postgres_with_extensions(tmp_path_factory: pytest.TempPathFactory) -> Iterator[PostgresServer]:
    """A running server that has PostGIS and pgvector."""
    folder = tmp_path_factory.mktemp("postgres-extensions")
    with PostgresServer(folder, settings=TEST_SETTINGS, binaries=binaries_with_extensions()) as server:
        yield server
