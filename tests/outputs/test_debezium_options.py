"""Heartbeats, transactions' boundaries, skipped operations, and TOAST values that are read again."""

from contextlib import closing

import pytest

from bridge.errors import Unavailable
from bridge.postgres.connection import connect
from bridge.postgres.row_values import read_values
from bridge.runtime import admin
from tests.outputs.support import ITEMS, flat_rows, output, read
from tests.support.consumer import changes_in
from tests.support.waiting import wait_for

LARGE = "(SELECT string_agg(md5(n::text), 'é') FROM generate_series(1, 200) n)"


def test_heartbeats_and_transactions(make_bridge):
    bridge = make_bridge("pgoutput", registry=None, postgres={"exclude_tables": ["beats"]})
    bridge.configure(
        format={
            "encoding": "json",
            "profile": "debezium",
            "skip_operations": ["u"],
            "heartbeat_seconds": 0.1,
            "heartbeat_topic": f"{bridge.name}.beats",
            "transaction_topic": f"{bridge.name}.transaction",
        },
        postgres={"heartbeat_query": "INSERT INTO beats VALUES (now())"},
    )
    bridge.sql(ITEMS, "CREATE TABLE notes (id int PRIMARY KEY)", "CREATE TABLE beats (at timestamptz)")
    process = bridge.start()
    bridge.wait_until_caught_up()
    bridge.sql(
        "INSERT INTO items VALUES (1), (2); UPDATE items SET name = 'x'; INSERT INTO notes VALUES (1); "
        "DELETE FROM items WHERE id = 1",
        "UPDATE items SET name = 'y'",
        "INSERT INTO notes VALUES (2)",
    )
    bridge.wait_until_caught_up()
    wait_for(lambda: len(bridge.source_rows("beats")) > 2 and len(read(bridge, "beats")) > 2, "heartbeats")
    process.stop()

    beats = read(bridge, "beats")
    assert beats[0].key == {"serverName": bridge.name}
    assert beats[1].value["ts_ms"] - beats[0].value["ts_ms"] >= 99
    boundaries = [record.value for record in read(bridge, "transaction")]
    assert [(one["status"], one["event_count"]) for one in boundaries] == [
        ("BEGIN", None),
        ("END", 4),
        ("BEGIN", None),
        ("END", 1),
    ]
    counts = {one["data_collection"]: one["event_count"] for one in boundaries[1]["data_collections"]}
    assert counts == {"public.items": 3, "public.notes": 1}
    blocks = [record.value["transaction"] for record in read(bridge, "public.items") if record.value]
    assert sorted(block["total_order"] for block in blocks) == [1, 2, 4]
    assert {block["id"].partition(":")[0] for block in blocks} == {boundaries[0]["id"].partition(":")[0]}


def test_an_unchanged_toast_value_is_read_again(bridge):
    bridge.configure(
        outputs=[output("flat", shape="flat", reread_toast=True)], postgres={"timeout_seconds": 2}
    )
    bridge.sql(
        "CREATE TABLE docs (id int PRIMARY KEY, n int, body text); ALTER TABLE docs ALTER body SET STORAGE EXTERNAL"
    )
    bridge.sql(f"INSERT INTO docs SELECT generate_series(1, 3), 0, {LARGE}")
    bridge.catch_up()
    body = bridge.source_rows("docs")[0]["body"]
    bridge.sql(
        "UPDATE docs SET n = 1", "DELETE FROM docs WHERE id = 2", "UPDATE docs SET id = 4 WHERE id = 3"
    )
    bridge.catch_up()
    records = read(bridge, "flat.docs")
    assert flat_rows(records) == [{"id": key, "n": 1, "body": body} for key in (1, 4)]
    # The row was gone, so its value is marked as unchanged, and is neither NULL nor another row's.
    (gone,) = (one for one in records if one.value and (one.value["id"], one.value["n"]) == (2, 1))
    assert (gone.value, gone.headers) == ({"id": 2, "n": 1}, {"__walbridge.unchanged": '["body"]'})
    assert [change["unchanged"] for change in bridge.changes("docs") if change["op"] == "u"] == [["body"]] * 3

    _, states = admin.prepared_state(bridge.config)
    (state,) = states.values()
    (xid,) = bridge.sql("SELECT xmin::text::int FROM docs WHERE id = 1")[0]
    with closing(connect(bridge.config)) as connection, bridge.connect(autocommit=False) as migration:
        migration.execute("ALTER TABLE docs RENAME body TO text; ALTER TABLE docs RENAME TO papers")
        with pytest.raises(Unavailable, match="the table is locked"):
            read_values(connection, state.schema, ["1"], ["body"], xid)
        migration.commit()
        assert read_values(connection, state.schema, ["1"], ["body"], xid) == {"body": body.encode()}
        assert bridge.sql(f"SELECT count(*) FROM pg_locks WHERE pid = {connection.server_pid}") == [(0,)]
        bridge.sql("ALTER TABLE papers ALTER text TYPE bytea USING ''")
        assert read_values(connection, state.schema, ["1"], ["body"], xid) == {}


def test_modes_and_keys_apply_to_snapshot_and_stream_in_each_encoding(make_bridge):
    modes = {
        "profile": "debezium",
        "decimals": "string",
        "times": "isostring",
        "binary": "hex",
        "intervals": "string",
        "hstore": "map",
    }
    keyed = {"message_keys": {"things": ["code"]}, "key_field": "code", "tombstones": False}
    outputs = [output("json", encoding="json_with_schema", null_as_default=True, **modes, **keyed)]
    bridge = make_bridge("pgoutput", format=modes, outputs=outputs)
    insert = "INSERT INTO things VALUES ({}, 'k', 1.5, '2026-01-02', '\\xff', '1 day', 'a=>1', NULL)"
    bridge.sql(
        "CREATE EXTENSION hstore; CREATE TABLE things (id int PRIMARY KEY, code text, price numeric(6,2), day date, "
        "data bytea, span interval, tags hstore, size int DEFAULT 7); ALTER TABLE things REPLICA IDENTITY FULL",
        insert.format(1),
    )
    bridge.catch_up()
    bridge.sql(insert.format(2), "DELETE FROM things WHERE id = 1")
    bridge.catch_up()

    row = {
        "code": "k",
        "price": "1.50",
        "day": "2026-01-02Z",
        "data": "ff",
        "span": "P0Y0M1DT0H0M0S",
        "tags": {"a": "1"},
    }
    avro = changes_in(read(bridge, "public.things"))
    assert [one["after"] for one in avro] == [*({"id": key, "size": None} | row for key in (1, 2)), None]
    records = read(bridge, "json.things")
    assert [one.key["payload"] for one in records] == ["k"] * 3
    assert [one.value["payload"]["after"] for one in records] == [
        *({"id": key, "size": 7} | row for key in (1, 2)),
        None,
    ]
    for name in ("main", "json"):
        tailed = bridge.cli("tail", "--no-follow", "--output", name).stdout
        assert 'public.things insert id=2 code="k" price="1.50"' in tailed
