"""An outbox table and logical messages, from PostgreSQL to Kafka."""

from tests.outputs.support import OUTBOX, emit, event_ids, outbox, read


def test_rows_and_messages_become_events(make_bridge):
    bridge = make_bridge("pgoutput", format={"exclude_tables": ["outbox"]})
    bridge.configure(outputs=[outbox(outbox={"message_prefixes": ["out*"]})])
    bridge.sql(OUTBOX, "INSERT INTO outbox VALUES (1, 'order', 'k1', 'event 1')")
    bridge.catch_up()
    message = '{"id": 4, "aggregatetype": "order", "aggregateid": "k1", "payload": {"a": 1}}'
    bridge.sql(emit(2, 3), f"SELECT pg_logical_emit_message(true, 'outbox', '{message}')")
    bridge.catch_up()
    assert event_ids(bridge) == [1, 2, 3, 4]
    values = [one.value for one in read(bridge, "events.order") if one.key == "k1"]
    assert values == ["event 1", "event 3", {"a": 1}]
