"""Each test provokes hints, follows them as printed, and finds the bridge going on and the application unharmed."""

import re
import tomllib
from contextlib import closing

import pytest

from bridge.config import load_config
from bridge.postgres import slots
from bridge.postgres.connection import connect
from bridge.runtime import admin
from tests.support.application import Application, connect_as_new_role
from tests.support.hints import Hint, findings, refusal, walbridge

KEYED = "CREATE TABLE {0} (id int PRIMARY KEY); INSERT INTO {0} VALUES (1)"


def about(bridge, table):
    """The line about one table in the refusal of `init`."""
    return next(
        line for line in refusal(bridge.init).cause.splitlines() if line.startswith(f"public.{table} ")
    )


def test_a_role_with_no_rights_is_led_to_all_that_it_needs(make_bridge):
    bridge = make_bridge("pgoutput", postgres={"tables": ["*.*"]})
    app = Application(bridge)
    connect_as_new_role(bridge, "NOLOGIN")
    app.sql(KEYED.format("orders"), "ALTER TABLE orders ENABLE ROW LEVEL SECURITY")
    bridge.sql(f"REVOKE CONNECT ON DATABASE {app.database} FROM PUBLIC", KEYED.format("superusers"))
    Hint("If the role is meant for the bridge").follow(bridge, refusal(bridge.init))
    Hint("GRANT CONNECT ON DATABASE").follow(bridge, refusal(bridge.init))
    Hint("ALTER ROLE {} REPLICATION;").follow(bridge, refusal(bridge.init))

    # It is not told to join the role of a superuser.
    assert not any(
        '"postgres" TO' in step for one in findings(bridge) for step in one.steps if step.startswith("GRANT")
    )
    Hint("may not publish tables that a superuser owns").follow(bridge, findings(bridge))
    Hint("Row-level security may hide rows").follow(bridge, refusal(bridge.catch_up))
    bridge.catch_up()
    assert findings(bridge, "failed") == []

    # With no further grant: a later table, and a later schema.
    script = Hint("-- `walbridge init` then makes", "USAGE ON SCHEMAS").text_in(
        walbridge(bridge, "walbridge init --print-sql")
    )
    assert "OWNER TO" not in script
    app.sql(
        "CREATE SCHEMA later",
        *(
            f"CREATE TABLE {name} AS SELECT 1 AS id; ALTER TABLE {name} ADD PRIMARY KEY (id)"
            for name in ("t", "later.t")
        ),
    )
    app.assert_unharmed_and_captured("orders", "t", "later.t")


@pytest.mark.parametrize("asked", ["by init", "by doctor", "for pglogical"])
def test_the_dbas_script_is_offered_where_it_helps(make_bridge, asked):
    bridge = make_bridge("pglogical" if asked == "for pglogical" else "pgoutput")
    app = Application(bridge)
    connect_as_new_role(bridge)
    app.sql(KEYED.format("orders"))
    if asked == "by init":
        Hint("Grant what the message names").follow(bridge, refusal(bridge.init))
    elif asked == "by doctor":
        printed = Hint("With no event trigger, schema changes are found").follow(bridge, findings(bridge))
        Hint("Its slot holds WAL from now on").follow(bridge, printed)
    else:
        Hint("and have {} run what it prints").follow(bridge, refusal(bridge.init))
        Hint("GRANT USAGE ON SCHEMA pglogical").text_in(walbridge(bridge, "walbridge init --print-sql"))
    app.assert_unharmed_and_captured("orders")


