"""Decides which kind of snapshot runs, and tells it what the stream has brought."""

from dataclasses import dataclass
from typing import TypeAlias

from bridge.events import Change, Relation
from bridge.records.routes import Route
from bridge.snapshots.exported import ExportedSnapshots
from bridge.snapshots.ports import Publishing
from bridge.snapshots.reader import ChunkReader
from bridge.snapshots.watermarks import WatermarkSnapshots
from bridge.tables.schema import TableName
from bridge.tables.store import Transition
from bridge.tables.tracker import TableTracker


@dataclass(frozen=True)
class WatermarkReached:
    label: str


@dataclass(frozen=True)
class TableTruncated:
    table: TableName


@dataclass(frozen=True)
class PartialUpdate:
    """An update that lacks a TOASTed value, of a table that is being read. It has not been written yet."""

    route: Route
    relation: Relation
    change: Change


SnapshotEvent: TypeAlias = WatermarkReached | TableTruncated | PartialUpdate | Transition


class SnapshotCoordinator:
    """The pipeline's one way to snapshots. It calls them; they never call it."""

    def __init__(self, tables: TableTracker, reader: ChunkReader, output: Publishing, run_id: str) -> None:
        self._tables = tables
        self._exported = ExportedSnapshots(tables, reader, output)
        self._watermarks = WatermarkSnapshots(tables, reader, output, run_id)

    @property
    def has_work(self) -> bool:
        return bool(self._tables.store.to_snapshot) or self.export_lsn is not None

    @property
    def export_lsn(self) -> int | None:
        """The stream must be held before the first transaction that commits at or after this."""
        return self._exported.lsn

    @property
    def holds_stream(self) -> bool:
        return self._exported.is_reading

    def open_export_if_needed(self) -> None:
        self._exported.open_if_needed()

    def hold_stream(self) -> None:
        """The stream has passed every transaction before `export_lsn`, and none after."""
        self._exported.begin_reading()

    def seconds_until_work(self) -> float | None:
        return self._watermarks.seconds_until_work()

    def advance(self) -> None:
        """One short piece of work. Called between source transactions, with all that was read published."""
        if self.holds_stream:
            self._exported.step()
        else:
            self._watermarks.advance()

    def publish(self) -> None:
        """Publishes what has been written. Those changes take the place of their rows in a waiting chunk."""
        self._watermarks.publish()

    def handle(self, event: SnapshotEvent) -> None:
        match event:
            case WatermarkReached(label):
                self._watermarks.on_watermark(label)
            case TableTruncated(table):
                self._watermarks.on_truncate(table)
            case PartialUpdate(route, relation, change):
                self._watermarks.on_partial_update(route, relation, change)
            case Transition():
                self._watermarks.on_transition(event)

    def close(self) -> None:
        self._exported.close()
