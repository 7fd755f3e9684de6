"""The documented privileges and ACLs are enough, and none of them can be left out."""

import pytest

from bridge.runtime import admin
from bridge.runtime.dba_sql import sql_for_a_dba
from tests.security.deployment import BRIDGE_ACLS, GRANTS, READER_ACLS


@pytest.mark.parametrize("plugin", ["pglogical", "pgoutput"])
def test_with_the_event_trigger(bare, plugin):
    bare.grant()
    bare.allow()
    bare.settings["postgres"]["plugin"] = plugin
    bare.execute(sql_for_a_dba(bare.config))
    bare.catch_up()
    bare.execute(
        "INSERT INTO orders VALUES (2); CREATE TABLE later AS SELECT 1 AS id; ALTER TABLE later ADD PRIMARY KEY (id)"
    )
    bare.catch_up()
    assert (bare.published(), bare.published("later")) == (2, 1)
    admin.drop(bare.config)


def test_with_a_dbas_publication_and_topics_made_beforehand(bare):
    bare.grant()
    bare.use_a_dbas_publication()
    bare.allow(acl for acl in BRIDGE_ACLS if acl.operation != "Create")
    bare.make_topics()
    bare.catch_up()
    bare.execute("INSERT INTO orders VALUES (2)")
    bare.catch_up()
    assert bare.published() == 2
    assert "public.orders" in bare.command("status")

    bare.allow(READER_ACLS, "reader")
    bare.settings["kafka"]["properties"]["sasl.username"] = "reader"
    assert len(bare.command("tail", "orders", "--from-beginning", "--no-follow", "--json").splitlines()) == 2


def test_with_the_bridges_own_publications(bare):
    bare.grant()
    bare.allow()
    bare.execute(
        f"""CREATE ROLE {bare.name}_owner; ALTER TABLE orders OWNER TO {bare.name}_owner;
        GRANT {bare.name}_owner TO {bare.name}; GRANT CREATE ON DATABASE {bare.database} TO {bare.name}"""
    )
    bare.catch_up()
    assert bare.published() == 1


@pytest.mark.parametrize(
    "missing", BRIDGE_ACLS, ids=lambda acl: f"{acl.operation} on {acl.resource} {acl.name}"
)
def test_each_acl_is_needed_and_its_lack_is_named(bare, missing):
    bare.grant()
    bare.use_a_dbas_publication()
    bare.allow(acl for acl in BRIDGE_ACLS if acl != missing)
    # The first start may have no state to read.
    message = bare.refusal(starts=2)
    assert "ACL" in message and missing.operation in message and missing.resource in message


@pytest.mark.parametrize(
    ("missing", "words"),
    [
        (" REPLICATION", "REPLICATION"),
        ("GRANT CONNECT", "CONNECT"),
        ("GRANT USAGE", "schema public"),
        ("GRANT SELECT ON ALL", "orders"),
    ],
)
def test_each_privilege_is_needed_and_its_lack_is_named(bare, missing, words):
    bare.grant(line.replace(missing, "") for line in GRANTS if not line.startswith(missing))
    bare.allow()
    bare.use_a_dbas_publication()
    assert words in bare.refusal()
