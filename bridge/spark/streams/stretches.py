"""Groups commit records into the batches of `stream_transactions`. Nothing here touches Spark or Kafka."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bridge.errors import GapError
from bridge.spark.topics import Announcement, Manifest, Span
from bridge.tables.schema import TableName


class Listed(NamedTuple):
    """What manifests say that one partition holds."""

    span: Span
    records: int


@dataclass
class Stretch:
    """Commit records that follow one another, and what they list for the chosen topics."""

    last: Manifest
    partitions: dict[tuple[str, int], Listed] = field(default_factory=dict)
    announcements: list[Announcement] = field(default_factory=list)
    # Tables that were made again or altered.
    redefined: set[TableName] = field(default_factory=set)

    @classmethod
    def of(cls, manifest: Manifest, tables: Collection[TableName], topics: Collection[str]) -> "Stretch":
        stretch = cls(manifest, announcements=[one for one in manifest.tables if one.table in tables])
        stretch.redefined.update(manifest.redefined.intersection(tables))
        for one in manifest.all_ranges:
            if one.topic in topics:
                stretch._add((one.topic, one.partition), Listed(Span(one.start, one.end), one.records))
        return stretch

    @property
    def records(self) -> int:
        return sum(listed.records for listed in self.partitions.values())

    def extended(self, later: "Stretch") -> "Stretch":
        self.last = later.last
        self.announcements += later.announcements
        self.redefined |= later.redefined
        for partition, listed in later.partitions.items():
            self._add(partition, listed)
        return self

    def _add(self, partition: tuple[str, int], later: Listed) -> None:
        span, records = self.partitions.get(partition, Listed(later.span, 0))
        self.partitions[partition] = Listed(Span(span.start, later.span.end), records + later.records)


@dataclass
class Batcher:
    """Decides where batches end. It keeps only offsets and counts, however long it has to wait."""

    tables: Collection[TableName]
    topics: Collection[str]
    max_records: int
    # A batch ends only where each chosen table is complete.
    complete_only: bool
    # Of the last commit record seen. None if any may come next.
    sequence: int | None
    # The offset at which a batch that was begun before a restart ends. It must end there again.
    repeat_until: int | None = None
    # Commit records after the last place at which a batch could end.
    held: Stretch | None = None

    def stretches(self, manifests: Iterable[Manifest]) -> Iterator[Stretch]:
        ready: Stretch | None = None
        for manifest in manifests:
            self._check_sequence(manifest)
            latest = Stretch.of(manifest, self.tables, self.topics)
            self.held = self.held.extended(latest) if self.held else latest
            if not self._may_end_at(manifest):
                continue
            whole, self.held = self.held, None
            if self.repeat_until is not None:
                self.repeat_until = None
                yield whole
            elif ready and self._must_part(ready, whole):
                yield ready
                ready = whole
            else:
                ready = ready.extended(whole) if ready else whole
        if ready:
            yield ready

    def _may_end_at(self, manifest: Manifest) -> bool:
        if self.repeat_until is not None:
            return manifest.offset >= self.repeat_until
        is_complete = manifest.phase != "preparing" and manifest.incomplete.isdisjoint(self.topics)
        return is_complete or not self.complete_only

    def _must_part(self, first: Stretch, second: Stretch) -> bool:
        """After a rebuild positions start again, and would not order the changes of one batch."""
        restarts = second.last.source != first.last.source or second.last.end_lsn < first.last.end_lsn
        both_have_records = first.records > 0 and second.records > 0
        return restarts or (both_have_records and first.records + second.records > self.max_records)

    def _check_sequence(self, manifest: Manifest) -> None:
        if self.sequence is not None and manifest.sequence != self.sequence + 1:
            raise lost_position(
                f"Offset {manifest.offset} has commit record {manifest.sequence}, "
                f"and {self.sequence + 1} should come next."
            )
        self.sequence = manifest.sequence


def lost_position(evidence: str) -> GapError:
    return GapError(
        f"Kafka no longer has all the changes that this stream needs. {evidence}",
        'Start with a new checkpoint and start="latest", then have the bridge snapshot the tables.',
    )
