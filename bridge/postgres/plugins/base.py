"""All that the bridge needs to know about an output plugin."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from bridge.events import Change, Message, PluginName, QueuedTruncate, Relation, Startup


class Plugin(Hashable, Protocol):
    """pglogical calls a publication a replication set. This Protocol says publication for both."""

    name: PluginName
    # As `pg_replication_slots.plugin` has it.
    library: str
    # What must be installed in the database for it, if anything.
    extension: str | None
    # Whether its Relation messages carry types. If not, only the event trigger can tell them.
    sends_types: bool
    # Whether its stream opens with a Startup message.
    sends_startup: bool
    # Whether it takes tables with REPLICA IDENTITY FULL.
    accepts_full_identity: bool
    # Whether its publications are those of `pg_publication`, which a user can maintain.
    uses_pg_publication: bool
    # Selects each relation that is in a publication, and a number that identifies the membership.
    memberships_sql: str
    # Selects the relations in the publications that its one parameter names.
    members_sql: str
    # Writes its one parameter to the WAL as a control message.
    control_message_sql: str

    def sends_generated_columns(self, server_version: int) -> bool: ...

    def check_server(self, setting: Callable[[str], str | None]) -> None:
        """Raises unless the server's settings allow the plugin."""

    def grants_sql(self, role: str) -> list[str]:
        """What the bridge's role needs on the plugin's own objects."""

    def start_options(
        self, publications: Sequence[str], server_version: int, server_encoding: str, binary: bool
    ) -> dict[str, str]:
        """The options of START_REPLICATION."""

    def check_startup(self, startup: Startup, server_encoding: str, binary: bool) -> None: ...

    def is_internal(self, relation: Relation) -> bool:
        """Whether the relation's rows stand for messages that the plugin cannot send in another way."""

    def read_internal(
        self, relation: Relation, change: Change, encoding: str
    ) -> Message | QueuedTruncate | None:
        """What a row of an internal relation stands for, if anything."""
