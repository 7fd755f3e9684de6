"""Hints that follow damage to what `init` installed, or to a name. See test_remedies.py."""

from bridge.tables.schema import quote
from tests.support.application import Application
from tests.support.hints import Hint, refusal
from tests.support.stack import new_database

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)"


def test_damage_to_the_trigger_that_pglogical_needs(make_bridge):
    bridge = make_bridge("pglogical")
    app = Application(bridge)
    app.sql(ORDERS)
    bridge.catch_up()
    disable, enable = (f"ALTER EVENT TRIGGER walbridge_ddl {how}" for how in ("DISABLE", "ENABLE ALWAYS"))
    for hint, damage in [
        (Hint("event triggers are dropped or disabled"), [disable, "ALTER TABLE orders ADD a int"]),
        (Hint("changed its columns unseen"), [disable, "ALTER TABLE orders ADD b int", enable]),
        (Hint("is gone or no longer lists this bridge"), ["DROP SCHEMA walbridge CASCADE"]),
    ]:
        bridge.sql(*damage)
        app.write("orders")
        hint.follow(bridge, refusal(bridge.catch_up))
        bridge.assert_replica_equals_source("orders")
    app.assert_unharmed_and_captured("orders")


def test_a_dropped_publication(make_bridge):
    bridge = make_bridge("pgoutput")
    app = Application(bridge)
    app.sql(ORDERS)
    bridge.catch_up()
    bridge.sql(f"DROP PUBLICATION {bridge.config.slot}")
    app.write("orders")
    Hint("The publication {} does not exist").follow(bridge, refusal(bridge.catch_up))
    app.assert_unharmed_and_captured("orders")


def test_a_name_that_is_not_text(make_bridge, stack):
    rename = r"DO $$ BEGIN EXECUTE format('ALTER TABLE orders RENAME %I TO %I', E'{}', E'{}'); END $$"
    with new_database(stack.postgres, "ENCODING SQL_ASCII") as dsn:
        bridge = make_bridge("pgoutput", dsn=f"{dsn} client_encoding=UTF8")
        app = Application(bridge)
        # As the tables' owner, so with no trigger: the name then comes only in the plugin's own message.
        bridge.sql(f"ALTER ROLE {quote(app.role)} REPLICATION")
        bridge.configure(postgres={"dsn": app.dsn})
        app.sql(ORDERS, "ALTER TABLE orders ADD note text")
        bridge.catch_up()
        app.sql(
            rename.format("note", r"\x81"), "INSERT INTO orders VALUES (2)", rename.format(r"\x81", "note")
        )
        Hint("is not valid in the database's encoding").follow(bridge, refusal(bridge.catch_up))
        app.assert_unharmed_and_captured("orders")
