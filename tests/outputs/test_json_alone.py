"""A bridge that writes only JSON has no registry, and every command works without one."""

import json

import pytest

from bridge.errors import ConfigError
from tests.outputs.support import ITEMS, operations, output, read


def test_from_init_to_an_avro_output_that_comes_later(make_bridge):
    bridge = make_bridge("pgoutput", registry=None, kafka={"max_record_bytes": 20_000})
    with pytest.raises(ConfigError, match=r"\[registry\] is missing, and the output main writes Avro"):
        _ = bridge.config
    bridge.configure(format={"encoding": "json"}, errors={"record": "dead_letter"})
    bridge.sql(ITEMS, "INSERT INTO items VALUES (1, 'a')")
    bridge.catch_up()
    bridge.sql(
        "TRUNCATE items",
        "INSERT INTO items VALUES (2, 'b'), (3, repeat('x', 30000))",
        "SELECT pg_logical_emit_message(true, 'app', 'hello')",
    )
    bridge.catch_up()
    assert operations(read(bridge, "public.items")) == [("r", 1), ("t", None), ("c", 2)]
    assert [record.value["message"]["prefix"] for record in read(bridge, "message")] == ["app"]
    manifest = read(bridge, "commits")[-1].value
    assert (manifest["lead"], manifest["incomplete"]) == (
        {"output": "", "profile": ""},
        [f"{bridge.name}.public.items"],
    )

    assert 'public.items insert id=2 name="b"' in bridge.cli("tail", "--no-follow").stdout
    assert "public.items" in bridge.cli("dead-letters").stdout
    assert "no registry is needed" in bridge.cli("doctor", expect=1).stdout
    assert bridge.table_status("items")["outputs"] == {"main": f"{bridge.name}.public.items"}

    bridge.sql("UPDATE items SET name = 'c' WHERE id = 3")
    bridge.cli("mend", "items", "--no-wait")
    lake = output("lake", encoding="avro", topic="{name}.lake.{schema}.{table}")
    bridge.configure(registry={"url": bridge.registry}, outputs=[lake, output("flat", shape="flat")])
    bridge.catch_up()
    assert {one for one in operations(read(bridge, "lake.public.items")) if one[0] == "r"} == {
        ("r", 2),
        ("r", 3),
    }
    manifests = [record.value for record in read(bridge, "commits")]
    assert (manifests[-1]["lead"], manifests[-1]["incomplete"]) == (
        {"output": "lake", "profile": "native"},
        [],
    )
    lines = bridge.cli("tail", "--no-follow", "--json", "--output", "flat").stdout.splitlines()
    assert {json.loads(line)["value"]["name"] for line in lines} == {"b", "c"}
    assert "flat: json flat" in bridge.cli("status").stdout
    assert "Choose from main, lake, flat" in bridge.cli("tail", "--output", "x", expect=2).stderr
