"""What the bridge has done since the process started. `ProcessState` writes it; monitoring only reads."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline.recovery import SlotUsage
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

# Only `walbridge console` sees the last two: no bridge leads, or PostgreSQL cannot be asked.
Phase: TypeAlias = Literal["starting", "standby", "streaming", "retrying", "stopped", "unknown"]


@dataclass
class Stats:
    phase: Phase = "starting"
    # Committed rows by table and operation (c, u, d, r or t).
    rows: Counter[tuple[TableName, str]] = field(default_factory=Counter)
    # Committed records by output, tombstones included.
    records: Counter[str] = field(default_factory=Counter)
    source_transactions: int = 0
    kafka_commits: int = 0
    kafka_commit_seconds: float = 0.0
    retries: int = 0
    checkpoint_lsn: int = 0
    checkpoint: Checkpoint | None = None
    # Seconds since 1970: everything that the source committed before this is in Kafka.
    current_as_of: float | None = None
    slot: SlotUsage | None = None
    # As committed.
    tables: dict[TableName, TableState] = field(default_factory=dict)
    # `time.monotonic()` when the main thread last worked or waited for a server within its timeout.
    alive_at: float = 0.0
    # What is wrong with a server now: a cause and a remedy under each title.
    troubles: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def lag_seconds(self) -> float | None:
        return None if self.current_as_of is None else max(0.0, time.time() - self.current_as_of)
