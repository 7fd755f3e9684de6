"""What the native profile makes of an outbox's rows and messages, and what either profile refuses."""

import pytest

from bridge.errors import DataError, SetupError
from tests.outbox.debezium_cases import KINDS, MESSAGE, ROW
from tests.support.encoding import Encoding

EXACT = '{"n": 1.10, "big": 12345678901234567890123, "none": null, "empty": []}'


def events(kinds=KINDS, **keys):
    return Encoding("outbox", kinds, **{"shape": "outbox", "encoding": "json"} | keys)


def test_nothing_of_a_payload_is_lost():
    message = f'{{"id": 1, "aggregatetype": "Order", "aggregateid": "7", "payload": {EXACT}}}'
    for encoding in ("json", "text"):
        made = events(encoding=encoding, key_encoding="text")
        for (record,) in (made.insert(ROW | {"payload": EXACT, "aggregateid": "7"}), made.message(message)):
            assert (record.topic, record.key, record.value) == ("outbox.event.Order", b"7", EXACT.encode())
    (record,) = events(outbox={"fields": {"n": "number"}}).insert(ROW | {"payload": EXACT})
    assert record.value.decode() == f'{{"payload":{EXACT},"n":12345678901}}'


@pytest.mark.parametrize(
    ("expands", "text", "value"),
    [(False, "[1]", b'"[1]"'), (True, "[1]", b"[1]"), (True, "[1", b'"[1"'), (True, None, b"null")],
)
def test_a_text_payload_is_a_string_unless_it_is_said_to_hold_json(expands, text, value):
    (record,) = events(outbox={"payload_column": "note", "expand_json": expands}).insert(ROW | {"note": text})
    assert record.value == value


def test_a_null_key_is_no_key_and_bytes_stay_bytes():
    made = events(encoding="text", key_encoding="json", outbox={"payload_column": "raw"})
    (record,) = made.insert(ROW | {"aggregateid": None, "raw": "\\x00ff"})
    assert (record.key, record.value) == (None, b"\x00\xff")


@pytest.mark.parametrize(
    ("kind", "cell", "member"),
    [
        ("timestamp", "2026-01-01 00:00:00.0019", "2026-01-01T00:00:00.0019"),
        ("timestamptz", "2026-01-01 01:00:00.001+01", "2026-01-01T01:00:00.001+01:00"),
        ("int8", "1767225600001", 1767225600001),
    ],
)
def test_timestamps(kind, cell, member):
    made = events(KINDS | {"at": kind}, outbox={"timestamp_column": "at"})
    records = made.insert(ROW | {"at": cell}) + made.message(MESSAGE | {"at": member})
    assert [record.timestamp_ms for record in records] == [1767225600001] * 2


def test_a_value_that_the_expression_does_not_match_is_the_topic():
    made = events(topic="app.{kind}", topic_regex=r"(?P<kind>\w+)-v\d")
    topics = [made.insert(ROW | {"aggregatetype": kind})[0].topic for kind in ("order-v2", "order")]
    assert topics == ["app.order", "order"]


@pytest.mark.parametrize("profile", ["native", "debezium"])
def test_only_inserts_are_events(profile, caplog):
    made, old_key = events(profile=profile), {"id": ROW["id"].replace("0b", "1b")}
    assert made.delete(old_key) == made.truncate() == made.update(ROW) == made.update(ROW) == []
    assert caplog.text.count("updates of an outbox publish nothing") == 1
    assert len(made.update(ROW, old_key)) == (profile == "debezium")
    with pytest.raises(DataError, match=f"update of public.outbox in the row with id='{ROW['id']}'"):
        events(profile=profile, outbox={"on_update": "stop"}).update(ROW)


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"aggregatetype": None}, "picks the topic, is NULL"),
        ({"at": "1969-01-01 00:00:00"}, "not after 1970"),
        ({"at": "1970-01-01 00:00:00"}, "not after 1970"),
        ({"at": "infinity"}, "'at'"),
        ({"shard": "-1"}, "not the number of a partition"),
    ],
)
def test_a_row_that_is_no_event_is_named(cells, said):
    made = events(outbox={"timestamp_column": "at", "partition_column": "shard"})
    with pytest.raises(DataError, match=f"public.outbox in the row with id='{ROW['id']}'.*{said}"):
        made.insert(ROW | cells)


@pytest.mark.parametrize("profile", ["native", "debezium"])
@pytest.mark.parametrize(
    "content", [b"\xff", "", "[]", '{"id": ', '{"id": 1}', '{"a":' * 5000 + "1" + "}" * 5000], ids=len
)
def test_a_message_that_is_no_event_is_named(profile, content):
    with pytest.raises(DataError, match="cannot publish the message with the prefix 'outbox' at 0/1F00"):
        events(profile=profile).message(content)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"key_column": "absent"}, "publishes no such column"),
        ({"headers": {"type": "absent"}}, "`outbox.headers`"),
        ({"timestamp_column": "note"}, "that is text, not one of timestamp"),
        ({"partition_column": "amount"}, "that is numeric"),
    ],
)
def test_a_table_that_does_not_suit(keys, said):
    with pytest.raises(SetupError, match=said):
        events(outbox=keys)
