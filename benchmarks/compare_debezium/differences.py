"""Finds every place where two tools' records differ, with no judgement of any."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from benchmarks.compare_debezium.capture import Capture, Record

ABSENT = "(absent)"
_ROW_PARTS = ("key", "before", "after")


@dataclass(frozen=True)
class Difference:
    table: str
    # Such as "schema.after.price.type" or "source.lsn".
    path: str
    debezium: Any
    walbridge: Any
    # The declared type, where the path leads into a column.
    column_type: str | None
    # Our envelope. None for a schema or a tombstone.
    envelope: dict[str, Any] | None

    @property
    def column(self) -> str | None:
        return _column_in(self.path)

    def __str__(self) -> str:
        where = " ".join(filter(None, [self.table, self.envelope and self.envelope["op"], self.path]))
        kind = f" ({self.column_type})" if self.column_type else ""
        return f"{where}{kind}: Debezium {self.debezium!r:.150}, walbridge {self.walbridge!r:.150}"


def _column_in(path: str) -> str | None:
    part, *rest = path.removeprefix("schema.").split(".")
    return rest[0] if part in _ROW_PARTS and rest else None


def find_differences(capture: Capture) -> Iterator[Difference]:
    for table in sorted(capture.debezium.keys() | capture.walbridge.keys()):
        theirs, ours = (_in_order(side.get(table, [])) for side in (capture.debezium, capture.walbridge))
        if _operations(theirs) != _operations(ours):
            yield Difference(table, "operations", _operations(theirs), _operations(ours), None, None)
            continue
        schemas_seen = set()
        for left, right in zip(theirs, ours, strict=True):
            found = [(*each, right.value) for each in _differ("", _content(left), _content(right))]
            schemas = (left.key_schema, left.value_schema, right.key_schema, right.value_schema)
            if right.value and (text := json.dumps(schemas)) not in schemas_seen:
                schemas_seen.add(text)
                found += [(*each, None) for each in _differ("schema", _schemas(left), _schemas(right))]
            for path, first, second, envelope in found:
                kind = capture.types.get((table, _column_in(path) or ""))
                yield Difference(table, path, first, second, kind, envelope)


def _in_order(records: list[Record]) -> list[Record]:
    """A snapshot's rows have no order."""
    return sorted(records, key=lambda record: (0, repr(record.key)) if _operation(record) == "r" else (1, ""))


def _operation(record: Record) -> str:
    return record.value["op"] if record.value else "-"


def _operations(records: list[Record]) -> str:
    return "".join(map(_operation, records))


def _content(record: Record) -> dict[str, Any]:
    return {"key": record.key, "headers": record.headers, **(record.value or {})}


def _schemas(record: Record) -> dict[str, Any]:
    return {"key": _outline(record.key_schema, {}), **_outline(record.value_schema, {})}


def _outline(schema: Any, named: dict[str, Any], namespace: str = "") -> Any:
    """A schema as nested dictionaries, with fields under their names and properties under `@name`."""
    if isinstance(schema, str):
        return named.get(schema) or named.get(f"{namespace}.{schema}") or {"@type": schema}
    if isinstance(schema, list):
        (branch,) = (each for each in schema if each != "null")
        return _outline(branch, named, namespace) | {"@null_branch": schema.index("null")}
    if schema is None:
        return None
    outline = {f"@{key}": value for key, value in schema.items() if key not in ("fields", "items")}
    if schema["type"] == "record":
        namespace = outline.setdefault("@namespace", namespace)
        named[f"{namespace}.{schema['name']}"] = outline
    if "items" in schema:
        outline["@items"] = _outline(schema["items"], named, namespace)
    for field in schema.get("fields", ()):
        extras = {f"@field_{key}": value for key, value in field.items() if key not in ("name", "type")}
        outline[field["name"]] = _outline(field["type"], named, namespace) | extras
    return outline


def _differ(path: str, left: Any, right: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            yield from _differ(f"{path}.{key}".lstrip("."), left.get(key, ABSENT), right.get(key, ABSENT))
        orders = [
            [key for key in side if key in left and key in right and key[0] != "@"] for side in (left, right)
        ]
        if path.startswith("schema") and "@type" in left and orders[0] != orders[1]:
            yield f"{path}.@field_order", *orders
    # As text, so that NaN equals itself and -0.0 is not 0.0.
    elif repr(left) != repr(right):
        yield path, left, right
