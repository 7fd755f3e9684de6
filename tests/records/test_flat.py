"""The shape `flat`."""

import json
from dataclasses import replace

import pytest

from bridge.errors import DataError, SetupError
from bridge.events import UNCHANGED
from bridge.records.encoders import published_schemas
from bridge.tables.schema import PgType
from tests.records.shaping import ITEMS, STAMP, Shaping
from tests.records.tables import columns
from tests.records.values import builtin

UNAVAILABLE = "__debezium_unavailable_value"
ENCODINGS = ["json", "json_with_schema", "avro"]
REWRITTEN = b'{"id":1,"name":null,"body":null,"__deleted":"true"}'


def flat(table=ITEMS, *, output=(), **keys):
    return Shaping(table, shape="flat", flat=keys, **dict(output))


def debezium(encoding="json", **keys):
    return {"profile": "debezium", "encoding": encoding, **keys}


@pytest.mark.parametrize(
    ("mode", "values"),
    [
        ("delete-to-tombstone", [None]),
        ("tombstone", [b"null"]),
        ("null-with-tombstone", [b"null", None]),
        ("drop", []),
        ("rewrite", [REWRITTEN]),
        ("rewrite-with-tombstone", [REWRITTEN, None]),
    ],
)
def test_delete_modes(mode, values):
    shaping = flat(deletes=mode)
    assert [(record.key, record.value) for record in shaping.delete(1, None, None)] == [
        (b'{"id":1}', value) for value in values
    ]
    assert shaping.value(shaping.insert(1, "a", None)) == {"id": 1, "name": "a", "body": None} | (
        {"__deleted": "false"} if "rewrite" in mode else {}
    )
    assert shaping.encoder.truncate(STAMP) == []
    without = flat(deletes=mode, output={"tombstones": False})
    assert [record.value for record in without.delete(1, None, None)] == values[:1]


def test_a_null_keeps_its_schema_in_json_and_is_a_tombstone_in_avro():
    (record,) = flat(deletes="tombstone", add_fields="op", output=debezium("json_with_schema")).delete(
        1, None, None
    )
    value = json.loads(record.value)
    assert (value["payload"], value["schema"]["optional"], len(value["schema"]["fields"])) == (None, True, 3)
    assert flat(deletes="tombstone", output=debezium("avro")).delete(1, None, None)[0].value is None


def test_added_fields_and_headers():
    shaping = flat(
        deletes="rewrite-with-tombstone",
        add_fields="op,ts_ms,source.ts_ms,table:origin_table,total_order,source.op:again,server_id",
        add_headers="op,lsn,xmin",
        field_prefix="_",
        header_prefix="h.",
        output=debezium(),
    )
    delete, tombstone, create = shaping.update(2, "a", "b", old=(1, None, None))
    assert create.value == (
        b'{"id":2,"name":"a","body":"b","__deleted":"false","_op":"c","_ts_ms":1800000001000,'
        b'"_source_ts_ms":1800000000654,"_origin_table":"items","_total_order":null,"_again":"c"}'
    )
    moved = ("__debezium.newkey", b'{"id":2}')
    assert delete.headers == [moved, ("h.op", b"d"), ("h.lsn", b"900"), ("h.xmin", None)]
    assert tombstone.headers == [*delete.headers, ("h.op", b"d")]


def test_the_avro_schema_is_the_one_that_confluents_converter_writes():
    shaping = flat(
        deletes="rewrite",
        add_fields="lsn",
        drop="body",
        rename={"name": "full name"},
        output=debezium("avro"),
    )
    assert shaping.value(shaping.insert(1, "a", "b")) == {
        "id": 1,
        "full_name": "a",
        "__deleted": "false",
        "__lsn": 900,
    }
    key, value = published_schemas(shaping.output, shaping.options, shaping.layout)
    assert shaping.registry.subjects == {"shop.public.items-key": key, "shop.public.items-value": value}
    assert json.dumps(value, separators=(",", ":")) == (
        '{"type":"record","name":"Value","namespace":"shop.public.items","fields":[{"name":"id","type":"int"},'
        '{"name":"full_name","type":["null","string"],"default":null},'
        '{"name":"__deleted","type":["null","string"],"default":null},'
        '{"name":"__lsn","type":["null","long"],"default":null}],"connect.name":"shop.public.items.Value"}'
    )


def test_two_names_that_avro_would_make_one_stay_apart():
    shaping = flat(
        columns(id="int4!", x="text", a_b="text"), rename={"x": "a b"}, output={"encoding": "avro"}
    )
    assert shaping.value(shaping.insert(1, "x", "y")) == {"id": 1, "a_b_": "x", "a_b": "y"}


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_fields_are_kept_masked_and_renamed_by_their_first_names(encoding):
    shaping = flat(
        add_fields="op",
        keep="id,name,__op,elsewhere",
        mask={"name": "***", "absent?": ""},
        rename={"name": "id", "id": "name", "__op": "op"},
        output={"encoding": encoding},
    )
    assert shaping.value(shaping.insert(1, "secret", "b")) == {"name": 1, "id": "***", "op": "c"}
    assert shaping.value(shaping.insert(1, None, "b"))["id"] is None


