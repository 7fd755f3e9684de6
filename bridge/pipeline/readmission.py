"""Finds out when a table that was set aside can go on."""

from contextlib import closing

from bridge.errors import BridgeError, SetupError, concerning
from bridge.pipeline.ports import Ports
from bridge.pipeline.schema_manager import SchemaManager
from bridge.snapshots.ports import ChunkRequest
from bridge.tables.schema import TableName
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker

_FIRST_PAUSE_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60.0


class Readmission:
    """Tries each such table at once after a start, and then less and less often."""

    def __init__(self, ports: Ports, tables: TableTracker, schemas: SchemaManager) -> None:
        self._ports = ports
        self._tables = tables
        self._schemas = schemas
        # When each table is next tried, and the pause that follows. DDL or a request for a snapshot starts a new plan.
        self._plans: dict[tuple[TableName, int], tuple[float, float]] = {}

    @property
    def is_waiting(self) -> bool:
        """Whether a table is yet to get its first try."""
        aside = self._tables.store.aside.items()
        return any(
            (name, asked) not in self._plans and not self._tables.isolation.is_held(name)
            for name, asked in aside
        )

    def due(self) -> TableName | None:
        now = self._ports.clock.monotonic()
        for name, asked in self._tables.store.aside.items():
            if self._plans.get((name, asked), (now, 0))[0] <= now and not self._tables.isolation.is_held(
                name
            ):
                return name
        return None

    def attempt(self, name: TableName) -> None:
        """Called with no Kafka transaction open, so that the table's event follows all that was published."""
        entry = name, self._tables.store.aside[name]
        _, pause = self._plans.get(entry, (0, _FIRST_PAUSE_SECONDS))
        self._plans[entry] = self._ports.clock.monotonic() + pause, min(2 * pause, _LONGEST_PAUSE_SECONDS)
        state = self._tables.states[name]
        # Someone may have changed the topic's settings to let the table back in.
        try:
            for topic in self._schemas.topics_of(name):
                self._ports.topics.refresh(topic)
            if state.failed_under != self._schemas.conditions(state) and self._is_readable(state):
                self._tables.isolation.readmit(name)
        except BridgeError as error:
            self._tables.isolation.keep_aside(name, error)

    def _is_readable(self, state: TableState) -> bool:
        """Asked before the topic is truncated, so that consumers keep what they have until it can be replaced."""
        layout = self._schemas.layout(state.schema)
        names = frozenset(column.name for column in layout.columns)
        request = ChunkRequest(layout, exported=False, limit=None, where="false", text_columns=names)
        with concerning(state.table, SetupError):
            if chunk := self._ports.source.open_chunk(request):
                with closing(chunk):
                    list(chunk.pieces())
        return chunk is not None
