"""What the mirror remembers between batches. Each row of the table of cuts holds one `State`."""

import hashlib
import json
import re

from pydantic import BaseModel

from bridge.errors import DataError
from bridge.kafka.formats import FORMAT_VERSION
from bridge.tables.schema import TableName

_HISTORY = "__history"


class Entry(BaseModel):
    """One source table."""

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
    offsets: dict[int, int] = {}
    # The table is gone from the source. Its mirror stays, and is in no later cut.
    dropped: bool = False
    complete: bool = False
    # The mirrored rows cannot be built on, so changes are skipped until a truncate record.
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

    def snapshots(self) -> dict[str, int]:
        """Of its Iceberg tables."""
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


class State(BaseModel):
    cut: int = 0
    batch: int = 0
    # In the commits topic.
    next_offset: int = 0
    # Of the last manifest. None after a jump, when any may come next.
    sequence: int | None = 0
    source: str = ""
    end_lsn: int = 0
    # Of the last change, the time in microseconds.
    commit_lsn: int = 0
    commit_time: int = 0
    # A moment at which each Iceberg table stood at this cut, in milliseconds.
    as_of: int = 0
    entries: list[Entry] = []

    @property
    def tables(self) -> dict[TableName, Entry]:
        return {entry.table: entry for entry in self.entries}

    def add(self, namespace: str, table: TableName, topic: str, schema_id: int) -> Entry:
        """Names the Iceberg table in the letters that every catalog takes, and never as another's."""
        target = f"{namespace}_{plain(table.schema)}.{plain(table.name)}"
        unfit = _HISTORY in target or not re.search(r"[a-z]", plain(table.name))
        if unfit or any(entry.target == target for entry in self.entries):
            digest = hashlib.sha256(table.sql.encode()).hexdigest()[:8]
            target = f"{target.replace(_HISTORY, '_history')}_{digest}"
        entry = Entry(table=table, topic=topic, schema_id=schema_id, target=target)
        self.entries.append(entry)
        return entry

    def dump(self) -> str:
        fields = self.model_dump(mode="json", exclude_defaults=True)
        return json.dumps({"format_version": FORMAT_VERSION, **fields}, separators=(",", ":"))

    @classmethod
    def load(cls, stored: str) -> "State":
        fields = json.loads(stored)
        if (version := fields.pop("format_version")) != FORMAT_VERSION:
            raise DataError(
                f"The mirror has format version {version}, and this release reads {FORMAT_VERSION}.",
                "Run the release that wrote it, or a later one.",
            )
        return cls.model_validate(fields)


def plain(name: str) -> str:
    return re.sub(r"[^a-z0-9_]", "_", name.lower())
