"""Changes that PostgreSQL does not send. Each ends with the topic equal to the table, or with a remedy that works."""

import subprocess

import psycopg
import pytest

from bridge.errors import GapError, SetupError
from bridge.kafka.stored_state import decode_state
from bridge.local.stack.postgres_binaries import find_binaries
from bridge.runtime import admin
from tests.e2e.conftest import as_plain_owner
from tests.support.hints import Hint, findings
from tests.support.mending import assert_mends, change, create, leave_and_return, publication_of
from tests.support.releases import release


@pytest.fixture(params=["pglogical", "pgoutput", "no trigger"])
def any_bridge(request, make_bridge):
    if request.param == "no trigger":
        return as_plain_owner(make_bridge("pgoutput"))
    return make_bridge(request.param)


def as_dba(bridge, *statements):
    with psycopg.connect(bridge.superuser_dsn, autocommit=True) as dba:
        for statement in statements:
            dba.execute(statement)


def test_a_table_that_left_and_returned_while_the_bridge_was_stopped(any_bridge):
    bridge = any_bridge
    create(bridge, "away", "vacuumed")
    bridge.sql(
        "CREATE TABLE parts (id int PRIMARY KEY, n int) PARTITION BY RANGE (id)",
        "CREATE TABLE part PARTITION OF parts DEFAULT; INSERT INTO parts VALUES (1, 1), (2, 2)",
    )
    bridge.catch_up()

    leave_and_return(bridge, "away")
    bridge.sql(
        "ALTER TABLE parts DETACH PARTITION part",
        'ALTER TABLE part RENAME TO "Part"; DELETE FROM "Part" WHERE id = 2; ALTER TABLE "Part" RENAME TO part',
        "ALTER TABLE parts ATTACH PARTITION part DEFAULT",
        "VACUUM (FULL, FREEZE)",
        change("vacuumed"),
    )
    assert_mends(bridge, "away", "parts", beside=["part"])
    assert_mends(bridge)


def test_a_table_that_left_and_returned_before_the_first_start(any_bridge):
    bridge = any_bridge
    bridge.configure(snapshot={"mode": "never"})
    create(bridge, "away", "stays")
    bridge.init()
    leave_and_return(bridge, "away")
    bridge.catch_up()
    assert any("out of its publication" in (one["incomplete"] or "") for one in bridge.catalog("away"))
    # Its first state has all that the audit needs, so no start has to write it again.
    (stored,) = bridge.catalog("stays")
    (delivery,) = decode_state(stored["state"]).deliveries
    assert delivery.definition


def test_a_table_that_leaves_and_returns_under_a_running_bridge(bridge):
    bridge.configure(postgres={"catalog_poll_seconds": 0.2})
    create(bridge, "away", "stays")
    running = bridge.start()
    bridge.wait_until_caught_up()
    leave_and_return(bridge, "away")
    running.wait_for_output("it was out of its publication")
    bridge.wait_until_caught_up()
    running.stop()
    bridge.assert_replica_equals_source("away")
    assert [one["op"] for one in bridge.changes("stays")] == ["r", "r"]


def test_a_table_that_is_made_and_narrowed_before_the_bridge_sees_it(bridge):
    bridge.catch_up()
    create(bridge, "away", "stays")
    leave_and_return(bridge, "away")
    assert_mends(bridge, "away")


def test_a_database_in_format_1_is_audited_and_migrated_with_no_other_snapshot(bridge):
    create(bridge, "away", "stays")
    release().catch_up(bridge)
    create(bridge, "later")
    assert_mends(bridge)
    assert bridge.sql("SELECT walbridge.format_version()") == [(1,)]

    leave_and_return(bridge, "away")
    leave_and_return(bridge, "later")
    assert_mends(bridge, "away", "later")

    bridge.sql("ALTER TABLE stays ADD note text")
    bridge.init()
    assert bridge.sql("SELECT walbridge.format_version()") == [(2,)]
    assert_mends(bridge)


