"""DDL while the bridge runs and while it is stopped."""

import psycopg
import pytest

from bridge.errors import SchemaRefused, SetupError
from tests.support.hints import Hint
from tests.support.waiting import wait_for


def story(bridge, table):
    return [record["change"] for record in bridge.catalog(table) if record["change"] not in QUIET]


def operations(bridge, table):
    return "".join(change["op"] for change in bridge.changes(table))


QUIET = ("refreshed", "snapshot_progress")


def test_each_row_of_a_backlog_is_decoded_in_the_shape_it_was_written_in(any_bridge):
    bridge = any_bridge
    bridge.configure(registry={"on_incompatible": "override"})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, a int, b int4)")
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO t VALUES (1, 10, 7)",
        "ALTER TABLE t ALTER a TYPE text",
        "INSERT INTO t VALUES (2, 'twenty', 8)",
        "INSERT INTO t VALUES (3, 'x', 9); ALTER TABLE t DROP b, ADD b float4; INSERT INTO t VALUES (4, 'y', 1.5)",
        "DROP TABLE t",
    )
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("t")] == [
        {"id": 1, "a": 10, "b": 7},
        {"id": 2, "a": "twenty", "b": 8},
        {"id": 3, "a": "x", "b": 9},
        {"id": 4, "a": "y", "b": 1.5},
    ]
    told = story(bridge, "t")
    assert (told.count("altered"), told[-1]) == (2, "dropped")
    positions = [(record["commit_lsn"], record["total_order"]) for record in bridge.catalog("t")]
    assert positions == sorted(positions)


def test_ddl_is_seen_whoever_runs_it_and_however(bridge):
    bridge.sql(
        "CREATE DOMAIN inner_money AS numeric(10, 2)",
        "CREATE DOMAIN doomed AS int",
        "CREATE TABLE t (id int PRIMARY KEY, gone doomed)",
        "CREATE FUNCTION add_column() RETURNS void LANGUAGE plpgsql AS 'BEGIN ALTER TABLE t ADD by_function int; END'",
        "DO $$ BEGIN CREATE ROLE ordinary; EXCEPTION WHEN duplicate_object THEN NULL; END $$",
        "ALTER TABLE t OWNER TO ordinary",
    )
    bridge.catch_up()
    bridge.sql(
        "BEGIN; ALTER TABLE t ADD never int; INSERT INTO t VALUES (0); ROLLBACK",
        "BEGIN; SAVEPOINT s; ALTER TABLE t ADD never int; ROLLBACK TO s; INSERT INTO t VALUES (1); COMMIT",
        "SET ROLE ordinary; ALTER TABLE t ADD by_owner int; INSERT INTO t VALUES (2); RESET ROLE",
        "SELECT add_column(); INSERT INTO t VALUES (3)",
        "DROP DOMAIN doomed CASCADE; INSERT INTO t VALUES (4)",
        "SET session_replication_role = replica",
        "ALTER TABLE t ADD as_replica int; TRUNCATE t; INSERT INTO t VALUES (5)",
    )
    bridge.catch_up()
    assert [" ".join(change["after"] or ["truncate"]) for change in bridge.changes("t")] == [
        "id gone",
        "id gone by_owner",
        "id gone by_owner by_function",
        "id by_owner by_function",
        "truncate",
        "id by_owner by_function as_replica",
    ]


def test_new_tables_are_captured_with_all_their_rows(any_bridge):
    bridge = any_bridge
    bridge.catch_up()
    bridge.sql(
        "CREATE TABLE with_rows (id int PRIMARY KEY); INSERT INTO with_rows VALUES (1), (2)",
        "CREATE TABLE copied AS SELECT generate_series(1, 3) AS id",
        "CREATE TABLE late_key (id int); INSERT INTO late_key VALUES (1); UPDATE late_key SET id = 2",
        "CREATE TABLE no_key (id int); INSERT INTO no_key VALUES (1); UPDATE no_key SET id = 2",
        "ALTER TABLE copied ADD PRIMARY KEY (id); ALTER TABLE late_key ADD PRIMARY KEY (id)",
        "CREATE SCHEMA other; CREATE TABLE other.ignored (id int PRIMARY KEY); INSERT INTO other.ignored VALUES (1)",
        "CREATE TEMP TABLE scratch (id int PRIMARY KEY); INSERT INTO scratch VALUES (1)",
    )
    bridge.catch_up()
    for table in ("with_rows", "copied", "late_key"):
        bridge.assert_replica_equals_source(table)
    assert operations(bridge, "with_rows") == ("rr" if hasattr(bridge, "superuser_dsn") else "cc")
    states = {table["table"]: table["state"] for table in bridge.status()["tables"]}
    assert states == {
        "public.copied": "streaming",
        "public.late_key": "streaming",
        "public.no_key": "refused",
        "public.with_rows": "streaming",
    }
    assert "ADD PRIMARY KEY" in bridge.table_status("no_key")["incomplete"]


