"""Subjects, schemas and settings: in memory, and in a journal that is replayed at start."""

import json
import os
from pathlib import Path
from typing import Any

import avro.errors
import avro.schema

from bridge.local.stack.registry.compatibility import LEVELS, conflicts

DEFAULT_LEVEL = "BACKWARD"
_FORMAT = 1


class Refusal(Exception):
    """One of Confluent's error codes. Its first three digits are the HTTP status."""

    def __init__(self, code: int, message: str) -> None:
        self.code = code
        self.message = message
        self.status = int(str(code)[:3])


def compact(text: object) -> str:
    """The schema without white space. Refuses what is not an Avro schema."""
    try:
        if not isinstance(text, str):
            raise ValueError("the request has no schema")
        avro.schema.parse(text)
        parsed = json.loads(text)
    except (avro.errors.AvroException, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Refusal(42201, f"Invalid schema: {error}") from None
    if isinstance(parsed, dict) and list(parsed) == ["type"]:
        parsed = parsed["type"]
    return json.dumps(parsed, separators=(",", ":"), ensure_ascii=False)


def _identity(schema: str) -> str:
    """Every property counts, unlike in Avro's canonical form; the order of JSON keys does not."""
    return json.dumps(json.loads(schema), sort_keys=True)


class Store:
    """Schemas, subjects and compatibility levels, kept in memory and in an append-only file."""

    def __init__(self, journal: Path) -> None:
        self.schemas: dict[int, str] = {}
        self.subjects: dict[str, dict[int, int]] = {}  # version to schema id, oldest first
        self.levels: dict[str | None, str] = {}  # None stands for the whole registry
        self._ids: dict[str, int] = {}
        self._deleted: dict[str, set[int]] = {}  # the numbers of soft-deleted versions
        self._journal = journal.open("a+b")
        self._replay()

    def versions(self, subject: str) -> dict[int, int]:
        if not self.subjects.get(subject):
            raise Refusal(40401, f"Subject '{subject}' not found.")
        return self.subjects[subject]

    def version_number(self, subject: str, version: str) -> int:
        is_latest = version in ("latest", "-1")
        if not is_latest and not (version.isdecimal() and len(version) <= 10 and 0 < int(version) < 2**31):
            raise Refusal(42202, f"The specified version '{version}' is not a valid version id.")
        versions = self.versions(subject)
        number = max(versions) if is_latest else int(version)
        if number not in versions:
            raise Refusal(40402, f"Version {number} not found.")
        return number

    def find(self, subject: str, schema: str) -> int | None:
        """The version of `subject` that holds `schema`."""
        wanted = self._ids.get(_identity(schema))
        return next((n for n, each in self.subjects.get(subject, {}).items() if each == wanted), None)

    def level(self, subject: str | None) -> str:
        return self.levels.get(subject) or self.levels.get(None, DEFAULT_LEVEL)

    def conflicts(self, subject: str, schema: str, version: int | None = None) -> list[str]:
        versions = self.subjects.get(subject, {})
        ids = versions.values() if version is None else [versions[version]]
        return conflicts(self.level(subject), schema, [self.schemas[each] for each in ids])

    def register(self, subject: str, schema: str) -> int:
        """Returns the version."""
        if version := self.find(subject, schema):
            return version
        if found := self.conflicts(subject, schema):
            raise Refusal(
                409,
                "Schema being registered is incompatible with an earlier schema "
                f'for subject "{subject}", details: [{", ".join(found)}]',
            )
        version = max([0, *self.subjects.get(subject, ()), *self._deleted.get(subject, ())]) + 1
        schema_id = self._ids.get(_identity(schema), len(self.schemas) + 1)
        self._record(op="register", subject=subject, version=version, id=schema_id, schema=schema)
        return version

    def set_level(self, subject: str | None, level: object) -> str:
        if not isinstance(level, str) or level.upper() not in LEVELS:
            raise Refusal(42203, f"Invalid compatibility level. Valid values are {', '.join(LEVELS)}.")
        self._record(op="level", subject=subject, level=level.upper())
        return level.upper()

    def clear_level(self, subject: str | None) -> None:
        self._record(op="level", subject=subject, level=None)

    def delete(self, subject: str, versions: list[int]) -> None:
        """A soft delete: the schemas can still be read by id."""
        self._record(op="delete", subject=subject, versions=versions)

    def purge(self, subject: str) -> list[int]:
        """Forget a soft-deleted subject, so that its versions start again from 1."""
        if self.subjects.get(subject):
            raise Refusal(
                40405, f"Subject '{subject}' was not deleted first before being permanently deleted"
            )
        if not (versions := sorted(self._deleted.get(subject, ()))):
            raise Refusal(40401, f"Subject '{subject}' not found.")
        self._record(op="purge", subject=subject)
        return versions

    def _record(self, **entry: object) -> None:
        self._journal.write(json.dumps({"format": _FORMAT, **entry}).encode() + b"\n")
        self._journal.flush()
        self._apply(entry)

    def _replay(self) -> None:
        self._journal.seek(0)
        # A crash can tear the last line. Its request was never answered, so it is dropped.
        whole, newline, _ = self._journal.read().rpartition(b"\n")
        self._journal.truncate(len(whole + newline))
        self._journal.seek(0, os.SEEK_END)
        for line in whole.splitlines():
            entry = json.loads(line)
            if entry["format"] != _FORMAT:
                raise ValueError(f"{self._journal.name} was written by a newer walbridge")
            self._apply(entry)

    def _apply(self, entry: dict[str, Any]) -> None:
        subject = entry["subject"]
        match entry["op"]:
            case "register":
                self.schemas.setdefault(entry["id"], entry["schema"])
                self._ids[_identity(entry["schema"])] = entry["id"]
                self.subjects.setdefault(subject, {})[entry["version"]] = entry["id"]
            case "level" if entry["level"]:
                self.levels[subject] = entry["level"]
            case "level":
                self.levels.pop(subject, None)
            case "delete":
                for version in entry["versions"]:
                    del self.subjects[subject][version]
                self._deleted.setdefault(subject, set()).update(entry["versions"])
                if not self.subjects[subject]:
                    self.levels.pop(subject, None)
            case "purge":
                del self._deleted[subject]
