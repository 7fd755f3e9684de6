"""Confirms many schema ids with a few requests, so that a restart does not ask about each table."""

import hashlib
import json
from typing import Any

from bridge.kafka.formats import AvroSchema
from bridge.kafka.registry_http import RegistryHttp

# So few subjects are as quickly asked about one by one.
_FEW_SUBJECTS = 6
_PAGE_ENTRIES = 500
# A registry that ignores the filters sends all that it has, for every producer.
_PAGE_BYTES = 16 << 20
_NAMED_TYPES = ("record", "enum", "fixed")
_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")


class Listing:
    """The latest version of each subject with a common prefix. What it does not show proves nothing."""

    def __init__(self, http: RegistryHttp) -> None:
        self._http = http
        self._asked: dict[str, set[str]] = {}
        self._latest: dict[str, tuple[int, bytes]] = {}

    def shows(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        """Each subject is shown once. Whoever asks again wants to know whether it is still so."""
        prefix = subject.partition(".")[0] + "."
        asked = self._asked.setdefault(prefix, set())
        if len(asked) <= _FEW_SUBJECTS:
            asked.add(subject)
            if len(asked) > _FEW_SUBJECTS:
                self._load(prefix)
        listed = self._latest.pop(subject, None)
        return listed is not None and listed == (schema_id, _digest(json.dumps(schema)))

    def _load(self, prefix: str) -> None:
        seen: set[str] = set()
        while True:
            query: dict[str, str | int] = {
                "subjectPrefix": prefix,
                "latestOnly": "true",
                "offset": len(seen),
                "limit": _PAGE_ENTRIES,
            }
            page = self._http.fetch_at_most(_PAGE_BYTES, "/schemas", query)
            entries = [entry for entry in page if _is_entry(entry)] if isinstance(page, list) else []
            fresh = {entry["subject"] for entry in entries} - seen
            seen |= fresh
            for entry in entries:
                if entry["subject"].startswith(prefix):
                    self._latest[entry["subject"]] = (entry["id"], _digest(entry["schema"]))
            if len(fresh) != _PAGE_ENTRIES:
                return


def is_same_schema(registered: str, schema: AvroSchema) -> bool:
    return _digest(registered) == _digest(json.dumps(schema))


def _is_entry(entry: object) -> bool:
    kinds = {"subject": str, "id": int, "schema": str}
    return isinstance(entry, dict) and all(isinstance(entry.get(key), kind) for key, kind in kinds.items())


def _digest(text: str) -> bytes:
    """Equal for the ways in which a registry may print one schema. Avro's canonical form would not do: it
    drops logical types, and so takes a decimal for one of another scale."""
    try:
        # Java prints the default 1 of a double as 1.0.
        text = json.dumps(_spelled_out(json.loads(text, parse_int=float), ""), sort_keys=True)
    except (ValueError, LookupError, TypeError):
        # Another producer's schema, perhaps not Avro.
        return b""
    return hashlib.sha256(text.encode()).digest()


def _spelled_out(schema: Any, namespace: str) -> Any:
    """The schema with full names, and with bare types unwrapped."""
    if isinstance(schema, list):
        return [_spelled_out(branch, namespace) for branch in schema]
    if isinstance(schema, str):
        return schema if schema in _PRIMITIVES else _full_name(schema, namespace)
    if list(schema) == ["type"]:
        return _spelled_out(schema["type"], namespace)
    spelled = dict(schema)
    if schema["type"] in _NAMED_TYPES:
        spelled["name"] = _full_name(schema["name"], spelled.pop("namespace", namespace))
        namespace = spelled["name"].rpartition(".")[0]
    if schema["type"] == "record":
        spelled["fields"] = [one | {"type": _spelled_out(one["type"], namespace)} for one in schema["fields"]]
    for part in {"items", "values"} & schema.keys():
        spelled[part] = _spelled_out(schema[part], namespace)
    return spelled


def _full_name(name: str, namespace: str) -> str:
    return name if "." in name or not namespace else f"{namespace}.{name}"
