"""The shape `flat`: the row alone, as Debezium's ExtractNewRecordState leaves it."""

from typing import Any, Literal, NamedTuple

from bridge.config.outputs import DeleteMode
from bridge.errors import DataError
from bridge.records.avro.rows import Image
from bridge.records.json.native import text_writer
from bridge.records.routes import TOMBSTONE
from bridge.records.shapes.addressing import Addressing, loss_headers
from bridge.records.shapes.drafts import Content, Draft, DraftHeaders, Form, Text, Typed
from bridge.records.shapes.events import Event, TableEvents, Values
from bridge.records.shapes.flat_fields import DELETED, FlatField, added_fields, flat_fields, zero_of
from bridge.records.types.connect import non_null, type_name
from bridge.records.types.debezium import UNAVAILABLE


class _Deletes(NamedTuple):
    # What the delete itself becomes: the old row, a null that keeps its schema, Kafka's null, or no record.
    value: Literal["row", "null", "tombstone", "dropped"]
    keeps_tombstone: bool


_DELETES: dict[DeleteMode, _Deletes] = {
    "delete-to-tombstone": _Deletes("tombstone", False),
    "tombstone": _Deletes("null", False),
    "null-with-tombstone": _Deletes("null", True),
    "drop": _Deletes("dropped", False),
    "rewrite": _Deletes("row", False),
    "rewrite-with-tombstone": _Deletes("row", True),
}


class FlatShape:
    def __init__(self, events: TableEvents, addressing: Addressing) -> None:
        output, flat = events.output, events.output.flat
        self._events = events
        self._addressing = addressing
        self._deletes = _DELETES[flat.deletes]
        self._added = added_fields(events, flat.add_fields, flat.field_prefix)
        self._headers = added_fields(events, flat.add_headers, flat.header_prefix)
        fields = flat_fields(events, self._added)
        self._by_source = {field.source: field for field in fields}
        self.moves = [(field.described["name"], field.source, field.mask) for field in fields]
        self._tombstones = output.tombstones and self._deletes.keeps_tombstone
        self._tombstone_headers = tuple((added.name, b"d") for added in self._headers if added.field == "op")
        self.key_form = addressing.key_form
        self.value_form = Form(events.row_schema | {"fields": [field.described for field in fields]})
        # Connect's transforms pass a null by, so its schema stays that of the envelope's `after`.
        nulls = events.row_schema if output.profile == "debezium" else self.value_form.schema
        self._null = Typed(Form(["null", nulls]), None)

    def drafts(self, event: Event) -> list[Draft]:
        image, is_delete = event.after or event.before, event.operation == "d"
        if image is None or (is_delete and self._deletes.value == "dropped"):
            return []
        addressing = self._addressing
        key, topic = addressing.key(event.key), addressing.topic(event)
        shared = addressing.key_change_headers(event)
        headers = added_headers = shared + tuple(
            (added.name, Text(added.schema, added.value(event.envelope))) for added in self._headers
        )
        value: Content = self._null if self._deletes.value == "null" else None
        if not is_delete or self._deletes.value == "row":
            row = self._row(event, image)
            value = Typed(self.value_form, row)
            if image.unchanged or image.overflow:
                headers += self._mark_losses(row, image)
        drafts = [Draft(event.operation, key, value, headers, topic)]
        if is_delete and self._tombstones and key is not None:
            if self._events.output.profile == "debezium":
                # Debezium takes a topic from the row, which a tombstone lacks. The two share their headers.
                topic, shared = None, added_headers
            drafts.append(Draft(TOMBSTONE, key, None, shared + self._tombstone_headers, topic))
        return drafts

    def _row(self, event: Event, image: Image) -> Values:
        values = {DELETED: "true" if event.operation == "d" else "false"} | image.values
        for added in self._added:
            values[added.name] = added.value(event.envelope)
        return {
            name: values[source] if mask is None or values[source] is None else mask
            for name, source, mask in self.moves
        }

    def _mark_losses(self, row: Values, image: Image) -> DraftHeaders:
        """Mends the fields that would pass for NULL. The headers never name a dropped or masked field."""
        unchanged, overflow = [], {}
        for column in (*image.unchanged, *image.overflow):
            if (field := self._by_source.get(column)) is None:
                continue
            name = field.described["name"]
            if field.mask is not None:
                row[name] = field.mask
            elif column in image.overflow:
                overflow[name] = image.overflow[column]
                if self._takes_text(field):
                    row[name] = overflow[name]
            else:
                unchanged.append(name)
                self._mark_unchanged(row, field)
        return loss_headers(unchanged, overflow)

    def _takes_text(self, field: FlatField) -> bool:
        output = self._events.output
        if output.profile != "native" or output.encoding == "avro":
            return False
        return output.encoding != "json_with_schema" or bool(text_writer(non_null(field.described["type"])))

    def _mark_unchanged(self, row: Values, field: FlatField) -> None:
        output, name = self._events.output, field.described["name"]
        codec = self._events.columns[field.source].codec
        if codec.placeholder is not None and codec.placeholder != codec.filler:
            return
        if output.encoding == "json":
            del row[name]
        elif (placeholder := _placeholder(codec.value_schema)) is not None:
            row[name] = placeholder
        elif output.reread_toast:
            # The row or the column is gone, so a later record replaces this one. Stopping would be for good.
            row[name] = zero_of(non_null(codec.value_schema))
        else:
            raise DataError(
                f"An update of {self._events.table} left out the TOASTed value of column {field.source!r}, "
                f"and a flat row of the output {output.name} has no way to say so for its type.",
                "Nothing past it was confirmed. Set that output's `reread_toast`, or add the field to its "
                "`flat.drop`. REPLICA IDENTITY FULL avoids this for later updates.",
            )


def _placeholder(schema: Any) -> object:
    """Debezium's mark for an unchanged value, or None for a type that cannot hold it."""
    schema = non_null(schema)
    if isinstance(schema, dict) and ("logicalType" in schema or "scale" in schema):
        return None
    match type_name(schema):
        case "string":
            return UNAVAILABLE
        case "bytes":
            return UNAVAILABLE.encode()
        case "map":
            return {UNAVAILABLE: UNAVAILABLE}
        case "array":
            item = _placeholder(schema["items"])
            return None if item is None else [item]
    return None
