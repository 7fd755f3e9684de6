"""The model Kafka and registry, and the `StateStore`, `Sink`, `Topics` and `Schemas` ports onto them."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, NamedTuple

from bridge.errors import Fenced, SchemaRefused, Unavailable
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint, Range, decode_checkpoint, decode_table_state
from bridge.kafka.formats import AvroSchema
from bridge.pipeline.ports import TopicFacts
from bridge.records.batch import PartitionBatch
from bridge.tables.schema import TableName
from bridge.tables.state import TableState, Topic
from tests.simulation.scenario import NAME, topic_of
from tests.simulation.tables import MAX_RECORD_BYTES

if TYPE_CHECKING:
    from tests.simulation.instance import Instance

COMMITS = formats.commits_topic(NAME)
DEAD_LETTERS = formats.dead_letters_topic(NAME)
CATALOG = formats.catalog_topic(NAME)


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    key: bytes | None
    value: bytes | None


class Broker:
    """Knows one transactional id, so at most one transaction is open."""

    def __init__(self, on_commit: Callable[[list[Record]], None]) -> None:
        self.epoch = 0
        self.open: list[Record] = []
        # The coordinator has accepted the commit, though nobody was told. Fencing completes it.
        self.commit_accepted = False
        # Requests to end a transaction that were sent again, and whose first copy is still on its way:
        # the epoch, and whether to commit.
        self.late_ends: list[tuple[int, bool]] = []
        self.topics: set[str] = set()
        self.ends: Counter[tuple[str, int]] = Counter()
        self._on_commit = on_commit
        self._compacted: dict[str, dict[bytes | None, bytes | None]] = {COMMITS: {}, CATALOG: {}}

    def fence(self) -> int:
        self.end_transaction(commit=self.commit_accepted)
        self.epoch += 1
        return self.epoch

    def append(self, topic: str, partition: int, key: bytes | None, value: bytes | None) -> int:
        offset = self.ends[topic, partition]
        self.open.append(Record(topic, partition, offset, key, value))
        self.ends[topic, partition] += 1
        return offset

    def end_transaction(self, *, commit: bool) -> None:
        records, self.open, self.commit_accepted = self.open, [], False
        # Each partition gets a marker, which takes an offset.
        self.ends.update({(record.topic, record.partition) for record in records})
        if commit:
            for record in records:
                if record.topic in self._compacted:
                    self._compacted[record.topic][record.key] = record.value
            self._on_commit(records)

    def checkpoint(self) -> Checkpoint | None:
        return next(map(decode_checkpoint, self._compacted[COMMITS].values()), None)

    def states(self) -> dict[TableName, TableState]:
        states = map(decode_table_state, self._compacted[CATALOG].values())
        return {state.table: state for state in states}


class Registry:
    def __init__(self) -> None:
        self.texts: list[str] = []

    def id_of(self, schema: AvroSchema) -> int:
        text = json.dumps(schema)
        if text not in self.texts:
            self.texts.append(text)
        return self.texts.index(text)


class Client:
    """One instance's producer, admin client and registry client."""

    def __init__(self, instance: "Instance") -> None:
        self._instance = instance
        self._world = instance.world
        self._broker = instance.world.broker
        self._epoch: int | None = None
        self._resent = self._manifest_went_early = False
        self._written: dict[tuple[str, int], list[int]] = {}

    def fence(self) -> None:
        broker = self._broker
        self._world.seen["fencing aborts records"] += bool(broker.open) and not broker.commit_accepted
        self._epoch = broker.fence()

    def checkpoint(self, *, fenced: bool) -> Checkpoint | None:
        self._instance.call("read_state")
        return self._broker.checkpoint()

    def tables(self) -> dict[TableName, TableState]:
        return self._broker.states()

    def send(self, batch: PartitionBatch) -> None:
        self._instance.call("send")
        # As with a real producer, only a later call reports that the records were refused.
        if self._epoch == self._broker.epoch:
            offsets = self._written.setdefault((batch.topic, batch.partition), [])
            self._let_a_stranger_in(batch.topic, batch.partition)
            for key, value in zip(batch.keys, batch.values, strict=True):
                offsets.append(self._broker.append(batch.topic, batch.partition, key, value))

    def send_state(self, topic: str, key: bytes, value: bytes) -> None:
        self._instance.call("send_state")
        if self._epoch == self._broker.epoch:
            self._broker.append(topic, 0, key, value)

    def flush(self) -> list[Range]:
        self._instance.call("flush")
        self._manifest_went_early = any(record.topic == COMMITS for record in self._broker.open)
        self._deliver_late_end()
        return [Range(*place, found[0], found[-1] + 1, len(found)) for place, found in self._written.items()]

    def commit(self) -> None:
        self._instance.call("commit")
        world = self._world
        if self._epoch != self._broker.epoch:
            world.seen["a zombie tries to commit"] += 1
            raise Fenced("Another instance has taken over.")
        if world.has_faults and world.random.random() < 2 * world.scenario.fault_rate:
            self._broker.commit_accepted = world.random.random() < 0.6
            world.seen[
                f"an unknown outcome is {'a commit' if self._broker.commit_accepted else 'an abort'}"
            ] += 1
            raise Unavailable("The commit has no known outcome.")
        world.seen["a manifest travels with its records"] += self._manifest_went_early
        self._end(commit=True, resent_rate=world.scenario.fault_rate)

    def abort(self) -> None:
        self._instance.call("abort")
        if self._epoch != self._broker.epoch:
            raise Fenced("Another instance has taken over.")
        self._world.seen["a wrong manifest is aborted"] += 1
        self._end(commit=False, resent_rate=0.3)

    def end_was_resent(self) -> bool:
        return self._resent

    def await_markers(self) -> None:
        """The model writes them at once."""

    def _end(self, *, commit: bool, resent_rate: float) -> None:
        self._broker.end_transaction(commit=commit)
        self._written = {}
        self._resent = self._world.has_faults and self._world.random.random() < resent_rate
        if self._resent:
            self._broker.late_ends.append((self._broker.epoch, commit))

    def _let_a_stranger_in(self, topic: str, partition: int) -> None:
        """Another producer's record, or a marker that is written twice, takes an offset."""
        world = self._world
        if world.has_faults and world.random.random() < world.scenario.stray_offsets:
            self._broker.ends[topic, partition] += 1

    def _deliver_late_end(self) -> None:
        """The broker knows only its epoch, not which transaction it was meant for."""
        broker = self._broker
        if broker.late_ends and broker.open and self._world.random.random() < 0.5:
            epoch, commit = broker.late_ends.pop(0)
            self._world.seen[f"a late {'commit' if commit else 'abort'} arrives inside a transaction"] += 1
            if epoch == broker.epoch:
                broker.end_transaction(commit=commit)

    def ensure(self, names: Sequence[str], partitions: int | None = None) -> None:
        self._instance.call("ensure")
        self._broker.topics.update(names)

    def order(self, names: Sequence[str]) -> None:
        self.ensure(names)

    def ensure_own(self) -> None:
        self._instance.call("ensure")

    def deleted(self, states: Collection[TableState]) -> list[tuple[TableState, str]]:
        return [(state, one.name) for state in states for one in state.topics if not self.exists(one.name)]

    def exists(self, name: str) -> bool:
        return name in self._broker.topics

    def facts(self, name: str) -> TopicFacts:
        if name not in self._broker.topics:
            raise AssertionError(f"the topic {name} is used before it is made")
        return TopicFacts(Topic(name, name, self._world.scenario.partitions), False, MAX_RECORD_BYTES)

    def refresh(self, name: str) -> None:
        """Nothing is cached here."""

    def has_records(self, name: str) -> bool:
        self._instance.call("has_records")
        return any(topic == name for topic, _ in self._broker.ends)

    def holds(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        self._instance.call("lookup")
        return self._world.registry.id_of(schema) == schema_id

    def order_schema(self, subject: str, schema: AvroSchema) -> None:
        """Nothing runs in the background here."""

    def register(self, subject: str, schema: AvroSchema) -> int:
        self._instance.call("register")
        world = self._world
        may_refuse = world.has_faults and world.scenario.errors == "isolate" and self._instance.pipeline
        if may_refuse and subject.startswith((topic_of("a"), topic_of("b"))) and world.random.random() < 0.3:
            world.seen["a schema is refused"] += 1
            raise SchemaRefused("It is incompatible.")
        return self._world.registry.id_of(schema)
