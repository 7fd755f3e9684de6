"""What the bridge has done since the process started. `ProcessState` writes it; monitoring only reads."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from bridge.pipeline.recovery import SlotUsage
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

Phase: TypeAlias = Literal["starting", "standby", "streaming", "retrying"]


@dataclass
class Stats:
    phase: Phase = "starting"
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
