"""What the bridge remembers about each table. The catalog topic holds it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from bridge.config.outputs import MAIN
from bridge.tables.bounds import RemovedPartition
from bridge.tables.delivery import Delivery
from bridge.tables.lifecycle import CAPTURED, WANTS_SNAPSHOT, Status, TableChange
from bridge.tables.partitions import unpublished
from bridge.tables.schema import TableName, TableSchema, quote


@dataclass(frozen=True)
class SnapshotProgress:
    """What the snapshot that mends a table must read, and how far it has got."""

    # Rows may have been deleted unseen, so the snapshot starts with a truncate record.
    reset: bool = False
    where: str | None = None
    # The last key that is done, as text.
    cursor: tuple[str, ...] | None = None
    # Keys behind the cursor to read again: their rows moved there without a TOASTed value.
    revisit: tuple[tuple[str, ...], ...] = ()
    # Nothing but `revisit` is to be read.
    only_revisit: bool = False
    rows_done: int = 0
    rows_estimated: int = 0
    # How the keys sorted when the cursor was taken. Empty where that is not known.
    key_order: str = ""
    # The ids of the open transactions that have kept the snapshot from starting.
    waits_for: tuple[str, ...] = ()
    # The ids of the only partitions to read, if it is not the whole table.
    partitions: tuple[int, ...] = ()
    # The only outputs to fill, if it is not for all.
    outputs: tuple[str, ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.where is None and not (self.partitions or self.only_revisit)

    def covering(self, earlier: "SnapshotProgress") -> "SnapshotProgress":
        """This snapshot, widened to do the work of one that it replaces."""
        both = self.partitions and earlier.partitions
        return replace(
            self,
            reset=self.reset or earlier.reset,
            where=self.where if self.where == earlier.where else None,
            partitions=tuple(sorted({*self.partitions, *earlier.partitions})) if both else (),
        )


@dataclass(frozen=True)
class Unmended:
    """The dead letters of a table whose rows have not been read again."""

    # The commit LSN of the first.
    since_lsn: int
    count: int = 0
    # As text. None where only a snapshot of the whole table will do.
    keys: tuple[tuple[str, ...], ...] | None = ()
    # One of them stands for a row's removal, so that snapshot starts with a truncate record.
    reset: bool = False


@dataclass(frozen=True)
class Topic:
    name: str
    # Kafka's own id, which differs after the topic is deleted and made again.
    id: str
    # Keys are spread over this many partitions even if the topic grows, so that each keeps its order.
    partitions: int


LEAD_FORMAT = "avro envelope"


@dataclass(frozen=True)
class OutputState:
    """What one output has published of a table."""

    name: str
    # None where the records name their topics.
    topic: Topic | None
    format: str = LEAD_FORMAT
    # Differs once the same row would have another Kafka key. Empty where that is not known.
    key_fingerprint: str = ""
    has_key: bool = True
    # It no longer takes the table, so its topic has fallen behind.
    retired: bool = False


class Fill(NamedTuple):
    """An output that waits for a snapshot of its own."""

    output: str
    # Its topic holds records that no longer count, so the snapshot starts with a truncate record.
    reset: bool


@dataclass(frozen=True)
class TableState:
    """All that is known of one table name. A name keeps its topic when the table is dropped."""

    schema: TableSchema
    # These four are of the lead output. None until it has taken the table once, and once it no longer does.
    topic: Topic | None = None
    key_schema_id: int | None = None
    value_schema_id: int | None = None
    # Of both schemas, to tell whether they need registering again.
    schema_fingerprint: str = ""
    lead: str = MAIN
    others: tuple[OutputState, ...] = ()
    unfilled: tuple[Fill, ...] = ()
    # The published columns, their hashing and the message key, to notice a changed configuration.
    columns: tuple[str, ...] = ()
    hashed: tuple[str, ...] = ()
    hash_key_fingerprint: str = ""
    message_key: tuple[str, ...] = ()
    # Announced defaults: column numbers, each with the text of its value in the records from before it was added.
    defaults: tuple[tuple[int, str], ...] = ()
    # The ids of partitions that are known to have no row on the topic.
    unwritten: frozenset[int] = frozenset()
    status: Status = Status.STREAMING
    # Why it is refused, with the SQL that mends it, or why its topic lacks rows.
    reason: str = ""
    progress: SnapshotProgress = field(default_factory=SnapshotProgress)
    unmended: Unmended | None = None
    # For a table that a row has set aside, the conditions then. Under the same ones it would fail again.
    failed_under: str = ""
    # What its changes depended on to reach the slot, as of the last `Audit`.
    deliveries: tuple[Delivery, ...] = ()
    event_triggers: str = ""
    # How many further catalog records held its partitions when it was loaded.
    pages: int = field(default=0, compare=False)

    def becoming(
        self, status: Status, reason: str = "", progress: SnapshotProgress | None = None
    ) -> "TableState":
        unmended = self.unmended if status in (Status.SNAPSHOT, Status.INCOMPLETE) else None
        progress = progress or SnapshotProgress()
        # A snapshot may bring rows that the stream never showed.
        unwritten = self.unwritten if status is Status.STREAMING else frozenset()
        return replace(
            self,
            status=status,
            reason=reason,
            progress=progress,
            unmended=unmended,
            failed_under="",
            unwritten=unwritten,
        )

    @property
    def table(self) -> TableName:
        return self.schema.table

    @property
    def outputs(self) -> tuple[OutputState, ...]:
        """Those that take the table, the lead first."""
        lead = (OutputState(self.lead, self.topic, has_key=bool(self.message_key)),) if self.topic else ()
        return lead + tuple(one for one in self.others if not one.retired)

    @property
    def topics(self) -> list[Topic]:
        return [one.topic for one in self.outputs if one.topic]

    @property
    def was_published(self) -> bool:
        return self.value_schema_id is not None or bool(self.others)

    @property
    def incomplete_topics(self) -> list[str]:
        """Those that do not add up to the table."""
        if not self.incomplete:
            return []
        lacking = {*self.progress.outputs, *(fill.output for fill in self.unfilled)}
        is_all = not self.progress.outputs or self.unmended or self.awaited_partition
        return [one.topic.name for one in self.outputs if one.topic and (is_all or one.name in lacking)]

    def with_topics(self, today: Callable[[OutputState, Topic], Topic]) -> "TableState":
        """The state with what `today` makes of each output's topic."""
        lead = self.topic and today(self.outputs[0], self.topic)
        others = tuple(
            replace(one, topic=today(one, one.topic)) if one.topic and not one.retired else one
            for one in self.others
        )
        return replace(self, topic=lead, others=others)

    @property
    def dropped(self) -> bool:
        return self.status is Status.DROPPED

    @property
    def captured(self) -> bool:
        return self.status in CAPTURED

    @property
    def wants_snapshot(self) -> bool:
        return self.status in WANTS_SNAPSHOT

    @property
    def stage(self) -> str:
        """The status, as users are told it."""
        if self.awaited_partition:
            return "incomplete"
        return "snapshot" if self.wants_snapshot else self.status.value

    @property
    def refusal(self) -> str | None:
        return self.reason if self.status is Status.REFUSED else None

    @cached_property
    def awaited_partition(self) -> str | None:
        """A new partition that is not published yet. The others are."""
        late = unpublished(self.schema) if self.captured else None
        return late[0].name if late else None

    @property
    def incomplete(self) -> str | None:
        """Why consumers do not have the table's present rows, if they do not."""
        if self.awaited_partition:
            return (
                f"its partition {quote(self.awaited_partition)} is not yet in the bridge's publication, "
                "because that was locked or the partition belongs to another role"
            )
        return None if self.status in (Status.DROPPED, Status.STREAMING) else self.reason


@dataclass(frozen=True)
class TableEvent:
    """A table's new state, with its place among the rows. It becomes a record on the catalog topic."""

    change: TableChange
    state: TableState
    commit_lsn: int
    total_order: int
    commit_time: int = 0
    # Partitions whose rows leave the table here, with no record on its topic.
    removed: tuple[RemovedPartition, ...] = ()
    # It starts or ends a snapshot that leaves the lead output alone, so no manifest lists it.
    is_for_others: bool = False
