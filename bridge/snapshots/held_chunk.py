"""A chunk between its read and its watermark, while the stream's changes take the places of its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from bridge.events import UNCHANGED, Row
from bridge.postgres.protocol.copy import decode_row
from bridge.records.routes import Route
from bridge.records.writer import Touched
from bridge.snapshots.ports import ChunkRequest


@dataclass
class HeldChunk:
    request: ChunkRequest
    route: Route
    last_key: tuple[str, ...] | None
    key_order: str
    estimated_table_rows: int
    read: int
    # Copy rows, and rows that a change has been laid over, by `Route.key`.
    rows: dict[bytes | None, Any]
    merged: dict[bytes | None, Row] = field(default_factory=dict)
    # Keys that have moved again since the read, and so must be revisited again.
    moved: set[tuple[str, ...]] = field(default_factory=set)

    def displace(self, keys: Iterable[bytes | None]) -> None:
        for key in keys:
            self.rows.pop(key, None)
            self.merged.pop(key, None)

    def apply(self, touched: Touched) -> None:
        """An output that has left the change out must still get the row, so it stays, with its new values."""
        is_held = touched.key in self.rows or touched.key in self.merged
        self.displace([touched.key])
        if is_held and touched.skipped and UNCHANGED not in touched.skipped:
            cells = dict(zip(touched.route.columns, touched.skipped, strict=True))
            self.merged[touched.key] = tuple(cells[name] for name in self.route.columns)

    def row(self, key: bytes | None) -> Row | None:
        if key not in self.rows:
            return self.merged.get(key)
        return decode_row(self.rows[key], self.route.copy_formats)
