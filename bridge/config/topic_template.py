"""An output's `topic` and `topic_regex`: a template such as `search.{table}`, and what may fill it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

NOT_IN_TOPIC = re.compile(r"[^A-Za-z0-9._-]")
PLACEHOLDERS = ("name", "output", "database", "schema", "table")
# The value of the column that picks the topic.
VALUE = "value"

_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


@dataclass(frozen=True)
class TopicTemplate:
    """A group of the expression is written `{1}` or `{its_name}`, and wins over a placeholder of that name."""

    text: str
    regex: re.Pattern[str] | None = None

    @classmethod
    def parse(cls, text: str, regex: str | None = None, *, has_value: bool = False) -> "TopicTemplate":
        """Raises ValueError. `has_value` says that a column picks the topic, which allows `{value}`."""
        try:
            # Java's \w and \d are ASCII too, and topics hold nothing else.
            compiled = None if regex is None else re.compile(regex, re.ASCII)
        except (re.error, RecursionError, OverflowError, ValueError) as error:
            raise ValueError(f"`topic_regex` is not a regular expression ({error})") from None
        known = [*PLACEHOLDERS, *[VALUE] * has_value]
        if compiled:
            known += [*compiled.groupindex, *map(str, range(compiled.groups + 1))]
        for name in _PLACEHOLDER.findall(text):
            if name not in known:
                choices = ", ".join(f"{{{choice}}}" for choice in known)
                raise ValueError(f"`topic` has {{{name}}}, which is none of {choices}")
        if illegal := NOT_IN_TOPIC.search(_PLACEHOLDER.sub("", text)):
            advice = " (a group of `topic_regex` is written {1})" if illegal[0] in "$\\" else ""
            raise ValueError(f"`topic` has {illegal[0]!r}, which Kafka allows in no topic{advice}")
        if not text:
            raise ValueError("`topic` is empty")
        return cls(text, compiled)

    def fill(self, subject: str, placeholders: Mapping[str, str]) -> str:
        """An expression must match the whole of `subject`, which otherwise stays as it is."""
        groups: dict[str, str] = {}
        if self.regex:
            match = self.regex.fullmatch(subject)
            if match is None:
                return subject
            numbered = enumerate((subject, *match.groups("")))
            groups = {str(number): text for number, text in numbered} | match.groupdict("")
        values = {**placeholders, **groups}
        return _PLACEHOLDER.sub(lambda found: values[found[1]], self.text)
