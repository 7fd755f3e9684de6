"""The ways in which a bridge can be attached to a database."""

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

OWNER = "table_owner"


def as_plain_owner(bridge):
    """From here on the test and the bridge use a role with only REPLICATION and its own tables."""
    database = conninfo_to_dict(bridge.dsn)["dbname"]
    bridge.superuser_dsn = bridge.dsn
    bridge.sql(
        f"""DO $$ BEGIN CREATE ROLE {OWNER} LOGIN REPLICATION PASSWORD 'owner';
            EXCEPTION WHEN duplicate_object THEN NULL; END $$""",
        f"GRANT CREATE ON DATABASE {database} TO {OWNER}",
        f"GRANT CREATE ON SCHEMA public TO {OWNER}",
    )
    bridge.dsn = make_conninfo(bridge.dsn, user=OWNER, password="owner")
    bridge.configure(postgres={"dsn": bridge.dsn, "catalog_poll_seconds": 0.2})
    return bridge


@pytest.fixture
def plain_owner(make_bridge):
    """pgoutput with no event trigger, as on a managed database."""
    return as_plain_owner(make_bridge("pgoutput"))


@pytest.fixture(params=["pglogical", "pgoutput", "no trigger"])
def any_bridge(request, make_bridge):
    if request.param == "no trigger":
        return request.getfixturevalue("plain_owner")
    return make_bridge(request.param)


@pytest.fixture(params=[14, 18])
def other_version(request, make_bridge, postgres_version):
    """Makes pgoutput bridges on the oldest and the newest PostgreSQL."""
    server = postgres_version(request.param)

    def make(*, trigger=True):
        bridge = make_bridge("pgoutput", server=server.dsn)
        return bridge if trigger else as_plain_owner(bridge)

    make.version = request.param
    return make
