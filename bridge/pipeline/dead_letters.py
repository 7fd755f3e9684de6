"""Puts an entry on `<name>.dead_letters` in the place of each record that cannot be published."""

from functools import cached_property

from bridge.errors import TextValuesNeeded
from bridge.events import Datum
from bridge.kafka import formats
from bridge.kafka.dead_letters import DeadLetter, encode_dead_letter
from bridge.pipeline.ports import Ports
from bridge.records.types.codec import Options
from bridge.records.types.columns import codec_for
from bridge.records.writer import RecordWriter, Rejected
from bridge.snapshots.reader import can_use_watermarks
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker

# A longer key is cut short, and its table is then mended whole.
_LONGEST_KEY_TEXT = 200


class DeadLetterWriter:
    """Writes the entries, and marks their tables incomplete in the same Kafka transaction."""

    def __init__(self, ports: Ports, options: Options, tables: TableTracker, writer: RecordWriter) -> None:
        self._ports = ports
        self._options = options
        self._topic = formats.dead_letters_topic(options.name)
        self._tables = tables
        self._writer = writer

    def write_rejected(self) -> None:
        for rejected in self._writer.take_rejected():
            state, stamp = self._tables.states[rejected.route.table], rejected.stamp
            key = self._key(state, rejected)
            letter = DeadLetter(
                table=state.table,
                key={name: text and text[:_LONGEST_KEY_TEXT] for name, text in key.items()},
                operation=rejected.operation,
                commit_lsn=stamp.commit_lsn,
                total_order=stamp.total_order - 1,
                commit_time=stamp.commit_time,
                cause=rejected.error.cause,
            )
            batch = self._writer.buffer.batch(None, self._topic, 0)
            batch.append(None, encode_dead_letter(self._schema_id, letter))
            texts = tuple(
                text for text in key.values() if text is not None and len(text) <= _LONGEST_KEY_TEXT
            )
            findable = can_use_watermarks(state) and len(texts) == len(key)
            reset = _removes_a_row(state, rejected)
            self._tables.repairs.dead_lettered(
                state.table, texts if findable else None, stamp.commit_lsn, reset=reset
            )

    @cached_property
    def _schema_id(self) -> int:
        self._ports.topics.ensure([self._topic])
        return self._ports.schemas.register(f"{self._topic}-value", formats.load_schema("dead-letter"))

    def _key(self, state: TableState, rejected: Rejected) -> dict[str, str | None]:
        key: dict[str, str | None] = dict.fromkeys(state.schema.key)
        for name in key:
            codec = codec_for(state.schema.column(name), self._options, hashed=name in state.hashed)
            position = rejected.route.columns.index(name)
            cells = (row[position] for row in (rejected.new, rejected.old) if row)
            if datum := next((cell for cell in cells if isinstance(cell, Datum)), None):
                try:
                    key[name] = codec.text(datum)
                except (ValueError, TextValuesNeeded):
                    continue
        return key


def _removes_a_row(state: TableState, rejected: Rejected) -> bool:
    """Reading the table cannot tell consumers that a row is gone. Only a truncate record before it can."""
    old, new = rejected.old, rejected.new
    if old is None or new is None:
        return new is None
    positions = [rejected.route.columns.index(name) for name in (*state.schema.key, *state.message_key)]
    return any(isinstance(new[at], Datum) and new[at] != old[at] for at in positions)
