"""Applies a table's changes, in order, to the rows that they are about. Its twin is `writes.TableWriter`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bridge.spark.mirror.direct.changes import Change
from bridge.spark.mirror.direct.columns import Columns, Row
from bridge.spark.mirror.direct.jobs import Declined

Key = tuple[Any, ...]


@dataclass(slots=True)
class _Version:
    row: Row
    is_stored: bool = False
    ended_by: Change | None = None


@dataclass(frozen=True)
class Replay:
    columns: Columns
    # The numbers of the key's columns.
    key: tuple[int, ...]
    changes: Sequence[Change]
    is_history: bool

    def keys_to_find(self, *, inserts_are_new: bool) -> set[Key]:
        """Those that the table may hold. Each such row ends, whatever the change is."""
        if not self.key:
            if any(change.op in "ud" for change in self.changes):
                raise Declined("it has no key, and rows were updated or deleted")
            return set()
        first = {self._key_of(change): change.op for change in reversed(self.changes)}
        return {key for key, op in first.items() if op != "c" or not inserts_are_new}

    @property
    def needs_whole_rows(self) -> bool:
        return self.is_history or any(change.missing for change in self.changes)

    def rows_to_add(self, stored: Mapping[Key, Row]) -> list[Row]:
        if not self.key:
            return [self._row(change, None) for change in self.changes]
        alive = {key: _Version(row, is_stored=True) for key, row in stored.items()}
        versions = list(alive.values())
        # A key change is a delete, and an insert at the very next position.
        departed: dict[tuple[int, int], _Version | None] = {}
        for change in self.changes:
            key = self._key_of(change)
            if earlier := alive.pop(key, None):
                earlier.ended_by = change
            if change.op == "d":
                departed[change.lsn, change.order + 1] = earlier
                continue
            if change.op == "c":
                earlier = departed.get((change.lsn, change.order))
            alive[key] = _Version(self._row(change, earlier.row if earlier else None))
            versions.append(alive[key])
        if self.is_history:
            return [row for version in versions if (row := self._in_history(version))]
        return [version.row for version in alive.values()]

    def _key_of(self, change: Change) -> Key:
        key = tuple(change.values[number] for number in self.key)
        if None in key:
            raise Declined("a key is in overflow")
        return key

    def _row(self, change: Change, earlier: Row | None) -> Row:
        """With the TOAST values that the change lacks, from the earlier image. What that lacks too stays missing."""
        ids, slots = self.columns.by_number, self.columns.by_slot
        row = {ids[number]: value for number, value in change.values.items() if number in ids}
        overflow = {number: text for number, text in change.overflow.items() if number in ids}
        missing = [number for number in change.missing if number in ids]
        if missing and earlier is not None:
            unknown, texts = earlier[slots["_missing"]] or (), dict(earlier[slots["_overflow"]] or ())
            known = [number for number in missing if number not in unknown]
            row |= {ids[number]: earlier.get(ids[number]) for number in known}
            overflow |= {number: texts[number] for number in known if number in texts}
            missing = [number for number in missing if number in unknown]
        row[slots["_commit_lsn"]], row[slots["_commit_time"]] = change.lsn, change.time
        row[slots["_total_order"]] = change.order
        row[slots["_overflow"]], row[slots["_missing"]] = list(overflow.items()) or None, missing or None
        return row

    def _in_history(self, version: _Version) -> Row | None:
        slots, end = self.columns.by_slot, version.ended_by
        if end is None:
            return version.row
        # No other transaction saw a version that its own transaction replaced.
        if not version.is_stored and end.lsn == version.row[slots["_commit_lsn"]]:
            return None
        return version.row | {slots["_valid_to_lsn"]: end.lsn, slots["_valid_to"]: end.time}
