"""Changes that are announced in place of a snapshot, those that cannot be, and those that cost nothing anyway."""

import io
import json

import fastavro
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient

MINIMAL = {"repair": "minimal"}

EVENTS = """
CREATE TABLE events (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
CREATE TABLE events_old PARTITION OF events FOR VALUES FROM (MINVALUE) TO ('2026-01-01');
CREATE TABLE events_jan PARTITION OF events FOR VALUES FROM ('2026-01-01') TO ('2026-02-01');
CREATE TABLE events_feb PARTITION OF events FOR VALUES FROM ('2026-02-01') TO ('2026-03-01');
CREATE TABLE events_rest PARTITION OF events DEFAULT;
"""
DEFAULTS = {
    "flag": "boolean NOT NULL DEFAULT false",
    "count": "bigint DEFAULT 0",
    "word": "text NOT NULL DEFAULT ''",
    "quoted": "text DEFAULT 'it''s größe'",
    "ratio": "real DEFAULT 0.1",
    "price": "numeric(6, 2) DEFAULT -1.5",
    "at": "timestamptz DEFAULT now()",
    "tags": "text[] NOT NULL DEFAULT '{}'",
    "doc": "jsonb DEFAULT '{\"a\": 1}'",
}


def operations(bridge, table):
    return "".join(change["op"] for change in bridge.changes(table))


def two_partitions(name, key, first, second, columns="id int, tag text, PRIMARY KEY (id, tag)"):
    return f"""
        CREATE TABLE {name} ({columns}) PARTITION BY {key};
        CREATE TABLE {name}_1 PARTITION OF {name} {first};
        CREATE TABLE {name}_2 PARTITION OF {name} {second};
        INSERT INTO {name} SELECT n, chr(96 + n) FROM generate_series(1, 6) n;
    """


def read_in_the_latest_schema(bridge, table):
    """Each record's `after`, as a stock Avro reader resolves it."""
    registry = SchemaRegistryClient({"url": bridge.registry})
    latest = json.loads(registry.get_schema(bridge.catalog(table)[-1]["value_schema_id"]).schema_str)
    rows = {}
    for record in bridge.records(table):
        written = json.loads(registry.get_schema(int.from_bytes(record.raw_value[1:5])).schema_str)
        after = fastavro.schemaless_reader(io.BytesIO(record.raw_value[5:]), written, latest)["after"]
        # fastavro leaves a default in its JSON form. Writing and reading it again gives it its logical type.
        row_schema = latest["fields"][0]["type"][1]
        after |= {"price": after["price"].encode("latin-1")} if isinstance(after["price"], str) else {}
        encoded = io.BytesIO()
        fastavro.schemaless_writer(encoded, row_schema, after)
        rows[after.pop("id")] = fastavro.schemaless_reader(io.BytesIO(encoded.getvalue()), row_schema) | {
            "id": 0
        }
    return rows


@pytest.mark.parametrize(("plugin", "profile"), [("pglogical", "native"), ("pgoutput", "debezium")])
def test_older_records_read_a_constant_default_as_newer_ones_have_it(make_bridge, plugin, profile):
    bridge = make_bridge(plugin, snapshot=MINIMAL, format={"profile": profile})
    bridge.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (1)")
    bridge.catch_up()
    added = ", ".join(f"ADD {name} {declared}" for name, declared in DEFAULTS.items())
    # As Django does it. The first row keeps the values.
    dropped = ", ".join(f"ALTER {name} DROP DEFAULT" for name in DEFAULTS)
    bridge.sql(f"ALTER TABLE items {added}; ALTER TABLE items {dropped}")
    bridge.catch_up()
    bridge.sql(
        f"INSERT INTO items SELECT 2, {', '.join(DEFAULTS)} FROM items",
        "INSERT INTO items (id, flag, word, tags) VALUES (3, true, 'x', '{y}')",
    )
    bridge.catch_up()

    assert operations(bridge, "items") == "rcc"
    rows = read_in_the_latest_schema(bridge, "items")
    assert rows[1] == rows[2]
    assert (rows[1]["flag"], rows[1]["count"], rows[3]["count"]) == (False, 0, None)
    announced = {default["column"]: default["value"] for default in bridge.catalog("items")[-1]["defaults"]}
    assert announced.keys() == DEFAULTS.keys()
    assert (announced["quoted"], announced["price"], announced["flag"]) == ("it's größe", "-1.50", "f")
    assert len({record.raw_key[:5] for record in bridge.records("items")}) == 1


