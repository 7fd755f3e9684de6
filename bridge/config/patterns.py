"""Patterns for tables (`public.orders`, `sales.*`) and columns (`public.users.email`, `*.*.password`).

`*` stands for any run of characters within one part. A part in double quotes is taken exactly; outside
quotes, ASCII letters match in either case. A pattern with the schema left out means `public`.
A part between slashes is a regular expression.
"""

import json
import re
import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bridge.config.name_expressions import portable

_EXPRESSION = re.compile(r"/([^/]+)/(?=\.|$)")
_PIECE = re.compile(r'"((?:[^"]|"")+)"|([^".])|(\.)')
# Joins the parts of a name. The expressions below mean the same to Python and to PostgreSQL.
_SEPARATOR = "\x01"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def _literal(character: str) -> str:
    if character.isascii() and not character.isalnum():
        return f"\\u{ord(character):04x}"
    return character


def _unquoted(character: str) -> str:
    if character == "*":
        return f"[^{_literal(_SEPARATOR)}]*"
    if character.isascii() and character.isalpha():
        return f"[{character.lower()}{character.upper()}]"
    return _literal(character)


def _folded(schema: str, table: str) -> str:
    return f"{schema}{_SEPARATOR}{table}".translate(_ASCII_LOWER)


@dataclass(frozen=True)
class Pattern:
    """One table or column pattern, parsed into a regular expression for each part of a name."""

    text: str
    parts: tuple[str, ...]
    # The lower-cased schema and table, as a look-up key. Empty if either has a `*`.
    table: str
    # Whether it can match more than one schema.
    spans_schemas: bool = False

    @classmethod
    def parse(cls, text: str, length: int) -> "Pattern":
        """`length` is 2 for a table and 3 for a column."""
        parts = [""]
        # Each part as it is spelt, or None once it has a `*`.
        names: list[str | None] = [""]
        position = 0
        text = text.strip()
        while position < len(text):
            if not parts[-1] and (expression := _EXPRESSION.match(text, position)):
                parts[-1], names[-1], position = portable(expression[1]), None, expression.end()
                continue
            piece = _PIECE.match(text, position)
            if piece is None:
                raise ValueError(f"{text!r} has a double quote that is not closed")
            quoted, plain, _ = piece.groups()
            if quoted is not None:
                parts[-1] += "".join(map(_literal, quoted.replace('""', '"')))
            elif plain is not None:
                parts[-1] += _unquoted(plain)
            else:
                parts.append("")
                names.append("")
            if plain == "*":
                names[-1] = None
            elif names[-1] is not None:
                names[-1] += (quoted or plain or "").replace('""', '"')
            position = piece.end()
        if len(parts) == length - 1:
            parts.insert(0, "public")
            names.insert(0, "public")
        if len(parts) != length or not all(parts):
            form = "schema.table" if length == 2 else "schema.table.column"
            raise ValueError(f"{text!r} is not of the form {form} (put a name with a dot in double quotes)")
        schema, table = names[:2]
        return cls(text, tuple(parts), _folded(schema, table) if schema and table else "", schema is None)

    @cached_property
    def _compiled(self) -> list[re.Pattern[str]]:
        return [re.compile(part) for part in self.parts]

    def matches(self, *name: str) -> bool:
        """Compares as many parts as are given, so a column pattern can be asked about a table."""
        return all(part.fullmatch(given) for part, given in zip(self._compiled, name, strict=False))


def as_regex(patterns: Iterable[Pattern]) -> str:
    """One expression for PostgreSQL to match against `schema || chr(1) || table`."""
    return "^(" + "|".join(_literal(_SEPARATOR).join(pattern.parts) for pattern in patterns) + ")$"


# A start makes several sets of one list, which may name thousands of tables.
@lru_cache(maxsize=32)
def _parsed(texts: tuple[str, ...], length: int) -> tuple[Pattern, ...]:
    return tuple(Pattern.parse(text, length) for text in texts)


class PatternSet:
    """Matches names against a list of patterns. Those without a `*` are indexed by table, so long lists are fast."""

    def __init__(self, texts: Iterable[str], length: int) -> None:
        self.patterns = _parsed(tuple(texts), length)
        self._by_table: dict[str, list[Pattern]] = {}
        for pattern in self.patterns:
            self._by_table.setdefault(pattern.table, []).append(pattern)

    def matching(self, schema: str, table: str, *column: str) -> Iterator[Pattern]:
        """The patterns that match, those that name the table exactly before those with a `*`."""
        for key in (_folded(schema, table), "") if self.patterns else ():
            yield from (one for one in self._by_table.get(key, ()) if one.matches(schema, table, *column))

    def matches(self, *name: str) -> bool:
        return bool(self.patterns) and any(self.matching(*name))

    def as_json(self) -> str:
        """For the SQL function `walbridge.matches`: an expression for each look-up key, "" being the wildcards."""
        return json.dumps({key: as_regex(group) for key, group in self._by_table.items()}, ensure_ascii=False)
