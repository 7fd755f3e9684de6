"""Managed services, imitated: their roles on a server of our own, and an admin who is no superuser.

lend_event_triggers.c gives that admin the one right that plain PostgreSQL cannot.
"""

import subprocess
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from bridge.local.stack import PostgresServer
from bridge.local.stack.postgres_binaries import from_conda
from bridge.postgres import providers
from bridge.runtime import admin
from tests.support.application import Application, connect_as_new_role
from tests.support.hints import Hint, findings, refusal, walbridge
from tests.support.stack import TEST_SETTINGS

SERVICES = {
    "rds": (providers.RDS, "rds.logical_replication"),
    "cloud sql": (providers.CLOUD_SQL, "cloudsql.logical_decoding"),
    "azure": (providers.AZURE, "server parameter wal_level"),
    "supabase": (providers.SUPABASE, "Supabase"),
    "neon": (providers.NEON, "Enable Logical Replication"),
}
JOIN_THE_OWNER = Hint("may not publish other roles' tables")
TRIGGER_OWNERS = "SELECT DISTINCT rolsuper FROM pg_event_trigger JOIN pg_roles r ON r.oid = evtowner"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Its superuser is renamed, since postgres is the admin's name on most services."""
    binaries = from_conda(17)
    made = PostgresServer(tmp_path_factory.mktemp("managed"), settings=TEST_SETTINGS, binaries=binaries)
    library, headers = made.home / "lend_event_triggers.so", binaries.bin.parent / "include"
    source = Path(__file__).with_name("lend_event_triggers.c")
    flags = ["-shared", "-fPIC", "-D_GNU_SOURCE", f"-I{headers}", f"-I{headers / 'server'}"]
    subprocess.run(["cc", *flags, "-o", library, source], check=True)
    library.chmod(0o755)
    made.settings["shared_preload_libraries"] = str(library)
    with made:
        made.run("psql", "-c", f"CREATE ROLE installer SUPERUSER LOGIN PASSWORD '{made.password}'")
        made.run("psql", "-U", "installer", "-d", "postgres", "-c", "ALTER ROLE postgres RENAME TO service")
        made.run("psql", "-U", "service", "-d", "postgres", "-c", "CREATE ROLE event_trigger_makers")
        made.service_dsn = make_conninfo(made.dsn, user="service")
        yield made


