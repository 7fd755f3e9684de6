"""Names each table's topics, and keeps outputs out of each other's."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import takewhile

from bridge.config.outputs import OutputConfig
from bridge.errors import ConfigError, SetupError, concerning
from bridge.kafka import formats
from bridge.records.encoders import options_for
from bridge.records.names import LONGEST_TOPIC, collision_key, topic_name
from bridge.records.topics import TopicClaims, TopicRule
from bridge.records.types.codec import Options
from bridge.tables.outputs import Outputs, key_name, side_topics
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_WITH_DIGEST = re.compile(r"(.*)(_[0-9a-f]{8}(?:_\d{1,7})?)")


class TopicNames:
    """A topic belongs to one output. Several of that output's tables may share it, but for the lead's."""

    def __init__(self, options: Options, outputs: Outputs, states: Collection[TableState] = ()) -> None:
        self.claims = TopicClaims(options.name)
        # The output of each topic that has been claimed.
        self.owners: dict[str, str] = {}
        self._options = options
        self._outputs = outputs
        self._tables: dict[str, set[TableName]] = {}
        self._names: dict[tuple[str, TableName], str] = {}
        self._defaults = {state.table: name for state in states if (name := self._stored_default(state))}
        self._taken = set(map(collision_key, self._defaults.values()))
        for output in outputs.all:
            for topic in side_topics(options.name, output).values():
                self._claim_side_topic(output, topic)
        # Before any name that comes from data, which could otherwise take a quiet table's topic.
        for state in states:
            with suppress(SetupError):
                if state.captured:
                    self.own_topics(state.table)

    def name(self, output: OutputConfig, table: TableName) -> str:
        """Where a column picks the topic, this one takes the records for which it does not."""
        if (output.name, table) not in self._names:
            name = self._configured(output, table)
            if (
                output.topic_column
                and output.shape != "outbox"
                and name in self._names_ahead_of(output, table)
            ):
                prefix = f"{self._options.name}.{output.name}"
                name = topic_name(prefix, table, output.profile, ())
            self._names[output.name, table] = name
        return self._names[output.name, table]

    def own_topics(self, table: TableName) -> list[str]:
        """Claims them. An output whose topics come from a column has none."""
        return [self.claim(one, table) for one in self._outputs.of(table) if one.route_column is None]

    def claim(self, output: OutputConfig, table: TableName) -> str:
        topic = self.name(output, table)
        self.claims.claim(topic, output.name, table)
        tables = self._tables.setdefault(topic, set())
        if output is self._outputs.lead and (others := tables - {table}):
            with concerning(table, SetupError):
                raise SetupError(
                    f"{table} and {min(others)} would both get the topic {topic}.",
                    f"Put a dot between {{schema}} and {{table}} in {key_name(output, 'topic')}.",
                )
        tables.add(table)
        self.owners[topic] = output.name
        return topic

    def is_alone_in(self, table: TableName, topic: str) -> bool:
        return self._tables.get(topic) == {table}

    def _configured(self, output: OutputConfig, table: TableName) -> str:
        if output.topic is None and not output.topic_rewrites:
            return self._default(output, table)
        return TopicRule.of(output, options_for(output, self._options)).for_table(table)

    def _names_ahead_of(self, output: OutputConfig, table: TableName) -> set[str]:
        """The table's topics in the outputs that have a better claim than one whose topics come from a column."""
        outputs = self._outputs.of(table)
        earlier = takewhile(lambda one: one is not output, outputs)
        ahead = (*earlier, *(one for one in outputs if one.route_column is None))
        return {self._configured(one, table) for one in ahead}

    def _claim_side_topic(self, output: OutputConfig, topic: str) -> None:
        if topic in self.owners or topic in formats.own_topics(self._options.name):
            raise ConfigError(
                f"The output {output.name} would write heartbeats or transactions to {topic}, which has another use.",
                "Give each output a `heartbeat_topic` and a `transaction_topic` of its own.",
            )
        self.claims.reserve(topic)
        self.owners[topic] = output.name

    def _default(self, output: OutputConfig, table: TableName) -> str:
        """A name keeps this topic for good, also while no table has that name."""
        if table not in self._defaults:
            name = self._defaults[table] = topic_name(self._options.name, table, output.profile, self._taken)
            self._taken.add(collision_key(name))
        return self._defaults[table]

    def _stored_default(self, state: TableState) -> str | None:
        """The one among the state's topics that no template has named."""
        plain = topic_name(self._options.name, state.table, "debezium", ())
        for topic in filter(None, (state.topic, *(one.topic for one in state.others))):
            parts = _WITH_DIGEST.fullmatch(topic.name)
            if topic.name == plain or (parts and plain[: LONGEST_TOPIC - len(parts[2])] == parts[1]):
                return topic.name
        return None
