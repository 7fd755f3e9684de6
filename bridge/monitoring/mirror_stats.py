"""What the mirror job knows about itself. The job writes it, and the monitor's threads read it."""

from dataclasses import dataclass

from bridge.tables.schema import TableName


@dataclass
class MirrorStats:
    # starting, mirroring, retrying or stopped
    phase: str = "starting"
    # By the monotonic clock, when Spark last answered. None while the job does not ask it.
    alive_at: float | None = None
    # In seconds since 1970. Whatever Kafka held at these moments is in a cut, and in a complete cut.
    current_as_of: float | None = None
    complete_as_of: float | None = None
    cut: int = 0
    batches: int = 0
    batch_seconds: float = 0
    records: int = 0
    retries: int = 0
    tables: int = 0
    incomplete: tuple[TableName, ...] = ()
    set_aside: tuple[TableName, ...] = ()
