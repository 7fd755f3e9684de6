"""The table of cuts, as its one writer sees it. It is all the state that the mirror has.

A batch goes in three steps: `begin` notes where it ends, each table commits it, `publish` adds its
cut. After a crash the same batch is done again, and a table whose snapshot has its number is left alone.
"""

import json
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from filelock import FileLock, Timeout
from pyspark.sql import SparkSession
from pyspark.sql import functions as f

from bridge.config import Config
from bridge.errors import ConfigError, Fenced, SetupError
from bridge.spark.job_session import job_session
from bridge.spark.lake_check import check_lake
from bridge.spark.mirror import stored
from bridge.spark.mirror.branches import last_batch
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.state import MirrorState, TableEntry
from bridge.spark.session import explained
from bridge.spark.sql import struct_of
from bridge.tables.outputs import mirrored_output

# Beyond this, Iceberg itself refuses to commit.
_MOST_SECONDS_BEHIND = 60


class Ledger:
    """Records which batch is under way and publishes each cut. Making one fences any earlier writer."""

    def __init__(self, lake: Lake) -> None:
        self.lake = lake
        self._token = uuid.uuid4().hex
        schema = struct_of(stored.CUT_COLUMNS)
        self.table = lake.find(lake.cuts) or lake.create(lake.cuts, schema, {})
        if (last_cut := self.table.currentSnapshot()) is not None:
            _wait_until_past(last_cut.timestampMillis())
        self.table.updateProperties().set(stored.WRITER, self._token).commit()
        self.state = self._last_state()
        # An earlier attempt at the next cut may have timed out, and may still land.
        self._in_doubt = True
        # So may a note of where a batch ends. A second attempt therefore ends at the same place.
        self._begun: tuple[int, int] | None = None

    def _last_state(self) -> MirrorState:
        if self.table.currentSnapshot() is None:
            return MirrorState()
        cuts = self.lake.read(self.lake.cuts)
        if (last := last_batch(self.table, self.table.currentSnapshot())) is not None:
            cuts = cuts.where(f.col("cut") >= last)
        return stored.decode_state(cuts.select("cut", "state").orderBy(f.desc("cut")).take(1)[0].state)

    def check_writer(self) -> None:
        self.table.refresh()
        if self.table.properties()[stored.WRITER] != self._token:
            raise Fenced("Another mirror job has taken over these tables.", "Run one at a time.")

    def pending_end(self) -> int | None:
        """If a batch was begun and never published, the offset in the commits topic at which it ends."""
        batch, end = self._begun or stored.decode_pending(self.table.properties())
        return end if batch == self.state.batch + 1 and end > self.state.next_offset else None

    def begin(self, end: int) -> None:
        self.check_writer()
        _wait_until_past(self.state.as_of)
        self._begun = self.state.batch + 1, end
        self.table.updateProperties().set(stored.PENDING, stored.encode_pending(*self._begun)).commit()

    def last_write(self, entries: Iterable[TableEntry]) -> int:
        """When these tables last changed, by the clock of whichever host changed them."""
        tables = (self.lake.find(target) for entry in entries for target in entry.snapshots())
        snapshots = (table.currentSnapshot() for table in tables if table is not None)
        return max((snapshot.timestampMillis() for snapshot in snapshots if snapshot is not None), default=0)

    def publish(self, state: MirrorState, *, settled: bool = True) -> None:
        """Adds a cut. `settled` says that no table is ahead of `state`, so its `as_of` can be the present."""
        self.check_writer()
        state.cut += 1
        if settled:
            state.as_of = max(_now(), state.as_of)
        # A literal, because a DataFrame made from Python objects needs Python on the executors.
        parsed = f.from_json(
            f.lit(json.dumps(stored.encode_cut(state))), stored.CUT_COLUMNS.replace("timestamp", "bigint")
        )
        frame = self.lake.spark.range(1, numPartitions=1).select(parsed.alias("row")).select("row.*")
        times = {"as_of": f.timestamp_millis("as_of"), "commit_time": f.timestamp_micros("commit_time")}
        writer = frame.withColumns(times).writeTo(self.lake.name(self.lake.cuts))
        writer = writer.option(f"snapshot-property.{stored.BATCH}", str(state.cut))
        in_doubt, self._in_doubt = self._in_doubt, True
        if in_doubt:
            writer.overwrite(f.col("cut") >= state.cut)
        else:
            writer.append()
        self._in_doubt = False
        self.state = state


@contextmanager
def open_ledger(spark: SparkSession, config: Config) -> Iterator[Ledger]:
    """Becomes the mirror's writer. A job that is still running stops before its next commit."""
    if mirrored_output(config) is None:
        raise ConfigError(
            "The mirror needs an output of plain Avro envelopes in the native profile, and there is none.",
            'Add one: [[outputs]] with name = "lake" and topic = "{name}.lake.{schema}.{table}".',
        )
    with ExitStack() as held, explained():
        check_lake(spark, config)
        lake = Lake(job_session(spark), config)
        if config.mirror.is_embedded:
            _lock_folder(held, config, lake.namespace)
        yield Ledger(lake)


def _lock_folder(held: ExitStack, config: Config, namespace: str) -> None:
    """A Hadoop catalog on a folder has no server to decide between two writers."""
    warehouse = config.mirror.warehouse
    try:
        warehouse.mkdir(parents=True, exist_ok=True)
        held.enter_context(FileLock(warehouse / f".{namespace}.lock", timeout=0))
    except Timeout:
        raise Fenced(f"Another mirror job is writing to {warehouse}.", "Stop it first.") from None
    except OSError as error:
        raise SetupError(
            f"Cannot write to mirror.warehouse ({warehouse}): {error.strerror}.",
            "Check the path and its permissions.",
        ) from None


def _wait_until_past(millis: int) -> None:
    """With a clock that is behind, `TIMESTAMP AS OF` the last cut would show the next batch's snapshots."""
    seconds = (millis + 1 - _now()) / 1000
    if seconds > _MOST_SECONDS_BEHIND:
        raise SetupError(
            f"This host's clock is {seconds:,.0f} seconds behind the mirror's last cut.",
            "Set the clock right. If it is right, wait that long: the last cut was made with one that was ahead.",
        )
    time.sleep(max(seconds, 0))


def _now() -> int:
    return time.time_ns() // 1_000_000
