"""What the first release's mirror wrote to Iceberg must open in every later release.

`mirror-state-1.json` is the `state` of a cut. `mirror-tables-1.json` has the columns, properties and last snapshot
summary of a mirror's tables, from their metadata files. Neither ever changes.
"""

import json
from pathlib import Path

from bridge.spark.mirror import stored
from bridge.spark.mirror.definition import HISTORY, MIRROR
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.tables.schema import TableName

STATE = Path(__file__).with_name("mirror-state-1.json").read_text().strip()
TABLES = json.loads(Path(__file__).with_name("mirror-tables-1.json").read_text())


def expected_state():
    """Every field differs from its default in one entry, and has its default in the others."""
    full = TableEntry(
        TableName("Sales", "größe"),
        topic="shop.Sales.gr",
        schema_id=7,
        target="shop_sales.gr__e",
        snapshot_id=11,
        batch=3,
        offsets={0: 40, 2: 41},
        dropped=True,
        complete=True,
        waiting=True,
        skip_below=12,
        loaded_lsn=900,
        loaded_time=901,
        history_snapshot_id=13,
        histories=1,
    )
    full.start_history()
    state = MirrorState(5, 4, 19, None, "7001/shop", 1000, 990, 17, 18, [full])
    state.add("shop", TableName("public", "orders"), "shop.public.orders", 8)
    state.add("shop", TableName("public", "Orders"), "shop.public.Orders", 9)
    return state


def test_the_state_opens_and_is_written_alike():
    assert stored.decode_state(STATE) == expected_state()
    assert stored.encode_state(expected_state()) == STATE


def test_the_table_of_cuts_keeps_its_columns_and_properties():
    cuts = TABLES["cuts"]
    assert list(stored.encode_cut(expected_state())) == cuts["columns"]
    kept = stored.KEPT + "audit"
    assert cuts["properties"].keys() == {
        stored.OWNER,
        stored.WRITER,
        stored.PENDING,
        stored.LAST_UPKEEP,
        kept,
    }
    assert stored.decode_kept_cuts(cuts["properties"]) == {"audit": 1}
    batch, end = stored.decode_pending(cuts["properties"])
    assert batch == 2
    assert stored.encode_pending(batch, end) == cuts["properties"][stored.PENDING]


def test_mirror_and_history_tables_keep_their_metadata():
    for table, metadata in ((TABLES["mirror"], MIRROR), (TABLES["history"], HISTORY)):
        assert table["columns"] == ["id", "owner", "balance", *(column.name for column in metadata)]
        assert table["summary"] == {stored.BATCH: "2"}
        numbers = stored.decode_column_numbers(table["properties"])
        assert numbers == {1: 1, 2: 2, 3: 3}
        assert stored.encode_column_numbers(numbers.items()) == table["properties"][stored.COLUMN_NUMBERS]