def test_doctor_reports_each_cause_once_and_never_takes_a_table_from_its_owner(make_bridge):
    bridge = make_bridge("pgoutput")
    app = Application(bridge)
    connect_as_new_role(bridge, "REPLICATION NOINHERIT")
    tables = [f"t{number}" for number in range(10)]
    app.sql(*(f"{KEYED.format(name)}; ALTER TABLE {name} ENABLE ROW LEVEL SECURITY" for name in tables))
    report = walbridge(bridge, "walbridge doctor")
    assert re.search(r"^4 failed, \d+ warning\(s\)\.$", report, re.MULTILINE), report
    assert "Snapshots may not read: public.t0, " in report and "public.t7 and 2 more." in report
    assert "0 of 10 selected tables" in report and "OWNER TO" not in report

    for left, hint in enumerate(
        [
            Hint("The role may not make a publication"),
            Hint("Let snapshots see every row"),
            Hint(
                "GRANT USAGE ON SCHEMA {} TO",
                "GRANT SELECT ON {} TO {};",
                "IN SCHEMA {} GRANT SELECT ON TABLES",
            ),
            Hint("ALTER ROLE {} INHERIT;"),
        ]
    ):
        failed = findings(bridge, "failed")
        assert len(failed) == 4 - left
        hint.follow(bridge, failed)
    assert "10 of 10 selected tables" in walbridge(bridge, "walbridge doctor")
    bridge.configure(postgres={"tables": ["t0", "t9"]})
    app.assert_unharmed_and_captured("t0", "t9")

    # The trigger can still be had, now that the bridge is set up without it.
    Hint("With no event trigger", "reads every table again").follow(bridge, findings(bridge))
    assert not any("event trigger" in finding.text for finding in findings(bridge))
    app.assert_unharmed_and_captured("t0")


def test_tables_that_cannot_be_captured(bridge, plugin):
    app = Application(bridge)
    app.sql(
        "CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY)",
        "CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING",
        "CREATE TABLE keyless (id int) PARTITION BY HASH (id)",
        *(
            f"CREATE TABLE keyless{n} PARTITION OF keyless FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
            for n in (0, 1)
        ),
        "CREATE TABLE indexed (id int NOT NULL UNIQUE) PARTITION BY LIST (id)",
        "CREATE TABLE leaf PARTITION OF indexed DEFAULT",
        "ALTER TABLE indexed REPLICA IDENTITY USING INDEX indexed_id_key",
    )
    lines = refusal(bridge.init).cause.splitlines()
    Hint("SET LOGGED;").follow(bridge, lines, dsn=app.dsn)
    Hint("ALTER TABLE {} REPLICA IDENTITY DEFAULT;").follow(bridge, lines, dsn=app.dsn)
    Hint("USING INDEX <index>").follow(bridge, lines, dsn=app.dsn, fill={"<index>": "leaf_id_key"})
    if plugin == "pgoutput":
        app.sql("CREATE TABLE other (id int PRIMARY KEY DEFERRABLE)")
        # Through `doctor`, which has both tables in one finding.
        Hint("ALTER TABLE {} REPLICA IDENTITY FULL;").follow(
            bridge, findings(bridge), dsn=app.dsn, only="FULL"
        )
    else:
        Hint("it has no primary key").follow(bridge, lines, dsn=app.dsn, fill={"<columns>": "id"})
        # Someone else publishes this one, so it must never be without an identity.
        app.sql(
            "CREATE TABLE other (id int); ALTER TABLE other REPLICA IDENTITY FULL",
            "CREATE PUBLICATION theirs FOR TABLE other",
        )
        keyed = Hint("(<columns>), REPLICA IDENTITY DEFAULT;")
        assert len(keyed.steps(refusal(bridge.init).cause)) == 1
        keyed.follow(bridge, refusal(bridge.init).cause, dsn=app.dsn, fill={"<columns>": "id"})
    bridge.init()
    app.assert_unharmed_and_captured("unlogged", "nothing", "keyless", "indexed", "other")


def test_adding_to_a_dbas_publication_breaks_no_update(make_bridge):
    selected = {"tables": ["parent", "log"], "insert_only": ["log"]}
    bridge = make_bridge("pgoutput", postgres=selected | {"publication": "narrow"})
    app = Application(bridge)
    app.sql(
        KEYED.format("parent"),
        "CREATE TABLE child () INHERITS (parent); CREATE TABLE log (id int); CREATE PUBLICATION theirs",
        "CREATE PUBLICATION narrow FOR TABLE ONLY parent, log WITH (publish = 'insert')",
    )
    # Widening it would make the updates of `log` fail.
    assert "no replica identity" in (narrow := about(bridge, "parent")) and ";" not in narrow

    bridge.configure(postgres={"publication": "theirs"})
    Hint("ADD TABLE ONLY").follow(bridge, about(bridge, "parent"), dsn=app.dsn)
    for hint in (Hint("REPLICA IDENTITY FULL;"), Hint("ADD TABLE ONLY")):
        hint.follow(bridge, about(bridge, "log"), dsn=app.dsn)
        app.write("log", "child")
    app.sql("TRUNCATE child")
    app.assert_unharmed_and_captured("parent")


