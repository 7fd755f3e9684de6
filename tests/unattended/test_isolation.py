"""errors.table = "isolate": one table's trouble leaves the others running, and mends itself."""

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from psycopg.conninfo import make_conninfo

from bridge.errors import DataError, SchemaRefused
from bridge.pipeline.commit_policy import CommitPolicy
from bridge.runtime.doctor import examine
from tests.support.waiting import wait_for

ISOLATE = {"table": "isolate"}
TABLES = """CREATE TABLE t (id int PRIMARY KEY, n int, body text); INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b');
            CREATE TABLE other (id int PRIMARY KEY)"""


def started(bridge, **sections):
    bridge.configure(errors=ISOLATE, **sections)
    bridge.sql(TABLES)
    bridge.catch_up()
    return bridge


def assert_aside(bridge, words):
    """The manifest that first skips a change of t already lists it as incomplete, and the other table goes on."""
    status = bridge.table_status("t")
    assert (status["state"], words in status["incomplete"]) == ("set aside", True), status
    assert "Nothing" not in status["incomplete"]
    commits = bridge.commits()
    first = max(at for at, one in enumerate(commits) if "set_aside" in [x["change"] for x in one["tables"]])
    assert all(bridge.topic("t") in one["incomplete"] for one in commits[first:])
    bridge.assert_replica_equals_source("other")
    assert bridge.source_rows("other")


def assert_back(bridge):
    assert bridge.table_status("t")["state"] == "streaming"
    assert bridge.commits()[-1]["incomplete"] == []
    bridge.assert_replica_equals_source("t")


def test_a_refused_schema(bridge):
    started(bridge)
    bridge.sql("ALTER TABLE t ALTER n TYPE text; DELETE FROM t WHERE id = 1; INSERT INTO other VALUES (1)")
    bridge.catch_up()
    assert_aside(bridge, 'column "n" was integer and is text')
    failures = [finding.text for _, finding in examine(bridge.config) if finding.level == "failed"]
    assert "public.t is set aside." in failures

    running = bridge.start()
    SchemaRegistryClient({"url": bridge.registry}).set_compatibility(f"{bridge.topic('t')}-value", "NONE")
    wait_for(lambda: bridge.table_status("t")["state"] == "streaming", "the table to come back")
    running.stop()
    assert_back(bridge)


def test_a_missing_privilege_holds_up_only_that_tables_first_snapshot(make_bridge):
    bridge = make_bridge("pgoutput", errors=ISOLATE)
    role = f"{bridge.name}_role"
    bridge.sql(TABLES, "INSERT INTO other VALUES (1)", f"CREATE ROLE {role} LOGIN REPLICATION PASSWORD 'x'")
    bridge.sql(f"GRANT SELECT ON other TO {role}", "CREATE PUBLICATION p FOR TABLE t, other")
    bridge.configure(postgres={"dsn": make_conninfo(bridge.dsn, user=role, password="x"), "publication": "p"})
    bridge.catch_up()
    assert_aside(bridge, "permission denied")
    assert bridge.records("t") == []
    bridge.sql(f"GRANT SELECT ON t TO {role}")
    bridge.catch_up()
    assert_back(bridge)


def test_a_table_is_dropped_right_after_a_row_that_is_too_large(make_bridge):
    bridge = started(make_bridge("pgoutput"), kafka={"max_record_bytes": 20_000})
    bridge.sql(
        "UPDATE t SET body = repeat('x', 21000) WHERE id = 1; DROP TABLE t; INSERT INTO other VALUES (1)"
    )
    bridge.catch_up()
    assert [one["change"] for one in bridge.catalog("t")][-2:] == ["set_aside", "dropped"]
    bridge.assert_replica_equals_source("other")


def test_a_generated_column(make_bridge):
    bridge = started(make_bridge("pgoutput"))
    bridge.sql("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) STORED; INSERT INTO other VALUES (1)")
    bridge.catch_up()
    assert_aside(bridge, "generated column")
    bridge.sql("UPDATE t SET n = 7", "ALTER TABLE t DROP twice")
    bridge.catch_up()
    assert_back(bridge)


def test_a_deleted_topic_is_made_and_filled_again(make_bridge):
    bridge = started(make_bridge("pgoutput"))
    topic = bridge.topic("t")
    bridge.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: topic not in bridge.admin.list_topics(timeout=5).topics, "the topic to go")
    bridge.sql("INSERT INTO t VALUES (3)")
    bridge.catch_up()
    (aside,) = [record for record in bridge.catalog("t") if record["change"] == "set_aside"]
    assert aside["incomplete"] == f"The topic {topic} was deleted, so its changes are missing."
    assert_back(bridge)


def test_a_transaction_that_takes_too_long(make_bridge, monkeypatch):
    bridge = started(make_bridge("pglogical"))
    note = CommitPolicy.note_unfinished
    # Each step that leaves a transaction unfinished uses up a quarter of the timeout.
    monkeypatch.setattr(CommitPolicy, "note_unfinished", lambda self, begin, _: note(self, begin, 1e9))
    bridge.sql("INSERT INTO t SELECT generate_series(3, 30000); INSERT INTO other VALUES (1)")
    assert bridge.catch_up().rows[("public", "t"), "c"] == 0
    (aside,) = [record for record in bridge.catalog("t") if record["change"] == "set_aside"]
    assert "takes more than" in aside["incomplete"]
    assert bridge.table_status("t")["state"] == "streaming"
    assert bridge.commits()[-1]["incomplete"] == []
    assert (
        sum(r["records"] for c in bridge.commits() for r in c["ranges"] if r["topic"] == aside["topic"])
        > 30000
    )
    assert [change["op"] for change in bridge.changes("other")] == ["c"]


def test_a_large_row_keeps_its_table_aside_until_something_changes(bridge):
    started(bridge)
    bridge.sql(
        "UPDATE t SET n = 5; INSERT INTO t VALUES (3, 3, repeat('x', 2000000)); INSERT INTO other VALUES (1)"
    )
    bridge.catch_up()
    bridge.catch_up()
    assert_aside(bridge, "makes a record of")
    # No part of the transaction was published, and a restart did not truncate the topic only to fail again.
    assert [change["op"] for change in bridge.changes("t")] == ["r", "r"]
    bridge.sql("DELETE FROM t WHERE id = 3")
    bridge.cli("snapshot", "t")
    bridge.catch_up()
    assert_back(bridge)


@pytest.mark.parametrize(
    "outbox", [{"postgres": {"insert_only": ["t"]}}, {"snapshot": {"exclude_tables": ["t"]}}], ids=str
)
def test_changes_that_could_not_be_had_again_stop_the_bridge(make_bridge, outbox):
    bridge = started(make_bridge("pgoutput"), **outbox)
    bridge.configure(errors={"record": "dead_letter"})
    bridge.sql("INSERT INTO t VALUES (3, 3, repeat('x', 2000000))")
    with pytest.raises(DataError, match="makes a record of"):
        bridge.catch_up()
    bridge.configure(columns={"exclude": ["public.t.body"]})
    bridge.sql("ALTER TABLE t ALTER n TYPE text")
    with pytest.raises(SchemaRefused):
        bridge.catch_up()