@pytest.fixture
def hosted(server, make_bridge):
    """`hosted(provider)` is a bridge that connects as the service's admin, and an application with a table."""
    made = []

    def make(provider, *, event_triggers=True):
        bridge = make_bridge(server=server.service_dsn)
        # RDS lets a role replicate by membership, and no role there has the attribute.
        attributes = "CREATEROLE CREATEDB BYPASSRLS" + " REPLICATION" * (provider is not providers.RDS)
        bridge.sql(
            f"CREATE ROLE postgres LOGIN PASSWORD 'admin' {attributes}; CREATE ROLE {provider.marker_role}",
            "CREATE ROLE rds_replication ADMIN postgres",
            f"ALTER DATABASE {bridge.sql('SELECT current_database()')[0][0]} OWNER TO postgres",
        )
        if provider is not providers.SUPABASE:
            bridge.sql(f"GRANT {provider.admin_role} TO postgres")
        if event_triggers:
            bridge.sql("GRANT event_trigger_makers TO postgres")
        made.append((bridge, provider))
        bridge.admin_dsn = make_conninfo(bridge.dsn, user="postgres", password="admin")
        bridge.configure(postgres={"dsn": bridge.admin_dsn, "catalog_poll_seconds": 0.2})
        app = Application(bridge, made_by=bridge.admin_dsn)
        app.sql("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
        return bridge, app

    yield make
    for bridge, provider in made:
        for role in ("postgres", "rds_replication", provider.marker_role):
            bridge.sql(f"ALTER ROLE {role} RENAME TO {bridge.name}_{role}")


def honour_rds_replication(bridge, role):
    """What RDS has built into its server."""
    if bridge.sql(f"SELECT pg_has_role('{role}'::regrole, 'rds_replication', 'USAGE')") == [(True,)]:
        bridge.sql(f"ALTER ROLE {role} REPLICATION")


def assert_follows_ddl_by_trigger(bridge, app):
    assert bridge.sql(TRIGGER_OWNERS) == [(False,)]
    app.sql(
        "CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)",
        "CREATE TABLE filled AS SELECT 1 AS id; ALTER TABLE filled ADD PRIMARY KEY (id)",
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey; UPDATE orders SET id = id + 1; "
        "ALTER TABLE orders ADD PRIMARY KEY (id)",
    )
    app.assert_unharmed_and_captured("orders", "later", "filled")
    # Only the trigger can enrol a table before its first row.
    assert bridge.changes("later")[0]["op"] == "c"


def test_the_admin_has_no_right_but_the_lent_one(hosted):
    bridge, _ = hosted(providers.CLOUD_SQL)
    function = "CREATE FUNCTION f() RETURNS event_trigger LANGUAGE plpgsql {} AS 'BEGIN END'"
    with psycopg.connect(bridge.admin_dsn, autocommit=True) as connection:
        for statement in (
            function.format("SET walbridge.busy = 'on'"),
            "ALTER SYSTEM SET wal_level = logical",
            "CREATE PUBLICATION p FOR TABLE orders",
            "DELETE FROM pg_depend WHERE false",
        ):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                connection.execute(statement)
        connection.execute(function.format(""))
        connection.execute("CREATE EVENT TRIGGER e ON sql_drop EXECUTE FUNCTION f()")
    assert bridge.sql(TRIGGER_OWNERS) == [(False,)]


@pytest.mark.parametrize("service", SERVICES)
def test_hints_fit_the_service(hosted, service):
    provider, how = SERVICES[service]
    bridge, _ = hosted(provider)
    connect_as_new_role(bridge, "", made_by=bridge.admin_dsn)
    report = walbridge(bridge, "walbridge doctor")
    script = walbridge(bridge, "walbridge init --print-sql")
    assert f"on {provider.name} as" in report and "max_slot_wal_keep_size to <size>" in report
    assert "ALTER SYSTEM" not in report and not any(" a superuser" in line for line in report.splitlines())
    assert how in provider.wal_level_remedy() and provider.admin in script.splitlines()[0]
    for text in (report, script):
        assert ("GRANT rds_replication" in text) == (service == "rds")
        assert (" REPLICATION;" in text) == (service not in ("rds", "neon"))
    with psycopg.connect(bridge.admin_dsn, autocommit=True) as connection:
        connection.execute(script.encode())


@pytest.mark.parametrize("service", ["rds", "supabase"])
def test_the_admin_runs_the_script_for_a_role_of_the_bridges_own(hosted, service):
    bridge, app = hosted(SERVICES[service][0])
    role = connect_as_new_role(bridge, "", made_by=bridge.admin_dsn)
    if service == "rds":
        Hint("GRANT rds_replication TO").follow(bridge, refusal(bridge.init), dsn=bridge.admin_dsn)
        honour_rds_replication(bridge, role)
    Hint("With no event trigger").follow(bridge, findings(bridge), dsn=bridge.admin_dsn)
    assert findings(bridge, "failed") == []
    bridge.catch_up()
    assert_follows_ddl_by_trigger(bridge, app)


def test_the_admin_installs_runs_and_drops_it_alone(hosted):
    bridge, app = hosted(providers.NEON)
    JOIN_THE_OWNER.follow(bridge, findings(bridge), dsn=bridge.admin_dsn)
    bridge.catch_up()
    assert_follows_ddl_by_trigger(bridge, app)
    admin.drop(bridge.config)
    assert bridge.sql("SELECT to_regnamespace('walbridge'), count(*) FROM pg_event_trigger") == [(None, 0)]


def test_an_admin_who_may_not_create_event_triggers_goes_without(hosted):
    bridge, app = hosted(providers.AZURE, event_triggers=False)
    JOIN_THE_OWNER.follow(bridge, findings(bridge), dsn=bridge.admin_dsn)
    bridge.catch_up()
    assert bridge.sql(TRIGGER_OWNERS) == [] and bridge.sql("SELECT to_regnamespace('walbridge')") == [(None,)]
    assert "With no event trigger" in walbridge(bridge, "walbridge doctor")
    app.sql("CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)")
    app.assert_unharmed_and_captured("orders", "later")
