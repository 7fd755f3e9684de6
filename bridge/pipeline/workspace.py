"""Builds the parts that both setting up and streaming work with."""

from collections.abc import Mapping
from dataclasses import replace

from bridge.config import Config
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.output_topics import OutputTopics
from bridge.pipeline.ports import Ports
from bridge.pipeline.position import Position
from bridge.pipeline.schema_manager import SchemaManager
from bridge.pipeline.topic_names import TopicNames
from bridge.pipeline.truncates import TruncateWriter
from bridge.postgres.plugins import PLUGINS
from bridge.records.types.codec import Options
from bridge.records.types.encodings import python_encoding
from bridge.records.writer import RecordWriter
from bridge.tables.error_policy import ErrorPolicy, Hold
from bridge.tables.outputs import lead_output
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableEvent, TableState
from bridge.tables.tracker import TableTracker


class Workspace:
    """A checkpoint and its tables' states, brought to life. Each part knows only those that are made before it."""

    def __init__(
        self,
        config: Config,
        ports: Ports,
        checkpoint: Checkpoint,
        states: dict[TableName, TableState],
        server_encoding: str,
        holds: Mapping[TableName, Hold],
    ) -> None:
        hash_key = config.columns.hash_key
        options = Options(
            name=config.name,
            profile=(lead_output(config) or config.format).profile,
            database=checkpoint.database,
            encoding=python_encoding(server_encoding),
            hash_key=hash_key.get_secret_value().encode() if hash_key else b"",
        )
        selection = Selection(config, PLUGINS[checkpoint.plugin])
        policy = ErrorPolicy(config, selection, holds)
        self.ports = ports
        self._names_outputs = bool(config.outputs) or checkpoint.lead is not None
        self.commit_writer = CommitWriter(config.name, ports, checkpoint, states.values())
        self.writer = RecordWriter()
        self.position = Position(checkpoint.end_lsn, self.writer.transactions)
        names = TopicNames(options, selection.outputs, states.values())
        self.topics = OutputTopics(names, selection.outputs, ports.topics, checkpoint.named_topics)
        self.schemas = SchemaManager(config, options, selection, policy, ports, self.topics)
        truncates = TruncateWriter(
            ports, selection.outputs, self.schemas, self.writer, self.commit_writer.key
        )
        self.tables = TableTracker(
            config, selection, policy, ports.source, self.schemas, truncates, self.position, states.values()
        )

    def commit(self, checkpoint: Checkpoint) -> list[TableEvent]:
        """Ends the Kafka transaction. Returns the tables' changes of state that it held."""
        store, events = self.tables.store, self.tables.store.take_events()
        checkpoint = replace(checkpoint, named_topics=self.topics.named)
        self.commit_writer.commit(
            checkpoint, events, store.incomplete, self.topics.names.owners if self._names_outputs else None
        )
        return events
