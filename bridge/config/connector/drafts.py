"""An output while the transforms are applied to it, and the tables that a condition on topics picks from it."""

import copy
import re
from dataclasses import dataclass, field
from typing import Any

from bridge.config.connector import expressions
from bridge.config.connector.expressions import Name, covers, literals
from bridge.config.connector.settings import NoCounterpart
from bridge.config.topic_template import NOT_IN_TOPIC, TopicTemplate


def routed(topic: str, rewrites: list[tuple[str, str]]) -> str:
    for expression, template in rewrites:
        topic = TopicTemplate.parse(template, expression).fill(topic, {})
    return topic


@dataclass
class Draft:
    tables: list[Name]
    excluded: list[Name] = field(default_factory=list)
    # The alias of the transform that set these tables apart.
    name: str = ""
    keys: dict[str, Any] = field(default_factory=dict)
    flat: dict[str, Any] = field(default_factory=dict)
    outbox: dict[str, Any] = field(default_factory=dict)
    rewrites: list[tuple[str, str]] = field(default_factory=list)

    @property
    def shape(self) -> str:
        return str(self.keys.get("shape", "envelope"))

    @property
    def routes_by_data(self) -> bool:
        return self.shape == "outbox" or "topic_column" in self.keys

    def need_shape(self, shape: str) -> None:
        if self.shape != shape:
            words = {"envelope": "whole changes", "flat": "flat rows", "outbox": "an outbox's events"}
            raise NoCounterpart(f"it has a counterpart for {words[shape]}, but here gets {words[self.shape]}")

    def column(self, name: str) -> str | None:
        """The first name of the field that is now called so. None if there is no such field any more."""
        renamed = self.flat.get("rename", {})
        return next((old for old, new in renamed.items() if new == name), None if name in renamed else name)

    def parted(self, prefix: str, java: str) -> tuple["Draft", "Draft"]:
        """Copies for the tables whose topic now matches, and for the others. Either may have no tables."""
        if self.routes_by_data:
            raise NoCounterpart("its condition is on topics that rows name")
        expression = expressions.compiled(java)
        matched, others = copy.deepcopy(self), copy.deepcopy(self)
        matched.tables, others.tables = [], []
        for table in self.tables:
            if parts := literals(table):
                topic = routed(NOT_IN_TOPIC.sub("_", ".".join([prefix, *parts])), self.rewrites)
                (matched if expression.fullmatch(topic) else others).tables.append(table)
                continue
            if self.rewrites:
                raise NoCounterpart(
                    "its condition is on routed topics, of tables that are not listed one by one"
                )
            picked = _tables_of(prefix, java)
            matched.tables += filter(None, (expressions.common(table, name) for name in picked))
            if not any(covers(name, table) for name in picked):
                others.tables.append(table)
                others.excluded += picked
        return matched, others


def _tables_of(prefix: str, java: str) -> list[Name]:
    words = prefix.split(".")
    return [
        name[-2:]
        for name in expressions.names(java, len(words) + 2)
        if all(re.fullmatch(part, word) for part, word in zip(name, words, strict=False))
    ]
