"""A database snapshot tied to a WAL position, from a temporary slot."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from psycopg import errors, sql

from bridge.config import Config
from bridge.errors import Unavailable
from bridge.postgres.connection import Connection, connect
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.slots import Export, create_slot

# Its file is gone, which newer servers report as an undefined object, or its exporter is just ending.
_LOST_SNAPSHOT = (errors.InvalidParameterValue, errors.UndefinedObject, errors.ObjectNotInPrerequisiteState)


@contextmanager
def exported_snapshot(
    config: Config, pulse: Callable[[], None] = lambda: None, patience: float | None = None, **overrides: str
) -> Iterator[Export]:
    name = f"walbridge_export_{secrets.token_hex(6)}"
    with closing(connect(config, pulse, replication="database", **overrides)) as replication:
        with closing(connect(config)) as observer:
            export = create_slot(replication, observer, name, PGOUTPUT, temporary=True, patience=patience)
        yield export


def begin_reading(connection: Connection, export: Export | None) -> None:
    """Opens a transaction that sees the export, or else the present."""
    begin = sql.SQL("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    try:
        connection.execute(
            sql.SQL("{}; SET TRANSACTION SNAPSHOT {}").format(begin, export.name) if export else begin
        )
    except _LOST_SNAPSHOT:
        raise Unavailable(
            "PostgreSQL no longer has the exported snapshot.", "The connection that held it has ended."
        ) from None
