"""The present bridge carries on from whatever the first release left in PostgreSQL and Kafka."""

from collections import Counter

from tests.support.releases import release
from tests.upgrade.scenario import BIG_ROWS, TABLES, leave_half_a_snapshot

MORE_TABLES = """
CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY RANGE (id);
CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (0) TO (10);
CREATE TABLE emptied (id int PRIMARY KEY);
CREATE TABLE doomed (id int PRIMARY KEY);
CREATE TABLE asked (id int PRIMARY KEY);
INSERT INTO events VALUES (1, 'old');
INSERT INTO emptied VALUES (1);
INSERT INTO asked VALUES (1);
"""

# The first release's trigger reports these, and its bridge never reads them.
BACKLOG = [
    "UPDATE accounts SET balance = 11 WHERE id = 1; ALTER TABLE accounts ADD note text;"
    "UPDATE accounts SET note = 'new column' WHERE id = 2",
    "CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (10) TO (20)",
    "INSERT INTO events VALUES (11, 'new partition')",
    "CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)",
    "TRUNCATE emptied; INSERT INTO emptied VALUES (2)",
    "DROP TABLE doomed",
    # On both sides of the snapshot's cursor.
    f"UPDATE big SET label = 'changed' WHERE id IN (1, {BIG_ROWS})",
    "DELETE FROM big WHERE id = 2",
]


def operations(bridge, table):
    return "".join(change["op"] for change in bridge.changes(table))


def reads_by_key(bridge, table):
    return Counter(change["after"]["id"] for change in bridge.changes(table) if change["op"] == "r")


def test_half_a_repair_and_a_backlog_with_ddl(bridge):
    old = release()
    bridge.sql(TABLES, MORE_TABLES)
    old.catch_up(bridge)
    bridge.sql("ALTER TABLE big ADD size int DEFAULT 7")
    leave_half_a_snapshot(bridge)
    read_again = [key for key, reads in reads_by_key(bridge, "big").items() if reads == 2]
    assert 0 < len(read_again) < BIG_ROWS
    bridge.sql(*BACKLOG)
    old.cli(bridge, "snapshot", "public.asked", "--no-wait")

    bridge.catch_up()
    # `init` may replace the first release's objects in the database, and that costs no snapshot either.
    bridge.init()
    bridge.sql("ALTER TABLE accounts ADD tier int; UPDATE accounts SET tier = 1 WHERE id = 3")
    bridge.catch_up()

    expected = {"accounts": "rrruuu", "events": "rc", "fresh": "c", "emptied": "rtc", "asked": "rtr"}
    assert {table: operations(bridge, table) for table in expected} == expected
    # Once for the first snapshot and once for the repair, which went on from its cursor.
    assert reads_by_key(bridge, "big") == dict.fromkeys(range(1, BIG_ROWS + 1), 2)
    for table in (*expected, "big"):
        bridge.assert_replica_equals_source(table)
    assert bridge.catalog("doomed")[-1]["change"] == "dropped"
    commits = bridge.commits()
    assert [commit["sequence"] for commit in commits] == list(range(1, len(commits) + 1))
    assert commits[-1]["incomplete"] == []


def test_half_a_first_snapshot(bridge):
    bridge.sql(TABLES)
    leave_half_a_snapshot(bridge)
    assert 0 < len(reads_by_key(bridge, "big")) < BIG_ROWS
    bridge.sql("UPDATE big SET label = 'changed' WHERE id = 1")

    bridge.configure(snapshot={"workers": 4})
    bridge.catch_up()

    assert reads_by_key(bridge, "big") == dict.fromkeys(range(1, BIG_ROWS + 1), 1)
    assert operations(bridge, "accounts") == "rrr"
    bridge.assert_replica_equals_source("big")
    assert bridge.commits()[-1]["incomplete"] == []


def test_the_first_release_reads_what_the_present_code_announces(make_bridge):
    bridge = make_bridge("pgoutput", snapshot={"repair": "minimal"})
    bridge.sql(MORE_TABLES, "CREATE TABLE events_2 PARTITION OF events DEFAULT")
    bridge.catch_up()
    bridge.sql("ALTER TABLE events ADD size int DEFAULT 7", "TRUNCATE events_1")
    bridge.catch_up()
    commit = next(one for one in bridge.reader.records(f"{bridge.name}.commits") if one.value["removals"])
    catalog = next(
        one for one in bridge.reader.records(f"{bridge.name}.catalog") if one.value["removed_partitions"]
    )
    assert catalog.value["defaults"]

    script = (
        "import sys; from bridge import checkpoint; commit, catalog = map(bytes.fromhex, sys.argv[1:]);"
        "print(checkpoint.decode_checkpoint(commit).end_lsn, *checkpoint.decode_table_state(catalog).columns)"
    )
    read = release().python("-c", script, commit.raw_value.hex(), catalog.raw_value.hex()).stdout
    assert read.split() == [str(commit.value["end_lsn"]), "id", "what", "size"]


def test_a_row_that_came_during_a_rollback_is_not_forgotten(make_bridge):
    old, bridge = release(), make_bridge("pgoutput")
    bridge.sql(MORE_TABLES)
    old.init(bridge)
    bridge.catch_up()
    bridge.sql(
        *(f"CREATE TABLE events_{n} PARTITION OF events FOR VALUES FROM ({n}0) TO ({n}9)" for n in (2, 3))
    )
    bridge.sql("DROP TABLE events_3")
    bridge.catch_up()
    assert operations(bridge, "events") == "r"

    # The present code knows this partition to be empty, and the first release publishes its first row.
    bridge.sql("INSERT INTO events VALUES (20, 'unseen')")
    old.catch_up(bridge)
    bridge.sql("DROP TABLE events_2")
    bridge.catch_up()

    assert operations(bridge, "events") == "rctr"
