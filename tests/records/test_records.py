"""What the records say, read back with Apache's Avro library, from both transcoders."""

import struct
from dataclasses import replace
from random import Random

import pytest

from bridge import __version__
from bridge.config.outputs import OutputConfig
from bridge.errors import DataError, ProtocolError
from bridge.events import (
    UNCHANGED,
    Begin,
    Change,
    Commit,
    Datum,
    Event,
    Keepalive,
    Message,
    Origin,
    Truncate,
    Update,
)
from bridge.records import _compiled, twin
from bridge.records.avro.encoder import avro_route
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.schemas import avro_schemas, message_schemas
from bridge.records.batch import partition_for
from bridge.records.routes import Destination, MessageOutput
from bridge.records.side_encoder import SideEncoder
from bridge.records.transactions import Counters
from bridge.records.transcoder import TranscoderClass
from bridge.records.types.codec import Overflow
from bridge.records.writer import RecordWriter
from tests.records.tables import KEY_SCHEMA_ID, VALUE_SCHEMA_ID, ApacheReader, columns, plan_for
from tests.records.values import KINDS
from tests.support.frames import copy_row, frames, text_row

NOW = 1_800_000_001_234_567
BEGIN = Begin(1000, 1_800_000_000_654_321, 42)
COMMIT = Commit(1000, 1048, BEGIN.commit_time)
ITEMS = columns(id="int4!", name="text!", body="text")


def items(**settings) -> RowPlan:
    return plan_for(ITEMS, settings.pop("key", ("id",)), **settings)


def insert(*values: object, relation: int = 1) -> Change:
    return Change(relation, 900, text_row(*values))


def update(new: tuple, old: tuple | None = None, *, whole: bool = False) -> Change:
    return Update(1, 900, text_row(*new), old and text_row(*old), whole)


def delete(*old: object, whole: bool = False) -> Change:
    return Change(1, 900, None, text_row(*old), whole)


def item(*values: object) -> dict:
    return dict(zip(("id", "name", "body"), values, strict=True))


class Rig:
    def __init__(self, implementation: TranscoderClass, plugin: str) -> None:
        self.writer = RecordWriter()
        self.transactions, self.drain = self.writer.transactions, self.writer.buffer.drain
        self.transcoder, self.plugin = implementation(self.writer, plugin, "utf-8"), plugin

    def feed(self, *events: Event, **options: bool) -> int:
        return self.transcoder.feed(frames(events, self.plugin), 0, NOW, **options)

    def records(self, plan: RowPlan) -> list[tuple]:
        """Drains the keys and values of the plan's topic. `batches` keeps the rest."""
        schemas = avro_schemas(plan.layout, plan.options)
        keys, values = (
            ApacheReader(schemas.key or "null", KEY_SCHEMA_ID),
            ApacheReader(schemas.value, VALUE_SCHEMA_ID),
        )
        self.batches = [batch for batch in self.drain() if batch.topic == plan.topic]
        return [
            (key and keys.read(key), value and values.read(value))
            for batch in self.batches
            for key, value in zip(batch.keys, batch.values, strict=True)
        ]

    def run(self, plan: RowPlan, *changes: Change) -> list[tuple]:
        self.transcoder.bind(1, avro_route(plan))
        assert self.feed(BEGIN, *changes, COMMIT) == len(changes) + 2
        return self.records(plan)


def outline(records: list[tuple]) -> list[tuple]:
    return [(key, value and (value["op"], value["before"], value["after"])) for key, value in records]


def orders(records: list[tuple]) -> list[tuple]:
    blocks = [value["transaction"] for _, value in records if value]
    return [(block["id"], block["total_order"], block["data_collection_order"]) for block in blocks]


@pytest.fixture(params=["python-pgoutput", "compiled-pgoutput", "compiled-pglogical"])
def rig(request):
    implementation, plugin = request.param.split("-")
    return Rig(twin.PythonTranscoder if implementation == "python" else _compiled.CompiledTranscoder, plugin)


