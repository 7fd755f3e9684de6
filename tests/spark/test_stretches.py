"""Where the batches of `stream_transactions` end."""

import pytest

from bridge.errors import GapError
from bridge.kafka.checkpoint import Range
from bridge.spark.streams.stretches import Batcher
from bridge.spark.topics import Manifest


def manifests(*commits):
    """Each commit is a number of records on the topic `a`, and any fields that differ from the usual."""
    offset = 0
    for at, (records, fields) in enumerate(one if isinstance(one, tuple) else (one, {}) for one in commits):
        usual = {
            "sequence": at + 1,
            "phase": "streaming",
            "end_lsn": 100 + at,
            "incomplete": frozenset({"b"}),
        }
        ranges = (Range("a", 0, offset, offset + records, records), Range("b", 0, 0, 1000, 1000))
        offset += records + 1
        yield Manifest(
            offset=at,
            profile="native",
            source="1/db",
            time=0,
            ranges=(),
            all_ranges=ranges,
            tables=(),
            withdrawn=frozenset(),
            **usual | fields,
        )


def ends(commits, at_a_time=100, **options):
    batcher = Batcher(
        **{"tables": (), "topics": {"a"}, "max_records": 10, "complete_only": True, "sequence": 0} | options
    )
    listed = list(manifests(*commits))
    parts = [listed[start : start + at_a_time] for start in range(0, len(listed), at_a_time)]
    return [(stretch.last.offset, stretch.records) for part in parts for stretch in batcher.stretches(part)]


def test_a_batch_keeps_to_the_limit_but_takes_a_larger_commit_whole():
    assert ends([4, 6, 1, 30, 0, 2]) == [(1, 10), (2, 1), (4, 30), (5, 2)]


@pytest.mark.parametrize("at_a_time", [1, 100])
def test_a_snapshot_is_one_batch_and_an_unfinished_one_is_held_back(at_a_time):
    filling = {"incomplete": frozenset({"a"})}
    commits = [1, (8, filling), (8, filling), 8, (8, filling)]

    assert ends(commits, at_a_time) == [(0, 1), (3, 24)]
    assert ends(commits, 1, complete_only=False) == [(0, 1), (1, 8), (2, 8), (3, 8), (4, 8)]


@pytest.mark.parametrize("at_a_time", [1, 100])
def test_a_repeated_batch_ends_where_it_did(at_a_time):
    assert ends([9, 9, 1, 1], at_a_time, repeat_until=2) == [(2, 19), (3, 1)]


def test_a_rebuild_starts_a_new_batch():
    assert ends([1, (1, {"end_lsn": 5}), (1, {"end_lsn": 6})]) == [(0, 1), (2, 2)]


def test_a_missing_commit_record_is_a_gap():
    with pytest.raises(GapError, match="has commit record 3, and 2 should come next"):
        ends([1, (1, {"sequence": 3})])
