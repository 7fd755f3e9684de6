"""How manifests become batches, and tables get their names. No session is needed."""

from dataclasses import replace

import pytest

from bridge.errors import DataError, GapError
from bridge.kafka.checkpoint import Range
from bridge.spark.mirror.plan import batches, plan, update_completeness
from bridge.spark.mirror.state import MirrorState
from bridge.spark.mirror.stored import decode_state, encode_state
from bridge.spark.topics import Announcement, Manifest, Position
from bridge.tables.schema import TableName

ORDERS = TableName("public", "orders")
ADDED = Announcement(ORDERS, "added", "topic", 7, Position(5, 0))


def manifest(sequence: int, records: int = 0, **changes: object) -> Manifest:
    made = Manifest(
        offset=2 * sequence,
        sequence=sequence,
        phase="streaming",
        profile="native",
        source="1/shop",
        end_lsn=10 * sequence,
        time=0,
        ranges=(Range("topic", 0, 0, records, records),) if records else (),
        tables=(),
        withdrawn=frozenset(),
        incomplete=frozenset(),
    )
    return replace(made, **changes)


def sequences(state: MirrorState, manifests: list[Manifest]) -> list[list[int]]:
    return [[one.sequence for one in batch] for batch in batches(state, manifests, most_records=100)]


def test_a_batch_is_whole_manifests_within_the_limit_or_one_larger() -> None:
    manifests = [manifest(at, records) for at, records in enumerate([60, 40, 1, 500, 1], 1)]
    assert sequences(MirrorState(), manifests) == [[1, 2], [3], [4], [5]]
    assert sequences(MirrorState(next_offset=manifests[3].offset + 1), manifests) == [[5]]


def test_a_batch_never_spans_two_histories_of_positions() -> None:
    manifests = [manifest(1), manifest(2, end_lsn=3), manifest(3), manifest(4, source="2/shop")]
    assert sequences(MirrorState(), manifests) == [[1], [2, 3], [4]]


@pytest.mark.parametrize("found", [[2], [1, 3], [1, 1]])
def test_a_missing_or_repeated_manifest_is_a_gap(found: list[int]) -> None:
    with pytest.raises(GapError, match="commits, partition 0, offset"):
        plan(MirrorState(), [manifest(sequence) for sequence in found], "shop", "commits")


def test_a_loaded_table_skips_what_it_has_and_is_in_no_earlier_cut() -> None:
    state, _ = plan(MirrorState(), [manifest(1, tables=(ADDED,))], "shop", "commits")
    state.entries[0].snapshot_id, state.entries[0].loaded_lsn = 1, 25
    state.entries[0].loaded_time = 99
    for sequence, expected in ((2, (0, False, 5, 0)), (3, (1, True, 24, 99))):
        batch = [manifest(sequence, records=1)]
        state, (work,) = plan(state, batch, "shop", "commits")
        update_completeness(state, batch[-1])
        assert (len(work.ranges), work.entry.complete, state.commit_lsn, state.commit_time) == expected


@pytest.mark.parametrize(("loaded_after", "expected"), [(2, 0), (3, 25)])
def test_a_rebuild_voids_only_an_earlier_load(loaded_after: int, expected: int) -> None:
    state, _ = plan(MirrorState(), [manifest(1, tables=(ADDED,))], "shop", "commits")
    state.entries[0].loaded_lsn, state.entries[0].skip_below = 25, manifest(loaded_after).offset + 1
    # Positions from before the rebuild may lie beyond the load's.
    for one in (manifest(2, end_lsn=90), manifest(3, end_lsn=0, phase="preparing")):
        state, _ = plan(state, [one], "shop", "commits")
        update_completeness(state, one)
    assert state.entries[0].loaded_lsn == expected


def test_a_table_that_lost_its_topic_leaves_the_cuts() -> None:
    batch = [manifest(1, tables=(ADDED,)), manifest(2, withdrawn=frozenset([ORDERS]))]
    state, _ = plan(MirrorState(), batch, "shop", "commits")
    assert state.entries[0].dropped


def test_no_two_tables_share_a_name() -> None:
    names = ["a b", "a_b", "A_B", "a.b", "a_b__history", "名前", "住所", "1"]
    tables = [TableName(schema, name) for schema in ("s", "S") for name in names]
    state = MirrorState()
    entries = [state.add("shop", table, "topic", 1) for table in tables]
    taken = [name for entry in entries for name in (entry.target, entry.start_history())]
    assert taken[:2] == ["shop_s.a_b", "shop_s.a_b__history"]
    assert len(set(taken)) == 2 * len(tables)
    assert decode_state(encode_state(state)) == state


def test_a_later_format_is_refused() -> None:
    with pytest.raises(DataError, match="format version 2"):
        decode_state('{"format_version": 2}')


def test_a_table_that_is_set_aside_as_it_replaces_another_keeps_cuts_incomplete() -> None:
    state, _ = plan(MirrorState(), [manifest(1, tables=(ADDED,))], "shop", "commits")
    state.entries[0].snapshot_id = 1
    events = replace(ADDED, change="dropped"), replace(ADDED, change="set_aside")
    last = manifest(2, tables=events, incomplete=frozenset({"topic"}))
    state, _ = plan(state, [last], "shop", "commits")
    update_completeness(state, last)
    assert [(entry.dropped, entry.complete) for entry in state.entries] == [(False, False)]
