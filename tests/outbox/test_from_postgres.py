"""An outbox table and logical messages, from PostgreSQL to Kafka."""

import json

import pytest

from bridge.errors import DataError
from tests.outputs.support import OUTBOX, emit, event_ids, outbox, read
from tests.support.hints import Hint, refusal

NO_STOPPING = {"table": "isolate", "record": "dead_letter"}
HOOKS = """
def corrected(change):
    kind = change.row.get("aggregatetype")
    return change.map_column("aggregatetype", lambda _: "order") if kind else None
"""


def message(number, *, transactional=True, prefix="outbox", **members):
    event = {"id": number, "aggregatetype": "order", "aggregateid": "k0", "payload": {"n": number}} | members
    return f"SELECT pg_logical_emit_message({transactional}, '{prefix}', '{json.dumps(event)}')"


def in_order(bridge):
    """The ids of the events with the key k0, which share a partition."""
    return [int(one.headers["id"]) for one in read(bridge, "events.order") if one.key == "k0"]


def add_hook(bridge, events):
    (bridge.folder / "hooks.py").write_text(HOOKS)
    bridge.configure(outputs=[events | {"transform": "hooks:corrected"}])


def test_committed_rows_come_once_in_commit_order(bridge):
    bridge.configure(outputs=[outbox()])
    bridge.sql(OUTBOX, "INSERT INTO outbox VALUES (0, 'order', 'k0', 'waiting')")
    bridge.catch_up()
    with bridge.connect(autocommit=False) as first:
        first.execute(emit(2))
        bridge.sql(emit(4), f"BEGIN; {emit(6)}; ROLLBACK")
        first.execute(f"SAVEPOINT s; {emit(8)}; ROLLBACK TO s; {emit(10)}")
    bridge.sql("UPDATE outbox SET payload = 'edited'", "INSERT INTO outbox VALUES (12, 'order', 'k0', NULL)")
    bridge.cli("snapshot", "outbox", "--no-wait")
    bridge.catch_up()
    bridge.sql("TRUNCATE outbox", emit(14))
    bridge.catch_up()
    assert in_order(bridge) == [0, 4, 2, 10, 12, 14]
    assert [one.value for one in read(bridge, "events.order")][:2] == ["waiting", "event 4"]
    # The snapshot did run, for the main output.
    assert [change["after"]["id"] for change in bridge.changes("outbox") if change["op"] == "r"] == [0, 0, 12]


def test_topics_from_data_are_checked_and_limited_and_no_event_is_skipped(bridge):
    events = outbox(topic="{name}.{value}", max_topics=2)
    bridge.configure(format={"exclude_tables": ["outbox"]}, outputs=[events], errors=NO_STOPPING)
    bridge.sql(OUTBOX)
    bridge.catch_up()
    bridge.sql(emit(1, kind="order"), emit(2, kind="commits"))
    with pytest.raises(DataError, match=r"commits', but the bridge keeps it for itself"):
        bridge.catch_up()
    events |= {"topic": "{name}.events.{value}", "max_topics": 3}
    bridge.configure(outputs=[events])
    bridge.sql(*(emit(number, kind=f"kind{number}") for number in (3, 4, 5)))
    with pytest.raises(DataError, match="has named 3 topics already"):
        bridge.catch_up()
    assert f"{bridge.name}.events.kind5" not in bridge.admin.list_topics().topics

    bridge.sql(emit(6, kind="no/topic"), "INSERT INTO outbox VALUES (7, NULL, 'k', 'p')")
    add_hook(bridge, events | {"max_topics": 10})
    bridge.catch_up()
    topics = [one for one in bridge.admin.list_topics().topics if one.startswith(bridge.name)]
    kinds = [one.removeprefix(f"{bridge.name}.") for one in topics if "events" in one or "order" in one]
    found = [int(record.headers["id"]) for kind in kinds for record in read(bridge, kind)]
    assert sorted(found) == [1, 2, 3, 4, 5, 6]


def test_messages_and_rows_share_one_order(make_bridge, caplog):
    events = outbox(outbox={"message_prefixes": ["out*"]})
    bridge = make_bridge("pgoutput", errors=NO_STOPPING)
    bridge.configure(format={key: value for key, value in events.items() if key != "name"})
    bridge.sql(OUTBOX)
    bridge.catch_up()
    with bridge.connect(autocommit=False) as first:
        first.execute(f"{message(1)}; {emit(2)}; {message(3)}")
        bridge.sql(message(5), f"BEGIN; {message(7)}; {message(9, transactional=False)}; ROLLBACK")
    bridge.sql(message(11, prefix="other"), message(13, aggregatetype=None), message(15))
    with pytest.raises(DataError, match=r"the prefix 'outbox' at .*'aggregatetype', which picks the topic"):
        bridge.catch_up()
    assert "not transactional" in caplog.text

    (bridge.folder / "hooks.py").write_text(HOOKS)
    bridge.configure(format={"transform": "hooks:corrected"})
    bridge.catch_up()
    assert in_order(bridge) == [5, 1, 2, 3, 15]
    assert read(bridge, "events.order")[0].value == {"n": 5}
    assert [record.key["prefix"] for record in read(bridge, "message")] == ["outbox", "other"]


def test_avro_events_have_a_schema_for_each_topic(make_bridge):
    events = outbox(encoding="avro", outbox={"fields": {"kind": "aggregatetype"}})
    bridge = make_bridge("pgoutput", format={"exclude_tables": ["outbox"]}, outputs=[events])
    bridge.sql(OUTBOX)
    bridge.catch_up()
    bridge.sql(emit(1), emit(2, kind="bill"))
    bridge.catch_up()
    (record,) = read(bridge, "events.bill")
    assert (record.key, record.value) == ("k0", {"payload": "event 2", "kind": "bill"})
    assert event_ids(bridge) == [1]


def test_pglogical_is_refused_for_messages(make_bridge):
    bridge = make_bridge("pglogical", outputs=[outbox(tables=[], outbox={"message_prefixes": ["outbox"]})])
    refused = refusal(bridge.catch_up)
    bridge.configure(postgres={"plugin": "pgoutput"})
    Hint("takes logical messages, and pglogical does not send them").follow(bridge, refused)
    bridge.catch_up()
    assert bridge.sql("SELECT plugin FROM pg_replication_slots WHERE database = current_database()") == [
        ("pgoutput",)
    ]
