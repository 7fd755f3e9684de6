"""What the envelope and the flat row share: keys, topics, tombstones and skipped operations."""

import json
from random import Random

import pytest

from bridge.config.outputs import OutputConfig
from bridge.errors import DataError, SetupError
from bridge.events import UNCHANGED, Change, Update
from bridge.records.avro.encoder import AvroEncoder
from bridge.records.encoders import ShapedEncoder, encoder_for, published_schemas, shape_for
from bridge.records.routes import TOMBSTONE
from bridge.records.serializers import Serializers
from bridge.records.shapes.events import TableEvents
from tests.records.shaping import ITEMS, STAMP, Registry, Shaping, row, with_defaults
from tests.records.tables import MODES, columns, plan_for
from tests.records.values import KINDS


def outcome(encode, *arguments):
    try:
        return encode(*arguments)
    except DataError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(30))
def test_the_shaped_avro_envelope_is_the_plain_one(seed):
    """So that an option such as `tombstones = false` changes no schema id, and moves no key."""
    rng = Random(seed)
    profile = rng.choice(["native", "debezium"])
    names = rng.sample(["a b", "a_b", "größe", "op", "1st", "Note", "note"], 5)
    table = columns(id="int4!", **{name: rng.choice(list(KINDS)) + rng.choice(["", "!"]) for name in names})
    table = with_defaults(table, id=rng.choice([None, "7"]))
    modes = rng.choice(MODES) if profile == "debezium" else MODES[0]
    plan = plan_for(table, rng.choice([(), ("id",), ("id",)]), name="1-items", profile=profile, modes=modes)
    output, registries = OutputConfig(profile=profile), (Registry(), Registry())
    plain = encoder_for(output, plan.options, plan.layout, plan.wire_columns, registries[0].register)
    assert type(plain) is AvroEncoder
    registries[1].schemas = list(registries[0].schemas)
    events = TableEvents(output, plan.options, plan.layout, plan.wire_columns)
    shaped = ShapedEncoder(events, shape_for(events), Serializers(output, registries[1].register))

    def cells(*absent):
        rest = [rng.choice([KINDS[c.type_name].datum(rng, True)] * 8 + [*absent]) for c in table[1:]]
        return (*row(rng.randrange(2)), *rest)

    assert shaped.truncate(STAMP) == plain.truncate(STAMP)
    for _ in range(10):
        whole = rng.random() < 0.5
        changes = [
            Change(1, 900, cells()),
            Change(1, 900, None, cells(None), whole),
            Update(1, 900, cells(None, UNCHANGED), rng.choice([None, cells(None)]), whole),
        ]
        for change in changes:
            assert outcome(shaped.change, change, STAMP) == outcome(plain.change, change, STAMP)
    key, value = published_schemas(output, plan.options, plan.layout)
    assert json.dumps(registries[0].schemas) == json.dumps([value, key] if key else [value])


def operations(shaping):
    records = [
        *shaping.insert(1, "a", "b"),
        *shaping.update(1, "a", "b"),
        *shaping.update(2, "a", "b", old=(1, None, None)),
        *shaping.delete(2, None, None),
        *shaping.encoder.truncate(STAMP),
        *shaping.encoder.snapshot_row(row(1, "a", "b"), STAMP),
    ]
    return "".join("-" if record.operation == TOMBSTONE else record.operation for record in records)


@pytest.mark.parametrize("encoding", ["json", "avro"])
@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "cud-cd-tr"),
        ({"tombstones": False}, "cudcdtr"),
        ({"skip_operations": "t"}, "cud-cd-r"),
        ({"skip_operations": "d"}, "cuctr"),
        ({"skip_operations": "c,u"}, "d-d-tr"),
        ({"skip_operations": "u", "profile": "debezium"}, "cd-tr"),
    ],
)
def test_tombstones_and_skipped_operations(encoding, keys, expected):
    assert operations(Shaping(encoding=encoding, **keys)) == expected


def test_a_skipped_half_of_a_key_change_takes_no_number():
    shaping = Shaping(skip_operations="d")
    assert shaping.value(shaping.update(2, "a", "b", old=(1, None, None)))["transaction"]["total_order"] == 1


@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"key_encoding": "text"}, b"Struct{name=a b}"),
        ({"key_field": "name"}, b'"a b"'),
        ({"key_field": "name", "key_encoding": "text"}, b"a b"),
        ({"key_field": "name", "key_encoding": "avro"}, b"\0\0\0\0\1\6a b"),
        (
            {"key_field": "name", "key_encoding": "json_with_schema"},
            b'{"schema":{"type":"string","optional":false},"payload":"a b"}',
        ),
        ({"key_table_field": "of"}, b'{"name":"a b","of":"shop.public.items"}'),
        (
            {"key_table_field": "of", "key_table_rewrite": (r"shop\.(\w+)\..*", "{name}-{1}")},
            b'{"name":"a b","of":"shop-public"}',
        ),
        (
            {"key_table_field": "of", "key_table_rewrite": ("shop", "no")},
            b'{"name":"a b","of":"shop.public.items"}',
        ),
    ],
)
def test_keys(keys, key):
    shaping = Shaping(columns(name="text!"), ("name",), **keys)
    assert [record.key for record in shaping.delete("a b")] == [key, key]


def test_tables_in_one_topic_share_schemas_and_keep_their_keys_apart():
    keys = {"topic": "all-items", "schema_names": "topic", "key_table_field": "of", "profile": "debezium"}
    first, second = (Shaping(table_name=name, encoding="avro", **keys) for name in ("one", "two"))
    (one,), (two,) = first.insert(1, "a", "b"), second.insert(1, "a", "b")
    assert first.registry.subjects == second.registry.subjects
    assert first.registry.subjects["all-items-value"]["connect.name"] == "all_items.Envelope"
    assert [first.registry.read(record.key)["of"] for record in (one, two)] == [
        "shop.public.one",
        "shop.public.two",
    ]


@pytest.mark.parametrize("encoding", ["avro", "json_with_schema"])
def test_schemas_keep_the_tables_name_in_another_topic(encoding):
    shaping = Shaping(topic="{table}", encoding=encoding)
    (record,) = shaping.insert(1, "a", "b")
    if encoding == "avro":
        assert shaping.registry.subjects["items-key"]["namespace"] == "shop.public.items"
    else:
        assert json.loads(record.key)["schema"]["name"] == "shop.public.items.Key"


@pytest.mark.parametrize("shape", ["envelope", "flat"])
def test_the_topic_from_a_column(shape):
    shaping = Shaping(shape=shape, topic_column="name", topic="by.{value}", encoding="avro")
    assert [shaping.insert(1, name, "b")[0].topic for name in ("red", " ", None)] == ["by.red", None, None]
    assert {record.topic for record in shaping.delete(1, "red", "b", whole=True)} == {"by.red"}
    assert {"by.red-key", "by.red-value"} < set(shaping.registry.subjects)
    for unsent in (lambda: shaping.delete(1, None, None), lambda: shaping.update(1, UNCHANGED, "b")):
        with pytest.raises(DataError, match="did not send column 'name'"):
            unsent()


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"topic_column": "colour"}, "from the column 'colour', which public.items does not publish"),
        ({"key_field": "name"}, r"but the key of public.items is \(id\)"),
        ({"key_table_field": "id"}, "which is also a column of the key"),
    ],
)
def test_a_setting_that_names_the_wrong_column_is_refused(keys, fault):
    with pytest.raises(SetupError, match=fault):
        Shaping(ITEMS, **keys)
