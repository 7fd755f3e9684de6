"""Reads what the delivery of each relation's changes rests on, and sends what differs down the WAL.

The event trigger plays no part, so this also works without one, and whichever format it has.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

import psycopg

from bridge.errors import Unavailable
from bridge.lsn import parse_lsn
from bridge.postgres.capture import Capture
from bridge.postgres.connection import one_value
from bridge.postgres.errors import Locked, explained
from bridge.postgres.installation import triggers_enabled
from bridge.postgres.memberships import SCHEMA_PUBLICATIONS, memberships_sql
from bridge.postgres.protocol.control_messages import NOTES_TABLE
from bridge.tables.delivery import Audit, Delivery, may_have_been_unlogged
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_RELATIONS = """
    SELECT r.oid::int8, {memberships}, r.relfilenode::int8, r.reltoastrelid::int8, left(md5(concat_ws(' ', r.xmin,
        (SELECT string_agg(xmin::text, ' ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0),
        (SELECT string_agg(xmin::text, ' ' ORDER BY indexrelid) FROM pg_index
         WHERE indrelid = r.oid AND (indisprimary OR indisreplident)))), 8)
    FROM pg_class r WHERE r.relkind = 'r' AND r.relpersistence = 'p' AND r.oid >= 16384"""

# Differs after any write to the catalogs that `_RELATIONS` reads, at a fraction of its cost. Moving a table to
# another schema, and attaching or detaching it, write its row of pg_class.
_CATALOG_VERSION = "(SELECT concat(count(*), '.', sum(xmin::text::int8)) FROM {})"
_CATALOGS = ("pg_class", "pg_attribute WHERE attnum > 0", "pg_index", "pg_inherits")
_PUBLICATION_CATALOGS = ("pg_publication", "pg_publication_rel")
_SET_CATALOGS = ("pglogical.replication_set", "pglogical.replication_set_table", "pg_trigger")

# The format is told by its function's text, which any role may read. A `REFRESH` of walbridge.vault locks the
# triggers out until its transaction ends, and gives the view another TOAST table.
_EVENT_TRIGGERS = """
    SELECT concat((SELECT left(md5(min(prosrc)), 8) FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
                   WHERE nspname = 'walbridge' AND proname = 'format_version'), ' ',
                  left(md5(concat(string_agg(concat(oid, '.', xmin), ' ' ORDER BY oid), %s::text,
                                  (SELECT min(reltoastrelid) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
                                   WHERE nspname = 'walbridge' AND relname = 'vault'))), 8))
    FROM pg_event_trigger WHERE starts_with(evtname, 'walbridge_')"""

# `ALTER TABLE` writes every row anew, under its own id. `VACUUM FULL` leaves the rows theirs.
_REWRITTEN = """
    SELECT EXISTS (SELECT FROM (SELECT xmin AS writer FROM ONLY {table} LIMIT 10000) sample, pg_class
                   WHERE pg_class.xmin = writer
                     AND oid IN (SELECT {id}::oid UNION ALL SELECT indexrelid FROM pg_index WHERE indrelid = {id}))"""


class Auditor:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._catalog = capture.catalog
        self._connection = capture.catalog.connection
        # Relations that no captured table had. The stream may be about to tell of them.
        self._strangers: dict[int, Delivery] = {}
        # The last audit that was sent, and where the WAL ended then.
        self._sent: tuple[Audit, int] | None = None
        self._notes_membership: str | None = None
        # The relations as last read, and the version of the catalogs then.
        self._found: tuple[str, list[Delivery]] = "", []

    def read(self) -> Audit:
        """Of all published relations. The caller's transaction must keep one snapshot."""
        with explained("reading the publications"):
            found, triggers = self._relations(), self._event_triggers()
            return Audit(tuple(found), triggers, not triggers or triggers_enabled(self._connection))

    def look(self, states: Collection[TableState], checkpoint_lsn: int) -> None:
        """`states` are those of the checkpoint, or of a later one."""
        captured = [state for state in states if state.captured]
        names = {
            part.id: TableName(part.schema, part.name) for one in captured for part in one.schema.partitions
        }
        stored = {one.id: one for state in captured for one in state.deliveries}
        with explained("reading the publications"), self._connection.transaction():
            self._connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            present = self.read()
        found, triggers = present.relations, present.event_triggers
        known = self._strangers | stored
        changed = tuple(one for one in found if one != (stored if one.id in names else known).get(one.id))
        self._strangers = {one.id: one for one in found if one.id not in names}
        if not changed and all(state.event_triggers == triggers for state in captured):
            return
        suspects = [
            one.id
            for one in changed
            if not triggers and one.id in stored and may_have_been_unlogged(stored[one.id], one)
        ]
        with suppress(Locked):
            rewritten = tuple(one for one in suspects if self._is_rewritten(one, names[one]))
            self._send(replace(present, relations=changed, rewritten=rewritten), checkpoint_lsn)

    def _send(self, audit: Audit, checkpoint_lsn: int) -> None:
        if self._sent and self._sent[0] == audit and checkpoint_lsn < self._sent[1]:
            return
        self._capture.send(audit)
        with explained():
            self._sent = (
                audit,
                parse_lsn(one_value(self._connection, "SELECT pg_current_wal_flush_lsn()::text")),
            )

    def _relations(self) -> list[Delivery]:
        catalogs = [
            *_CATALOGS,
            *(_PUBLICATION_CATALOGS if self._catalog.plugin.uses_pg_publication else _SET_CATALOGS),
        ]
        if self._connection.info.server_version >= SCHEMA_PUBLICATIONS:
            catalogs.append("pg_publication_namespace")
        versions = ", ".join(map(_CATALOG_VERSION.format, catalogs))
        version = one_value(self._connection, f"SELECT concat_ws(' ', {versions})")
        if version != self._found[0]:
            self._found = version, self._read_relations()
        return self._found[1]

    def _read_relations(self) -> list[Delivery]:
        version = self._connection.info.server_version
        memberships = memberships_sql(
            self._catalog.plugin.name, version, relation="r.oid", publications="%(publications)s::name[]"
        )
        rows = self._connection.execute(
            _RELATIONS.format(memberships=memberships), {"publications": self._catalog.publications}
        )
        return [Delivery(oid, tuple(listed), *rest) for oid, listed, *rest in rows if listed]

    def _event_triggers(self) -> str:
        if not self._capture.by_trigger:
            return ""
        return str(one_value(self._connection, _EVENT_TRIGGERS, [self._notes()]))

    def _notes(self) -> str:
        """Where control messages are rows, the reports are lost while their table is out of its set."""
        if self._catalog.plugin.uses_pg_publication:
            return ""
        membership: str = one_value(
            self._connection,
            """SELECT coalesce(string_agg(concat(s.xmin, '.', t.xmin), ' ' ORDER BY set_id), '')
               FROM pglogical.replication_set s JOIN pglogical.replication_set_table t USING (set_id)
               WHERE set_name = ANY (%s::name[]) AND set_reloid = to_regclass(%s)""",
            [self._catalog.publications, NOTES_TABLE.sql],
        )
        if self._notes_membership not in (None, membership):
            raise Unavailable(
                f"The replication set that has {NOTES_TABLE} changed, so watermarks may be lost."
            )
        self._notes_membership = membership
        return membership

    def _is_rewritten(self, relation_id: int, table: TableName) -> bool:
        with self._catalog.impatient():
            try:
                with self._connection.transaction():
                    query = _REWRITTEN.format(table=table.sql, id=relation_id)
                    return bool(one_value(self._connection, query.encode()))
            except (
                psycopg.errors.InsufficientPrivilege,
                psycopg.errors.UndefinedTable,
                psycopg.errors.InvalidSchemaName,
            ):
                # Granted column by column, or renamed since the checkpoint.
                return False