def test_rows_that_change_outside_the_stream_are_read_again(any_bridge):
    bridge = any_bridge
    tables = [
        "defaulted",
        "volatile",
        "rewritten",
        "relabelled",
        "composed",
        "vacuumed",
        "widened",
        "extended",
    ]
    bridge.sql(
        "CREATE TYPE mood AS ENUM ('sad', 'ok')",
        "CREATE TYPE tone AS ENUM ('low')",
        "CREATE TYPE pair AS (x int)",
    )
    for table in tables:
        kind = {"relabelled": "mood", "composed": "pair", "widened": "varchar(5)", "extended": "tone"}.get(
            table, "int"
        )
        value = {"mood": "'sad'", "pair": "'(1)'", "tone": "'low'"}.get(kind, "'7'")
        bridge.sql(
            f"CREATE TABLE {table} (id int PRIMARY KEY, v {kind}); INSERT INTO {table} VALUES (1, {value})"
        )
    bridge.sql("ALTER TABLE vacuumed ADD old_default int DEFAULT 3")
    bridge.catch_up()
    bridge.sql(
        "ALTER TABLE defaulted ADD extra int DEFAULT 5",
        "ALTER TABLE volatile ADD extra serial",
        "ALTER TABLE rewritten ALTER v TYPE int USING v * 2",
        "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'",
        "ALTER TYPE pair ADD ATTRIBUTE y int",
        "VACUUM FULL vacuumed",
        "CLUSTER vacuumed USING vacuumed_pkey",
        "ALTER TABLE widened ALTER v TYPE text, ADD nothing int",
        "ALTER TYPE tone ADD VALUE 'high'",
    )
    bridge.catch_up()
    read_again = {table for table in tables if operations(bridge, table) != "r"}
    assert read_again == {"defaulted", "volatile", "rewritten", "relabelled", "composed"}
    for table in read_again:
        assert operations(bridge, table) == "rr"
        bridge.assert_replica_equals_source(table)


def test_with_repair_off_the_table_stays_marked_until_a_snapshot_is_asked_for(make_bridge):
    bridge = make_bridge("pgoutput", snapshot={"repair": False})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    bridge.catch_up()
    bridge.sql("ALTER TABLE t ADD extra int DEFAULT 5")
    bridge.catch_up()
    assert bridge.table_status("t")["state"] == "incomplete"
    assert '"extra" was added with a default' in bridge.catalog("t")[-1]["incomplete"]
    assert bridge.commits()[-1]["incomplete"] == [bridge.topic("t")]
    assert "Asked for a snapshot" in bridge.cli("snapshot", "t").stdout
    bridge.catch_up()
    assert bridge.commits()[-1]["incomplete"] == []
    bridge.assert_replica_equals_source("t")


def test_renamed_moved_swapped_and_recreated_tables(any_bridge):
    bridge = any_bridge
    bridge.configure(postgres={"tables": ["public.*", "kept.*"], "exclude_tables": ["*.*_old"]})
    for table in ("orders", "renamed", "moved", "leaving", "recreated"):
        bridge.sql(f"CREATE TABLE {table} (id int PRIMARY KEY); INSERT INTO {table} VALUES (1), (2)")
    bridge.sql("CREATE SCHEMA kept; CREATE SCHEMA elsewhere")
    bridge.catch_up()
    bridge.sql(
        "CREATE TABLE orders_new (id int PRIMARY KEY, note text); INSERT INTO orders_new VALUES (2, 'b'), (3, 'c')",
        "ALTER TABLE orders RENAME TO orders_old; ALTER TABLE orders_new RENAME TO orders",
        "INSERT INTO orders VALUES (4, 'd'); INSERT INTO orders_old VALUES (9)",
        "ALTER TABLE renamed RENAME TO new_name; INSERT INTO new_name VALUES (3)",
        "ALTER TABLE moved SET SCHEMA kept",
        "ALTER TABLE leaving SET SCHEMA elsewhere; INSERT INTO elsewhere.leaving VALUES (3)",
        "DROP TABLE recreated; CREATE TABLE recreated (id int PRIMARY KEY); INSERT INTO recreated VALUES (7)",
    )
    bridge.catch_up()
    for table in ("orders", "new_name", "recreated"):
        bridge.assert_replica_equals_source(table)
    bridge.assert_replica_equals_source("moved", schema="kept")
    assert operations(bridge, "leaving") == operations(bridge, "renamed") == "rr"
    assert [table["table"] for table in bridge.status()["tables"]] == [
        "kept.moved",
        "public.new_name",
        "public.orders",
        "public.recreated",
    ]


