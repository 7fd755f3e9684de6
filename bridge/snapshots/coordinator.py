"""What both kinds of snapshot share: which kind a table gets, the size of chunks, pace and progress."""

from dataclasses import replace

from bridge.config import Config
from bridge.errors import SetupError
from bridge.pipeline.output import Output
from bridge.pipeline.ports import ChunkRequest, Ports
from bridge.records.avro.plan import RowPlan
from bridge.records.transcoder import Transcoder
from bridge.records.types.columns import has_binary
from bridge.tables.schema import Layout, TableName
from bridge.tables.state import SnapshotProgress, TableState
from bridge.tables.tracker import TableTracker


def can_use_watermarks(state: TableState) -> bool:
    """The Kafka key must tell which row a change touched, and the cursor must be fit to be published."""
    key = set(state.schema.key)
    return bool(key) and key == set(state.message_key) and key.isdisjoint(state.hashed)


class Filling:
    def __init__(
        self,
        config: Config,
        ports: Ports,
        tables: TableTracker,
        transcoder: Transcoder,
        output: Output,
        *,
        binary: bool,
    ) -> None:
        self.ports = ports
        self.tables = tables
        self.transcoder = transcoder
        self.output = output
        self.not_before = 0.0
        self._rate = config.snapshot.max_rows_per_second
        self.chunk_rows = min(config.snapshot.chunk_rows, self._rate or config.snapshot.chunk_rows)
        self._all_text = config.postgres.values == "text"
        self._binary = binary

    @property
    def now_us(self) -> int:
        return int(self.ports.clock.time() * 1e6)

    def refill(self, name: TableName) -> SnapshotProgress:
        refill = self.tables.states[name].refill
        if refill is None:
            raise RuntimeError(f"{name} is being read although it is complete")
        return refill

    def prepare(self, name: TableName, *, exported: bool, limit: int | None) -> tuple[ChunkRequest, RowPlan]:
        state = self.tables.settled(name)
        layout = self.tables.contracts.layout(state.schema)
        refill = self.refill(name)
        text = self._text_columns(layout)
        request = ChunkRequest(layout, exported, limit, refill.cursor, refill.where, text_columns=text)
        return request, self.tables.contracts.plan(state, state.columns, text)

    def pace(self, rows: int, started: float) -> None:
        if self._rate:
            self.not_before = max(self.not_before, started) + rows / self._rate

    def record(self, name: TableName, refill: SnapshotProgress | None) -> None:
        state = replace(self.tables.states[name], refill=refill)
        self.tables.put(state, "snapshot_progress" if refill else "snapshot_done")

    def give_up(self, name: TableName, error: SetupError) -> None:
        """One bad condition must not stop every table, again after each restart. Any other failure does."""
        refill = self.refill(name)
        if refill.where is None:
            raise error
        failed = replace(refill, reason=f"its snapshot failed: {error.cause}", wanted=False)
        self.tables.put(replace(self.tables.states[name], refill=failed), "incomplete")

    def _text_columns(self, layout: Layout) -> frozenset[str]:
        # Once the stream has fallen back to text, only plain built-in types are still trusted in binary.
        return frozenset(
            column.name
            for column in layout.columns
            if self._all_text
            or not has_binary(column.type)
            or not (self._binary or (column.type.kind == "base" and not column.type.extension))
        )