def test_a_whole_envelope(rig):
    rig.feed(Begin(500, 0, 41), Commit(500, 548, 0))
    ((key, value),) = rig.run(items(), insert(1, "größe", None))
    assert key == {"id": 1}
    assert value == {
        "before": None,
        "after": item(1, "größe", None),
        "source": {
            "version": __version__,
            "connector": "postgresql",
            "name": "shop",
            "ts_ms": 1_800_000_000_654,
            "snapshot": "false",
            "db": "größe",
            "sequence": '["548","900"]',
            "ts_us": 1_800_000_000_654_321,
            "ts_ns": 1_800_000_000_654_321_000,
            "schema": "public",
            "table": "items",
            "txId": 42,
            "lsn": 900,
            "xmin": None,
            "origin": None,
            "origin_lsn": None,
            "commit_lsn": 1000,
        },
        "transaction": {"id": "42:1000", "total_order": 1, "data_collection_order": 1},
        "op": "c",
        "ts_ms": 1_800_000_001_234,
        "ts_us": NOW,
        "ts_ns": NOW * 1000,
        "unchanged": [],
        "overflow": {},
        "before_overflow": {},
    }
    assert (rig.transactions.transaction, rig.transactions.last_transaction, rig.transactions.end_lsn) == (
        None,
        BEGIN,
        1048,
    )
    assert (rig.transactions.take_xids(), rig.transactions.take_xids(), rig.drain()) == ([41, 42], [], [])


@pytest.mark.parametrize("profile", ["native", "debezium"])
def test_every_kind_of_value_reads_back_as_its_codec_gives_it(profile):
    plan = plan_for(columns(**{f"c{number}": kind for number, kind in enumerate(KINDS)}), profile=profile)
    rng = Random(profile)
    rows = [tuple(kind.datum(rng, binary) for kind in KINDS.values()) for binary in (False, True) * 20]
    records = Rig(twin.PythonTranscoder, "pgoutput").run(plan, *(Change(1, 900, row) for row in rows))
    for row, (_, record) in zip(rows, records, strict=True):
        for field, datum in zip(plan.fields, row, strict=True):
            expected, text = field.codec.decode(datum), None
            if isinstance(expected, Overflow):
                text, expected = expected
            found = record["after"][field.name]
            assert found == expected or repr(found) == repr(expected) == "nan"
            assert record["overflow"].get(field.column) == text


def test_update_and_delete_with_a_key(rig):
    records = rig.run(items(), update((1, "b", None)), delete(1, None, None), insert(1, "c", ""))
    assert outline(records) == [
        ({"id": 1}, ("u", None, item(1, "b", None))),
        ({"id": 1}, ("d", item(1, None, None), None)),
        ({"id": 1}, None),
        ({"id": 1}, ("c", None, item(1, "c", ""))),
    ]
    assert orders(records) == [("42:1000", n, n) for n in (1, 2, 3)]
    (batch,) = rig.batches
    sizes = [len(key) + len(value or b"") for key, value in zip(batch.keys, batch.values, strict=True)]
    assert (batch.operations, batch.headers) == ({"u": 1, "d": 1, "c": 1}, {})
    assert (batch.size, batch.largest) == (sum(sizes), max(sizes))


def test_a_table_without_a_key_has_whole_old_rows_in_one_partition(rig):
    changes = update((2, "b", None), (1, "a", None), whole=True), delete(2, "b", None, whole=True)
    assert outline(rig.run(items(key=(), partitions=8), *changes)) == [
        (None, ("u", item(1, "a", None), item(2, "b", None))),
        (None, ("d", item(2, "b", None), None)),
    ]
    assert [batch.partition for batch in rig.batches] == [0]


def test_keys_are_spread_by_their_framed_bytes(rig):
    rig.run(items(partitions=5), *(insert(number, "a", None) for number in range(50)))
    assert {batch.partition for batch in rig.batches} == set(range(5))
    assert all(partition_for(key, 5) == batch.partition for batch in rig.batches for key in batch.keys)


