"""What the bridge remembers about each table. The catalog topic holds it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from bridge.tables.schema import TableName, TableSchema

TableChange: TypeAlias = Literal[
    "added",
    "altered",
    "dropped",
    "refused",
    "incomplete",
    "snapshot_progress",
    "snapshot_done",
    # Only the bridge's own bookkeeping changed.
    "refreshed",
]
# Changes that are neither logged nor listed in a manifest.
QUIET_CHANGES = ("snapshot_progress", "refreshed")


@dataclass(frozen=True)
class SnapshotProgress:
    """Why a table's topic does not hold all of its rows, and how far the snapshot that mends it has got."""

    reason: str
    # False where the table waits for someone to ask for a snapshot.
    wanted: bool = True
    # Rows may have gone unseen, so the snapshot starts with a truncate record.
    reset: bool = False
    # The topic has had no record yet, so changes are left to the first snapshot.
    first: bool = False
    where: str | None = None
    # The last key that is done, as text.
    cursor: tuple[str, ...] | None = None
    # Keys behind the cursor to read again: their rows moved there without a TOASTed value.
    revisit: tuple[tuple[str, ...], ...] = ()
    rows_done: int = 0
    rows_estimated: int = 0


@dataclass(frozen=True)
class Topic:
    name: str
    # Kafka's own id, which differs after the topic is deleted and made again.
    id: str
    # Keys are spread over this many partitions even if the topic grows, so that each keeps its order.
    partitions: int


@dataclass(frozen=True)
class TableState:
    schema: TableSchema
    # None until the table has been captured once.
    topic: Topic | None = None
    key_schema_id: int | None = None
    value_schema_id: int | None = None
    # Of both schemas, to tell whether they need registering again.
    schema_fingerprint: str = ""
    # The published columns, their hashing and the message key, to notice a changed configuration.
    columns: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    hash_key_fingerprint: str = ""
    message_key: tuple[str, ...] = ()
    # Why the table is not captured, with the SQL that mends it.
    refusal: str | None = None
    # No table has this name any more, or it is no longer selected.
    dropped: bool = False
    refill: SnapshotProgress | None = None

    @property
    def table(self) -> TableName:
        return self.schema.table

    @property
    def captured(self) -> bool:
        return not self.dropped and self.refusal is None

    @property
    def incomplete(self) -> str | None:
        """Why consumers do not have the table's present rows, if they do not."""
        if self.dropped:
            return None
        return self.refusal or (self.refill.reason if self.refill else None)