def test_a_message_key_that_deletes_lack(bridge, plugin):
    app = Application(bridge)
    app.sql(
        "CREATE TABLE lines (id int PRIMARY KEY, cart int NOT NULL DEFAULT 7); INSERT INTO lines VALUES (1)"
    )
    bridge.catch_up()
    bridge.configure(format={"message_keys": {"lines": ["cart"]}}, registry={"on_incompatible": "override"})
    hint = Hint("If they are NOT NULL") if plugin == "pglogical" else Hint("REPLICA IDENTITY FULL;")
    hint.follow(bridge, refusal(bridge.catch_up), dsn=app.dsn)
    bridge.configure(format={"message_keys": None})
    bridge.catch_up()
    bridge.configure(format={"message_keys": {"lines": ["cart"]}})
    bridge.catch_up()
    app.assert_unharmed_and_captured("lines")
    assert {"cart": 7} in [record.key for record in bridge.records("lines") if record.value is None]


def test_generated_columns_get_one_answer_each(make_bridge):
    bridge = make_bridge("pgoutput")
    app = Application(bridge)
    app.sql(
        'CREATE TABLE t (id int PRIMARY KEY, "it\'s ""a""" int GENERATED ALWAYS AS (id) STORED)',
        "ALTER TABLE t ADD b int GENERATED ALWAYS AS (id) STORED",
        "CREATE TABLE keyed (n int, id int GENERATED ALWAYS AS (n) STORED PRIMARY KEY)",
    )
    bridge.configure(postgres={"exclude_tables": ["keyed"]})
    entries = re.fullmatch(r"Add (.*) to columns\.exclude, .*", refusal(bridge.init).remedy)[1]
    excluded = tomllib.loads(f"exclude = [{entries}]")["exclude"]
    for also in ([], ["keyed.id"]):
        bridge.configure(postgres={"exclude_tables": None}, columns={"exclude": excluded + also})
        remedy = refusal(bridge.init).remedy
        assert "postgres.exclude_tables" in remedy and "columns.exclude" not in remedy
    bridge.configure(postgres={"exclude_tables": ["keyed"]}, columns={"exclude": excluded})
    app.write("t")
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("t")] == [{"id": 1000}]


def test_hints_through_a_bridges_life(make_bridge):
    bridge = make_bridge("pgoutput")
    app = Application(bridge)
    app.sql(KEYED.format("orders"))
    Hint("has not been set up").follow(bridge, refusal(lambda: admin.prepared_state(bridge.config)))

    with closing(connect(bridge.config, replication="database", application_name="stranger")) as stranger:
        options = "proto_version '1', publication_names 'none'"
        stranger.pgconn.exec_(f"START_REPLICATION SLOT {bridge.config.slot} LOGICAL 0/0 ({options})".encode())
        terminate = Hint("SELECT pg_terminate_backend(active_pid)")
        terminate.follow(bridge, findings(bridge, "failed"))
    with closing(connect(bridge.config)) as connection:
        assert slots.wait_until_free(connection, bridge.config.slot, 30).active_pid is None

    bridge.configure(postgres={"plugin": "pglogical"})
    printed = Hint("but this bridge was started with").follow(bridge, refusal(bridge.catch_up))
    app.write("orders")
    Hint("are complete again").follow(bridge, printed)
    bridge.assert_replica_equals_source("orders")


def test_a_missing_or_empty_configuration(make_bridge):
    bridge = make_bridge()
    Application(bridge).sql(KEYED.format("orders"))
    for hint, prepare in [
        (Hint("Name the file with -c"), bridge.config_file.unlink),
        (Hint("sets nothing"), lambda: bridge.config_file.write_text("")),
    ]:
        prepare()
        error = refusal(lambda: load_config(bridge.config_file, {}))
        if error.remedy.startswith("Remove it"):
            bridge.config_file.unlink()
        assert "captures 1 table" in hint.follow(bridge, error, fill={"...": f"'{bridge.dsn}'"})
        assert bridge.config.postgres.dsn
