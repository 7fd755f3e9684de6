import logging

import pytest

from tests.security.deployment import Deployment
from tests.security.servers import SECRET
from tests.support.stack import new_database


@pytest.fixture
def servers(secure_servers, caplog):
    """Also checks that nothing logs a secret, at any level."""
    caplog.set_level(logging.DEBUG, "bridge")
    yield secure_servers
    assert not [record for record in caplog.get_records("call") if SECRET in str(vars(record))]


@pytest.fixture
def bare(servers, tmp_path):
    """With no role and no ACLs yet."""
    with new_database(servers.postgres.dsn) as dsn:
        yield Deployment(servers, dsn, tmp_path)


@pytest.fixture
def deployment(bare):
    """Ready to run."""
    bare.grant()
    bare.allow()
    bare.use_a_dbas_publication()
    return bare
