"""A row's cells as the dict that a hook is given, and that dict's edits as cells again."""

from decimal import Decimal
from typing import Any, NamedTuple

from bridge.events import UNCHANGED, Cell, Datum, Row
from bridge.hooks.results import BadResult
from bridge.records.avro import rows
from bridge.records.avro.fields import Field
from bridge.records.shapes.events import TableEvents
from bridge.records.types.codec import Overflow
from bridge.records.types.python import JSON, TEXT, python_type


class GivenRow(NamedTuple):
    cells: Row
    # A copy of the dict that the hook has, since it may edit that in place.
    values: dict[str, Any]
    # The `repr` of each list and dict, which the hook may edit in place too.
    containers: dict[str, str]

    def has(self, column: str, value: object) -> bool:
        """`repr` tells apart what `==` does not: True and 1, or 1.0 and 1.00."""
        if column in self.containers:
            return repr(value) == self.containers[column]
        return column in self.values and (
            value is self.values[column] or repr(value) == repr(self.values[column])
        )


class PythonRows:
    """A cell that the hook leaves alone goes on as it came, so its value never makes the round trip."""

    def __init__(self, events: TableEvents) -> None:
        self._events = events
        self._encoding = events.options.encoding
        self._types = {
            column.name: TEXT if column.name in events.layout.hashed else python_type(column.type)
            for column in events.layout.columns
        }
        self._required = {name for name, column in events.columns.items() if column.codec.null_index is None}
        self._required |= {key.column for key in events.fields.key_fields if key.codec.key_null_index is None}

    def given(self, row: Row, *, key_only: bool = False) -> GivenRow:
        values: dict[str, Any] = {}
        containers = {}
        for name, column in self._events.columns.items():
            cell = row[column.position]
            if not isinstance(cell, Datum):
                # In a key-only row, NULL means that the column was not sent.
                if not (key_only and cell is None):
                    values[name] = cell
                continue
            try:
                text = column.codec.text(cell)
            except ValueError as error:
                raise rows.unwritable(self._events.fields, column, row, error) from None
            try:
                values[name] = value = self._types[name].from_text(text)
                if isinstance(value, list | dict):
                    containers[name] = repr(value)
            except (ValueError, ArithmeticError, RecursionError):
                values[name] = text
        return GivenRow(row, values, containers)

    def cells(self, given: GivenRow, values: dict[str, Any]) -> Row:
        """A column that `values` lacks is NULL, as in a key-only row."""
        cells = list(given.cells)
        for name, column in self._events.columns.items():
            if name not in values:
                cells[column.position] = None
            elif not given.has(name, values[name]):
                cells[column.position] = self._cell(column, values[name])
        return tuple(cells)

    def with_equal_keys(self, old: Row, new: Row) -> Row:
        """`old`, with the new row's cell for each part of the key that only differs in being text or binary."""
        cells = list(old)
        for column in self._events.fields.identity_fields:
            was, now = old[column.position], new[column.position]
            if isinstance(was, Datum) and isinstance(now, Datum) and was.binary != now.binary:
                cells[column.position] = now if column.codec.text(was) == column.codec.text(now) else was
        return tuple(cells)

    def _cell(self, column: Field, value: object) -> Cell:
        kind = self._types[column.column]
        if value is None and column.column not in self._required:
            return None
        try:
            if value is None:
                raise ValueError("it cannot be NULL")
            if value is UNCHANGED:
                raise ValueError("only PostgreSQL can leave a value out")
            datum = Datum(False, kind.text_of(value).encode(self._encoding))
            decoded = column.codec.decode(datum)
            if kind is not JSON and isinstance(value, Decimal | int) and isinstance(decoded, Overflow):
                raise ValueError("it has more digits than the column")
        except UnicodeError:
            reason = "the database's encoding cannot hold it"
        except (ValueError, ArithmeticError) as error:
            reason = f"it {error}" if isinstance(error, BadResult) else str(error)
        else:
            return datum
        raise BadResult(f"gave the column {column.column!r} a value that does not fit: {reason}")
