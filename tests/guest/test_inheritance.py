"""Rows in inheritance children outside the pattern, as TimescaleDB keeps those of a hypertable."""

import pytest

from bridge.errors import ConfigError, SetupError
from tests.e2e.conftest import as_plain_owner
from tests.support.hints import Hint, findings
from tests.support.mending import assert_mends
from tests.support.releases import release

PARENT = "CREATE SCHEMA chunks; CREATE TABLE metrics (id int PRIMARY KEY, n int)"


def child(name, first, more=""):
    return (
        f"CREATE TABLE chunks.{name} (PRIMARY KEY (id) {more}) INHERITS (metrics); "
        f"INSERT INTO chunks.{name} VALUES ({first}, 0), ({first + 1}, 0)"
    )


@pytest.mark.parametrize("mode", ["pglogical", "pgoutput", "no trigger"])
def test_children_are_named_and_then_published_under_their_parent(make_bridge, mode):
    bridge = as_plain_owner(make_bridge("pgoutput")) if mode == "no trigger" else make_bridge(mode)
    bridge.sql(PARENT, "INSERT INTO metrics VALUES (1, 0)", child("a", 10), child("b", 20, ", own text"))
    bridge.catch_up()
    assert "chunks.a and 1 more" in bridge.table_status("metrics")["left_out"]
    (warning,) = [one for one in findings(bridge, "warning") if "postgres.include_children" in one.remedy]

    bridge.configure(postgres={"include_children": warning.subjects}, snapshot={"chunk_rows": 2})
    assert_mends(bridge, "metrics")
    assert bridge.table_status("metrics")["left_out"] is None

    bridge.sql(
        "ALTER TABLE metrics ADD note text",
        child("c", 30),
        "UPDATE metrics SET n = 1, note = 'new'; DELETE FROM metrics WHERE id IN (10, 20)",
    )
    # Only the trigger can enrol a child before its first row.
    assert_mends(bridge, *["metrics"] * (mode == "no trigger"))
    bridge.assert_replica_equals_source("metrics")

    # The parent is one of the relations that hold the table's rows, and no more.
    bridge.sql("TRUNCATE ONLY metrics")
    assert_mends(bridge, "metrics")
    bridge.sql("ALTER TABLE chunks.a NO INHERIT metrics; DROP TABLE chunks.c", "UPDATE chunks.a SET n = 9")
    assert_mends(bridge, "metrics")
    assert [one["table"] for one in bridge.status()["tables"]] == ["public.metrics"]


def test_a_selected_child_that_leaves_and_returns_and_one_without_a_key(make_bridge):
    bridge = make_bridge("pgoutput", postgres={"include_children": ["metrics"], "tables": ["*.*"]})
    bridge.sql(PARENT, child("a", 10))
    assert_mends(bridge, "metrics")
    bridge.sql(
        "ALTER TABLE chunks.a NO INHERIT metrics",
        "DELETE FROM chunks.a",
        "ALTER TABLE chunks.a INHERIT metrics",
    )
    assert_mends(bridge, "metrics", beside=["chunks.a"])

    bridge.sql("CREATE TABLE chunks.keyless () INHERITS (metrics); INSERT INTO chunks.keyless VALUES (5, 5)")
    bridge.sql("UPDATE metrics SET n = 6")
    bridge.catch_up()
    Hint("a child lacks the table's key").follow(bridge, bridge.table_status("metrics")["incomplete"])
    assert_mends(bridge, "metrics")

    bridge.sql("CREATE TABLE other (id int PRIMARY KEY); ALTER TABLE chunks.a INHERIT other")
    bridge.configure(postgres={"include_children": ["metrics", "other"]})
    with pytest.raises(ConfigError, match="inherits from both"):
        bridge.catch_up()


def test_a_trigger_of_format_1_must_be_migrated_first(make_bridge):
    bridge = make_bridge("pgoutput")
    bridge.sql(PARENT, child("a", 10))
    release().init(bridge)
    bridge.configure(postgres={"include_children": ["metrics"]})
    with pytest.raises(SetupError) as stop:
        bridge.catch_up()
    Hint("postgres.include_children needs format 2").follow(bridge, stop.value)
    assert_mends(bridge, "metrics")
