"""The selected tables as the bridge would capture them, before anything is installed."""

from dataclasses import replace

from bridge.catalog.shape import Layout, TableShape
from bridge.postgres.capture import Capture
from bridge.postgres.catalog import Catalog


class Preview:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture
        self._selection = capture.selection
        self._foreign_publication = capture.config.postgres.publication is not None
        # Asked as for pgoutput, since pglogical's tables may not be there yet.
        catalog = Catalog(capture.catalog.connection, capture.config, "pgoutput")
        self._seen = catalog.survey()
        self.shapes = catalog.shapes([seen.id for seen in self._seen if self._selection.wants(seen.table)])

    def unmatched(self) -> list[tuple[str, str]]:
        return self._selection.unmatched(self.shapes, [seen.table for seen in self._seen])

    def refusal(self, shape: TableShape) -> str | None:
        why = self._selection.refusal(shape) if self._foreign_publication else self._selection.obstacle(shape)
        return why and f"{shape.table} cannot be captured: {why}"

    def layout(self, shape: TableShape) -> Layout:
        """Raises what the bridge would raise about the table's columns."""
        if not (self._foreign_publication or self._capture.sends_generated_columns):
            # A table that is in no publication yet does not show which columns the plugin will leave out.
            columns = tuple(replace(column, streamed=not column.generated) for column in shape.columns)
            shape = replace(shape, columns=columns)
        return self._selection.layout(shape, "")
