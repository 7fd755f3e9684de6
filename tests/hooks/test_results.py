"""What becomes of a hook's results, in each encoding, and what is said of those that cannot be written."""

import asyncio
import json
from decimal import Decimal

import pytest

from bridge.errors import DataError
from bridge.events import UNCHANGED
from bridge.hooks import Avro, Record
from bridge.records.hooks import calls
from tests.support.encoding import Encoding

KINDS = {"id": "int4!", "country": "text", "amount": "numeric(12,2)", "doc": "jsonb", "secret": "text"}
ROW = {"id": "7", "country": "DE", "amount": "1.50", "doc": '{"a": 1.10}', "secret": "s"}
ABROAD = ROW | {"country": "US"}
SCHEMA = {"type": "record", "name": "Note", "fields": [{"name": "n", "type": "long"}]}


@pytest.fixture
def hooked(monkeypatch):
    def make(hook, **keys):
        monkeypatch.setattr(calls, "load_hook", lambda *_: hook)
        return Encoding("orders", KINDS, transform="shop:hook", **{"encoding": "json"} | keys)

    return make


def cancelled(change):
    raise asyncio.CancelledError


def german(change):
    return change.where(lambda row: row["country"] == "DE")


def operations(records):
    return "".join(json.loads(record.value)["op"] for record in records if record.value)


@pytest.mark.parametrize("profile", ["native", "debezium"])
@pytest.mark.parametrize("shape", ["envelope", "flat"])
@pytest.mark.parametrize("encoding", ["json", "json_with_schema", "avro"])
def test_a_returned_change_is_written_as_without_a_hook(hooked, profile, shape, encoding):
    def written(made):
        records = made.insert(ROW) + made.snapshot_row(ROW) + made.update(ABROAD, ROW, whole=True)
        records += made.update(ROW, {"id": "6"}) + made.delete({"id": "7"}) + made.truncate()

        def read(data):
            return made.read_avro(data) if data and data[0] == 0 else data

        headers = [{name: read(value) for name, value in one.headers or ()} for one in records]
        return [(read(one.key), read(one.value)) for one in records], headers

    keys = {"profile": profile, "shape": shape, "encoding": encoding}
    assert written(hooked(lambda change: change, **keys)) == written(Encoding("orders", KINDS, **keys))


def test_the_filter_keeps_a_copy_equal_to_the_matching_rows(hooked):
    made = hooked(german)
    assert [operations(made.insert(row)) for row in (ROW, ABROAD)] == ["c", ""]
    moves = [(ROW, ROW), (ABROAD, ROW), (ROW, ABROAD), (ABROAD, ABROAD)]
    assert [operations(made.update(new, old, whole=True)) for old, new in moves] == ["u", "c", "d", ""]
    assert [operations(made.update(new)) for _, new in moves] == ["u", "u", "d", "d"]
    assert [operations(made.delete(row, whole=True)) for row in (ROW, ABROAD)] == ["d", ""]
    assert [record.key for record in made.update(ABROAD, {"id": "6"})] == [b'{"id":6}'] * 2
    with pytest.raises(DataError, match="set REPLICA IDENTITY FULL"):
        made.update(ROW | {"country": UNCHANGED})


def test_an_edit_in_place_is_seen_and_a_hidden_column_is_not(hooked):
    def hook(change):
        change.after["doc"]["seen"] = [*change.after, change.after["country"] == "DE"]
        return change

    (record,) = hooked(hook, shape="flat", hashed=["country"], excluded=["secret"]).insert(ROW)
    doc = json.loads(json.loads(record.value)["doc"], parse_float=str)
    assert doc == {"a": "1.10", "seen": ["id", "country", "amount", "doc", False]}


def test_several_results_are_numbered_in_turn(hooked):
    records = hooked(lambda change: [change, None, change.replace(topic="copy")]).insert(ROW)
    orders = [(one.topic, json.loads(one.value)["transaction"]["total_order"]) for one in records]
    assert orders == [(None, 1), ("copy", 2)]


def test_a_tombstone_follows_its_delete_to_the_same_address(hooked):
    made = hooked(lambda change: change.replace(topic="t", key="k", headers={"h": "é"}), key_encoding="text")
    delete, tombstone = made.delete({"id": "7"})
    for record in (delete, tombstone):
        assert (record.topic, record.key, dict(record.headers)) == ("t", b"k", {"h": "é".encode()})
    assert tombstone.value is None


@pytest.mark.parametrize(
    ("encoding", "value", "written"),
    [
        ("json", {"n": Decimal("1.10"), "raw": b"a"}, b'{"n":1.10,"raw":"YQ=="}'),
        ("json", b"\xff", b"\xff"),
        ("json", None, None),
        (
            "json_with_schema",
            Decimal("1.10"),
            b'{"schema":{"type":"string","optional":true},"payload":"1.10"}',
        ),
        ("text", "é", "é".encode()),
        ("avro", Avro(SCHEMA, {"n": 1}), b"\0\0\0\0\0\2"),
    ],
)
def test_a_record_of_the_hook_s_own(hooked, encoding, value, written):
    (record,) = hooked(lambda _: Record(value), encoding=encoding, key_encoding="json").insert(ROW)
    assert (record.key, record.value) == (b'{"id":7}', written)


@pytest.mark.parametrize(
    ("hook", "said"),
    [
        (lambda change: change.row["absent"], r"KeyError at .*test_results\.py, line \d+: 'absent'"),
        (lambda change: (1 / 0 for _ in "a"), r"ZeroDivisionError at .*test_results\.py, line \d+"),
        (cancelled, r"CancelledError at .*test_results\.py, line \d+"),
        (lambda change: True, r"returned a bool.*change\.where"),
        (lambda change: change.replace(after={"id": 7}), "removed the column 'amount'"),
        (lambda change: change.map_column("amount", float), "takes a Decimal, not float"),
        (lambda change: change.map_column("amount", lambda _: Decimal("1.505")), "'amount'"),
        (lambda change: change.map_column("id", lambda _: 2**31), "'id'"),
        (lambda change: change.replace(after=change.after | {"id": None}), "'id' .* cannot be NULL"),
        (lambda change: change.replace(topic=""), "an empty topic"),
        (lambda change: change.replace(timestamp_ms=0), "timestamp_ms"),
        (lambda change: Record("\ud800"), "not valid Unicode|does not fit"),
        (lambda change: Record({"n": 1}), "Avro needs a schema"),
        (lambda change: Record(Avro(SCHEMA, {"n": "one"})), "does not fit its Avro schema at Note.n"),
    ],
)
def test_a_failure_names_the_hook_the_table_and_the_key(hooked, hook, said):
    with pytest.raises(
        DataError, match=f"shop:hook failed on public.orders in the row with id='7'.*({said})"
    ):
        hooked(hook, encoding="avro").insert(ROW)
