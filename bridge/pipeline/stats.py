"""What the bridge has done since the process started. The core counts; monitoring only reads."""

from collections import Counter
from dataclasses import dataclass, field

from bridge.tables.schema import TableName
from bridge.tables.state import TableState


@dataclass(frozen=True)
class SlotUsage:
    """The server's view of the slot."""

    lag_bytes: int
    retained_bytes: int
    # How much more WAL the slot may hold before it is invalidated. None where there is no limit.
    room_bytes: int | None


@dataclass
class Stats:
    # starting, standby, streaming or retrying
    phase: str = "starting"
    # Committed rows by table and operation (c, u, d, r or t).
    rows: Counter[tuple[TableName, str]] = field(default_factory=Counter)
    source_transactions: int = 0
    kafka_commits: int = 0
    kafka_commit_seconds: float = 0.0
    retries: int = 0
    checkpoint_lsn: int = 0
    # Seconds since 1970: everything that the source committed before this is in Kafka.
    current_as_of: float | None = None
    slot: SlotUsage | None = None
    # As committed.
    tables: dict[TableName, TableState] = field(default_factory=dict)
    # `time.monotonic()` when the main thread last worked or waited for a server within its timeout.
    alive_at: float = 0.0