def test_a_removed_partition_is_announced_with_its_bounds(make_bridge, plugin):
    bridge = make_bridge(plugin, snapshot=MINIMAL)
    bridge.sql(
        EVENTS,
        "INSERT INTO events VALUES (1, '2025-05-05'), (2, '2026-01-05'), (3, '2026-02-05'), (4, '2030-01-01')",
    )
    bridge.catch_up()
    bridge.sql(
        "DROP TABLE events_old",
        "ALTER TABLE events DETACH PARTITION events_jan",
        "INSERT INTO events VALUES (5, '2026-02-06'); TRUNCATE events_feb;"
        "INSERT INTO events VALUES (6, '2026-02-07')",
    )
    bridge.catch_up()

    assert operations(bridge, "events") == "rrrrcc"
    records = [record for record in bridge.catalog("events") if record["removed_partitions"]]
    bound = {"column": "day", "number": 2, "values": None}
    assert [record["removed_partitions"] for record in records] == [
        [{"name": "public.events_old", "bounds": [bound | {"low": None, "high": "2026-01-01"}]}],
        [{"name": "public.events_jan", "bounds": [bound | {"low": "2026-01-01", "high": "2026-02-01"}]}],
        [{"name": "public.events_feb", "bounds": [bound | {"low": "2026-02-01", "high": "2026-03-01"}]}],
    ]
    before_truncate = bridge.changes("events")[-2]
    place = before_truncate["source"]["commit_lsn"], before_truncate["transaction"]["total_order"]
    assert (records[-1]["commit_lsn"], records[-1]["total_order"]) == place
    assert not any(record["incomplete"] for record in bridge.catalog("events")[-3:])


def test_what_cannot_be_announced_exactly_is_repaired(make_bridge):
    hidden = {"hash": ["public.masked.tag", "*.secret.pin"], "hash_key": "0123456789abcdef" * 2}
    bridge = make_bridge("pgoutput", snapshot=MINIMAL, columns=hidden)
    listed = "FOR VALUES IN ('a', 'b')"
    partitioned = {
        "hashed": ("HASH (id)", *(f"FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1))),
        "computed": ("LIST (lower(tag))", listed, "DEFAULT", "id int, tag text"),
        "collated": ("RANGE (tag)", "FOR VALUES FROM ('a') TO ('c')", "DEFAULT"),
        "paired": ("RANGE (id, tag)", "FOR VALUES FROM (1, 'a') TO (3, 'a')", "DEFAULT"),
        "remainder": ("LIST (tag)", "DEFAULT", listed),
        "masked": ("LIST (tag)", listed, "DEFAULT"),
    }
    plain = {
        "volatile": "n int DEFAULT random() * 0 + 1",
        "endless": "n date DEFAULT 'infinity'",
        "filled": "n int[] DEFAULT '{1}'",
        "secret": "pin text DEFAULT 'top secret'",
    }
    bridge.sql(
        *(two_partitions(name, *how) for name, how in partitioned.items()),
        "ALTER TABLE computed_1 REPLICA IDENTITY FULL; ALTER TABLE computed_2 REPLICA IDENTITY FULL",
        *(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} VALUES (1)" for name in plain),
    )
    bridge.catch_up()
    bridge.sql(
        *(f"DROP TABLE {name}_1" for name in partitioned),
        *(f"ALTER TABLE {name} ADD {column}" for name, column in plain.items()),
    )
    bridge.catch_up()

    for name in partitioned:
        assert operations(bridge, name) == "r" * 6 + "t" + "r" * len(bridge.source_rows(name)), name
    assert {operations(bridge, name) for name in plain} == {"rr"}
    catalog = bridge.catalog()
    assert not any(record["defaults"] or record["removed_partitions"] for record in catalog)
    assert not any("top secret" in record["state"] for record in catalog)
    assert not any("'b'" in record["state"] for record in catalog if record["table"] == "masked")


def test_an_empty_partition_costs_nothing_under_ordinary_repair(make_bridge, plugin):
    bridge = make_bridge(plugin)
    bridge.sql(EVENTS, "INSERT INTO events VALUES (1, '2026-01-05')")
    bridge.catch_up()
    months = [f"FOR VALUES FROM ('2026-0{n}-01') TO ('2026-0{n + 1}-01')" for n in (3, 4)]
    bridge.sql(*(f"CREATE TABLE events_{at} PARTITION OF events {month}" for at, month in enumerate(months)))
    bridge.sql("INSERT INTO events VALUES (2, '2026-04-05')")
    bridge.catch_up()
    bridge.sql(
        "DROP TABLE events_old, events_0",
        "TRUNCATE events_rest",
        "ALTER TABLE events DETACH PARTITION events_feb",
    )
    bridge.catch_up()
    assert operations(bridge, "events") == "rc"

    # It was empty when it was made, and got its row before the last restart.
    bridge.sql("DROP TABLE events_1")
    bridge.catch_up()
    assert operations(bridge, "events") == "rctr"


def test_a_table_without_snapshots_is_never_read_unasked(make_bridge):
    bridge = make_bridge("pgoutput", snapshot={"exclude_tables": ["public.outbox"]})
    bridge.sql("CREATE TABLE outbox (id int PRIMARY KEY); INSERT INTO outbox VALUES (1)")
    bridge.catch_up()
    bridge.sql("ALTER TABLE outbox ADD n int DEFAULT 1", "ALTER TABLE outbox ALTER id TYPE bigint")
    bridge.configure(registry={"on_incompatible": "override"})
    bridge.sql("INSERT INTO outbox VALUES (2)")
    bridge.catch_up()
    assert operations(bridge, "outbox") == "c"
    assert bridge.commits()[-1]["incomplete"] == [bridge.topic("outbox")]

    bridge.cli("snapshot", "public.outbox", "--no-wait")
    bridge.catch_up()
    assert operations(bridge, "outbox") == "ctrr"
