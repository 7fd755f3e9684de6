"""Each change reaches each output once, and an outbox's events are never published again."""

import json

import pytest

from bridge.errors import DataError
from bridge.runtime import admin
from tests.faults.support import kill_at
from tests.outputs.support import ITEMS, OUTBOX, emit, event_ids, operations, outbox, output, read
from tests.support.hints import Hint

_SECOND_AVRO = output("avro", encoding="avro", profile="debezium", tables=["items"])
_FLAT = output("flat", shape="flat", tables=["items"], flat={"deletes": "rewrite", "add_fields": ["op"]})


def test_killed_under_three_outputs_and_an_outbox(make_bridge):
    outputs = [output("json", tables=["items"]), _FLAT, outbox()]
    bridge = make_bridge("pgoutput", format={"exclude_tables": ["outbox"]}, outputs=outputs)
    bridge.sql(ITEMS, OUTBOX, "INSERT INTO outbox VALUES (0, 'order', 'k', 'waiting')")
    kill_at(bridge, "before the last commit of init")
    bridge.catch_up()
    expected = []
    for key, window in enumerate(("before the commit", "before feedback", "after the first rows"), start=1):
        bridge.sql(
            f"INSERT INTO items VALUES ({key}), ({-key}); {emit(key)}",
            f"UPDATE items SET name = 'new' WHERE id = {key}; DELETE FROM items WHERE id = {-key}; {emit(10 + key)}",
        )
        expected += [("c", key), ("c", -key), ("u", key), ("d", -key)]
        kill_at(bridge, window)
    bridge.catch_up()
    assert operations(bridge.records("items")) == operations(read(bridge, "json.items")) == expected
    flat = [(record.value["__op"], record.value["id"]) for record in read(bridge, "flat.items")]
    assert sorted(flat) == sorted(expected)
    assert event_ids(bridge) == [0, 1, 2, 3, 11, 12, 13]

    # An output that comes later is killed in the middle of its snapshot.
    bridge.sql("INSERT INTO items SELECT generate_series(100, 119)")
    bridge.catch_up()
    bridge.configure(outputs=[*outputs, _SECOND_AVRO], snapshot={"chunk_rows": 5})
    kill_at(bridge, "before the second commit")
    assert 0 < bridge.table_status("items")["snapshot"]["rows_done"] < 23
    assert {(table.name, op) for table, op in bridge.catch_up().rows} == {("items", "r")}
    assert operations(read(bridge, "avro.items")) == [("r", key) for key in (1, 2, 3, *range(100, 120))]
    assert len(bridge.changes("items")) == len(read(bridge, "flat.items")) == len(expected) + 20


def test_no_snapshot_or_repair_publishes_an_event_again(bridge):
    bridge.configure(outputs=[outbox()], errors={"table": "isolate", "record": "dead_letter"})
    bridge.sql(OUTBOX, "INSERT INTO outbox VALUES (1, 'order', 'k', 'waiting')")
    bridge.init()
    # Before the first snapshot, which leaves the other output's changes out.
    bridge.sql(emit(2), "INSERT INTO outbox VALUES (3, 'order', 'k', 'kept')")
    bridge.catch_up()
    bridge.sql("ALTER TABLE outbox ADD COLUMN extra float DEFAULT random()")
    bridge.catch_up()
    admin.rebuild(bridge.config)
    bridge.sql(emit(4))
    bridge.catch_up()
    assert event_ids(bridge) == [1, 2, 3, 4]
    assert operations(bridge.records("outbox")).count(("r", 3)) == 3

    bridge.sql(emit(5, kind="no topic"))
    with pytest.raises(DataError, match="no topic"):
        bridge.catch_up()
    assert bridge.table_status("outbox")["state"] == "streaming"


def test_an_outbox_that_may_have_lost_events_is_marked(make_bridge):
    bridge = make_bridge("pgoutput", format={"exclude_tables": ["outbox"]}, outputs=[_FLAT, outbox()])
    bridge.sql(ITEMS, OUTBOX)
    bridge.catch_up()
    assert bridge.table_status("outbox")["state"] == "streaming"
    bridge.sql(emit(1))
    done = bridge.cli("rebuild", "--yes")
    assert "lost for good" in done.stderr and "The output flat has no truncate record" in done.stderr
    assert "public.outbox is incomplete" in done.stdout and "The other topics" in done.stdout

    bridge.sql("INSERT INTO outbox VALUES (2, 'order', 'k', 'kept')")
    bridge.start()
    Hint("clears this mark").follow(bridge, bridge.table_status("outbox")["incomplete"])
    assert bridge.table_status("outbox")["state"] == "streaming"
    assert event_ids(bridge) == [2]

    # A table with no key is refused, and an event of that time is missed too.
    bridge.sql(
        "ALTER TABLE outbox DROP CONSTRAINT outbox_pkey",
        "INSERT INTO outbox VALUES (3, 'order', 'k', 'missed')",
        "ALTER TABLE outbox ADD PRIMARY KEY (id)",
        emit(4),
    )
    bridge.wait_until_caught_up()
    assert "not captured for a while" in bridge.table_status("outbox")["incomplete"]
    assert event_ids(bridge) == [2, 4]


def test_logical_messages_reach_the_outputs_that_want_them(make_bridge):
    events = outbox(tables=[], outbox={"message_prefixes": ["out*"]})
    bridge = make_bridge("pgoutput", outputs=[events, output("other")])
    bridge.catch_up()
    event = json.dumps({"id": "1", "aggregatetype": "order", "aggregateid": "k", "payload": "p"})
    bridge.sql(
        *(f"SELECT pg_logical_emit_message(true, '{prefix}', '{event}')" for prefix in ("outbox", "app"))
    )
    bridge.catch_up()
    assert event_ids(bridge) == [1]
    assert [record.key["prefix"] for record in read(bridge, "message")] == ["outbox", "app"]
