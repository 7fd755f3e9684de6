"""A change as plain values with their schemas: what every shape starts from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bridge.config.outputs import OutputConfig
from bridge.events import Change, Row, Update
from bridge.kafka.formats import AvroSchema
from bridge.records.avro import envelope, rows
from bridge.records.avro.naming import with_own_names
from bridge.records.avro.plan import RowFields
from bridge.records.avro.rows import Image
from bridge.records.avro.schemas import envelope_schema, table_schemas, without_additions
from bridge.records.names import topic_name
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.records.types.connect import default_of
from bridge.tables.schema import Layout

Values = dict[str, Any]


class Event(NamedTuple):
    """One of Debezium's change events. Keys and images go by the columns' own names."""

    # c, u, d, r or t
    operation: str
    key: Values | None
    before: Image | None
    after: Image | None
    # A value of `TableEvents.envelope_schema`. It also has the added fields that the schema may lack.
    envelope: Values
    stamp: Stamp
    # `before` has only the columns of the replica identity.
    key_only: bool = False
    # For the delete and the create of a key change, the key of the other.
    other_key: Values | None = None


class TableEvents:
    """Makes the events of one relation, in one schema, for one output."""

    def __init__(
        self,
        output: OutputConfig,
        options: Options,
        layout: Layout,
        wire_columns: Sequence[str],
        text_columns: frozenset[str] = frozenset(),
    ) -> None:
        self.output, self.options, self.layout, self.table = output, options, layout, layout.table
        self.fields = RowFields(layout, options, wire_columns, text_columns)
        self.columns = {field.column: field for field in self.fields.fields}
        self.has_additions = has_additions(output)
        is_routed = bool(output.topic or output.topic_rewrites or output.topic_column)
        # `<name>.<schema>.<table>`, wherever the records go.
        self.table_topic = (
            topic_name(options.name, layout.table, options.profile, ()) if is_routed else layout.topic
        )
        self.namespace = layout.topic if output.schema_names == "topic" else self.table_topic
        schemas = table_schemas(replace(layout, topic=self.namespace), options)
        self.row_schema = with_own_names(schemas.row, self.namespace)
        self.key_schema = with_own_names(schemas.key, self.namespace) if schemas.key else None
        whole = envelope_schema(self.namespace, self.row_schema)
        self.envelope_schema: AvroSchema = whole if self.has_additions else without_additions(whole)
        # What stands in the place of NULL, by column.
        self.defaults = {
            name: default
            for name, field in self.columns.items()
            if output.null_as_default and (default := default_of(field.codec.value_schema)) is not None
        }

    @property
    def skips_key_changes(self) -> bool:
        """Debezium skips an update before it looks at its key."""
        return self.output.profile == "debezium" and "u" in self.output.skip_operations

    def of_change(self, change: Change, stamp: Stamp) -> list[Event]:
        """One event, or a delete and a create where the row gets another key, less those that are skipped."""
        old, key_only, skipped = change.old, not change.old_is_whole, self.output.skip_operations
        if change.new is None:
            return [] if old is None or "d" in skipped else [self._delete(old, key_only, stamp)]
        new = rows.completed(change.new, old)
        if old is not None and rows.identity_changed(self.fields, old, new, key_only=key_only):
            return [] if self.skips_key_changes else self._key_change(old, new, key_only, stamp)
        operation = "u" if old is not None or isinstance(change, Update) else "c"
        if operation in skipped:
            return []
        before = None if old is None or key_only else self._image(old)
        return [self.event(operation, self.key(new), before, self._image(new), stamp)]

    def of_snapshot_row(self, row: Row, stamp: Stamp) -> list[Event]:
        return [self.event("r", self.key(row), None, self._image(row), stamp)]

    def of_truncate(self, stamp: Stamp) -> list[Event]:
        return [] if "t" in self.output.skip_operations else [self.event("t", None, None, None, stamp)]

    def key(self, row: Row, *, key_only: bool = False) -> Values | None:
        key = rows.key_values(self.fields, row, key_only=key_only)
        if key is None or not self.defaults:
            return key
        return {name: self.defaults.get(name) if value is None else value for name, value in key.items()}

    def _delete(self, old: Row, key_only: bool, stamp: Stamp) -> Event:
        key, before = self.key(old, key_only=key_only), self._image(old, key_only=key_only)
        return self.event("d", key, before, None, stamp, key_only=key_only)

    def _key_change(self, old: Row, new: Row, key_only: bool, stamp: Stamp) -> list[Event]:
        delete, new_key = self._delete(old, key_only, stamp), self.key(new)
        events = []
        if "d" not in self.output.skip_operations:
            events.append(delete._replace(other_key=new_key))
            stamp = stamp.following()
        if "c" not in self.output.skip_operations:
            after = self._image(new)
            # A reader must fetch the values that PostgreSQL left out from the row under the old key.
            before = delete.before if after.unchanged and self.has_additions else None
            create = self.event("c", new_key, before, after, stamp, key_only=key_only and before is not None)
            events.append(create._replace(other_key=delete.key))
        return events

    def _image(self, row: Row, *, key_only: bool = False) -> Image:
        image = rows.image_of(self.fields, row, key_only=key_only)
        for name, default in self.defaults.items():
            if image.values[name] is None and name not in image.unchanged:
                image.values[name] = default
        return image

    def event(
        self,
        operation: str,
        key: Values | None,
        before: Image | None,
        after: Image | None,
        stamp: Stamp,
        *,
        key_only: bool = False,
    ) -> Event:
        value = {
            **envelope.images(before, after),
            "source": envelope.source_block(self.options, self.table, stamp),
            "transaction": transaction_of(self.output, stamp),
            "op": operation,
            **envelope.times(stamp.now_us),
        }
        return Event(operation, key, before, after, value, stamp, key_only)


def has_additions(output: OutputConfig) -> bool:
    """Whether an envelope has our own fields, and always a `transaction`.

    An Avro reader skips the fields that it does not know. A JSON reader may refuse them.
    """
    return output.profile == "native" or (output.encoding == "avro" and output.shape == "envelope")


def transaction_of(output: OutputConfig, stamp: Stamp) -> Values | None:
    """Debezium has the block only beside a transaction topic, and its id holds the event's own position."""
    if has_additions(output):
        return envelope.transaction_block(stamp)
    if output.transaction_topic is None or stamp.marker != "false" or not stamp.xid:
        return None
    return envelope.transaction_block(stamp) | {"id": f"{stamp.xid}:{stamp.lsn}"}
