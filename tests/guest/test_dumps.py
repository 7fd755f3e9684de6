"""pg_dump and pg_restore work as they did before the bridge came."""

import re

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.tables.schema import quote
from tests.support.application import Application
from tests.support.sessions import client
from tests.support.stack import new_database


def test_the_owner_dumps_and_dumps_are_restored(bridge, plugin, stack, tmp_path):
    owner = Application(bridge)
    bridge.sql(f"ALTER DATABASE {owner.database} OWNER TO {quote(owner.role)}")
    owner.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    bridge.catch_up()
    bridge_id = bridge.commits()[-1]["bridge_id"]
    dump = tmp_path / "dump"
    client("pg_dump", "-Fc", "-f", dump, owner.dsn)
    assert "CREATE TABLE public.t" in client("pg_dump", "--schema-only", owner.dsn).stdout

    # The id guards the control messages, so no dump has it, and the owner cannot work it out.
    assert bridge_id not in client("pg_dump", bridge.dsn).stdout
    for query in ("SELECT * FROM walbridge.vault", "SELECT walbridge.secret()"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            owner.sql(query)

    changes = "INSERT INTO t VALUES (2); UPDATE t SET id = id + 5; CREATE TABLE u (id int); DELETE FROM u; DROP TABLE u"
    with new_database(stack.postgres, f"OWNER {quote(owner.role)}") as dsn:
        copy = make_conninfo(owner.dsn, dbname=conninfo_to_dict(dsn)["dbname"])
        restored = client("pg_restore", "-O", "-x", "--no-publications", "-d", copy, dump, check=False)
        # Only a superuser may create these, and the copy needs neither.
        failed = re.findall(r"Command was: (.*)", restored.stderr)
        assert all(re.search("EVENT TRIGGER|pglogical", command) for command in failed), failed
        with psycopg.connect(copy) as connection:
            assert connection.execute(f"{changes}; ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM t")

    with new_database(stack.postgres) as dsn, psycopg.connect(dsn, autocommit=True) as connection:
        client("pg_restore", "--single-transaction", "-d", dsn, dump)
        connection.execute(f"{changes}; ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM t")
        ids = connection.execute("SELECT walbridge.seal(name, sealed_id) FROM unnest(walbridge.registered())")
        assert bridge_id not in ids.fetchone()

    # Over the captured table: its rows, then all of its schema with its place in the publication.
    owner.sql("DELETE FROM t")
    client("pg_restore", "--single-transaction", "--data-only", "-t", "t", "-d", owner.dsn, dump)
    client("pg_restore", "--single-transaction", "--clean", "-t", "t", "-d", owner.dsn, dump)
    owner.sql("UPDATE t SET id = 3; ALTER TABLE t ADD PRIMARY KEY (id)")
    client(
        "pg_restore", "--exit-on-error", "--clean", "--no-publications", "-n", "public", "-d", owner.dsn, dump
    )
    client("pg_restore", "--exit-on-error", "--clean", "-n", "public", "-d", bridge.dsn, dump)
    bridge.sql("REFRESH MATERIALIZED VIEW walbridge.vault")
    owner.assert_unharmed_and_captured("t")
    assert bridge.table_status("t")["state"] == "streaming"
