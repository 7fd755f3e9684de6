"""Looks at the catalog now and then, and announces in the WAL what the stream has not told."""

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from bridge.postgres.capture import Capture
from bridge.postgres.protocol.control_messages import Gone
from bridge.tables.schema import PgType, TableName, TableSchema
from bridge.tables.state import TableState

log = logging.getLogger(__name__)

# How long a script may take to give a new table its key, before that is logged as an error.
_GRACE_SECONDS = 60
# Enrolment may lack only a role's rights, and granting those changes nothing that a look compares.
_LOOKS_BETWEEN_RETRIES = 6


class CatalogPoller:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        # What was compared last time, so that an unchanged pair costs nothing.
        self._compared: dict[int, object] = {}
        # Tables that are refused: since when, or None once that is logged.
        self._refused: dict[int, float | None] = {}
        # Tables that were not as they should be when they were last compared.
        self._announced: set[int] = set()
        self._looks = 0

    def look(self, states: Mapping[TableName, TableState]) -> bool:
        """Compares today's tables with `states`. False if a table was busy and needs another look."""
        capture = self._capture
        known = {state.schema.id: state for state in list(states.values()) if not state.dropped}
        self._log_lasting_refusals(known.values())
        # The trigger leaves a table that is no longer selected in its publication, while that is locked.
        followed = known.keys() | capture.enrolled_tables()
        today = {
            seen.id: seen
            for seen in capture.catalog.survey()
            if seen.id in followed or capture.selection.wants(seen.table)
        }
        pairs = {
            table_id: (
                today.get(table_id),
                (state.schema, state.refusal) if (state := known.get(table_id)) else None,
            )
            for table_id in {**known, **today}
        }
        changed = [table_id for table_id, pair in pairs.items() if self._compared.get(table_id) != pair]
        self._looks += 1
        if self._looks % _LOOKS_BETWEEN_RETRIES == 0 and not capture.config.postgres.publication:
            changed += (self._announced & today.keys()).difference(changed)
        self._announced.difference_update(changed)
        for table_id in changed:
            if table_id not in today:
                capture.send(Gone(table_id, maybe_attached=True))
        present = [table_id for table_id in changed if table_id in today]
        schemas, busy = capture.catalog.schemas_unless_locked(present) if present else ([], set())
        if schemas and not capture.reports_bounds():
            schemas = list(map(_as_in_format_1, schemas))
        for schema in schemas:
            state = known.get(schema.id)
            if (
                state
                and state.schema == capture.selection.lasting(schema)
                and self._is_enrolled_rightly(state)
            ):
                continue
            if schema.id in known and capture.selection.wants(schema.table):
                self._announced.add(schema.id)
            if not capture.announce(schema.id, schema.table):
                busy.add(schema.id)
        self._compared = {table_id: pair for table_id, pair in pairs.items() if table_id not in busy}
        return not busy

    def _log_lasting_refusals(self, states: Iterable[TableState]) -> None:
        now, refused = time.monotonic(), {}
        for state in states:
            if state.refusal:
                since = self._refused.get(state.schema.id, now)
                if since is not None and now - since >= _GRACE_SECONDS:
                    log.error("table refused", extra={"table": str(state.table), "why": state.refusal})
                    since = None
                refused[state.schema.id] = since
        self._refused = refused

    def _is_enrolled_rightly(self, state: TableState) -> bool:
        selection, schema = self._capture.selection, state.schema
        if not selection.wants(schema.table) or selection.refusal(schema) != state.refusal:
            return False
        if selection.obstacle(schema):
            return all(part.published == "nothing" for part in schema.partitions)
        wanted = "inserts" if selection.is_insert_only(schema.table) else "all"
        return all(part.published == wanted for part in schema.partitions)


def _as_in_format_1(schema: TableSchema) -> TableSchema:
    partitions = tuple(replace(part, bounds=()) for part in schema.partitions)
    columns = tuple(replace(column, type=_without_member_ids(column.type)) for column in schema.columns)
    return replace(schema, partitions=partitions, columns=columns)


def _without_member_ids(kind: PgType) -> PgType:
    element = _without_member_ids(kind.element) if kind.element else None
    fields = tuple((name, _without_member_ids(inner)) for name, inner in kind.fields)
    return replace(kind, member_ids=(), element=element, fields=fields)
