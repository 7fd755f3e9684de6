"""The ways in which tools make tables, and reports that the bridge cannot use."""

import json
import logging

from tests.support.hints import findings
from tests.support.sessions import never_waiting, operations

# As pg_partman's create_partition does it, with a template table that has the key.
NEW_CHILD = """
CREATE TABLE events_p{0} (LIKE events INCLUDING DEFAULTS);
ALTER TABLE events_p{0} ADD PRIMARY KEY (id);
ALTER TABLE events ATTACH PARTITION events_p{0} FOR VALUES IN ({0});"""

STRUCTURE = [
    "CREATE TABLE users (id int NOT NULL)",
    "CREATE TABLE visits (id int NOT NULL) PARTITION BY HASH (id)",
    "CREATE TABLE visits_0 (id int NOT NULL)",
    "ALTER TABLE ONLY visits ATTACH PARTITION visits_0 FOR VALUES WITH (modulus 1, remainder 0)",
    "ALTER TABLE ONLY users ADD CONSTRAINT users_pkey PRIMARY KEY (id)",
    "ALTER TABLE ONLY visits ADD CONSTRAINT visits_pkey PRIMARY KEY (id)",
    "ALTER TABLE ONLY visits_0 ADD CONSTRAINT visits_0_pkey PRIMARY KEY (id)",
    "ALTER INDEX visits_pkey ATTACH PARTITION visits_0_pkey",
]


def test_pg_partman_and_a_structure_file(bridge, caplog):
    bridge.catch_up()
    bridge.sql(
        "CREATE TABLE events (id int NOT NULL, day int NOT NULL) PARTITION BY LIST (day)",
        NEW_CHILD.format(1) + NEW_CHILD.format(2),
        "INSERT INTO events VALUES (1, 1), (2, 2)",
        NEW_CHILD.format(3) + "UPDATE events SET day = 3 WHERE id = 1",
        *STRUCTURE,
        "INSERT INTO users VALUES (1); INSERT INTO visits VALUES (1)",
    )
    with caplog.at_level(logging.INFO):
        bridge.catch_up()

    assert [record.message for record in caplog.records if record.levelno >= logging.ERROR] == []
    assert {record["table"] for record in bridge.catalog() if record["topic"]} == {
        "events",
        "users",
        "visits",
    }
    assert sorted(operations(bridge, "events")) == sorted("ccdc")
    assert bridge.catalog("events")[-1]["key"] == ["id"]
    assert [one.subjects for one in findings(bridge) if "Only the partitions" in one.text] == [
        ("public.events",)
    ]
    assert operations(bridge, "users") == "c"
    for table in ("events", "visits"):
        bridge.assert_replica_equals_source(table)


def test_a_type_changes_while_its_tables_are_dropped_and_a_report_is_garbled(bridge, plugin):
    names = ("a", "b", "kept", "garbled")
    bridge.sql(
        "CREATE TYPE mood AS ENUM ('ok')", *(f"CREATE TABLE {t} (id int PRIMARY KEY, m mood)" for t in names)
    )
    bridge.catch_up()
    with bridge.connect(autocommit=False) as dropping, bridge.connect() as other:
        dropping.execute("DROP TABLE a, b")
        never_waiting(bridge, other, "ALTER TYPE mood ADD VALUE 'sad'")

    to = bridge.commits()[-1]["bridge_id"]
    table = {"id": bridge.sql("SELECT 'garbled'::regclass::oid")[0][0], "columns": "?"}
    reports = [
        # What the trigger of format 1 sent after that race.
        {"to": to, "kind": "shape", "table": None, "witnessed": True, "locked": False},
        {"to": to, "format": 2, "kind": "table", "body": {"table": table, "by_trigger": True}},
    ]
    bridge.sql(*(f"SELECT walbridge.send('{plugin}', '{json.dumps(report)}')" for report in reports))
    bridge.sql("INSERT INTO kept VALUES (1, 'sad'); INSERT INTO garbled VALUES (1, 'sad')")
    bridge.catch_up()
    bridge.catch_up()

    assert operations(bridge, "kept") == "c"
    assert operations(bridge, "garbled").startswith("t")
    bridge.assert_replica_equals_source("garbled")
    assert {table["table"]: table["state"] for table in bridge.status()["tables"]} == {
        "public.garbled": "streaming",
        "public.kept": "streaming",
    }
