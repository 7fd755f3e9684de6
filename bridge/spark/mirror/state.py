"""What the mirror remembers between batches. `stored.py` says how it is written."""

import copy
import hashlib
import re
from dataclasses import dataclass, field

from bridge.tables.schema import TableName

_HISTORY = "__history"


@dataclass
class TableEntry:
    """How far one source table is mirrored, and which Iceberg tables and snapshots hold it."""

    table: TableName
    topic: str
    # The value schema that holds at the mirror's position.
    schema_id: int
    # The Iceberg table, as `namespace.table`.
    target: str
    # None until the table has been written.
    snapshot_id: int | None = None
    # The batch that last wrote it.
    batch: int = 0
    # For each partition, the offset after the last record read. Whatever follows must be in a manifest.
    offsets: dict[int, int] = field(default_factory=dict)
    # The table is gone from the source. Its mirror stays, and is in no later cut.
    dropped: bool = False
    complete: bool = False
    # The mirrored rows are out of date, so changes are skipped until a truncate record starts a new snapshot.
    waiting: bool = False
    # Manifests below this offset are not read for this table.
    skip_below: int = 0
    # The table was loaded directly with every transaction that committed below this position.
    loaded_lsn: int = 0
    # A moment after that load took its snapshot, in microseconds.
    loaded_time: int = 0
    # The history table that is being written, and how many the table has had.
    history: str | None = None
    history_snapshot_id: int | None = None
    histories: int = 0
    # `snapshot_id` is on the branch that is being filled, and main still has the last whole table.
    filling: bool = False
    # A digest of the schema and the settings that the Iceberg table was last brought to match.
    defined: str = ""
    # If an error made it wait, the cause.
    set_aside: str = ""
    # `mirror.tables` leaves it out. It waits too, since its changes are skipped.
    excluded: bool = False
    # The mode that `snapshot_id` is in, and a digest of the layout that was last applied.
    mode: str = "current"
    layout: str = ""

    @property
    def live(self) -> bool:
        """Whether cuts have it, or wait for it."""
        return not (self.dropped or self.excluded)

    def select(self, *, mirrored: bool, below: int) -> None:
        """A table that is taken in again has missed the manifests below that offset."""
        if self.excluded == mirrored:
            self.excluded, self.set_aside = not mirrored, ""
            self.give_up(below=below)

    def become(self, other: "TableEntry") -> None:
        vars(self).update(vars(copy.deepcopy(other)))

    def give_up(self, *, below: int) -> None:
        """Skips the manifests below that offset, and then waits for a truncate record."""
        self.waiting, self.complete, self.history, self.offsets = True, False, None, {}
        self.skip_below, self.loaded_lsn = below, 0

    def snapshots(self) -> dict[str, int]:
        """The snapshot id of its mirror and of its history, by Iceberg table."""
        pairs = ((self.target, self.snapshot_id), (self.history, self.history_snapshot_id))
        return {table: snapshot for table, snapshot in pairs if table and snapshot is not None}

    def tables(self) -> list[str]:
        """All its Iceberg tables, with the histories that have ended."""
        return [self.target, *(self._history(number) for number in range(1, self.histories + 1))]

    def start_history(self) -> str:
        self.histories += 1
        self.history = self._history(self.histories)
        return self.history

    def _history(self, number: int) -> str:
        return self.target + _HISTORY + (f"_{number}" if number > 1 else "")


@dataclass
class MirrorState:
    """The mirror's position and its tables at one cut. Each row of the table of cuts holds one."""

    cut: int = 0
    batch: int = 0
    # The next offset to read in the commits topic.
    next_offset: int = 0
    # The last manifest's sequence number. None after a reload of all tables, when any may come next.
    sequence: int | None = 0
    source: str = ""
    end_lsn: int = 0
    # The position of the last change, and its time in microseconds.
    commit_lsn: int = 0
    commit_time: int = 0
    # A moment at which each Iceberg table stood at this cut, in milliseconds.
    as_of: int = 0
    entries: list[TableEntry] = field(default_factory=list)

    def copy(self) -> "MirrorState":
        return copy.deepcopy(self)

    @property
    def tables(self) -> dict[TableName, TableEntry]:
        return {entry.table: entry for entry in self.entries}

    def add(self, namespace: str, table: TableName, topic: str, schema_id: int) -> TableEntry:
        """Gives the table a unique Iceberg name, made of characters that every Iceberg catalog accepts."""
        target = f"{namespace}_{plain(table.schema)}.{plain(table.name)}"
        unfit = _HISTORY in target or not re.search(r"[a-z]", plain(table.name))
        if unfit or any(entry.target == target for entry in self.entries):
            digest = hashlib.sha256(table.sql.encode()).hexdigest()[:8]
            target = f"{target.replace(_HISTORY, '_history')}_{digest}"
        entry = TableEntry(table=table, topic=topic, schema_id=schema_id, target=target)
        self.entries.append(entry)
        return entry


def plain(name: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", name.lower())
