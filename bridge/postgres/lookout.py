"""Looks at the catalog now and then, and announces in the WAL what the stream has not told."""

from collections.abc import Mapping

from bridge.catalog.notes import Gone
from bridge.catalog.shape import TableName
from bridge.catalog.state import TableState
from bridge.postgres.capture import Capture


class Lookout:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        # What was compared last time, so that an unchanged pair costs nothing.
        self._compared: dict[int, object] = {}

    def look(self, states: Mapping[TableName, TableState]) -> bool:
        """Compares today's tables with `states`. False if a table was busy and needs another look."""
        capture = self._capture
        known = {state.shape.id: state for state in list(states.values()) if not state.dropped}
        today = {
            seen.id: seen
            for seen in capture.catalog.survey()
            if seen.id in known or capture.selection.wants(seen.table)
        }
        pairs = {
            table_id: (
                today.get(table_id),
                (state.shape, state.refusal) if (state := known.get(table_id)) else None,
            )
            for table_id in {**known, **today}
        }
        changed = [table_id for table_id, pair in pairs.items() if self._compared.get(table_id) != pair]
        for table_id in changed:
            if table_id not in today:
                capture.send(Gone(table_id, maybe_attached=True))
        present = [table_id for table_id in changed if table_id in today]
        shapes, busy = capture.catalog.shapes_unless_locked(present) if present else ([], set())
        for shape in shapes:
            state = known.get(shape.id)
            if state and state.shape == capture.selection.lasting(shape) and self._is_enrolled_rightly(state):
                continue
            if not capture.announce(shape.id, shape.table):
                busy.add(shape.id)
        self._compared = {table_id: pair for table_id, pair in pairs.items() if table_id not in busy}
        return not busy

    def _is_enrolled_rightly(self, state: TableState) -> bool:
        selection, shape = self._capture.selection, state.shape
        if not selection.wants(shape.table) or selection.refusal(shape) != state.refusal:
            return False
        if selection.obstacle(shape):
            return all(part.published == "nothing" for part in shape.partitions)
        wanted = "inserts" if selection.is_insert_only(shape.table) else "all"
        return all(part.published == wanted for part in shape.partitions)
