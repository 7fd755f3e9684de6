"""Hooks between a real PostgreSQL and a real Kafka."""

import tomllib

import pytest

from bridge.errors import DataError
from tests.outputs.support import ITEMS, flat_rows, operations, output, read
from tests.support.bridge import ROOT
from tests.support.consumer import changes_in

SHOP = """
CREATE TABLE orders (id int PRIMARY KEY, country text);
CREATE TABLE customers (id int PRIMARY KEY, email text);
CREATE TABLE products (id int PRIMARY KEY, name text, price numeric(6, 2), stock int);
INSERT INTO orders VALUES (1, 'DE'), (2, 'US'), (3, 'FR'), (4, 'NL');
INSERT INTO customers VALUES (1, 'ann@a.example');
INSERT INTO products VALUES (7, 'green tea', 4.5, 3)
"""
# Each column's type, a value, and the `repr` that a hook sees.
VALUES = [
    ("bool", "t", "True"),
    ("int8", "-9223372036854775808", "-9223372036854775808"),
    ("float4", "0.1", "0.1"),
    ("float8", "-Infinity", "-inf"),
    ("numeric(8, 3)", "-1.5", "Decimal('-1.500')"),
    ("numeric", "NaN", "Decimal('NaN')"),
    ("bytea", "\\x00ff", "b'\\x00\\xff'"),
    ("uuid", "0b0e7c3a-6f0e-4c57-9f0a-3d1f6a1c2b4d", "UUID('0b0e7c3a-6f0e-4c57-9f0a-3d1f6a1c2b4d')"),
    ("date", "2026-01-02", "datetime.date(2026, 1, 2)"),
    ("date", "infinity", "'infinity'"),
    ("time", "24:00", "'24:00:00'"),
    ("timestamp", "2026-01-02 03:04:05.6", "datetime.datetime(2026, 1, 2, 3, 4, 5, 600000)"),
    (
        "timestamptz",
        "2026-01-02 03:00+01",
        "datetime.datetime(2026, 1, 2, 2, 0, tzinfo=datetime.timezone.utc)",
    ),
    ("jsonb", "1.10", "Decimal('1.10')"),
    ("text[]", '{"é,",NULL}', "['é,', None]"),
]
HOOKS = """
from bridge.hooks import Avro, Record

def described(change):
    return Record([repr(value) for value in change.row.values()])

def copied(change):
    # The row of NULLs gets the other row's values, so that each has to be converted.
    copied.row = change.row if change.row["c0"] else copied.row
    return change.replace(after=copied.row | {"id": change.row["id"]})

def fussy(change):
    assert change.row["name"] != "bad", "no good"
    return change

def forked(change):
    note = {"type": "record", "name": "Note", "fields": [{"name": "op", "type": "string"}]}
    yield change.replace(topic=change.row["name"])
    yield Record(Avro(note, {"op": change.op}), topic=change.row["name"] + ".notes")
"""


def test_the_example(bridge):
    example = tomllib.loads((ROOT / "examples/hooks/walbridge.toml").read_text())
    source = (ROOT / "examples/hooks/shop_hooks.py").read_text()
    (bridge.folder / "shop_hooks.py").write_text(source.replace("stock.empty", f"{bridge.name}.stock.empty"))
    outputs = [one | {"topic": "{name}." + one["topic"]} for one in example["outputs"]]
    outputs[1]["key_encoding"] = "json"
    bridge.configure(format=example["format"], outputs=outputs)
    bridge.sql(SHOP)
    bridge.catch_up()
    bridge.sql(
        "UPDATE orders SET country = CASE id WHEN 1 THEN 'US' ELSE 'DE' END WHERE id < 3",
        "UPDATE orders SET id = 5 WHERE id = 3; DELETE FROM orders WHERE id = 4",
        "INSERT INTO orders VALUES (6, 'JP'); UPDATE customers SET email = 'ann@b.example'",
        "UPDATE products SET id = 8, stock = 0",
    )
    bridge.catch_up()
    assert flat_rows(read(bridge, "europe.orders")) == [
        {"id": 2, "country": "DE"},
        {"id": 5, "country": "FR"},
    ]
    emails = [change["after"]["email"] for change in changes_in(read(bridge, "public.customers"))]
    assert emails == ["***@a.example", "***@b.example"]
    documents = {record.key: record.value for record in read(bridge, "search.products")}
    assert documents == {"product-7": None, "product-8": {"title": "Green Tea", "price": 4.5}}
    assert [record.value["id"] for record in read(bridge, "stock.empty")] == [8]


