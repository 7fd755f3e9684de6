"""PostgreSQL's built-in plugin."""

from collections.abc import Callable, Sequence

from bridge.errors import ProtocolError
from bridge.events import Change, PluginName, Relation, Startup
from bridge.postgres.protocol import pgoutput
from bridge.postgres.protocol.control_messages import MESSAGE_PREFIX

_GENERATED_COLUMNS = 180000


class Pgoutput:
    name: PluginName = "pgoutput"
    library = "pgoutput"
    extension: str | None = None
    sends_types = True
    sends_startup = False
    accepts_full_identity = True
    uses_pg_publication = True
    memberships_sql = "SELECT prrelid, oid::int8 FROM pg_publication_rel"
    members_sql = """SELECT prrelid FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
                     WHERE pubname = ANY (%s::name[])"""
    # With no transaction id the commit would not be flushed, and the stream would bring it late.
    control_message_sql = (
        f"SELECT pg_logical_emit_message(true, '{MESSAGE_PREFIX}', %s::text), pg_current_xact_id()"
    )

    def sends_generated_columns(self, server_version: int) -> bool:
        return server_version >= _GENERATED_COLUMNS

    def check_server(self, setting: Callable[[str], str | None]) -> None:
        """Every server has it."""

    def grants_sql(self, role: str) -> list[str]:
        return []

    def start_options(
        self, publications: Sequence[str], server_version: int, server_encoding: str, binary: bool
    ) -> dict[str, str]:
        return pgoutput.start_options(publications, binary)

    def check_startup(self, startup: Startup, server_encoding: str, binary: bool) -> None:
        raise ProtocolError("pgoutput sent a startup reply, which its protocol does not have.")

    def is_internal(self, relation: Relation) -> bool:
        return False

    def read_internal(self, relation: Relation, change: Change, encoding: str) -> None:
        return None
