"""The plugin of the pglogical extension. It sends no logical messages and no truncates, so both come as rows."""

import json
from collections.abc import Callable, Sequence

from bridge.errors import ProtocolError, SetupError
from bridge.events import Change, Datum, Message, PluginName, QueuedTruncate, Relation, Startup
from bridge.postgres.protocol import pglogical
from bridge.postgres.protocol.control_messages import MESSAGE_PREFIX, NOTES_TABLE
from bridge.tables.schema import TableName, quote

_QUEUE = TableName("pglogical", "queue")


class Pglogical:
    name: PluginName = "pglogical"
    library = "pglogical_output"
    extension: str | None = "pglogical"
    sends_types = False
    sends_startup = True
    accepts_full_identity = False
    uses_pg_publication = False
    memberships_sql = "SELECT set_reloid::oid, set_id::int8 FROM pglogical.replication_set_table"
    members_sql = """SELECT set_reloid::oid FROM pglogical.replication_set_table
                     JOIN pglogical.replication_set USING (set_id)
                     WHERE set_name = ANY (%s::name[]) AND set_reloid IS DISTINCT FROM to_regclass('walbridge.notes')"""
    control_message_sql = "SELECT walbridge.send('pglogical', %s)"

    def sends_generated_columns(self, server_version: int) -> bool:
        return True

    def check_server(self, setting: Callable[[str], str | None]) -> None:
        if "pglogical" not in (setting("shared_preload_libraries") or ""):
            raise SetupError(
                "The server has not loaded pglogical.",
                'Install it, add it to shared_preload_libraries and restart; or set postgres.plugin = "pgoutput".',
            )
        allowed = setting("output_plugin_libraries")
        if allowed is not None and self.library not in allowed:
            raise SetupError(
                "The server does not allow the plugin pglogical_output.",
                "Add pglogical_output to output_plugin_libraries, and reload the configuration.",
            )

    def grants_sql(self, role: str) -> list[str]:
        return [
            f"GRANT USAGE ON SCHEMA pglogical TO {quote(role)};",
            f"GRANT SELECT ON pglogical.replication_set, pglogical.replication_set_table TO {quote(role)};",
        ]

    def start_options(
        self, publications: Sequence[str], server_version: int, server_encoding: str, binary: bool
    ) -> dict[str, str]:
        return pglogical.start_options(publications, server_version, server_encoding, binary)

    def check_startup(self, startup: Startup, server_encoding: str, binary: bool) -> None:
        pglogical.check_startup(startup, server_encoding, binary)

    def is_internal(self, relation: Relation) -> bool:
        return (relation.schema, relation.name) in (NOTES_TABLE, _QUEUE)

    def read_internal(
        self, relation: Relation, change: Change, encoding: str
    ) -> Message | QueuedTruncate | None:
        if change.new is None or change.old is not None:
            return None
        table = TableName(relation.schema, relation.name)
        if len(change.new) != len(relation.columns):
            raise ProtocolError(f"A row of {table} has the wrong number of columns.")
        cells = zip(relation.columns, change.new, strict=True)
        row = {column.name: cell.data for column, cell in cells if isinstance(cell, Datum)}
        if table == NOTES_TABLE:
            return Message(True, change.lsn, MESSAGE_PREFIX, row.get("body", b""))
        if row.get("message_type") != b"T":
            return None
        try:
            message = json.loads(row["message"].decode(encoding))
            return QueuedTruncate(message["schema_name"], message["table_name"], change.lsn)
        except (ValueError, KeyError, TypeError) as error:
            raise ProtocolError("A truncate in pglogical's queue cannot be read.") from error