def test_values_reach_a_hook_and_come_back_alike_from_snapshots_and_the_stream(bridge):
    (bridge.folder / "hooks.py").write_text(HOOKS)
    outputs = [output(name, transform=f"hooks:{name}", shape="flat") for name in ("described", "copied")]
    bridge.configure(outputs=[*outputs, output("plain", shape="flat")])
    columns = ", ".join(f"c{number} {kind}" for number, (kind, _, _) in enumerate(VALUES))
    values = ", ".join(f"'{text}'" for _, text, _ in VALUES)
    bridge.sql(f"CREATE TABLE kinds (id int PRIMARY KEY, {columns}); INSERT INTO kinds VALUES (1, {values})")
    bridge.catch_up()
    bridge.sql(f"INSERT INTO kinds VALUES (2, {values})", "INSERT INTO kinds VALUES (3)")
    bridge.catch_up()
    seen = {record.key["id"]: record.value[1:] for record in read(bridge, "described.kinds")}
    assert seen[1] == seen[2] == [text for _, _, text in VALUES]
    plain = flat_rows(read(bridge, "plain.kinds"))[0]
    assert flat_rows(read(bridge, "copied.kinds")) == [plain | {"id": number} for number in (1, 2, 3)]


def test_a_record_that_is_too_large_is_named_by_a_key_of_bytes(bridge):
    (bridge.folder / "large.py").write_text(
        "from bridge.hooks import Record\n"
        "def hook(change): return Record(b'x' * 2**21, key=change.row['id'].to_bytes(4))"
    )
    bridge.configure(outputs=[output("large", transform="large:hook")], errors={"table": "stop"})
    bridge.sql(ITEMS, "INSERT INTO items VALUES (7, 'a')")
    with pytest.raises(DataError, match="items with the key 00000007 makes a record of"):
        bridge.catch_up()


def test_a_hook_that_raises_stops_the_bridge_or_sets_its_table_aside(bridge):
    (bridge.folder / "hooks.py").write_text(HOOKS)
    fussy = output("fussy", transform="hooks:fussy", tables=["items"])
    bridge.configure(outputs=[fussy], errors={"table": "stop"})
    bridge.sql(ITEMS, "CREATE TABLE other (id int PRIMARY KEY)")
    bridge.catch_up()
    bridge.sql("INSERT INTO items VALUES (7, 'bad'); INSERT INTO other VALUES (1)")
    said = r"hooks:fussy failed on public.items in the row with id='7': AssertionError at .*hooks.py, line 13"
    with pytest.raises(DataError, match=said):
        bridge.catch_up()

    bridge.configure(errors={"table": "isolate"})
    bridge.catch_up()
    assert "hooks.py, line 13" in bridge.table_status("items")["incomplete"]
    assert operations(bridge.records("other")) == [("c", 1)]
    assert bridge.records("items") == read(bridge, "fussy.items") == []

    bridge.sql("UPDATE items SET name = 'good'")
    bridge.cli("snapshot", "items", "--no-wait")
    bridge.catch_up()
    assert operations(read(bridge, "fussy.items"))[-1] == ("r", 7)


def test_avro_schemas_are_registered_for_the_topics_that_a_hook_names(make_bridge):
    bridge = make_bridge("pgoutput", outputs=[output("forked", transform="hooks:forked", encoding="avro")])
    (bridge.folder / "hooks.py").write_text(HOOKS)
    bridge.sql(ITEMS, f"INSERT INTO items VALUES (1, '{bridge.name}.a')")
    bridge.catch_up()
    bridge.sql(f"INSERT INTO items VALUES (2, '{bridge.name}.b')")
    bridge.catch_up()
    assert [operations(read(bridge, topic)) for topic in "ab"] == [[("r", 1)], [("c", 2)]]
    assert [(record.key, record.value) for record in read(bridge, "b.notes")] == [({"id": 2}, {"op": "c"})]
