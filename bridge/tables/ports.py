"""What the table tracker needs from the layers above it."""

from collections.abc import Collection, Iterable, Iterator
from typing import Protocol

from bridge.tables.schema import Layout, PgType, TableName, TableSchema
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
        """The state once its outputs' topics exist and their schemas are registered."""

    def settle_all(self, tables: Iterable[tuple[TableState, Layout]]) -> Iterator[TableState]:
        """As `settle`, one after another, while the registry works on the next few."""

    def is_settled(self, state: TableState) -> bool:
        """Whether the registry has confirmed the state's schemas since the bridge connected."""

    def conditions(self, state: TableState) -> str:
        """Changes with whatever could let a row through that failed."""

    def has_same_outputs(self, state: TableState) -> bool:
        """Whether the configuration gives the table the outputs, topics and formats that the state has."""

    def order_topics(self, names: Collection[str]) -> None:
        """They are made meanwhile. `settle` waits for those that it needs."""

    def ensure_topics(self, names: Collection[str]) -> None: ...

    def topics_of(self, table: TableName) -> list[str]:
        """Its outputs' topics, but for those that records name."""

    def topic_today(self, name: str) -> Topic: ...

    def has_records(self, table: TableName) -> bool:
        """Whether a topic that is the table's alone holds records from before."""


class Truncates(Protocol):
    def write(self, state: TableState, lsn: int, outputs: Collection[str]) -> Collection[str]:
        """Writes a truncate record to every partition of these outputs' topics. Returns those that have one."""


class EventPosition(Protocol):
    def of_next_event(self) -> tuple[int, int]:
        """The commit LSN and total order that place a table's change of state among the rows."""

    def commit_time(self) -> int:
        """When the source transaction that is being read committed, in microseconds. 0 outside one."""
