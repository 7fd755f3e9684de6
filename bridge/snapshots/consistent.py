"""The source database held still at one position, as a reader with connections of its own needs it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

from bridge.tables.schema import Layout, TableName


@dataclass(frozen=True)
class SnapshotTable:
    layout: Layout
    # What follows FROM.
    relation: str
    # Conditions in SQL. Each published row meets exactly one.
    ranges: tuple[str, ...]
    # An estimate, TOAST included.
    row_bytes: int


@dataclass(frozen=True)
class Access:
    # libpq's keywords for the one server that has the snapshot, with every default and file looked up.
    parameters: Mapping[str, str] = field(repr=False)
    # The first statements of a transaction that is to see the snapshot.
    preamble: str
    # Gives the password anew, where the one in `parameters` may expire.
    new_password: Callable[[], str] | None = field(default=None, repr=False)


class ConsistentSnapshot(Protocol):
    """Sees exactly the transactions that committed below `lsn`."""

    lsn: int
    # The system identifier and the database, as `id/name`. Positions compare only within one origin.
    origin: str
    access: Access
    # The id of each table that the configuration selects.
    tables: dict[TableName, int]

    def table(self, name: TableName) -> SnapshotTable:
        """Raises `SetupError` if the table cannot be read whole."""

    def has_changed(self, name: TableName) -> bool:
        """Whether it was altered or truncated since. PostgreSQL's snapshots do not hide that."""

    def wait_for_bridge(self, seconds: float) -> None:
        """Until Kafka has everything below `lsn`."""


OpenSnapshot: TypeAlias = Callable[[], AbstractContextManager[ConsistentSnapshot]]
