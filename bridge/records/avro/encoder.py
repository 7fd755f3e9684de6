"""Rows and logical messages as Avro envelopes, in Confluent's framing."""

from bridge.events import Change, Row, Update
from bridge.records.avro import envelope, rows
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.rows import Image
from bridge.records.batch import Headers
from bridge.records.routes import TOMBSTONE, Destination, Output, Record, Route
from bridge.records.transactions import Counters, Stamp

NEW_KEY_HEADER = "__debezium.newkey"
OLD_KEY_HEADER = "__debezium.oldkey"


def avro_route(plan: RowPlan, *, watched: bool = False, dead_letters_above: int | None = None) -> Route:
    encoder = AvroEncoder(plan)
    output = Output(Destination("main", plan.topic, plan.partitions, Counters(plan.topic)), encoder)
    return Route(
        plan.table, (output,), encoder, plan.wire_columns, plan.copy_formats, watched, dead_letters_above
    )


def _with_tombstone(delete: Record) -> list[Record]:
    return [delete] if delete.key is None else [delete, Record(TOMBSTONE, delete.key, None, delete.headers)]


class AvroEncoder:
    """The `Encoder` that follows a `RowPlan`."""

    def __init__(self, plan: RowPlan, *, skips_truncates: bool = False) -> None:
        self.plan = plan
        self._skips_truncates = skips_truncates

    def key(self, row: Row) -> bytes | None:
        return rows.key_of(self.plan, row)

    def change(self, change: Change, stamp: Stamp) -> list[Record]:
        plan, old, key_only = self.plan, change.old, not change.old_is_whole
        if change.new is None:
            return [] if old is None else _with_tombstone(self._delete(old, key_only, stamp))
        new = rows.completed(change.new, old)
        if old is not None and rows.identity_changed(plan, old, new, key_only=key_only):
            return self._key_change(old, new, key_only, stamp)
        operation = "u" if old is not None or isinstance(change, Update) else "c"
        before = None if old is None or key_only else rows.image_of(plan, old)
        return [self._record(operation, self.key(new), before, rows.image_of(plan, new), stamp)]

    def snapshot_row(self, row: Row, stamp: Stamp) -> list[Record]:
        return [self._record("r", self.key(row), None, rows.image_of(self.plan, row), stamp)]

    def truncate(self, stamp: Stamp) -> list[Record]:
        return [] if self._skips_truncates else [self._record("t", None, None, None, stamp)]

    def _delete(self, old: Row, key_only: bool, stamp: Stamp) -> Record:
        key = rows.key_of(self.plan, old, key_only=key_only)
        return self._record("d", key, rows.image_of(self.plan, old, key_only=key_only), None, stamp)

    def _key_change(self, old: Row, new: Row, key_only: bool, stamp: Stamp) -> list[Record]:
        old_key = rows.key_of(self.plan, old, key_only=key_only)
        before = rows.image_of(self.plan, old, key_only=key_only)
        new_key, after = self.key(new), rows.image_of(self.plan, new)
        delete = self._record("d", old_key, before, None, stamp)
        # A reader must fetch the values that PostgreSQL left out from the row under the old key.
        create = self._record("c", new_key, before if after.unchanged else None, after, stamp.following())
        return [
            *_with_tombstone(delete._replace(headers=self._key_header(NEW_KEY_HEADER, new, new_key))),
            create._replace(headers=self._key_header(OLD_KEY_HEADER, old, old_key)),
        ]

    def _key_header(self, name: str, row: Row, key: bytes | None) -> Headers | None:
        if key is None:
            return None
        return [(name, rows.key_as_json(self.plan, row) if self.plan.options.profile == "debezium" else key)]

    def _record(
        self, operation: str, key: bytes | None, before: Image | None, after: Image | None, stamp: Stamp
    ) -> Record:
        plan = self.plan
        value = envelope.images(before, after) | envelope.context(plan.options, plan.table, operation, stamp)
        return Record(operation, key, plan.value_encoder.encode(value))
