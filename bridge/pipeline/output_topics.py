"""Makes the outputs' topics, those that records name among them, and says where each output's records go."""

from collections.abc import Iterable
from functools import partial

from bridge.config.outputs import OutputConfig
from bridge.errors import SetupError, concerning
from bridge.pipeline.ports import TopicFacts, Topics
from bridge.pipeline.topic_names import TopicNames
from bridge.records.routes import Destination
from bridge.records.transactions import Counters
from bridge.tables.outputs import Outputs, key_name
from bridge.tables.schema import TableName
from bridge.tables.state import Topic


class OutputTopics:
    def __init__(
        self, names: TopicNames, outputs: Outputs, topics: Topics, named: Iterable[tuple[str, str]]
    ) -> None:
        self.names = names
        # The output and the table that each entry of `TransactionTracker.topic_orders` counts for.
        self.collections: dict[str, tuple[str, TableName | None]] = {}
        self._outputs = outputs
        self._topics = topics
        self._claims = names.claims
        self._partitions: dict[tuple[str, str], int] = {}
        configured = {output.name for output in outputs.all}
        self._named = {(output, topic): None for output, topic in named if output in configured}
        for output, topic in self._named:
            self._claims.restore(topic, output)

    @property
    def named(self) -> tuple[tuple[str, str], ...]:
        """Each output with a topic that a record has named."""
        return tuple(self._named)

    def ensure(self, output: OutputConfig, table: TableName, *, has_key: bool) -> TopicFacts:
        topic = self.names.claim(output, table)
        with concerning(table, SetupError):
            self._topics.ensure([topic])
            facts = self._topics.facts(topic)
            if facts.compacted and not has_key:
                raise SetupError(
                    f"{table} has no key, and its topic {topic} is compacted.",
                    "Set the topic's cleanup.policy to delete, "
                    f"or give the table a key in {key_name(output, 'message_keys')}.",
                )
        return facts

    def holds_only(self, topic: str, table: TableName) -> bool:
        """Whether the topic has records, and no other table that they could be of."""
        return self.names.is_alone_in(table, topic) and self._topics.has_records(topic)

    def destination(self, output: OutputConfig, table: TableName, topic: Topic | None) -> Destination:
        name = topic.name if topic else self.names.name(output, table)
        counters = self._counters(output, table, name)
        return Destination(
            output.name, name, topic.partitions if topic else 0, counters, partial(self.admit, output)
        )

    def side_destination(self, output: OutputConfig, topic: str, *, by_key: bool) -> Destination:
        """For heartbeats, transactions' boundaries or logical messages. One partition keeps those in order."""
        self._topics.ensure([topic], None if by_key else 1)
        partitions = self._topics.facts(topic).topic.partitions if by_key else 1
        return Destination(output.name, topic, partitions, self._counters(output, None, topic))

    def event_destination(self, output: OutputConfig) -> Destination:
        """For logical messages that hold an outbox's events."""
        return Destination(
            output.name, "", 0, self._counters(output, None, output.name), partial(self.admit, output)
        )

    def admit(self, output: OutputConfig, topic: str) -> int:
        """Makes a topic that a record names, if the output may have it. Returns its number of partitions."""
        if (output.name, topic) not in self._partitions:
            if (
                len(self._claims.admitted(output.name)) >= output.max_topics
                and topic not in self.names.owners
            ):
                self._forget_deleted(output)
            if self._claims.admit(topic, output.name, output.max_topics):
                self._named[output.name, topic] = None
            self._topics.ensure([topic])
            self.names.owners[topic] = output.name
            self._partitions[output.name, topic] = self._topics.facts(topic).topic.partitions
        return self._partitions[output.name, topic]

    def _forget_deleted(self, output: OutputConfig) -> None:
        for topic in list(self._claims.admitted(output.name)):
            if not self._topics.exists(topic):
                self._claims.admitted(output.name).discard(topic)
                del self._named[output.name, topic]

    def _counters(self, output: OutputConfig, table: TableName | None, topic: str) -> Counters:
        # No topic has a space in its name.
        if output is self._outputs.lead:
            counters = Counters(topic)
        else:
            counters = Counters(f"{output.name} {table.sql if table else topic}", f"{output.name} ")
        self.collections[counters.collection] = output.name, table
        return counters