@pytest.mark.parametrize(
    ("profile", "old_key", "new_key", "filler"),
    [("native", b"\0\0\0\0\7\2", b"\0\0\0\0\7\4", None), ("debezium", b'{"id":1}', b'{"id":2}', "")],
)
def test_a_key_change(rig, profile, old_key, new_key, filler):
    records = rig.run(items(profile=profile), insert(9, "a", None), update((2, "a", None), (1, None, None)))
    assert outline(records)[1:] == [
        ({"id": 1}, ("d", item(1, filler, None), None)),
        ({"id": 1}, None),
        ({"id": 2}, ("c", None, item(2, "a", None))),
    ]
    assert orders(records) == [("42:1000", n, n) for n in (1, 2, 3)]
    to_new = [("__debezium.newkey", new_key)]
    assert rig.batches[0].headers == {1: to_new, 2: to_new, 3: [("__debezium.oldkey", old_key)]}


@pytest.mark.parametrize("new", [(2, "a", None), (1, "b", None)])
def test_a_change_of_either_the_row_key_or_the_message_key_makes_a_new_row(rig, new):
    records = rig.run(items(message_key=("name",)), update(new, (1, "a", None), whole=True))
    assert [(key["name"], value and value["op"]) for key, value in records] == [
        ("a", "d"),
        ("a", None),
        (new[1], "c"),
    ]


@pytest.mark.parametrize(
    ("profile", "held"), [("native", None), ("debezium", "__debezium_unavailable_value")]
)
def test_an_unchanged_toast_value_is_named_and_null_is_not(rig, profile, held):
    plan = plan_for(columns(id="int4!", **{"a b": "text"}), ("id",), profile=profile)
    records = rig.run(plan, update((1, UNCHANGED)), update((1, None)))
    found = [(value["after"][plan.fields[1].name], value["unchanged"]) for _, value in records]
    assert found == [(held, ["a b"]), (None, [])]


def test_toast_values_come_from_the_old_row_where_it_has_them(rig):
    changes = (
        update((1, UNCHANGED, "x"), (1, "long", "y"), whole=True),
        update((2, UNCHANGED, "x"), (None, "long", None)),
    )
    records = rig.run(items(key=("name",)), *changes)
    assert outline(records) == [
        ({"name": "long"}, ("u", item(1, "long", "y"), item(1, "long", "x"))),
        ({"name": "long"}, ("u", None, item(2, "long", "x"))),
    ]
    assert [value["unchanged"] for _, value in records] == [[], []]


def test_a_key_change_that_lacks_a_toast_value_points_to_the_old_row(rig):
    _, created = rig.run(items(), update((2, "a", UNCHANGED), (1, None, None)))[-1]
    assert (created["op"], created["before"], created["unchanged"]) == ("c", item(1, None, None), ["body"])


def test_overflow_in_both_images_and_in_the_key(rig):
    plan = plan_for(columns(day="date!", amount="numeric(12,2)"), ("day",))
    ((key, value),) = rig.run(plan, update(("infinity", "1.28"), ("infinity", "NaN"), whole=True))
    assert key == {"day": "infinity"}
    assert (value["after"], value["overflow"]) == ({"day": None, "amount": b"\0\x80"}, {"day": "infinity"})
    assert value["before_overflow"] == {"day": "infinity", "amount": "NaN"}


def test_partitions_share_a_topic_in_order_whatever_their_columns(rig):
    rig.transcoder.bind(2, avro_route(items(wire_columns=["body", "dropped", "name", "id"])))
    rig.transcoder.bind(3, avro_route(items(name="other")))
    changes = insert(1, "a", None), insert(5, "", "", relation=3), insert("z", "secret", "b", 2, relation=2)
    records = rig.run(items(), *changes)
    assert [value["after"] for _, value in records] == [item(1, "a", None), item(2, "b", "z")]
    assert orders(records) == [("42:1000", 1, 1), ("42:1000", 3, 2)]
    assert orders(rig.run(items(), insert(1, "a", None))) == [("42:1000", 1, 1)]


def test_an_origin_and_muting_last_until_the_commit(rig):
    rig.transcoder.bind(1, avro_route(items()))
    assert rig.feed(BEGIN, Keepalive(1, False)) == 1
    assert rig.feed(Origin("node", 7)) == 0
    rig.transactions.origin = Origin("node", 7)
    rig.feed(insert(1, "a", None))
    rig.transactions.muted = True
    rig.feed(insert(2, "a", None), COMMIT, BEGIN, insert(3, "a", None))
    found = [
        (key["id"], value["source"]["origin"], value["source"]["origin_lsn"])
        for key, value in rig.records(items())
    ]
    assert found == [(1, "node", 7), (3, None, None)]


