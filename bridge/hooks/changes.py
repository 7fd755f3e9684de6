"""One change to one row, as a hook sees it."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypedDict, Unpack

from bridge.events import UNCHANGED
from bridge.hooks.records import Headers

__all__ = ["UNCHANGED", "Change"]


class _Replacements(TypedDict, total=False):
    before: dict[str, Any] | None
    after: dict[str, Any] | None
    topic: str | None
    key: object
    headers: Headers
    partition: int | None
    timestamp_ms: int | None


@dataclass(frozen=True, kw_only=True)
class Change:
    """Return it, or one made from it, and the output writes it in its own shape and encoding."""

    # Insert, update, delete, a row of a snapshot, or a logical message of an outbox.
    op: Literal["c", "u", "d", "r", "m"]
    # For a message, "" and its prefix.
    schema: str
    table: str
    # The old row, as far as PostgreSQL sent it: under the default replica identity, a delete has only the key,
    # and so has an update that changed the key. Any other update has None.
    before: dict[str, Any] | None
    # None for a delete. A TOASTed value that an update did not touch may be UNCHANGED.
    after: dict[str, Any] | None
    # Whether `before` has every column, as under REPLICA IDENTITY FULL.
    before_is_whole: bool
    # The columns that identify the row, with their new values. Empty for a table with no key.
    primary_key: Mapping[str, Any]
    commit_lsn: int
    commit_time: datetime

    # A hook sets the rest with `replace`. None leaves the choice to the output, and headers are added to its own.
    topic: str | None = None
    key: object = None
    headers: Headers = field(default_factory=dict)
    partition: int | None = None
    timestamp_ms: int | None = None

    @property
    def row(self) -> dict[str, Any]:
        """`after`, or for a delete, `before`."""
        return self.after if self.after is not None else self.before or {}

    def replace(self, **replacements: Unpack[_Replacements]) -> "Change":
        """A copy with other rows, or with its own topic, key, headers, partition or timestamp."""
        return dataclasses.replace(self, **replacements)

    def map_column(self, column: str, function: Callable[[Any], object]) -> "Change":
        """A copy with `function` applied to the column in both rows, except where it is NULL or was not sent."""
        if self.after is not None and column not in self.after:
            raise KeyError(column)

        def mapped(row: dict[str, Any] | None) -> dict[str, Any] | None:
            if row is None or row.get(column) is None or row[column] is UNCHANGED:
                return row
            return row | {column: function(row[column])}

        return self.replace(before=mapped(self.before), after=mapped(self.after))

    def as_delete(self) -> "Change":
        """The delete of the row as consumers knew it before this change."""
        before = (
            self.before if self.before is not None else {name: self.row[name] for name in self.primary_key}
        )
        if not before:
            raise ValueError("a row with no key cannot be deleted")
        return dataclasses.replace(self, op="d", before=before, after=None)

    def where(self, keep: Callable[[Mapping[str, Any]], object]) -> "Change | None":
        """The row filter: the change as it looks to someone who sees only the rows that `keep` accepts.

        An update that moves a row out becomes a delete. Unless the old row is whole, it is unknown whether
        consumers hold the row, so every delete passes, and so does one for each update of a row that is left out.
        """
        was_kept = bool(keep(_SentValues(self.before))) if self.before and self.before_is_whole else None
        if self.after is not None and keep(_SentValues(self.after)):
            if was_kept is False:
                return dataclasses.replace(self, op="c", before=None, before_is_whole=False)
            return self
        return None if self.op not in ("u", "d") or was_kept is False else self.as_delete()


class _SentValues(Mapping[str, Any]):
    """A row that refuses to be judged by a value that is not there."""

    def __init__(self, row: dict[str, Any]) -> None:
        self._row = row

    def __getitem__(self, column: str) -> Any:
        if self._row[column] is UNCHANGED:
            raise ValueError(
                f"the filter reads {column!r}, whose TOASTed value PostgreSQL left out; "
                "set REPLICA IDENTITY FULL on the table, or `reread_toast` on the output"
            )
        return self._row[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._row)

    def __len__(self) -> int:
        return len(self._row)
