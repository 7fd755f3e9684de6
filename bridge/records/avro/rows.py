"""From the cells of a row to its image and its key, and the errors that name the row."""

import base64
import json
from dataclasses import dataclass, field

from bridge.errors import DataError, TextValuesNeeded
from bridge.events import UNCHANGED, Datum, Row
from bridge.records.avro.fields import Field
from bridge.records.avro.plan import RowFields, RowPlan
from bridge.records.types.codec import Fast

_LONGEST_QUOTED_KEY = 80


@dataclass
class Image:
    """A row as `before` or `after` holds it, with what the envelope must say about it."""

    values: dict[str, object] = field(default_factory=dict)
    unchanged: list[str] = field(default_factory=list)
    overflow: dict[str, str] = field(default_factory=dict)


def completed(new: Row, old: Row | None) -> Row:
    """The new row, with each unchanged TOAST value that the old row holds."""
    if old is None:
        return new
    return tuple(
        was if now is UNCHANGED and was is not None else now for now, was in zip(new, old, strict=True)
    )


def identity_changed(plan: RowFields, old: Row, new: Row, *, key_only: bool) -> bool:
    return any(
        old[part.position] != new[part.position]
        for part in plan.identity_fields
        if not (key_only and old[part.position] is None)
    )


def image_of(plan: RowFields, row: Row, *, key_only: bool = False) -> Image:
    image = Image()
    for part in plan.fields:
        cell = row[part.position]
        try:
            if isinstance(cell, Datum):
                value = part.value(cell, image.overflow)
            elif cell is None:
                value = part.null(key_only=key_only)
            else:
                value = part.codec.placeholder
                image.unchanged.append(part.column)
        except ValueError as error:
            raise unwritable(plan, part, row, error) from None
        image.values[part.name] = value
    return image


def key_of(plan: RowPlan, row: Row, *, key_only: bool = False) -> bytes | None:
    """The framed message key, if the table has one."""
    values = key_values(plan, row, key_only=key_only)
    return None if values is None else plan.key_encoder.encode(values)


def key_values(plan: RowFields, row: Row, *, key_only: bool = False) -> dict[str, object] | None:
    if not plan.key_fields:
        return None
    values = {}
    for part in plan.key_fields:
        cell = row[part.position]
        # In an old key, NULL means that the column was not sent: a replica identity's columns cannot be NULL.
        if cell is UNCHANGED or (key_only and cell is None):
            raise DataError(
                f"PostgreSQL did not send column {part.column!r} of {plan.table}{where(plan, row)}, "
                "which is part of the message key.",
                "Choose a message key within the replica identity, or set REPLICA IDENTITY FULL "
                "and run `walbridge rebuild`.",
            )
        try:
            values[part.name] = part.key_value(cell)
        except ValueError as error:
            raise unwritable(plan, part, row, error) from None
    return values


def key_as_json(plan: RowFields, row: Row) -> bytes:
    """A valid key in the form that Kafka Connect gives a struct in a header."""

    def encode(part: Field) -> str:
        cell = row[part.position]
        if part.codec.fast is Fast.DECIMAL and isinstance(cell, Datum):
            return part.codec.text(cell)
        return json.dumps(
            part.key_value(cell),
            ensure_ascii=False,
            separators=(",", ":"),
            default=lambda raw: base64.b64encode(raw).decode(),
        )

    return ("{" + ",".join(f'"{part.name}":{encode(part)}' for part in plan.key_fields) + "}").encode()


def unwritable(plan: RowFields, part: Field, row: Row, error: ValueError) -> DataError:
    # Python's own message for bad text quotes its bytes.
    reason = f"it is not valid {error.encoding}" if isinstance(error, UnicodeDecodeError) else str(error)
    return DataError(
        f"Cannot carry column {part.column!r} of {plan.table}{where(plan, row)}: {reason}.",
        "Nothing past it was confirmed. Exclude the column, or fix the value and run `walbridge rebuild`.",
    )


def where(plan: RowFields, row: Row) -> str:
    """What follows the table's name to name the row."""
    parts = [f"{part.column}={_key_text(part, row)}" for part in plan.identity_fields]
    return f" in the row with {', '.join(parts)}" if parts else ""


def _key_text(part: Field, row: Row) -> str:
    cell = row[part.position]
    if not isinstance(cell, Datum):
        return "(not sent)"
    try:
        text = part.codec.text(cell)
    except (ValueError, TextValuesNeeded):
        return "(unreadable)"
    return repr(text if len(text) <= _LONGEST_QUOTED_KEY else text[:_LONGEST_QUOTED_KEY] + "...")
