"""What the command writes, run as it stands."""

import json
import shlex

import pytest
from psycopg.conninfo import conninfo_to_dict

from bridge.errors import BridgeError
from bridge.records.batch import partition_for
from bridge.runtime import admin
from tests.importing.support import BASE, FLATTEN, PLAIN_JSON, chain
from tests.outputs.support import ITEMS, read
from tests.support.hints import findings

PUBLICATIONS = "SELECT pubname FROM pg_publication ORDER BY 1"


@pytest.fixture
def bridge(make_bridge):
    bridge = make_bridge()
    bridge.sql(ITEMS, "INSERT INTO items VALUES (1, 'one')")
    bridge.config_file.unlink()
    return bridge


def run_import(bridge, settings, *flags, expect=0):
    login = conninfo_to_dict(bridge.dsn)
    (bridge.folder / "db.properties").write_text(f"password={login['password']}")
    local = {
        "topic.prefix": bridge.name,
        "database.hostname": login["host"],
        **{f"database.{key}": login[key] for key in ("port", "user", "dbname")},
        "database.password": f"${{file:{bridge.folder}/db.properties:password}}",
        "producer.override.bootstrap.servers": bridge.kafka,
    }
    file = bridge.folder / "connector.json"
    file.write_text(json.dumps(BASE | PLAIN_JSON | local | settings))
    return bridge.cli("import", file, *flags, expect=expect)


def ids(bridge, table="items"):
    return [record.value["id"] for record in read(bridge, f"public.{table}")]


def test_the_printed_command_takes_over_with_no_snapshot(bridge):
    bridge.sql(
        "CREATE PUBLICATION dbz_publication FOR ALL TABLES",
        f"SELECT pg_create_logical_replication_slot('{bridge.name}', 'pgoutput')",
        "INSERT INTO items VALUES (2, 'published by the connector')",
    )
    position = str(bridge.wal_end())
    bridge.sql("INSERT INTO items VALUES (3, 'three')")
    printed = run_import(bridge, {"slot.name": bridge.name} | chain(a=FLATTEN)).stdout
    bridge.cli(*shlex.split(printed.splitlines()[-1].replace("POSITION", position))[1:])
    bridge.catch_up()
    assert ids(bridge) == [3]
    assert bridge.sql(PUBLICATIONS) == [("dbz_publication",)]

    bridge.sql("DROP PUBLICATION dbz_publication")
    with pytest.raises(BridgeError, match=r"dbz_publication.* does not exist"):
        bridge.catch_up()


def test_where_the_connector_never_ran_the_bridge_keeps_its_own_publication(bridge):
    run_import(bridge, {"table.include.list": r"public\.items(_\d+)?"} | chain(a=FLATTEN))
    assert not findings(bridge, "failed")
    bridge.catch_up()
    bridge.sql(
        "CREATE PUBLICATION dbz_publication",
        "CREATE TABLE items_2 (id int PRIMARY KEY); INSERT INTO items_2 VALUES (2)",
        "CREATE TABLE items_old (id int); INSERT INTO items_old VALUES (3); UPDATE items_old SET id = 4",
    )
    bridge.catch_up()
    assert (ids(bridge), ids(bridge, "items_2")) == ([1], [2])
    assert [table["table"] for table in bridge.status()["tables"]] == ["public.items", "public.items_2"]
    admin.drop(bridge.config)
    assert bridge.sql(PUBLICATIONS) == [("dbz_publication",)]


def test_messages_are_placed_by_their_keys(bridge):
    run_import(bridge, {"topic.creation.default.partitions": "3"})
    bridge.init()
    bridge.sql("SELECT pg_logical_emit_message(true, prefix, '') FROM unnest('{audit,b,c,d}'::text[]) prefix")
    bridge.catch_up()
    places = {record.key["prefix"]: record.partition for record in read(bridge, "message")}
    assert places == {one: partition_for(f'{{"prefix":"{one}"}}'.encode(), 3) for one in ("audit", *"bcd")}
    assert len(set(places.values())) > 1


def test_a_partial_import_publishes_nothing_until_its_hook_is_filled_in(bridge):
    settings = chain(a=FLATTEN, own="com.example.Own")
    assert "com.example.Own" in run_import(bridge, settings, expect=1).stderr
    run_import(bridge, settings, "--partial")
    assert "has not been filled in" in bridge.cli("run", "--until-caught-up", expect=1).stderr
    hook = bridge.folder / "walbridge_hooks.py"
    hook.write_text(hook.read_text().replace("raise NotImplementedError", "return change  # "))
    bridge.cli("run", "--until-caught-up")
    assert ids(bridge) == [1]