def test_every_way_to_narrow_someone_elses_publication(make_bridge):
    bridge = as_plain_owner(make_bridge("pgoutput", postgres={"publication": "theirs"}))
    bridge.configure(postgres={"tables": ["public.*", "s.*", "u.*"]})
    bridge.sql("CREATE SCHEMA s; CREATE SCHEMA u; CREATE SCHEMA outside")
    create(bridge, "filtered", "listed", "stays", "s.moved", "s.unlogged", "s.emptied", "s.vacuumed", "u.t")
    bridge.sql("ALTER TABLE s.emptied ADD body text; ALTER TABLE s.vacuumed ADD body text")
    as_dba(bridge, "CREATE PUBLICATION theirs FOR TABLE filtered, listed, stays, TABLES IN SCHEMA s, u")
    bridge.catch_up()

    alter = "ALTER PUBLICATION theirs"
    as_dba(
        bridge,
        # A column list cannot stand beside a schema.
        f"{alter} SET TABLE filtered WHERE (id < 0), listed, stays, TABLES IN SCHEMA s",
        change("filtered"),
        change("u.t"),
        f"{alter} SET TABLE filtered, listed, stays, TABLES IN SCHEMA s, u",
        f"ALTER TABLE s.moved SET SCHEMA outside; {change('outside.moved')}",
        "ALTER TABLE outside.moved SET SCHEMA s",
        f"ALTER TABLE s.unlogged SET UNLOGGED; {change('s.unlogged')}",
        "ALTER TABLE s.unlogged SET LOGGED",
        "ALTER TABLE s.emptied SET UNLOGGED; DELETE FROM s.emptied; ALTER TABLE s.emptied SET LOGGED",
        "VACUUM FULL s.vacuumed",
    )
    assert_mends(bridge, "filtered", "u.t", "s.moved", "s.unlogged", "s.emptied")

    bridge.configure(postgres={"tables": ["listed", "stays"]})
    as_dba(
        bridge,
        f"{alter} SET TABLE listed (id), stays",
        change("listed"),
        f"{alter} SET TABLE listed, stays",
    )
    assert_mends(bridge, "listed")

    as_dba(
        bridge,
        f"{alter} SET (publish = 'insert')",
        change("stays"),
        f"{alter} SET (publish = 'insert, update, delete, truncate')",
    )
    assert_mends(bridge, "listed", "stays")


@pytest.mark.parametrize("version", [15, 18])
def test_a_publication_that_was_gone_for_a_while(make_bridge, postgres_version, version):
    bridge = make_bridge("pgoutput", server=postgres_version(18).dsn if version == 18 else None)
    create(bridge, "t")
    bridge.catch_up()
    name = publication_of(bridge, "t")
    interruptions = [
        (f"ALTER PUBLICATION {name} RENAME TO other", f"ALTER PUBLICATION other RENAME TO {name}"),
        (f"DROP PUBLICATION {name}", f"CREATE PUBLICATION {name} FOR TABLE t"),
    ]
    for begin, end in interruptions[version < 18 :]:
        bridge.sql(begin, change("t"), end)
        if version == 18:
            assert_mends(bridge, "t")
            continue
        with pytest.raises(GapError, match=f'"{name}" does not exist.* changes may be missing') as stop:
            bridge.catch_up()
        assert "`walbridge rebuild`" in stop.value.remedy
        admin.rebuild(bridge.config)
        assert_mends(bridge, "t")


def test_every_way_to_narrow_a_replication_set(make_bridge):
    bridge = make_bridge("pglogical")
    create(bridge, "truncated", "loaded", "filtered")
    bridge.catch_up()
    name = bridge.config.slot

    bridge.sql(
        "ALTER TABLE truncated DISABLE TRIGGER ALL; TRUNCATE truncated; ALTER TABLE truncated ENABLE TRIGGER ALL",
        f"ALTER TABLE loaded DISABLE TRIGGER ALL; {change('loaded')}; ALTER TABLE loaded ENABLE TRIGGER ALL",
        f"SELECT pglogical.replication_set_remove_table('{name}', 'filtered')",
        f"SELECT pglogical.replication_set_add_table('{name}', 'filtered', row_filter := 'id < 0')",
        change("filtered"),
    )
    with pytest.raises(SetupError) as stop:
        bridge.catch_up()
    Hint("has a row filter or a column list in the replication set").follow(bridge, stop.value)
    assert_mends(bridge, "truncated", "filtered")

    bridge.configure(postgres={"tables": ["loaded"]})
    bridge.sql(
        f"SELECT pglogical.alter_replication_set('{name}', replicate_truncate := false)", "TRUNCATE loaded"
    )
    with pytest.raises(SetupError) as stop:
        bridge.catch_up()
    Hint("was altered to leave out some kinds of change").follow(bridge, stop.value)
    assert_mends(bridge, "loaded")

    bridge.sql(
        f"SELECT pglogical.replication_set_remove_table('{name}_inserts', 'walbridge.notes')",
        "INSERT INTO loaded VALUES (1, 1); ALTER TABLE loaded ALTER n TYPE int USING n + 1",
    )
    with pytest.raises(SetupError) as stop:
        bridge.catch_up()
    Hint("which carries the bridge's control messages").follow(bridge, stop.value)
    assert_mends(bridge, "loaded")

    bridge.sql(
        f"SELECT pglogical.drop_replication_set('{name}')",
        change("loaded"),
        f"SELECT pglogical.create_replication_set('{name}')",
    )
    with pytest.raises(GapError, match="changes may be missing"):
        bridge.catch_up()
    admin.rebuild(bridge.config)
    assert_mends(bridge, "loaded")


