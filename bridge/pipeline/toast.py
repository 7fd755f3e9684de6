"""Fills in the TOASTed values that an update left out, from the table as it is now."""

from collections.abc import Sequence

from bridge.events import UNCHANGED, Datum, Row
from bridge.pipeline.ports import Source
from bridge.records.types.codec import Options
from bridge.records.types.columns import codec_for
from bridge.tables.schema import Layout


class ToastReader:
    """A value that cannot be had, as of a row that is gone, stays marked as unchanged."""

    def __init__(self, source: Source, layout: Layout, options: Options, wire_columns: Sequence[str]) -> None:
        self._source = source
        self._schema = schema = layout.schema
        self._published = {column.name: column for column in layout.columns}
        self._wire_columns = wire_columns
        self._key_codecs = {
            name: codec_for(schema.column(name), options, hashed=False) for name in schema.key
        }

    def __call__(self, row: Row, xid: int) -> Row:
        cells = dict(zip(self._wire_columns, row, strict=True))
        lacking = [name for name in self._published if cells[name] is UNCHANGED]
        try:
            key = [
                codec.text(cell)
                for name, codec in self._key_codecs.items()
                if isinstance(cell := cells[name], Datum)
            ]
        except ValueError:
            # The encoder meets the same value, and says what is wrong with it.
            return row
        if not lacking or not key or len(key) < len(self._key_codecs):
            return row
        for name, text in self._source.read_values(self._schema, key, lacking, xid).items():
            if text is not None:
                cells[name] = Datum(False, text)
            elif not self._published[name].not_null:
                cells[name] = None
        return tuple(cells.values())
