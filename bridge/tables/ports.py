"""What the table tracker needs from the layers above it."""

from collections.abc import Collection
from typing import Protocol

from bridge.tables.schema import Layout, PgType, TableSchema
from bridge.tables.state import TableState, Topic


class Definitions(Protocol):
    """PostgreSQL's system catalog as it is today, which may be newer than the WAL being read."""

    def schema_today(self, relation_id: int) -> TableSchema | None:
        """The table that now holds the relation's rows: itself, or its root."""

    def type_today(self, oid: int, typmod: int) -> PgType: ...


class Destinations(Protocol):
    """The tables' topics, and their schemas in the registry."""

    def layout(self, schema: TableSchema) -> Layout: ...

    def configured(self, state: TableState, layout: Layout) -> TableState:
        """The state with what the present configuration makes of its schema."""

    def settle(self, old: TableState, layout: Layout) -> TableState:
        """The state once the layout's topic exists and its schemas are registered."""

    def is_settled(self, state: TableState) -> bool:
        """Whether the registry has confirmed the state's schemas since the bridge connected."""

    def conditions(self, state: TableState) -> str:
        """Changes with whatever could let a row through that failed."""

    def ensure_topics(self, names: Collection[str]) -> None: ...

    def topic_today(self, name: str) -> Topic: ...

    def has_records(self, name: str) -> bool: ...


class Truncates(Protocol):
    def write(self, state: TableState, lsn: int) -> None:
        """Writes a truncate record to every partition that the table's topic has today."""


class EventPosition(Protocol):
    def of_next_event(self) -> tuple[int, int]:
        """The commit LSN and total order that place a table's change of state among the rows."""

    def commit_time(self) -> int:
        """When the source transaction that is being read committed, in microseconds. 0 outside one."""
