"""The fields of a flat row: which there are, where each comes from, and what masks it."""

import math
from collections.abc import Collection, Iterable
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

from bridge.errors import SetupError
from bridge.kafka.formats import AvroSchema
from bridge.records.avro.naming import AVRO_NAME
from bridge.records.avro.schemas import envelope_schema
from bridge.records.shapes.events import TableEvents, Values
from bridge.records.types import connect
from bridge.records.types.connect import non_null, type_name
from bridge.records.types.values import numbers

DELETED = "__deleted"
# After a name in `drop` or `mask`: a table may lack the field.
IF_PRESENT = "?"

_STRUCT_OF = {
    **dict.fromkeys(("op", "ts_ms", "ts_us", "ts_ns"), ""),
    **dict.fromkeys(("id", "total_order", "data_collection_order"), "transaction"),
}
_ZEROS: dict[str, object] = {
    "boolean": False, "int": 0, "long": 0, "float": 0.0, "double": 0.0, "string": "", "bytes": b"", "array": [],
    "map": {},
}  # fmt: skip
_BITS = {"int16": 16, "int": 32, "long": 64}
_NIL_UUID = "00000000-0000-0000-0000-000000000000"


class Added(NamedTuple):
    """A field of the envelope that a flat row takes along, in its value or as a header."""

    name: str
    # `source`, `transaction`, or empty for the envelope itself.
    struct: str
    field: str
    schema: Any

    def value(self, envelope: Values) -> object:
        holder = envelope[self.struct] if self.struct else envelope
        return None if holder is None else holder[self.field]


class FlatField(NamedTuple):
    # Its name before any renaming.
    source: str
    # The field in the value's schema.
    described: AvroSchema
    # What replaces every value but NULL. None if the field is not masked.
    mask: object


def added_fields(events: TableEvents, references: Iterable[str], prefix: str) -> list[Added]:
    """For references such as `op`, `source.ts_ms` or `table:alias`."""
    structs = {"": _types(envelope_schema(events.namespace, events.row_schema))}
    structs |= {name: _types(non_null(structs[""][name])) for name in ("source", "transaction")}
    added = []
    for reference in references:
        path, _, alias = reference.partition(":")
        struct, _, field = path.rpartition(".")
        struct = struct or _STRUCT_OF.get(field, "source")
        if struct in structs and field not in structs[struct]:
            struct = ""
        schema = non_null(structs.get(struct, {}).get(field))
        if schema is None and struct in structs and events.output.profile == "debezium":
            # Debezium skips it, and connectors list fields that only other databases have.
            continue
        if schema is None or type_name(schema) in ("record", "array", "map"):
            raise _refusal(
                events,
                f"adds {path!r}, which is no single value of the envelope",
                "Name `op`, a `ts_` field, or a field of `source` or `transaction`.",
            )
        if isinstance(schema, dict):
            schema = {key: value for key, value in schema.items() if key != "connect.default"}
        added.append(Added(prefix + (alias or path.replace(".", "_")), struct, field, ["null", schema]))
    return added


def flat_fields(events: TableEvents, added: list[Added]) -> list[FlatField]:
    """The columns, `__deleted` and the added fields, once they are kept or dropped, masked and renamed."""
    flat = events.output.flat
    whole = [*events.row_schema["fields"]]
    if flat.deletes.startswith("rewrite"):
        whole.append(connect.field(DELETED, ["null", "string"]))
    whole += [connect.field(field.name, field.schema) for field in added]
    names = _distinct(events, whole)
    dropped = {_named(events, "drop", name, names) for name in flat.drop}
    masks = {_named(events, "mask", name, names): text for name, text in flat.mask.items()}
    for name in masks if events.output.profile == "native" else ():
        if name in events.layout.message_key or name == events.output.topic_column:
            raise _refusal(
                events,
                f"masks {name!r}, which its {'key' if name in events.layout.message_key else 'topic'} still shows",
                "Hash that column instead, or choose another for `message_keys` or `topic_column`.",
            )
    fields = [
        FlatField(
            name,
            _renamed(described, flat.rename.get(name, name)),
            _mask(events, described, masks[name]) if name in masks else None,
        )
        for name, described in zip(names, whole, strict=True)
        if name not in dropped and (not flat.keep or name in flat.keep)
    ]
    if not _distinct(events, [field.described for field in fields]):
        raise _refusal(events, "leaves no field", "Correct its `flat.keep` or `flat.drop`.")
    return fields


def _types(record: AvroSchema) -> dict[str, Any]:
    return {field["name"]: field["type"] for field in record["fields"]}


def _distinct(events: TableEvents, fields: list[AvroSchema]) -> list[str]:
    names = [field["name"] for field in fields]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise _refusal(
            events,
            f"has two fields named {twice!r}",
            "Change its `flat.rename`, `flat.field_prefix` or the alias of an added field.",
        )
    return names


def _named(events: TableEvents, key: str, name: str, names: Collection[str]) -> str:
    """After a slip or a renamed column, going on would publish what was meant to be hidden."""
    if name in names:
        return name
    if name.endswith(IF_PRESENT):
        return name.removesuffix(IF_PRESENT)
    raise _refusal(
        events,
        f"has no field {name!r}, which its `flat.{key}` names",
        f'Correct the name, or write "{name}{IF_PRESENT}" if only some tables have that field.',
    )


def _renamed(described: AvroSchema, name: str) -> AvroSchema:
    if name == described["name"]:
        return described
    return {key: value for key, value in described.items() if key != AVRO_NAME} | {"name": name}


def _mask(events: TableEvents, described: AvroSchema, text: str) -> object:
    schema = non_null(described["type"])
    try:
        return _parsed(schema, text) if text else zero_of(schema)
    except (ValueError, ArithmeticError):
        raise _refusal(
            events,
            f"masks {described['name']!r} with {text!r}, which is no value of that field's type",
            'Use a text for a text, a number for a number, or "" for the zero of any type.',
        ) from None


def zero_of(schema: Any) -> object:
    if isinstance(schema, list):
        return None
    if isinstance(schema, str):
        return _ZEROS[schema]
    if schema["type"] == "record":
        return {field["name"]: zero_of(field["type"]) for field in schema["fields"]}
    if "scale" in schema:
        return b"\0"
    return _NIL_UUID if schema.get("logicalType") == "uuid" else _ZEROS[schema["type"]]


def _parsed(schema: Any, text: str) -> object:
    described: AvroSchema = {"type": schema} if isinstance(schema, str) else schema
    kind = described.get("connect.type", described["type"])
    if kind == "string":
        return str(UUID(text)) if described.get("logicalType") == "uuid" else text
    if "scale" in described:
        unscaled = Fraction(text) * Fraction(10) ** described["scale"]
        if unscaled.denominator == 1 and abs(unscaled) < 10 ** described["precision"]:
            return numbers.twos_complement(unscaled.numerator)
    elif kind in _BITS and "logicalType" not in described:
        if -(2 ** (_BITS[kind] - 1)) <= int(text) < 2 ** (_BITS[kind] - 1):
            return int(text)
    elif kind in ("float", "double"):
        value = numbers.parse_float4(repr(float(text))) if kind == "float" else float(text)
        if math.isfinite(value):
            return value
    raise ValueError(text)


def _refusal(events: TableEvents, fault: str, remedy: str) -> SetupError:
    error = SetupError(f"The flat row of {events.table} in the output {events.output.name} {fault}.", remedy)
    error.table = events.table
    return error
