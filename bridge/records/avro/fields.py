"""What one cell of a row becomes in a record's image or key."""

from dataclasses import dataclass

from bridge.events import Cell, Datum
from bridge.records.types.codec import Codec, Overflow


@dataclass(slots=True)
class Field:
    """A published column. Its methods raise ValueError for a cell that cannot be written."""

    column: str
    # What an image or a key calls it.
    name: str
    # Its index in a row as PostgreSQL sends it.
    position: int
    codec: Codec

    def value(self, datum: Datum, overflow: dict[str, str]) -> object:
        """The field's value. Adds the column's text to `overflow` if the field cannot hold it."""
        value = self.codec.decode(datum)
        if not isinstance(value, Overflow):
            return value
        overflow[self.column] = value.text
        return self.codec.filler if value.stand_in is None else value.stand_in

    def null(self, *, key_only: bool) -> object:
        """In a key-only image, null means that the column was not sent."""
        if self.codec.null_index is None and not key_only:
            raise ValueError("it is NULL, but its field is required")
        return self.codec.filler

    def key_value(self, cell: Cell) -> object:
        if cell is None:
            if self.codec.key_null_index is None:
                raise ValueError("it is NULL, but is part of the message key")
            return None
        if not isinstance(cell, Datum):
            raise ValueError("it is part of the message key, but PostgreSQL left out its TOASTed value")
        value = self.codec.decode(cell)
        if not isinstance(value, Overflow):
            return value
        if self.codec.key_text_index is not None:
            return value.text
        if value.stand_in is None:
            raise ValueError("it is part of the message key, whose Avro type cannot hold it")
        return value.stand_in
