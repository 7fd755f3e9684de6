"""What both kinds of snapshot share: the request for a chunk, the pace of reading, and writing its rows."""

from collections.abc import Sequence
from typing import Any

from bridge.config import Config
from bridge.records.routes import Route
from bridge.records.transcoder import Transcoder
from bridge.records.types.columns import has_binary
from bridge.records.writer import RecordWriter
from bridge.snapshots.ports import ChunkRequest, Clock, Routes, SnapshotSource
from bridge.tables.schema import Layout
from bridge.tables.state import TableState


def can_use_watermarks(state: TableState) -> bool:
    """The Kafka key must tell which row a change touched, and the cursor must be fit to be published."""
    key = set(state.schema.key)
    return bool(key) and key == set(state.message_key) and key.isdisjoint(state.hashed)


class ChunkReader:
    """Asks for a table's rows in chunks, no faster than configured, and turns them into records."""

    def __init__(
        self,
        config: Config,
        clock: Clock,
        source: SnapshotSource,
        routes: Routes,
        transcoder: Transcoder,
        writer: RecordWriter,
        *,
        binary: bool,
    ) -> None:
        self.clock = clock
        self.source = source
        self.routes = routes
        self.transcoder = transcoder
        self.writer = writer
        self._rate = config.snapshot.max_rows_per_second
        self.chunk_rows = min(config.snapshot.chunk_rows, self._rate or config.snapshot.chunk_rows)
        self._not_before = 0.0
        self._all_text = config.postgres.values == "text"
        self._binary = binary

    @property
    def now_us(self) -> int:
        return int(self.clock.time() * 1e6)

    @property
    def seconds_to_wait(self) -> float:
        return max(0.0, self._not_before - self.clock.monotonic())

    def request(self, state: TableState, *, exported: bool, limit: int | None) -> tuple[ChunkRequest, Route]:
        request = self.next_chunk(state, exported=exported, limit=limit)
        return request, self.routes.snapshot_route(state, request.text_columns)

    def next_chunk(self, state: TableState, *, exported: bool, limit: int | None) -> ChunkRequest:
        """The one after the table's cursor."""
        layout, progress = self.routes.layout(state.schema), state.progress
        return ChunkRequest(
            layout,
            exported,
            limit,
            progress.cursor,
            progress.where,
            text_columns=self._text_columns(layout),
            partitions=progress.partitions,
            key_order=progress.key_order,
        )

    def write(self, route: Route, rows: Sequence[Any], marker: str) -> None:
        self.transcoder.write_copy_rows(route, rows, marker, self.now_us)

    def pace(self, rows: int, started: float) -> None:
        if self._rate:
            self._not_before = max(self._not_before, started) + rows / self._rate

    def pause(self, seconds: float) -> None:
        self._not_before = self.clock.monotonic() + seconds

    def _text_columns(self, layout: Layout) -> frozenset[str]:
        # Once the stream has fallen back to text, only plain built-in types are still trusted in binary.
        return frozenset(
            column.name
            for column in layout.columns
            if self._all_text
            or not has_binary(column.type)
            or not (self._binary or (column.type.kind == "base" and not column.type.extension))
        )
