"""What was in the database before the bridge: publications, event triggers, functions and default privileges."""

from bridge.runtime.dba_sql import sql_for_a_dba
from bridge.tables.schema import quote
from tests.support.application import Application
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
