"""Outputs are added, widened, renamed, removed and changed while the bridge has a history."""

import pytest

from bridge.errors import ConfigError, SetupError
from bridge.kafka.checkpoint import lead_ranges
from tests.outputs.support import ITEMS, operations, output, read
from tests.support.hints import Hint, refusal


def test_only_the_output_that_lacks_rows_gets_them(make_bridge):
    bridge = make_bridge("pglogical", postgres={"insert_only": ["public.log"]})
    bridge.sql(
        ITEMS, "INSERT INTO items VALUES (1), (2)", "CREATE TABLE log (id int); INSERT INTO log VALUES (7)"
    )
    bridge.catch_up()
    before = len(bridge.commits())

    bridge.sql("INSERT INTO items VALUES (3)")
    bridge.configure(outputs=[output("copy", tables=["items"])])
    bridge.catch_up()
    assert operations(read(bridge, "copy.items")) == [("c", 3), ("r", 1), ("r", 2), ("r", 3)]

    # A table with no key gets each row once, although a change lies between the start and the snapshot.
    bridge.sql("INSERT INTO log VALUES (8)")
    bridge.configure(outputs=[output("copy")])
    bridge.catch_up()
    assert operations(read(bridge, "copy.log")) == [("r", 7), ("r", 8)]

    bridge.configure(outputs=[output("renamed", topic="{name}.copy.{table}")])
    assert not bridge.catch_up().rows
    assert operations(bridge.records("items")) == [("r", 1), ("r", 2), ("c", 3)]
    assert operations(bridge.records("log")) == [("r", 7), ("c", 8)]
    # For the mirror, nothing has happened but the two inserts.
    manifests = bridge.commits()[before:]
    assert not [event for manifest in manifests for event in manifest["tables"]]
    assert not [topic for manifest in manifests for topic in manifest["incomplete"] if ".copy." not in topic]
    assert sum(written.records for manifest in manifests for written in lead_ranges(manifest)) == 2
    assert {name for manifest in manifests for name in manifest["range_outputs"]} == {"main", "copy"}

    bridge.configure(outputs=[output("copy", shape="flat")])
    with pytest.raises(ConfigError, match=r"set to write json flat, but its topic .* holds json envelope"):
        bridge.catch_up()
    bridge.configure(outputs=[output("copy", topic="{name}.{schema}.{table}")])
    with pytest.raises(SetupError, match="the output main writes it"):
        bridge.catch_up()

    # While it is away its topic falls behind, so it comes back with a truncate.
    bridge.configure(outputs=[])
    bridge.sql("DELETE FROM items WHERE id < 3")
    bridge.catch_up()
    bridge.configure(outputs=[output("copy", tables=["items"])])
    bridge.catch_up()
    assert operations(read(bridge, "copy.items"))[4:] == [("t", None), ("r", 3)]

    bridge.configure(outputs=[output("copy", tables=["items"], key_table_field="table")])
    bridge.catch_up()
    assert operations(read(bridge, "copy.items"))[6:] == [("t", None), ("r", 3)]
    assert operations(bridge.records("items"))[3:] == [("d", 1), ("d", 2)]


def test_the_ways_past_a_refused_schema_and_another_shape(make_bridge):
    outputs = [output("lead", encoding="avro", tables=["other"]), output("copy", encoding="avro")]
    bridge = make_bridge("pgoutput", format={"encoding": "json"}, outputs=outputs)
    bridge.sql(ITEMS, "INSERT INTO items VALUES (1, '1')")
    bridge.catch_up()
    bridge.sql("ALTER TABLE items ALTER name TYPE boolean USING true")
    Hint("Tables that share a topic need the same columns").follow(bridge, refusal(bridge.catch_up))
    assert read(bridge, "copy.items")[-1].value["after"] == {"id": 1, "name": True}

    bridge.configure(outputs=[output("copy", shape="flat")])
    Hint("Set it back, give the output another `topic`").follow(bridge, refusal(bridge.catch_up))
    bridge.catch_up()
    assert {"id": 1, "name": True} in [record.value for record in read(bridge, "copy.items")]