def test_an_insert_only_table_whose_truncates_were_held_back(make_bridge):
    bridge = make_bridge("pgoutput")
    create(bridge, "log", "stays")
    bridge.catch_up()
    bridge.configure(postgres={"insert_only": ["log"]})
    assert_mends(bridge)

    bridge.sql(f"ALTER PUBLICATION {publication_of(bridge, 'log')} SET (publish = 'insert')", "TRUNCATE log")
    with pytest.raises(SetupError) as stop:
        bridge.catch_up()
    Hint("was altered to leave out inserts or truncates").follow(bridge, stop.value)
    assert_mends(bridge, "log")


def test_tables_altered_while_the_event_triggers_were_disabled(bridge):
    create(bridge, "rewritten", "stays")
    bridge.catch_up()
    names = [name for (name,) in bridge.sql("SELECT evtname FROM pg_event_trigger")]
    bridge.sql(
        *(f"ALTER EVENT TRIGGER {name} DISABLE" for name in names),
        "ALTER TABLE rewritten ALTER n TYPE int USING n * 10",
        *(f"ALTER EVENT TRIGGER {name} ENABLE ALWAYS" for name in names),
        # This report shows the rewritten column, and would pass for the whole story.
        "ALTER TABLE rewritten ADD note text",
        change("stays"),
    )
    assert_mends(bridge, "rewritten")


def test_enum_labels_that_swap_their_names_between_two_looks(make_bridge):
    bridge = as_plain_owner(make_bridge("pgoutput"))
    bridge.sql("CREATE TYPE side AS ENUM ('left', 'right'); CREATE TABLE t (id int PRIMARY KEY, side side)")
    bridge.sql("INSERT INTO t VALUES (1, 'left')")
    bridge.catch_up()
    renames = [("left", "other"), ("right", "left"), ("other", "right")]
    bridge.sql(*(f"ALTER TYPE side RENAME VALUE '{old}' TO '{new}'" for old, new in renames))
    assert_mends(bridge, "t")


def test_doctor_says_what_compaction_loses(bridge, plugin):
    bridge.configure(kafka={"topic_config": {"cleanup.policy": "compact"}}, columns={"exclude": ["t.hidden"]})
    bridge.sql("CREATE TABLE t (id text PRIMARY KEY, body text, hidden text, n int)")
    bridge.sql("CREATE TABLE small (id int PRIMARY KEY, code varchar(3))")

    def losses():
        return [one.subjects for one in findings(bridge, "warning") if "TOASTed" in one.text]

    assert losses() == [('public.t."body"',)]
    bridge.init()
    # From here on the topic's own setting counts.
    bridge.configure(kafka={"topic_config": None})
    assert losses() == [('public.t."body"',)]
    if plugin == "pgoutput":
        bridge.sql("ALTER TABLE t REPLICA IDENTITY FULL")
        assert losses() == []


def test_a_dump_restored_over_the_database(bridge, tmp_path):
    create(bridge, "t")
    bridge.catch_up()
    dump = tmp_path / "dump"
    run_client(bridge, "pg_dump", "--format=custom", f"--file={dump}")
    bridge.sql(change("t"))
    bridge.catch_up()
    run_client(bridge, "pg_restore", "--clean", "--if-exists", dump)
    bridge.sql("INSERT INTO t VALUES (9, 9)")

    try:
        bridge.catch_up()
    except (GapError, SetupError) as stop:
        assert "`walbridge rebuild`" in stop.remedy
    else:
        bridge.assert_replica_equals_source("t")
    admin.rebuild(bridge.config)
    assert_mends(bridge, "t")
    bridge.sql(change("t"))
    assert_mends(bridge)
    bridge.assert_replica_equals_source("t")

    run_client(bridge, "pg_restore", "--clean", "--if-exists", dump)
    admin.drop(bridge.config)
    left = """SELECT slot_name FROM pg_replication_slots WHERE database = current_database()
              UNION ALL SELECT pubname FROM pg_publication UNION ALL SELECT evtname FROM pg_event_trigger"""
    assert bridge.sql(left) == []


def run_client(bridge, program, *arguments):
    binaries = find_binaries()
    done = subprocess.run(
        [binaries.bin / program, f"--dbname={bridge.dsn}", *arguments],
        env=binaries.environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 or "errors ignored on restore" in done.stderr, done.stderr
