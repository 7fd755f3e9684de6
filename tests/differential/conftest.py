import pytest

from bridge.local.stack import PostgresServer
from tests.differential.runs import SERVER_SETTINGS, Servers


@pytest.fixture(scope="session")
def servers(stack, tmp_path_factory):
    """PostgreSQL is not the shared one: an open or prepared transaction holds up every new slot on its server."""
    with PostgresServer(tmp_path_factory.mktemp("differential"), settings=SERVER_SETTINGS) as postgres:
        yield Servers(postgres.dsn, stack.kafka, stack.registry)
