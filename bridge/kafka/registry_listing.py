"""Learns about many subjects with a few requests, so that a start does not ask about each table."""

import json
from collections import Counter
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
        self._latest: dict[str, tuple[int, str]] = {}

    def shows(self, subject: str, schema: AvroSchema, schema_id: int) -> bool:
        """Each subject is shown once. Whoever asks again wants to know whether it is still so."""
        prefix = _prefix(subject)
        asked = self._asked.setdefault(prefix, set())
        if len(asked) <= _FEW_SUBJECTS:
            asked.add(subject)
            if len(asked) > _FEW_SUBJECTS:
                self._load(prefix)
        listed = self._latest.pop(subject, None)
        return listed is not None and listed[0] == schema_id and is_same_schema(listed[1], schema)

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
                    self._latest[entry["subject"]] = (entry["id"], entry["schema"])
            if len(fresh) != _PAGE_ENTRIES:
                return


class SubjectNames:
    """Once a few subjects with one prefix have been new, it tells which others are likely to be."""

    def __init__(self, http: RegistryHttp) -> None:
        self._http = http
        self._new: Counter[str] = Counter()
        self._listed: dict[str, set[str]] = {}

    def lacks(self, subject: str) -> bool:
        listed = self._listed.get(_prefix(subject))
        return listed is not None and subject not in listed

    def add(self, subject: str) -> None:
        """It has just got a version."""
        prefix = _prefix(subject)
        self._new[prefix] += 1
        if self._new[prefix] == _FEW_SUBJECTS:
            names = self._http.fetch_at_most(_PAGE_BYTES, "/subjects", {"subjectPrefix": prefix})
            # A listing without that subject hides others too.
            if isinstance(names, list) and subject in names:
                self._listed[prefix] = {name for name in map(str, names) if name.startswith(prefix)}
        if prefix in self._listed:
            self._listed[prefix].add(subject)


def is_same_schema(registered: str, schema: AvroSchema) -> bool:
    try:
        return bool(json.loads(registered) == schema) or _normal(registered) == _normal(json.dumps(schema))
    except (ValueError, LookupError, TypeError):
        # Another producer's schema, perhaps not Avro.
        return False


def _prefix(subject: str) -> str:
    return subject.partition(".")[0] + "."


def _is_entry(entry: object) -> bool:
    kinds = {"subject": str, "id": int, "schema": str}
    return isinstance(entry, dict) and all(isinstance(entry.get(key), kind) for key, kind in kinds.items())


def _normal(text: str) -> str:
    """Equal for the ways in which a registry may print one schema. Avro's canonical form would not do: it
    drops logical types, and so takes a decimal for one of another scale."""
    # Java prints the default 1 of a double as 1.0.
    return json.dumps(_spelled_out(json.loads(text, parse_int=float), ""), sort_keys=True)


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
