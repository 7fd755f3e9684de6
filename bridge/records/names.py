"""Names that Avro and Kafka accept, for any name that PostgreSQL does. No two names become one."""

import hashlib
import re
from collections.abc import Container, Iterable, Iterator
from itertools import count

from bridge.records.types.codec import Profile
from bridge.tables.schema import Column, TableName

LONGEST_TOPIC = 249

_NOT_IN_AVRO = re.compile(r"[^A-Za-z0-9_]")
_NOT_IN_KAFKA = re.compile(r"[^A-Za-z0-9._-]")


def topic_name(prefix: str, table: TableName, profile: Profile, taken: Container[str]) -> str:
    """`taken` holds the `collision_key` of every other table's topic."""
    plain = f"{prefix}.{table.schema}.{table.name}"
    legal = _replace(_NOT_IN_KAFKA, plain)[:LONGEST_TOPIC]
    is_faithful = legal == plain and "." not in table.schema + table.name
    candidates = _candidates(legal, table.sql, is_faithful or profile == "debezium", LONGEST_TOPIC)
    return next(topic for topic in candidates if collision_key(topic) not in taken)


def collision_key(topic: str) -> str:
    """Kafka refuses a topic that differs from another only in `.` and `_`."""
    return topic.replace(".", "_")


def field_names(columns: Iterable[Column], profile: Profile) -> dict[str, str]:
    """Each column's field. Older columns choose first, so that a new one never renames them."""
    names: dict[str, str] = {}
    # Spark cannot tell apart two names that differ only in case.
    taken: set[str] = set()
    for column in sorted(columns, key=lambda column: column.number):
        legal = avro_name(column.name)
        candidates = _candidates(legal, column.name, legal == column.name or profile == "debezium")
        names[column.name] = next(name for name in candidates if name.lower() not in taken)
        taken.add(names[column.name].lower())
    return names


def namespace(topic: str) -> str:
    """The Avro namespace of a topic's records."""
    return ".".join(avro_name(part) for part in topic.split("."))


def avro_name(name: str) -> str:
    """The nearest legal name, which another may share."""
    if name.isascii() and name.isidentifier():
        return name
    legal = _replace(_NOT_IN_AVRO, name)
    return legal if legal and not legal[0].isdigit() else "_" + legal


def _replace(illegal: re.Pattern[str], name: str) -> str:
    # One underscore for each UTF-16 unit, as Debezium has it.
    return illegal.sub(lambda match: "__" if ord(match[0]) > 0xFFFF else "_", name)


def _candidates(legal: str, original: str, as_it_is: bool, longest: int = LONGEST_TOPIC) -> Iterator[str]:
    """Names to try in turn: perhaps `legal` itself, then `legal` with a digest of the original."""
    if as_it_is:
        yield legal
    digest = hashlib.sha256(original.encode()).hexdigest()[:8]
    for attempt in count(1):
        suffix = f"_{digest}" if attempt == 1 else f"_{digest}_{attempt}"
        yield legal[: longest - len(suffix)] + suffix