def test_what_feed_leaves_to_the_caller(rig):
    plan, partial = items(), update((1, "a", UNCHANGED))
    rig.transcoder.bind(1, avro_route(plan, watched=True))
    rig.transcoder.bind(2, None)
    assert rig.feed(BEGIN, insert("dropped", relation=2), update((1, "a", "b")), partial) == 3
    rig.writer.write_change(avro_route(plan), partial, NOW)
    rig.transcoder.unbind(2)
    assert rig.feed(insert("unbound", relation=2)) == 0
    assert rig.feed(COMMIT, BEGIN, stop_at_commit=True) == 1
    assert [(value["op"], value["unchanged"]) for _, value in rig.records(plan)] == [
        ("u", []),
        ("u", ["body"]),
    ]


def test_a_truncate_goes_to_every_partition(rig):
    plan = items(partitions=3)
    rig.feed(BEGIN)
    rig.writer.write_truncate(avro_route(plan), 950, 3, None, NOW)
    records = rig.records(plan)
    assert outline(records) == [(None, ("t", None, None))] * 3
    assert orders(records) == [("42:1000", 1, 1)] * 3
    assert [(batch.partition, batch.operations) for batch in rig.batches] == [
        (0, {"t": 1}),
        (1, {}),
        (2, {}),
    ]


def test_snapshot_rows(rig):
    plan, transcoder = items(text_columns=frozenset({"body"})), rig.transcoder
    row = (Datum(True, struct.pack(">i", 1)), Datum(True, b"a"), Datum(False, b"b"))
    rig.transactions.at_snapshot(799, NOW)
    rig.transactions.total_order = 10
    transcoder.write_copy_rows(avro_route(plan), [copy_row(row)], "true", NOW)
    rig.feed(BEGIN)
    transcoder.write_copy_rows(avro_route(plan), [copy_row(row)], "incremental", NOW)
    rig.feed(COMMIT)
    rig.transactions.at_snapshot(799, NOW)
    rig.writer.write_snapshot_row(avro_route(plan), text_row(1, "a", "b"), "last", NOW)
    rig.transactions.at_snapshot(1999, NOW)
    transcoder.write_copy_rows(avro_route(plan), [copy_row(row)], "true", NOW)

    records = rig.records(plan)
    assert outline(records) == [({"id": 1}, ("r", None, item(1, "a", "b")))] * 4
    assert orders(records) == [("0:799", 11, 1), ("42:1000", 1, 1), ("0:799", 12, 2), ("0:1999", 1, 1)]
    assert [
        tuple(value["source"][name] for name in ("snapshot", "txId", "lsn", "commit_lsn"))
        for _, value in records
    ] == [
        ("true", None, 799, 799),
        ("incremental", None, None, 1000),
        ("last", None, 799, 799),
        ("true", None, 1999, 1999),
    ]
    assert (
        transcoder.copy_keys(avro_route(plan), [copy_row(row)])
        == [avro_route(plan).key(row)]
        == rig.batches[0].keys[:1]
    )


def test_logical_messages(rig):
    options = items().options
    to = Destination("main", "shop.message", 1, Counters("shop.message"))
    outputs = [
        MessageOutput(
            to, SideEncoder(OutputConfig(), options, lambda _, part, __: 1 if part == "key" else 2, to.topic)
        )
    ]
    rig.writer.write_message(Message(False, 700, "outside", b"\xff"), outputs, NOW)
    rig.feed(BEGIN)
    rig.writer.write_message(Message(True, 900, "inside", b""), outputs, NOW)
    (batch,) = rig.drain()
    key_schema, value_schema = message_schemas(options)
    keys = [ApacheReader(key_schema, 1).read(key) for key in batch.keys]
    values = [ApacheReader(value_schema, 2).read(value) for value in batch.values]
    assert keys == [{"prefix": "outside"}, {"prefix": "inside"}]
    assert [
        (v["op"], v["message"]["content"], v["source"]["txId"], v["transaction"]["id"]) for v in values
    ] == [
        ("m", b"\xff", None, "0:699"),
        ("m", b"", 42, "42:1000"),
    ]


