"""What only pgoutput has, other versions of PostgreSQL, and that both plugins give the same records."""

import psycopg
import pytest

from bridge.errors import SetupError

SCHEMA = (
    "CREATE TABLE t (id int PRIMARY KEY, amount numeric(8, 2), at timestamptz, body text)",
    "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
    "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY HASH (id)",
    "CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0)",
    "CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1)",
    "INSERT INTO t VALUES (1, 1.5, '2020-02-03 04:05:06.7+01', repeat('x', 4000)); INSERT INTO p VALUES (1)",
)
WRITES = (
    "INSERT INTO t VALUES (2, 'NaN', 'infinity', ''); UPDATE t SET amount = -2 WHERE id = 1",
    "UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2",
    "ALTER TABLE t ADD flag boolean; INSERT INTO t (id, flag) VALUES (4, true)",
    "INSERT INTO p SELECT generate_series(2, 5); TRUNCATE p; INSERT INTO p VALUES (6)",
)


def records_of_the_same_writes(bridge):
    bridge.sql(*SCHEMA)
    bridge.catch_up()
    bridge.sql(*WRITES)
    bridge.catch_up()
    fields = ("op", "before", "after", "unchanged", "overflow")
    return [
        (
            table,
            [change[field] for field in fields],
            change["op"] == "r" or change["transaction"]["total_order"],
        )
        for table in ("t", "p")
        for change in bridge.changes(table)
    ]


def test_the_same_writes_give_the_same_records_everywhere(make_bridge, other_version):
    expected = records_of_the_same_writes(make_bridge("pglogical"))
    assert len(expected) == 14
    assert records_of_the_same_writes(other_version()) == expected
    # Without the trigger, a partitioned table is read again after a truncate.
    unwitnessed = records_of_the_same_writes(other_version(trigger=False))
    assert unwitnessed[:-2] == expected
    assert [fields[0] for _, fields, _ in unwitnessed[-2:]] == ["t", "r"]
    if other_version.version == 14:
        assert records_of_the_same_writes(make_bridge("pgoutput")) == expected


def test_snapshots_and_generated_columns_on_other_versions(other_version):
    bridge = other_version()
    generated = ", twice int GENERATED ALWAYS AS (id * 2) STORED" if other_version.version == 18 else ""
    bridge.configure(snapshot={"chunk_rows": 7})
    bridge.sql(
        f"CREATE TABLE t (id int PRIMARY KEY {generated}); INSERT INTO t SELECT generate_series(1, 20)"
    )
    bridge.catch_up()
    bridge.sql("ALTER TABLE t ADD extra int DEFAULT 1", "INSERT INTO t VALUES (21)")
    bridge.catch_up()
    bridge.assert_replica_equals_source("t")
    if other_version.version == 18:
        bridge.sql(
            "CREATE TABLE whole (n int, v int GENERATED ALWAYS AS (n) VIRTUAL)",
            "ALTER TABLE whole REPLICA IDENTITY FULL",
            "INSERT INTO whole VALUES (1); UPDATE whole SET n = 2",
        )
        bridge.catch_up()
        assert "virtual column" in bridge.table_status("whole")["incomplete"]
        bridge.sql("ALTER TABLE t ADD unreal int GENERATED ALWAYS AS (id + 1) VIRTUAL")
        with pytest.raises(SetupError, match='generated column "unreal"'):
            bridge.catch_up()


def test_a_dbas_publication_with_a_row_filter_and_a_column_list(plain_owner):
    bridge = plain_owner
    bridge.configure(postgres={"publication": 'The "DBA\'s" one'})
    bridge.sql(
        "CREATE TABLE t (id int PRIMARY KEY, shown text, hidden text); CREATE TABLE left_out (id int PRIMARY KEY)",
        "INSERT INTO t VALUES (1, 'no', 'x'), (11, 'yes', 'x')",
    )
    with pytest.raises(SetupError, match="does not exist"):
        bridge.init()
    with psycopg.connect(bridge.superuser_dsn, autocommit=True) as dba:
        dba.execute('CREATE PUBLICATION "The ""DBA\'s"" one" FOR TABLE t (id, shown) WHERE (id > 10)')
        with pytest.raises(SetupError, match=r'public\.left_out .* ADD TABLE ONLY "public"\."left_out"'):
            bridge.init()
        bridge.configure(postgres={"tables": ["t"]})
        bridge.catch_up()
        bridge.sql("INSERT INTO t VALUES (2, 'no'), (12, 'yes')", "UPDATE t SET id = 3 WHERE id = 11")
        bridge.catch_up()
        seen = [(change["op"], change["after"] or change["before"]["id"]) for change in bridge.changes("t")]
        assert seen == [("r", {"id": 11, "shown": "yes"}), ("c", {"id": 12, "shown": "yes"}), ("d", 11)]

        dba.execute('ALTER PUBLICATION "The ""DBA\'s"" one" SET TABLE t')
        bridge.catch_up()
        bridge.assert_replica_equals_source("t")
        bridge.cli("drop", "--yes")
        assert dba.execute("SELECT count(*) FROM pg_publication").fetchone() == (1,)


def test_a_publication_for_all_tables_brings_a_new_tables_first_rows(plain_owner):
    bridge = plain_owner
    bridge.configure(postgres={"publication": "everything", "exclude_tables": ["ignored"]})
    with psycopg.connect(bridge.superuser_dsn, autocommit=True) as dba:
        dba.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    bridge.catch_up()
    bridge.sql(
        "CREATE TABLE ignored (id int PRIMARY KEY, rights aclitem[])",
        "INSERT INTO ignored SELECT 1, acldefault('r', 10)",
        "CREATE TABLE brief (id int PRIMARY KEY); INSERT INTO brief VALUES (1); DROP TABLE brief",
        "CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF p DEFAULT",
        "INSERT INTO p VALUES (1); DELETE FROM p",
    )
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("brief")] == [{"id": 1}]
    assert [change["op"] for change in bridge.changes("p")] == ["c", "d"]
    assert [table["table"] for table in bridge.status()["tables"]] == ["public.p"]


def test_logical_messages_arrive_once_and_forged_notes_are_ignored(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    forged = (
        '{"to": "a guess", "kind": "snapshot", "schema": "public", "name": "t", "where": null, "reset": true}'
    )
    unsigned = forged.replace("a guess", bridge.commits()[-1]["bridge_id"]).replace("null", '"id > 0"')
    bridge.sql(
        f"SELECT pg_logical_emit_message(true, 'walbridge', '{unsigned}')",
        "INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'outbox', 'inside')",
        "BEGIN; SELECT pg_logical_emit_message(true, 'outbox', 'never'); "
        "SELECT pg_logical_emit_message(false, 'audit', '\\x00ff'::bytea); ROLLBACK",
        f"SELECT pg_logical_emit_message(true, 'walbridge', '{forged}')",
    )
    bridge.catch_up()
    bridge.catch_up()
    messages = [record.value["message"] for record in bridge.reader.records(f"{bridge.name}.message")]
    assert messages == [
        {"prefix": "outbox", "content": b"inside"},
        {"prefix": "audit", "content": b"\x00\xff"},
    ]
    assert [change["op"] for change in bridge.changes("t")] == ["c"]


def test_a_prepared_transaction_arrives_when_it_commits(bridge):
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql(
        f"BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION '{bridge.name}'", "INSERT INTO t VALUES (2)"
    )
    try:
        bridge.catch_up()
    finally:
        bridge.sql(f"COMMIT PREPARED '{bridge.name}'")
    bridge.catch_up()
    assert [change["after"]["id"] for change in bridge.changes("t")] == [2, 1]
