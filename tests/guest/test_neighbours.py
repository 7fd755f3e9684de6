"""What else a database has: publications, event triggers, functions, privileges and jobs."""

from bridge.postgres.capture import Capture
from bridge.postgres.catalog_poller import CatalogPoller
from bridge.postgres.connection import connect
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.system_catalog import SystemCatalog
from bridge.runtime.admin import prepared_state
from bridge.runtime.dba_sql import sql_for_a_dba
from bridge.tables.schema import quote
from tests.support.application import Application, connect_as_new_role
from tests.support.hints import Hint, findings, refusal


def test_a_publication_that_is_named_as_the_slot_is_left_alone(make_bridge):
    bridge = make_bridge("pgoutput")
    name = f"theirs_{bridge.name}"
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)", f"CREATE PUBLICATION {name} FOR TABLE t")
    before = bridge.sql("SELECT oid, xmin FROM pg_publication")
    bridge.configure(postgres={"slot": name})
    assert "postgres.publication" in str(refusal(bridge.init))
    bridge.configure(postgres={"publication": name})
    bridge.init()
    assert bridge.sql("SELECT oid, xmin FROM pg_publication") == before


def test_an_event_trigger_that_relies_on_the_search_path(make_bridge):
    bridge = make_bridge("pgoutput")
    application = Application(bridge)
    application.sql(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE ddl_log (tag text)",
        "CREATE FUNCTION log_ddl() RETURNS event_trigger LANGUAGE plpgsql "
        "AS 'BEGIN INSERT INTO ddl_log VALUES (tg_tag); END'",
    )
    bridge.sql("CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION log_ddl()")
    bridge.configure(postgres={"exclude_tables": ["ddl_log"]})
    assert "walbridge doctor" in str(refusal(bridge.init))
    Hint("fails if an event trigger needs one").follow(bridge, findings(bridge), fill={"<schemas>": "public"})
    bridge.catch_up()

    # One that comes later must not keep ours from enrolling a table, or from taking one out.
    application.sql(
        "ALTER FUNCTION log_ddl RESET ALL; DELETE FROM ddl_log",
        "ALTER TABLE t DROP CONSTRAINT t_pkey; UPDATE t SET id = 1; CREATE TABLE u (id int PRIMARY KEY)",
    )
    assert bridge.sql("SELECT tag FROM ddl_log ORDER BY 1") == [("ALTER TABLE",), ("CREATE TABLE",)]
    assert bridge.sql("SELECT tablename FROM pg_publication_tables") == [("u",)]


def test_the_dbas_script_gives_other_roles_nothing(make_bridge):
    bridge = make_bridge("pglogical")
    application = Application(bridge)
    application.sql(
        "CREATE TABLE t (id int PRIMARY KEY)",
        "CREATE FUNCTION convert_to(text, text) RETURNS bytea LANGUAGE plpgsql "
        "AS $$BEGIN RAISE 'run as %', current_user; END$$",
    )
    for kind in ("FUNCTIONS", "SCHEMAS"):
        bridge.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {quote(application.role)}")
    bridge.sql(sql_for_a_dba(bridge.config))
    role = application.role.replace("'", "''")
    assert bridge.sql(
        f"""SELECT has_schema_privilege('{role}', 'walbridge', 'CREATE'),
                   bool_or(has_function_privilege('{role}', oid, 'EXECUTE'))
            FROM pg_proc WHERE pronamespace = 'walbridge'::regnamespace"""
    ) == [(False, False)]


def test_a_rewrite_beside_a_job_that_refreshes_every_view(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    bridge.catch_up()
    with bridge.connect(autocommit=False) as job:
        job.execute("REFRESH MATERIALIZED VIEW walbridge.vault")
        bridge.sql("ALTER TABLE t ALTER n TYPE int USING n * 100")
    bridge.sql("ALTER TABLE t ADD x int")
    bridge.catch_up()
    assert bridge.changes("t")[-1]["after"] == {"id": 1, "n": 100, "x": None}


def test_another_roles_table_is_enrolled_once_that_role_is_granted(make_bridge):
    bridge = make_bridge("pgoutput")
    application, role = Application(bridge), connect_as_new_role(bridge)
    bridge.sql(
        f"GRANT CREATE ON DATABASE {application.database} TO {role}",
        f"CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t OWNER TO {role}",
    )
    bridge.catch_up()
    application.sql("CREATE TABLE u (id int PRIMARY KEY)")
    bridge.catch_up()
    checkpoint, states = prepared_state(bridge.config)
    published = "SELECT count(*) FROM pg_publication_tables WHERE tablename = 'u'"
    with connect(bridge.config) as connection:
        catalog = SystemCatalog(connection, bridge.config, PGOUTPUT)
        poller = CatalogPoller(Capture(catalog, bridge.config, checkpoint.bridge_id))
        poller.look(states)
        assert bridge.sql(published) == [(0,)]
        bridge.sql(f"GRANT {quote(application.role)} TO {role}")
        for _ in range(6):
            poller.look(states)
    assert bridge.sql(published) == [(1,)]
