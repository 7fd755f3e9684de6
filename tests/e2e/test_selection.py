"""Which tables, columns, keys and origins are published."""

import hmac

import pytest

from bridge.errors import ConfigError, SetupError


def test_excluded_and_hashed_values_reach_neither_kafka_nor_the_log(bridge):
    bridge.configure(
        columns={
            "exclude": ["*.*.password"],
            "include": ["narrow.id", "narrow.kept"],
            "hash": ["users.email"],
            "hash_key": "pepper",
        },
        snapshot={"chunk_rows": 1},
        monitor={"log_level": "debug"},
    )
    bridge.sql(
        "CREATE TABLE users (email text PRIMARY KEY, password text DEFAULT 'secret-0', age int)",
        "CREATE TABLE narrow (id int PRIMARY KEY, kept int, other text)",
        "INSERT INTO users VALUES ('secret-a', 'secret-1', 1), ('secret-b', 'secret-2', 2)",
    )
    log = bridge.cli("run", "--until-caught-up").stderr
    bridge.sql(
        "UPDATE users SET email = 'secret-c' WHERE age = 1", "INSERT INTO narrow VALUES (1, 2, 'secret-3')"
    )
    log += bridge.cli("run", "--until-caught-up").stderr

    def digest(text):
        return hmac.new(b"pepper", text.encode(), "sha256").hexdigest()

    assert [change["after"] for change in bridge.changes("users") if change["after"]] == [
        {"email": digest("secret-a"), "age": 1},
        {"email": digest("secret-b"), "age": 2},
        {"email": digest("secret-c"), "age": 1},
    ]
    assert bridge.changes("narrow")[0]["after"] == {"id": 1, "kept": 2}
    topics = [
        bridge.topic("users"),
        bridge.topic("narrow"),
        f"{bridge.name}.catalog",
        f"{bridge.name}.commits",
    ]
    everything = log + repr([bridge.reader.records(topic) for topic in topics])
    assert "secret" not in everything and "pepper" not in everything


def test_a_hidden_column_cannot_escape_by_a_typo_or_a_rename(make_bridge):
    bridge = make_bridge("pgoutput", columns={"exclude": ["users.pasword"]})
    bridge.sql("CREATE TABLE users (id int PRIMARY KEY, password text)")
    with pytest.raises(ConfigError, match=r"columns\.exclude names users\.pasword"):
        bridge.init()
    bridge.configure(columns={"exclude": ["users.id"]})
    with pytest.raises(ConfigError, match="part of the key"):
        bridge.init()
    bridge.configure(columns={"exclude": ["users.password"]})
    bridge.catch_up()
    bridge.sql("ALTER TABLE users RENAME password TO passphrase; INSERT INTO users VALUES (1, 'secret')")
    with pytest.raises(SetupError, match=r'is now public\.users\."passphrase"'):
        bridge.catch_up()
    bridge.configure(columns={"exclude": ["users.password", "users.passphrase"]})
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("users")] == [{"id": 1}]

    bridge.sql("ALTER TABLE users RENAME TO customers")
    with pytest.raises(SetupError, match=r"is now public\.customers"):
        bridge.catch_up()
    bridge.configure(columns={"exclude": ["*.*.passphrase", "parted.secret"]})
    bridge.sql("CREATE TABLE parted (id int PRIMARY KEY, secret text) PARTITION BY RANGE (id)")
    bridge.sql("CREATE TABLE part PARTITION OF parted DEFAULT")
    bridge.catch_up()
    bridge.sql("ALTER TABLE parted DETACH PARTITION part")
    with pytest.raises(SetupError, match=r'is now public\.part\."secret"'):
        bridge.catch_up()


def test_a_hidden_column_cannot_escape_by_a_rename_that_the_stream_does_not_show(plain_owner):
    bridge = plain_owner
    bridge.configure(columns={"exclude": ["*.*.password"]})
    bridge.sql("CREATE TABLE users (id int PRIMARY KEY, password text)")
    bridge.catch_up()
    bridge.sql(
        "ALTER TABLE users RENAME password TO old; ALTER TABLE users ADD password text",
        "INSERT INTO users VALUES (1, 'secret')",
        "ALTER TABLE users DROP old",
    )
    with pytest.raises(SetupError, match=r'users\."old" is already gone'):
        bridge.catch_up()
    bridge.configure(columns={"exclude": ["*.*.password", "*.*.old"]})
    bridge.catch_up()
    assert [change["after"] for change in bridge.changes("users")] == [{"id": 1}]

    bridge.sql("ALTER TABLE users RENAME password TO passphrase")
    assert 'is now public.users."passphrase"' in bridge.cli("rebuild", "--yes", expect=1).stderr


def test_a_table_with_no_first_snapshot_is_incomplete_once_it_has_missed_changes(bridge):
    bridge.configure(snapshot={"exclude_tables": ["big"]})
    bridge.sql("CREATE TABLE big (id int PRIMARY KEY); INSERT INTO big VALUES (1)")
    bridge.catch_up()
    assert bridge.table_status("big")["state"] == "streaming"
    bridge.sql("ALTER TABLE big DROP CONSTRAINT big_pkey", "ALTER TABLE big ADD PRIMARY KEY (id)")
    bridge.catch_up()
    assert bridge.table_status("big")["state"] == "incomplete"
    assert "public.big is incomplete" in bridge.cli("rebuild", "--yes").stdout
    assert "--where is empty" in bridge.cli("snapshot", "big", "--where", "", expect=2).stderr
    bridge.cli("snapshot", "big")
    bridge.catch_up()
    assert bridge.table_status("big")["state"] == "streaming"
    bridge.assert_replica_equals_source("big")


