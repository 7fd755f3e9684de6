"""Which topic a record goes to, and which topics an output may write."""

import hashlib
from dataclasses import dataclass

from bridge.config.outputs import OutputConfig
from bridge.config.topic_template import NOT_IN_TOPIC, VALUE, TopicTemplate
from bridge.errors import DataError, SetupError
from bridge.kafka import formats
from bridge.records.names import LONGEST_TOPIC, collision_key, topic_name
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

_OUTBOX_TOPIC = "outbox.event.{value}"
_LONGEST_QUOTED = 80


@dataclass(frozen=True)
class TopicRule:
    """One output's `topic` and `topic_rewrites`, with what fills them."""

    output: str
    options: Options
    # None keeps `<name>.<schema>.<table>`, as an output does for a row whose `topic_column` is NULL.
    by_table: TopicTemplate | None
    by_value: TopicTemplate
    rewrites: tuple[TopicTemplate, ...]

    @classmethod
    def of(cls, output: OutputConfig, options: Options) -> "TopicRule":
        has_value = output.route_column is not None
        default = TopicTemplate(_OUTBOX_TOPIC if output.shape == "outbox" else "{value}")
        own = None
        if output.topic is not None:
            own = TopicTemplate.parse(output.topic, output.topic_regex, has_value=has_value)
        rewrites = tuple(TopicTemplate.parse(text, regex) for regex, text in output.topic_rewrites)
        return cls(output.name, options, None if has_value else own, own or default, rewrites)

    def for_table(self, table: TableName) -> str:
        """Tables may share the result. An expression is matched against `<name>.<schema>.<table>`."""
        topic = topic_name(self.options.name, table, self.options.profile, ())
        placeholders = self.placeholders(table)
        for template in filter(None, (self.by_table, *self.rewrites)):
            topic = template.fill(topic, placeholders)
        return topic if len(topic) <= LONGEST_TOPIC else _with_digest(topic, topic)

    def for_value(self, table: TableName, value: str) -> str:
        """An expression is matched against the value. Nothing is made legal: `TopicClaims.admit` must judge."""
        topic, placeholders = value, self.placeholders(table) | {VALUE: value}
        for template in (self.by_value, *self.rewrites):
            topic = template.fill(topic, placeholders)
        return topic

    def placeholders(self, table: TableName) -> dict[str, str]:
        names = {"database": self.options.database, "schema": table.schema, "table": table.name}
        legal = {placeholder: self._legal(name) for placeholder, name in names.items()}
        return {"name": self.options.name, "output": self.output, **legal}

    def _legal(self, name: str) -> str:
        # One underscore for each UTF-16 unit, as Debezium has it.
        legal = NOT_IN_TOPIC.sub(lambda match: "__" if ord(match[0]) > 0xFFFF else "_", name)
        is_faithful = legal == name and "." not in name
        # Without the digest, two tables with names in another script would share a topic by accident.
        return legal if is_faithful or self.options.profile == "debezium" else _with_digest(legal, name)


class TopicClaims:
    """Gives each topic to one output, and keeps a name that comes from data away from all others.

    Claim every topic that the configuration names before admitting any from data.
    """

    def __init__(self, name: str) -> None:
        # The topic and its output, by collision key. The bridge's own topics have no output.
        self._owners: dict[str, tuple[str, str | None]] = {}
        self._admitted: dict[str, set[str]] = {}
        for own in (formats.commits_topic, formats.catalog_topic, formats.dead_letters_topic):
            self.reserve(own(name))

    def reserve(self, topic: str) -> None:
        """For a topic of the bridge itself, such as that of heartbeats."""
        self._owners.setdefault(collision_key(topic), (topic, None))

    def claim(self, topic: str, output: str, table: TableName) -> None:
        """For the topic that the configuration gives a table."""
        if fault := _illegal(topic) or self._taken(topic, output):
            error = SetupError(
                f"The output {output} would write {table} to the topic {_quoted(topic)}, but {fault}.",
                "Change that output's `topic`.",
            )
            error.table = table
            raise error
        self._owners[collision_key(topic)] = (topic, output)

    def admit(self, topic: str, output: str, limit: int) -> bool:
        """For a topic that a row, a message or a hook names. True if it is new among at most `limit`."""
        if self._owners.get(collision_key(topic)) == (topic, output):
            return False
        if fault := _illegal(topic) or _internal(topic) or self._taken(topic, output):
            raise DataError(
                f"The output {output} is asked to write to the topic {_quoted(topic)}, but {fault}.",
                "Nothing past it was confirmed. Change that output's `topic` and `topic_regex`, "
                "or its hook, to give this record another topic.",
            )
        if len(self.admitted(output)) >= limit:
            raise DataError(
                f"The output {output} is asked to write to the topic {_quoted(topic)}, "
                f"but its data has named {limit} topics already.",
                "Nothing past it was confirmed. If so many topics are meant, raise that output's `max_topics`.",
            )
        self.restore(topic, output)
        return True

    def restore(self, topic: str, output: str) -> None:
        """For a topic that an earlier run admitted, so that it counts towards the limit."""
        self._owners.setdefault(collision_key(topic), (topic, output))
        self._admitted.setdefault(output, set()).add(topic)

    def admitted(self, output: str) -> set[str]:
        return self._admitted.get(output, set())

    def _taken(self, topic: str, output: str) -> str | None:
        known, owner = self._owners.get(collision_key(topic), (topic, output))
        if known != topic:
            return f"Kafka cannot tell it from {known}, since `.` and `_` count alike"
        if owner != output:
            return "the bridge keeps it for itself" if owner is None else f"the output {owner} writes it"
        return None


def _illegal(topic: str) -> str | None:
    if topic in ("", ".", ".."):
        return "Kafka allows no such name"
    if found := NOT_IN_TOPIC.search(topic):
        return f"Kafka allows only ASCII letters, digits, `.`, `_` and `-`, and not {found[0]!r}"
    if len(topic) > LONGEST_TOPIC:
        return f"it has {len(topic)} characters, and Kafka allows {LONGEST_TOPIC}"
    return None


def _internal(topic: str) -> str | None:
    # Such as __consumer_offsets, __transaction_state and the registry's _schemas.
    if collision_key(topic).startswith("_"):
        return "names that start with `_` or `.` are kept for Kafka and the registry"
    return None


def _with_digest(legal: str, original: str) -> str:
    suffix = "_" + hashlib.sha256(original.encode()).hexdigest()[:8]
    return legal[: LONGEST_TOPIC - len(suffix)] + suffix


def _quoted(topic: str) -> str:
    return repr(topic if len(topic) <= _LONGEST_QUOTED else topic[:_LONGEST_QUOTED] + "...")