@pytest.mark.parametrize(
    ("events", "complaint"),
    [
        ([BEGIN, BEGIN], "began inside"),
        ([COMMIT], "Commit outside"),
        ([BEGIN, replace(COMMIT, commit_lsn=999)], "was to commit at 0/3E8"),
        ([insert(1, "a", None)], "row outside"),
        ([BEGIN, COMMIT, insert(1, relation=9)], "row outside"),
        ([BEGIN, insert(1, "a")], "has 2 columns, not 3"),
        ([BEGIN, delete(1, UNCHANGED, None)], "old row"),
        ([Origin("node", 7)], "does not directly follow"),
        ([BEGIN, insert(1, "a", None), Origin("node", 7)], "does not directly follow"),
    ],
)
def test_messages_out_of_place(rig, events, complaint):
    rig.transcoder.bind(1, avro_route(items()))
    with pytest.raises(ProtocolError, match=complaint):
        rig.feed(*events)


@pytest.mark.parametrize("event", [Truncate((1,), 900), Message(True, 900, "", b"")])
def test_pgoutputs_own_messages_need_a_transaction(event):
    with pytest.raises(ProtocolError, match="outside a transaction"):
        Rig(twin.PythonTranscoder, "pgoutput").feed(event)


@pytest.mark.parametrize(
    ("settings", "change", "complaint"),
    [
        (
            {},
            insert(7, "a", Datum(False, b"\xe9")),
            "'body' of public.items in the row with id='7': .*not valid utf-8",
        ),
        ({}, update((8, "a", Datum(False, b"\xe9")), (7, None, None)), "'body' of public.items .* id='8'"),
        ({}, insert("x", "a", None), "'id' of public.items"),
        ({"profile": "debezium"}, insert(7, None, None), "'name' .* is NULL"),
        ({"message_key": ("body",)}, delete(7, None, None), "did not send column 'body'"),
        ({"message_key": ("body",)}, update((7, "a", UNCHANGED)), "did not send column 'body'"),
    ],
)
def test_a_row_that_cannot_be_carried_is_named_and_writes_nothing(rig, settings, change, complaint):
    with pytest.raises(DataError, match=complaint):
        rig.run(items(**settings), change)
    assert (rig.transactions.total_order, rig.drain()) == (0, [])


def test_hashed_and_excluded_values_reach_neither_records_nor_errors(rig):
    table = columns(email="text!", card="text", number="int4")
    plan = plan_for(table, ("email",), hashed=frozenset({"email"}), excluded=frozenset({"card"}))
    assert "secret" not in repr(rig.run(plan, insert("secret", "secret", 1)))
    with pytest.raises(DataError, match="email=") as caught:
        rig.run(plan, insert("secret", "secret", "one"))
    assert "secret" not in str(caught.value)
    assert caught.value.__cause__ is None


def test_a_plan_needs_every_published_column_on_the_wire():
    with pytest.raises(ProtocolError, match="lack the column 'name'"):
        items(wire_columns=["id", "body"])


def test_a_row_reaches_every_output_of_its_route_or_none(rig):
    strict, lenient = (
        items(profile="debezium"),
        plan_for(columns(id="int4!", name="text", body="text"), ("id",), name="copy"),
    )
    route = avro_route(lenient)
    rig.transcoder.bind(1, replace(route, outputs=route.outputs + avro_route(strict).outputs))
    rig.feed(BEGIN, insert(1, "a", None))
    with pytest.raises(DataError):
        rig.feed(insert(2, None, None))
    written = [(batch.table, batch.topic, len(batch.values)) for batch in rig.drain()]
    assert written == [(route.table, lenient.topic, 1), (route.table, strict.topic, 1)]


def test_the_header_of_a_key_change_counts_towards_the_size_of_its_record(rig):
    plan = plan_for(columns(id="text!"), ("id",))
    rig.transcoder.bind(1, avro_route(plan, dead_letters_above=2500))
    assert rig.feed(BEGIN, insert("a" * 1000)) == 2
    assert rig.writer.rejected == []
    rig.feed(update(("b" * 1000,), ("a" * 1000,)))
    assert [rejected.operation for rejected in rig.writer.rejected] == ["u"]