@pytest.mark.parametrize(
    ("kind", "value", "mask", "masked"),
    [
        ("int2", "5", "-1", -1),
        ("float4", "5", "0.1", 0.1),
        ("numeric(12,2)", "5.00", "1.5", "1.50"),
        ("numeric(12,2)", "NaN", "", "0.00"),
        ("bool", "t", "", False),
        ("date", "2026-01-02", "", "1970-01-01"),
        ("uuid", "b68a35a7-17ad-35b3-af2a-ae46edb4545a", "", "00000000-0000-0000-0000-000000000000"),
        ("interval", "1 day", "", {"months": 0, "days": 0, "microseconds": 0}),
        ("int4[]", "{{7}}", "", []),
        ("text", UNCHANGED, "***", "***"),
    ],
)
def test_a_mask_hides_every_value_also_from_the_headers(kind, value, mask, masked):
    shaping = flat(columns(id="int4!", v=kind, gone=kind), mask={"v": mask}, drop="gone")
    (record,) = shaping.update(1, value, value)
    assert (json.loads(record.value), record.headers) == ({"id": 1, "v": masked}, None)


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"mask": {"Name": ""}}, "has no field 'Name', which its `flat.mask` names"),
        ({"drop": "title", "rename": {"name": "title"}}, "has no field 'title', which its `flat.drop` names"),
        ({"mask": {"id": ""}}, "masks 'id', which its key still shows"),
        ({"mask": {"size": "***"}}, "no value of that field's type"),
        ({"mask": {"size": str(2**31)}}, "no value of that field's type"),
        ({"mask": {"total": "0.001"}}, "no value of that field's type"),
        ({"rename": {"name": "id"}}, "has two fields named 'id'"),
        ({"add_fields": "name", "field_prefix": ""}, "has two fields named 'name'"),
        ({"add_fields": "tabel"}, "adds 'tabel', which is no single value"),
        ({"add_headers": "after"}, "adds 'after', which is no single value"),
        ({"keep": "nothing"}, "leaves no field"),
    ],
)
def test_a_table_that_does_not_suit_is_refused_before_any_row(keys, fault):
    with pytest.raises(SetupError) as refused:
        flat(columns(id="int4!", name="text", size="int4", total="numeric(12,2)"), **keys)
    assert fault in refused.value.cause
    assert refused.value.table == ("public", "items")


@pytest.mark.parametrize("profile", ["native", "debezium"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_an_unchanged_value_is_never_null(profile, encoding):
    output = {"profile": profile, "encoding": encoding}
    shaping = flat(rename={"body": "text"}, output=output)
    (record,) = shaping.update(1, None, UNCHANGED)
    mark = {} if (profile, encoding) == ("native", "json") else {"text": UNAVAILABLE}
    assert shaping.value([record]) == {"id": 1, "name": None} | mark
    assert record.headers == [("__walbridge.unchanged", b'["text"]')]

    floats = PgType(1022, "pg_catalog", "_float8", "array", element=builtin("float8"))
    for not_null in (False, True):
        shaping = flat([ITEMS[0], replace(ITEMS[1], type=floats, not_null=not_null)], output=output)
        if encoding == "json":
            assert shaping.value(shaping.update(1, UNCHANGED)) == {"id": 1}
        else:
            with pytest.raises(DataError, match="left out the TOASTed value of column 'name'"):
                shaping.update(1, UNCHANGED)
            rereading = output | {"reread_toast": True}
            shaping = flat([ITEMS[0], replace(ITEMS[1], type=floats, not_null=not_null)], output=rereading)
            (record,) = shaping.update(1, UNCHANGED)
            assert shaping.value([record]) == {"id": 1, "name": []}
            assert record.headers == [("__walbridge.unchanged", b'["name"]')]


@pytest.mark.parametrize(
    ("encoding", "values"),
    [("json", ["infinity", "{{7}}"]), ("json_with_schema", ["infinity", None]), ("avro", [None, None])],
)
def test_a_value_that_overflows_is_in_a_header_and_where_possible_in_its_field(encoding, values):
    shaping = flat(columns(id="int4!", day="date", grid="int4[]"), output={"encoding": encoding})
    (record,) = shaping.insert(1, "infinity", "{{7}}")
    assert list(shaping.value([record]).values()) == [1, *values]
    assert record.headers == [("__walbridge.overflow", b'{"day":"infinity","grid":"{{7}}"}')]
