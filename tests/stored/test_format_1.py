"""Records that format 1 wrote must open in every later release. The files beside this one never change."""

from pathlib import Path

import pytest

from bridge.errors import DataError
from bridge.events import Begin
from bridge.kafka.checkpoint import Checkpoint, decode_checkpoint, decode_table_state
from bridge.tables.lifecycle import Status
from bridge.tables.schema import Column, Partition, PgType, TableSchema
from bridge.tables.state import SnapshotProgress, TableState, Topic

MOOD = PgType(16400, "public", "mood", "enum", labels=("sad", "größe"), declared_oid=16410)
PAIR = PgType(16420, "public", "pair", "composite", fields=(("x", PgType(23, "pg_catalog", "int4")),))
STATE = TableState(
    TableSchema(
        16384,
        "public",
        "orders",
        (
            Column("id", 1, PgType(20, "pg_catalog", "int8"), "bigint", not_null=True, stamp=(731, 0)),
            Column("moods", 3, PgType(16399, "public", "_mood", "array", element=MOOD), default="'{}'"),
            Column("pair", 4, PAIR, has_missing_value=True, generated=True, streamed=False),
        ),
        key=("id",),
        partitioned=True,
        partitions=(Partition(16390, "public", "orders_1", "inserts", "i", ("id",), filenode=16391),),
        row_filter="(id > 0)",
        via_root=True,
    ),
    Topic("shop.public.orders", "q1Lr0Ue5Tq2aZ7bB1cD9eA", 3),
    key_schema_id=5,
    value_schema_id=6,
    schema_fingerprint="0f",
    columns=("id", "moods"),
    hashed=("moods",),
    hash_key_fingerprint="a1",
    message_key=("id",),
    status=Status.FIRST_SNAPSHOT,
    reason="it was rewritten",
    progress=SnapshotProgress(True, "id < 9", ("7",), (("3",),), rows_done=7, rows_estimated=100),
)
CHECKPOINT = Checkpoint(
    9,
    "streaming",
    "ab12",
    "pgoutput",
    "native",
    "7001",
    "shop",
    2,
    0x16B374D848,
    Begin(0x16B374D800, 17, 731),
    18,
    1,
)


def stored(name):
    return bytes.fromhex(Path(__file__).with_name(f"{name}-1.hex").read_text())


def test_a_commit_record_opens():
    assert decode_checkpoint(stored("commit")) == CHECKPOINT


def test_a_catalog_record_opens():
    assert decode_table_state(stored("catalog")) == STATE


def test_a_later_format_and_a_foreign_record_are_refused():
    record = stored("commit")
    with pytest.raises(DataError, match="format version 2"):
        decode_checkpoint(record[:5] + b"\x04" + record[6:])
    for foreign in (b'{"json": true}', record[:20]):
        with pytest.raises(DataError, match="not written by walbridge"):
            decode_checkpoint(foreign)
