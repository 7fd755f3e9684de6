"""The selected tables as the bridge would capture them, before anything is installed."""

from dataclasses import replace

from bridge.config.outputs import OutputConfig
from bridge.pipeline.topic_names import TopicNames
from bridge.postgres.capture import Capture
from bridge.postgres.plugins import PGOUTPUT
from bridge.postgres.system_catalog import SystemCatalog
from bridge.records.encoders import options_for, published_schemas
from bridge.records.types.codec import Options
from bridge.tables.obstacles import Obstacle
from bridge.tables.schema import Layout, TableName, TableSchema


class Preview:
    """Lets `init` and `doctor` say what would go wrong with a table, without changing the database."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._selection = capture.selection
        self._foreign_publication = capture.config.postgres.publication is not None
        # Asked as for pgoutput, since pglogical's tables may not be there yet.
        catalog = SystemCatalog(capture.catalog.connection, capture.config, PGOUTPUT)
        config = capture.config
        self._options = Options(config.name, config.format.profile, catalog.connection.info.dbname)
        self._names = TopicNames(self._options, self._selection.outputs)
        self._seen = catalog.survey()
        self.schemas = catalog.schemas([seen.id for seen in self._seen if self._selection.wants(seen.table)])

    def unmatched(self) -> list[tuple[str, str]]:
        return self._selection.unmatched(self.schemas, [seen.table for seen in self._seen])

    def topic(self, output: OutputConfig, table: TableName) -> str:
        return self._names.name(output, table)

    def obstacle(self, schema: TableSchema) -> Obstacle | None:
        if self._foreign_publication:
            return self._selection.shortfall(schema)
        return self._selection.obstacle(schema)

    def refusal(self, schema: TableSchema) -> str | None:
        obstacle = self.obstacle(schema)
        return obstacle and f"{schema.table} cannot be captured: {obstacle}"

    def layout(self, schema: TableSchema) -> Layout:
        """Raises what the bridge would raise about the table's columns, topics and outputs."""
        if not (self._foreign_publication or self._capture.sends_generated_columns):
            # A table that is in no publication yet does not show which columns the plugin will leave out.
            columns = tuple(replace(column, streamed=not column.generated) for column in schema.columns)
            schema = replace(schema, columns=columns)
        layout, outputs = self._selection.layout(schema, ""), self._selection.outputs
        self._names.own_topics(schema.table)
        for output in outputs.of(schema.table):
            if output is not outputs.lead:
                own = self._selection.layout(schema, self._names.name(output, schema.table), output)
                published_schemas(output, options_for(output, self._options), own)
        return layout
