"""JSON text as a struct with an inferred schema: what Debezium's EventRouter makes of it, losses included."""

import json
from collections import Counter
from functools import lru_cache
from itertools import chain
from typing import Any

from bridge.records.names import namespace as avro_namespace
from bridge.records.shapes.drafts import Form, Typed
from bridge.records.types.connect import field, type_name

# Confluent's Avro converter gives this name to a struct that has none.
_UNNAMED = "io.confluent.connect.avro.ConnectDefault"
_CLASSES = {"string": str, "boolean": bool, "double": float}


def expand(text: str, name: str | None, *, keep_nulls: bool) -> Typed:
    """`name` is the struct's. Raises ValueError, which quotes no value, where Debezium cannot expand the text."""
    if not text.startswith("{"):
        raise ValueError("it is not a JSON object")
    try:
        # Jackson too stops reading at the end of the first value.
        document, _ = _DECODER.raw_decode(text)
        schema = _Inference(keep_nulls).schema(document, name)
        _number_namesakes(schema, Counter())
        return Typed(form_of(schema), _fitted(document, schema))
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg} at character {error.pos + 1})") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


def form_of(schema: Any) -> Form:
    """The same form for the same schema, so that it is prepared and registered once."""
    return _form(json.dumps(schema))


def struct_schema(name: str | None, types: dict[str, Any]) -> dict[str, Any]:
    namespace, _, simple_name = (name or _UNNAMED).rpartition(".")
    return {
        "type": "record",
        "name": simple_name,
        "namespace": namespace,
        "fields": [field(member, schema) for member, schema in types.items()],
        **({"connect.name": name} if name else {}),
    }


@lru_cache(maxsize=1024)
def _form(schema_text: str) -> Form:
    return Form(json.loads(schema_text))


class _Inference:
    """A null that is kept counts as bytes. Every schema is optional, but that of an array's unlike objects."""

    def __init__(self, keep_nulls: bool) -> None:
        self._keep_nulls = keep_nulls

    def schema(self, value: object, name: str | None) -> list[Any] | None:
        """None for what vanishes."""
        if isinstance(value, dict):
            return ["null", struct_schema(name, self._members(value, name))]
        if isinstance(value, list):
            return ["null", {"type": "array", "items": self._items(value, name)}] if value else None
        if value is None:
            return ["null", "bytes"] if self._keep_nulls else None
        return ["null", _scalar_type(value)]

    def _members(self, members: dict[str, object], name: str | None) -> dict[str, list[Any]]:
        if "" in members:
            raise ValueError("it has a member with no name")
        prefix = f"{name}." if name and name.strip() else ""
        types = {member: self.schema(value, prefix + member) for member, value in members.items()}
        return {member: schema for member, schema in types.items() if schema}

    def _objects(self, objects: list[dict[str, object]], name: str | None) -> Any:
        """A member's type is that of the first object which has a value for it."""
        each = [list(self._members(members, name).items()) for members in objects]
        types: dict[str, list[Any]] = {}
        for member, schema in chain.from_iterable(each):
            if member not in types or types[member][1] == "bytes":
                types[member] = schema
        struct = struct_schema(name, types)
        return ["null", struct] if all(one == each[0] for one in each) else struct

    def _items(self, items: list[Any], name: str | None) -> Any:
        present = [item for item in items if item is not None]
        if present and all(isinstance(item, dict) for item in present):
            return self._objects(present, name)
        schema = self.schema(present[0] if present else None, None)
        if schema is None:
            raise ValueError("it has an array whose items have no type")
        return schema


def _without_null(schema: Any) -> Any:
    return schema[1] if isinstance(schema, list) else schema


def _number_namesakes(declared: Any, seen: Counter[str]) -> None:
    """Avro would take two structs of one name for one type."""
    schema = _without_null(declared)
    if type_name(schema) == "array":
        _number_namesakes(schema["items"], seen)
    elif type_name(schema) == "record":
        full_name = avro_namespace(f"{schema['namespace']}.{schema['name']}")
        while seen[full_name]:
            seen[full_name] += 1
            schema["name"] += str(seen[full_name])
            full_name += str(seen[full_name])
        seen[full_name] = 1
        for member in schema["fields"]:
            _number_namesakes(member["type"], seen)


def _scalar_type(value: object) -> str:
    if type(value) is not int:
        return next((name for name, kind in _CLASSES.items() if type(value) is kind), "")
    if not -(2**63) <= value < 2**63:
        raise ValueError("it has an integer beyond 64 bits")
    return "int" if -(2**31) <= value < 2**31 else "long"


def _fitted(value: Any, declared: Any) -> object:
    schema = _without_null(declared)
    if value is None and schema is not declared:
        return None
    if isinstance(value, dict) and type_name(schema) == "record":
        return {part["name"]: _fitted(value.get(part["name"]), part["type"]) for part in schema["fields"]}
    if isinstance(value, list) and type_name(schema) == "array":
        return [_fitted(item, schema["items"]) for item in value]
    if _scalar_type(value) != schema:
        raise ValueError("it has an array of mixed types")
    return value


def _refuse(constant: str) -> None:
    raise ValueError(f"it is not JSON, which has no {constant}")


_DECODER = json.JSONDecoder(parse_constant=_refuse)
