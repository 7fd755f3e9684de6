"""Confluent's REST resources: from a request to the JSON of its answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bridge.local.stack.registry.store import Refusal, Store, compact


@dataclass(frozen=True)
class Request:
    method: str
    path: list[str]
    query: Mapping[str, str]
    body: Mapping[str, Any]

    def flag(self, name: str) -> bool:
        return self.query.get(name, "").lower() == "true"

    def schema(self) -> str:
        if self.body.get("schemaType") not in (None, "AVRO") or self.body.get("references"):
            raise Refusal(42201, "Invalid schema: this registry takes only Avro, without references")
        return compact(self.body.get("schema"))


def answer(store: Store, request: Request) -> object:
    match request.path:
        case []:
            return {}
        case ["subjects", *rest]:
            return _subjects(store, request, rest)
        case ["schemas"] if request.method == "GET":
            return _listing(store, request)
        case ["schemas", *rest] if request.method == "GET":
            return _schemas(store, rest)
        case ["config"]:
            return _config(store, request, None)
        case ["config", subject]:
            return _config(store, request, subject)
        case ["compatibility", "subjects", subject, "versions"] if request.method == "POST":
            return _compatibility(store, request, subject, None)
        case ["compatibility", "subjects", subject, "versions", version] if request.method == "POST":
            return _compatibility(store, request, subject, version)
        case ["mode"] if request.method == "GET":
            return {"mode": "READWRITE"}
    raise _not_found()


def _subjects(store: Store, request: Request, path: list[str]) -> object:
    match request.method, path:
        case "GET", []:
            prefix = request.query.get("subjectPrefix", "")
            return sorted(name for name, live in store.subjects.items() if live and name.startswith(prefix))
        case "POST", [subject]:
            store.versions(subject)
            if not (number := store.find(subject, request.schema())):
                raise Refusal(40403, "Schema not found")
            return _version(store, subject, number)
        case "DELETE", [subject] if request.flag("permanent"):
            return store.purge(subject)
        case "DELETE", [subject]:
            numbers = list(store.versions(subject))
            store.delete(subject, numbers)
            return numbers
        case "GET", [subject, "versions"]:
            return list(store.versions(subject))
        case "POST", [subject, "versions"]:
            # Only the id: a client may not count on more, since older registries send no more.
            number = store.register(subject, request.schema())
            return {"id": store.subjects[subject][number]}
        case "GET", [subject, "versions", version]:
            return _version(store, subject, store.version_number(subject, version))
        case "DELETE", [subject, "versions", version] if not request.flag("permanent"):
            number = store.version_number(subject, version)
            store.delete(subject, [number])
            return number
    raise _not_found()


def _version(store: Store, subject: str, number: int) -> dict[str, object]:
    schema_id = store.subjects[subject][number]
    return {"subject": subject, "version": number, "id": schema_id, "schema": store.schemas[schema_id]}


def _listing(store: Store, request: Request) -> object:
    prefix = request.query.get("subjectPrefix", "")
    found = [
        _version(store, subject, number)
        for subject, versions in sorted(store.subjects.items())
        if subject.startswith(prefix)
        for number in (list(versions)[-1:] if request.flag("latestOnly") else versions)
    ]
    try:
        offset, limit = int(request.query.get("offset", 0)), int(request.query.get("limit", -1))
    except ValueError:
        raise _not_found() from None
    return found[offset : offset + limit if limit > 0 else None]


def _schemas(store: Store, path: list[str]) -> object:
    match path:
        case ["types"]:
            return ["AVRO"]
        case ["ids", number, *rest] if number.removeprefix("-").isdecimal() and len(number) <= 11:
            if int(number) not in store.schemas:
                raise Refusal(40403, f"Schema {number} not found")
            if not rest:
                return {"schema": store.schemas[int(number)]}
            uses = [
                {"subject": subject, "version": version}
                for subject, versions in store.subjects.items()
                for version, schema_id in versions.items()
                if schema_id == int(number)
            ]
            if rest == ["versions"]:
                return uses
            if rest == ["subjects"]:
                return [use["subject"] for use in uses]
    raise _not_found()


def _config(store: Store, request: Request, subject: str | None) -> object:
    is_unset = subject is not None and subject not in store.levels
    level = store.level(subject)
    match request.method:
        case "GET":
            if is_unset and not request.flag("defaultToGlobal"):
                raise Refusal(
                    40408, f"Subject '{subject}' does not have subject-level compatibility configured"
                )
            return {"compatibilityLevel": level}
        case "PUT":
            return {"compatibility": store.set_level(subject, request.body.get("compatibility"))}
        case "DELETE":
            if is_unset:
                raise Refusal(40401, f"Subject '{subject}' not found.")
            store.clear_level(subject)
            return {"compatibilityLevel": level}
    raise Refusal(405, "HTTP 405 Method Not Allowed")


def _compatibility(store: Store, request: Request, subject: str, version: str | None) -> object:
    number = None
    # Anything may follow the latest version of a subject that has none.
    if version is not None and (version not in ("latest", "-1") or store.subjects.get(subject)):
        if not store.subjects.get(subject):
            raise Refusal(40402, f"Version {version} not found.")
        number = store.version_number(subject, version)
    messages = store.conflicts(subject, request.schema(), number)
    return {"is_compatible": not messages} | ({"messages": messages} if request.flag("verbose") else {})


def _not_found() -> Refusal:
    return Refusal(404, "HTTP 404 Not Found")