def test_a_key_that_changes_or_goes_never_fails_the_application(bridge):
    bridge.configure(registry={"on_incompatible": "override"})
    bridge.sql(
        "CREATE TABLE widened (id int PRIMARY KEY); INSERT INTO widened VALUES (1), (2)",
        "CREATE TABLE rekeyed (id int PRIMARY KEY, code text NOT NULL); INSERT INTO rekeyed VALUES (1, 'a'), (2, 'b')",
        "CREATE TABLE indexed (id int NOT NULL); CREATE UNIQUE INDEX by_id ON indexed (id)",
        "ALTER TABLE indexed REPLICA IDENTITY USING INDEX by_id; INSERT INTO indexed VALUES (1)",
    )
    bridge.catch_up()
    bridge.sql(
        "ALTER TABLE widened ALTER id TYPE bigint; INSERT INTO widened VALUES (5000000000)",
        "ALTER TABLE rekeyed DROP CONSTRAINT rekeyed_pkey",
        "DELETE FROM rekeyed WHERE id = 1; UPDATE rekeyed SET code = 'c'",
        "ALTER TABLE rekeyed ADD PRIMARY KEY (code); INSERT INTO rekeyed VALUES (2, 'd')",
        "DROP INDEX by_id",
        "UPDATE indexed SET id = 2",
    )
    bridge.catch_up()
    bridge.assert_replica_equals_source("widened")
    bridge.assert_replica_equals_source("rekeyed", key=("code",))
    assert story(bridge, "rekeyed")[2:] == ["refused", "added", "snapshot_done"]
    assert bridge.table_status("indexed")["state"] == "refused"


def test_a_refused_schema_stops_before_confirming_and_the_way_forward_works(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY, amount int); INSERT INTO t VALUES (1, 1)")
    bridge.catch_up()
    before = bridge.wal_end()
    bridge.sql("ALTER TABLE t ALTER amount TYPE text", "INSERT INTO t VALUES (2, 'many')")
    with pytest.raises(SchemaRefused, match='column "amount" was integer and is text') as refused:
        bridge.catch_up()
    assert bridge.confirmed_lsn() <= before
    Hint("or set that in [registry] for good").follow(bridge, refused)
    bridge.assert_replica_equals_source("t")
    # The subject is guarded again afterwards.
    bridge.sql("ALTER TABLE t ALTER amount TYPE boolean USING true")
    with pytest.raises(SchemaRefused):
        bridge.catch_up()


def test_a_schema_that_returns_to_an_earlier_form_gets_its_old_id(make_bridge):
    bridge = make_bridge("pglogical")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql(
        "INSERT INTO t VALUES (1)",
        "ALTER TABLE t ADD x int; INSERT INTO t VALUES (2)",
        "ALTER TABLE t DROP x; INSERT INTO t VALUES (3)",
    )
    bridge.catch_up()
    ids = {record.key["id"]: record.raw_value[:5] for record in bridge.records("t")}
    assert ids[1] == ids[3] != ids[2]


def test_a_running_bridge_without_the_trigger_finds_changes_by_looking(plain_owner):
    bridge = plain_owner
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    running = bridge.start()
    running.wait_for_output("event_trigger=False")
    bridge.sql(
        "ALTER TABLE t ADD extra int DEFAULT 5",
        "CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)",
    )
    wait_for(lambda: "snapshot_done" in story(bridge, "u"), "the new table")
    wait_for(lambda: any(change["after"].get("extra") == 5 for change in bridge.changes("t")), "the default")
    bridge.sql("DROP TABLE u")
    wait_for(lambda: story(bridge, "u")[-1] == "dropped", "the drop")
    running.stop()


def test_pglogical_stops_when_its_trigger_is_disabled(make_bridge):
    bridge = make_bridge("pglogical")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("ALTER EVENT TRIGGER walbridge_ddl DISABLE")
    with pytest.raises(SetupError, match="event triggers are dropped or disabled"):
        bridge.catch_up()
    bridge.init()
    bridge.sql("ALTER TABLE t ADD x int; INSERT INTO t VALUES (1, 2)")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")


def test_a_broken_installation_does_not_fail_the_applications_ddl(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.init()
    bridge.sql(
        "DROP FUNCTION walbridge.send", "ALTER TABLE t ADD x int DEFAULT random()", "CREATE TABLE u (id int)"
    )
    bridge.sql("DROP TABLE u")
    with pytest.raises(psycopg.errors.UndefinedTable):
        bridge.sql("SELECT FROM u")
