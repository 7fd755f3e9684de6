"""Where a stream of transactions with a new checkpoint begins."""

from collections.abc import Collection, Iterator
from typing import Literal, TypeAlias

from bridge.spark.streams.stretches import lost_position
from bridge.spark.topics import Manifest, Topics

Start: TypeAlias = Literal["earliest", "latest"] | int

# The driver holds this many manifests at most.
MANIFESTS_AT_A_TIME = 5_000
_FIRST_WINDOW = 64


def manifest_before(topics: Topics, read: Collection[str], start: Start) -> Manifest | None:
    """The commit record after which a stream of the topics `read` begins. None to begin with the first."""
    if start == "latest":
        return next(_newest_first(topics), None)
    if start == "earliest":
        return _last_with_dropped_records(topics, read)
    held = topics.own_extent(topics.commits)
    found = topics.manifests(start, start + 1) if held.start <= start < held.end else []
    if not found:
        raise lost_position(f"No batch ended at {start}, or {topics.commits} has dropped that commit record.")
    return found[0]


def _last_with_dropped_records(topics: Topics, read: Collection[str]) -> Manifest | None:
    """Commit records can outlive the records that they list by days, as their small segments fill slowly."""
    firsts = {
        (topic, number): span.start
        for topic in read
        for number, span in topics.extent(topic).items()
        if span.start > 0
    }
    for manifest in _newest_first(topics) if firsts else ():
        if any(one.start < firsts.get((one.topic, one.partition), 0) for one in manifest.all_ranges):
            return manifest
    return None


def _newest_first(topics: Topics) -> Iterator[Manifest]:
    held = topics.own_extent(topics.commits)
    end, window = held.end, _FIRST_WINDOW
    while end > held.start:
        start = max(held.start, end - window)
        yield from reversed(topics.manifests(start, end))
        end, window = start, min(window * 8, MANIFESTS_AT_A_TIME)