def test_a_changed_selection_takes_effect_at_the_next_start(any_bridge, caplog):
    bridge = any_bridge
    bridge.configure(postgres={"tables": ["a", "b", "missing.*"]}, columns={"exclude": ["a.late"]})
    for table in "abc":
        bridge.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, late int); INSERT INTO {table} VALUES (1, 1)")
    bridge.catch_up()
    reported = [
        (record.key, record.pattern) for record in caplog.records if "matches nothing" in record.message
    ]
    assert reported == [("postgres.tables", "missing.*")]

    bridge.configure(postgres={"tables": ["a", "c"]}, columns={"exclude": None})
    bridge.sql("INSERT INTO b VALUES (2); INSERT INTO c VALUES (2)")
    bridge.catch_up()
    bridge.assert_replica_equals_source("a")
    bridge.assert_replica_equals_source("c")
    assert len(bridge.changes("b")) == 1
    # A table that left the selection is no longer the bridge's business, whatever its owner does to it.
    bridge.sql("ALTER TABLE b DROP CONSTRAINT b_pkey", "UPDATE b SET late = 3")

    bridge.configure(
        postgres={"tables": ["a", "b", "c"], "insert_only": ["b"]}, registry={"on_incompatible": "override"}
    )
    bridge.catch_up()
    bridge.assert_replica_equals_source("b", key=())


def test_a_message_key_override(make_bridge):
    bridge = make_bridge("pgoutput", format={"message_keys": {"lines": ["order_id"], "notes": ["author"]}})
    bridge.sql(
        "CREATE TABLE lines (order_id int, n int, v int, PRIMARY KEY (order_id, n))",
        "CREATE TABLE notes (id int PRIMARY KEY, author text)",
        "INSERT INTO lines SELECT 1, generate_series(1, 5)",
    )
    with pytest.raises(SetupError, match=r"Deletes from public\.notes do not carry"):
        bridge.init()
    bridge.sql("ALTER TABLE notes REPLICA IDENTITY FULL")
    bridge.catch_up()
    bridge.sql(
        "ALTER TABLE lines ADD extra int DEFAULT 1; DELETE FROM lines WHERE n = 2",
        "INSERT INTO notes VALUES (1, 'ann'); UPDATE notes SET author = 'bo'",
    )
    bridge.catch_up()
    assert {(tuple(record.key.items()), record.partition) for record in bridge.records("lines")} in (
        {((("order_id", 1),), partition)} for partition in (0, 1)
    )
    bridge.assert_replica_equals_source("lines", key=("order_id", "n"))
    assert [change["op"] for change in bridge.changes("notes")] == ["c", "d", "c"]


@pytest.mark.parametrize(("origins", "expected"), [("all", [1, 2, 3]), ("local", [1]), (["east"], [1, 2])])
def test_origins(bridge, origins, expected):
    names = {"east": f"east_{bridge.name}", "west": f"west_{bridge.name}"}
    bridge.configure(postgres={"origins": origins if isinstance(origins, str) else [names["east"]]})
    bridge.sql("CREATE TABLE t (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("INSERT INTO t VALUES (1)")
    try:
        for number, name in enumerate(names.values(), 2):
            bridge.sql(
                f"SELECT pg_replication_origin_create('{name}')",
                f"SELECT pg_replication_origin_session_setup('{name}')",
                f"SELECT pg_replication_origin_xact_setup('0/{number}', now()); "
                f"ALTER TABLE t ADD c{number} int; INSERT INTO t VALUES ({number})",
                "SELECT pg_replication_origin_session_reset()",
            )
        bridge.sql("INSERT INTO t VALUES (9, 9, 9)")
        bridge.catch_up()
    finally:
        bridge.sql(
            f"SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin WHERE roname ~ '{bridge.name}'"
        )
    changes = bridge.changes("t")
    assert [change["after"]["id"] for change in changes] == [*expected, 9]
    assert [change["source"]["origin"] for change in changes] == [
        *[None, *names.values()][: len(expected)],
        None,
    ]
    assert changes[-1]["after"] == {"id": 9, "c2": 9, "c3": 9}


def test_several_bridges_share_a_database_each_with_its_own_tables(make_bridge):
    one = make_bridge("pglogical", postgres={"tables": ["a*"]})
    two = make_bridge("pgoutput", dsn=one.dsn, postgres={"tables": ["b*"]})
    one.sql("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)")
    running = [one.start(), two.start()]
    one.sql(
        "CREATE TABLE a2 (id int PRIMARY KEY); CREATE TABLE b2 (id int PRIMARY KEY); "
        + "; ".join(f"INSERT INTO {table} VALUES (1)" for table in ("a", "a2", "b", "b2"))
    )
    for bridge, tables in ((one, ["a", "a2"]), (two, ["b", "b2"])):
        bridge.wait_until_caught_up()
        assert [table["table"] for table in bridge.status()["tables"]] == [
            f"public.{table}" for table in tables
        ]
        for table in tables:
            bridge.assert_replica_equals_source(table)
    for process in running:
        process.stop()
    one.cli("drop", "--yes")
    one.sql("ALTER TABLE b ADD x int; INSERT INTO b VALUES (2, 2)")
    two.catch_up()
    two.assert_replica_equals_source("b")
