"""Fixtures for every test: the local stack, and databases on it."""

import contextlib
import functools
import gc
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bridge.local.stack import Addresses, PostgresServer, RegistryServer, Stack
from tests.support.bridge import Bridge
from tests.support.stack import TEST_SETTINGS, binaries_with_extensions, new_database, shared_kafka

pytest_plugins = ["tests.support.fixtures", "tests.support.scheduling", "tests.security.servers"]

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# For every JVM that a test starts. Each lives too briefly to repay checking its classes or optimizing its code.
JVM_OPTIONS = (
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote "
    "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m -XX:+UseTransparentHugePages -XX:-UsePerfData"
)


def pytest_sessionstart() -> None:
    os.environ.setdefault("JAVA_TOOL_OPTIONS", JVM_OPTIONS)
    Bridge.forks = True


def pytest_collection_finish() -> None:
    """What is imported by now stays, so the garbage collector need not walk it again and again."""
    gc.freeze()


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Addresses]:
    """Servers that tests share. A test that stops or reconfigures a server starts its own."""
    if folder := os.environ.get("WALBRIDGE_TEST_STACK"):
        running = Stack(Path(folder))
        if not running.is_up:
            pytest.fail(
                f"WALBRIDGE_TEST_STACK is set, but no stack is up. Run: walbridge stack up --dir {folder}"
            )
        yield running.addresses
        return
    own = tmp_path_factory.mktemp("stack")
    # All workers share one broker. Each worker's temporary folder lies in that of the run.
    common = tmp_path_factory.getbasetemp().parent if "PYTEST_XDIST_WORKER" in os.environ else own
    with (
        RegistryServer(own / "registry") as registry,
        PostgresServer(own / "postgres", settings=TEST_SETTINGS) as postgres,
        shared_kafka(common / "kafka") as kafka,
    ):
        yield Addresses(postgres.dsn, kafka.bootstrap_servers, registry.url)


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
