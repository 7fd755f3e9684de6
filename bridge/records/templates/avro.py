"""The templates of a plain Avro envelope and its key. What is the same for all tables is worked out once."""

from functools import lru_cache
from typing import Any, NamedTuple

from bridge.records.avro import envelope
from bridge.records.avro.plan import RowPlan
from bridge.records.avro.rows import Image
from bridge.records.avro.schemas import envelope_schema
from bridge.records.templates.slots import OVERFLOW_SLOTS, slotted
from bridge.records.templates.steps import Format, Part, Template, joined, parts_of, template_of
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

_ENVELOPE_TYPES = {field["name"]: field["type"] for field in envelope_schema("", {})["fields"]}
# A table's own names replace these, each of which must be a part by itself. No real name has a NUL.
_ANY_TABLE = TableName("\0schema", "\0table")


class Occasion(NamedTuple):
    operation: str
    marker: str
    has_origin: bool


def envelope_template(
    plan: RowPlan, before: Image | None, after: Image | None, occasion: Occasion
) -> Template:
    row = ["null", _record({field.name: field.codec.schema for field in plan.fields})]
    types = _ENVELOPE_TYPES | {"before": row, "after": row}
    images, shared = envelope.images(before, after), _shared_parts(plan.options, occasion)
    names = dict(zip(_ANY_TABLE_PARTS, _name_parts(plan.table), strict=True))
    parts: list[Part] = [plan.value_header]
    for name, schema in types.items():
        if name in shared:
            parts += [names.get(part, part) if isinstance(part, bytes) else part for part in shared[name]]
        else:
            parts += parts_of(schema, images[name], Format.AVRO)
    return joined(parts, Format.AVRO)


def key_template(plan: RowPlan, key: dict[str, Any] | None) -> Template | None:
    if key is None:
        return None
    schema = _record({field.name: field.codec.key_schema for field in plan.key_fields})
    return template_of(schema, key, Format.AVRO, plan.key_header)


@lru_cache(maxsize=64)
def _shared_parts(options: Options, occasion: Occasion) -> dict[str, tuple[Part, ...]]:
    """By field, for `_ANY_TABLE`."""
    operation, marker, has_origin = occasion
    context = slotted(
        lambda stamp: envelope.context(options, _ANY_TABLE, operation, stamp), marker, has_origin
    )
    return {
        name: tuple(parts_of(_ENVELOPE_TYPES[name], value, Format.AVRO))
        for name, value in (context | OVERFLOW_SLOTS).items()
    }


def _name_parts(table: TableName) -> list[Part]:
    return [part for name in table for part in parts_of("string", name, Format.AVRO)]


def _record(types: dict[str, Any]) -> dict[str, Any]:
    return {"type": "record", "fields": [{"name": name, "type": schema} for name, schema in types.items()]}


_ANY_TABLE_PARTS = _name_parts(_ANY_TABLE)
