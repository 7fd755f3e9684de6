"""How the rows of one relation, in one schema, become records."""

from collections.abc import Sequence
from functools import cached_property

from bridge.errors import ProtocolError
from bridge.kafka.formats import header
from bridge.records.avro.fields import Field
from bridge.records.avro.schemas import avro_schemas, codecs_of
from bridge.records.avro.writer import AvroWriter
from bridge.records.names import field_names
from bridge.records.types.codec import Options
from bridge.tables.schema import Layout


class RowFields:
    """Cheap to make: codecs wait for the first row that needs them.

    `wire_columns` names the cells of a row in the order that they arrive, published or not.
    `text_columns` are those that a COPY selects as text.
    """

    def __init__(
        self, layout: Layout, options: Options, wire_columns: Sequence[str], text_columns: frozenset[str]
    ) -> None:
        self.layout = layout
        self.options = options
        self.table = layout.table
        self.wire_columns = tuple(wire_columns)
        self.text_columns = text_columns
        missing = {column.name for column in layout.columns}.difference(wire_columns)
        if missing:
            raise ProtocolError(f"PostgreSQL's rows of {self.table} lack the column {min(missing)!r}.")

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        names = self._field_names()
        positions = {name: position for position, name in enumerate(self.wire_columns)}
        return tuple(
            Field(column, names[column], positions[column], codec)
            for column, codec in codecs_of(self.layout, self.options).items()
        )

    @cached_property
    def key_fields(self) -> tuple[Field, ...]:
        """The message key."""
        return self._named(self.layout.message_key)

    @cached_property
    def identity_fields(self) -> tuple[Field, ...]:
        """The row key, then the rest of the message key. A change to any of them makes another row."""
        return self._named(tuple(dict.fromkeys(self.layout.schema.key + self.layout.message_key)))

    @cached_property
    def copy_formats(self) -> tuple[bool, ...]:
        """For each cell of a COPY row, whether it is binary."""
        return tuple(name not in self.text_columns for name in self.wire_columns)

    def _field_names(self) -> dict[str, str]:
        return {column.name: column.name for column in self.layout.columns}

    def _named(self, columns: tuple[str, ...]) -> tuple[Field, ...]:
        by_column = {field.column: field for field in self.fields}
        return tuple(by_column[column] for column in columns)


class RowPlan(RowFields):
    """The fields under their Avro names, with all else that a plain Avro envelope needs."""

    def __init__(
        self,
        layout: Layout,
        options: Options,
        *,
        key_schema_id: int | None,
        value_schema_id: int,
        partitions: int,
        wire_columns: Sequence[str],
        text_columns: frozenset[str] = frozenset(),
    ) -> None:
        if partitions < 1:
            raise ValueError("a topic has at least one partition")
        if layout.message_key and key_schema_id is None:
            raise ValueError("a message key needs a schema id")
        super().__init__(layout, options, wire_columns, text_columns)
        self.topic = layout.topic
        self.partitions = partitions
        self.key_header = b"" if key_schema_id is None else header(key_schema_id)
        self.value_header = header(value_schema_id)

    @cached_property
    def key_encoder(self) -> AvroWriter:
        return AvroWriter(avro_schemas(self.layout, self.options).key, self.key_header)

    @cached_property
    def value_encoder(self) -> AvroWriter:
        return AvroWriter(avro_schemas(self.layout, self.options).value, self.value_header)

    def _field_names(self) -> dict[str, str]:
        return field_names(self.layout.columns, self.options.profile)
