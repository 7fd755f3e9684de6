"""Patterns for tables (`public.orders`, `sales.*`) and columns (`public.users.email`, `*.*.password`).

`*` stands for any run of characters within one part. A part in double quotes is taken exactly; outside
quotes, ASCII letters match in either case. A pattern with the schema left out means `public`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_PIECE = re.compile(r'"((?:[^"]|"")+)"|([^".])|(\.)')
# Joins the parts of a name. The expressions below mean the same to Python and to PostgreSQL.
_SEPARATOR = "\x01"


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


@dataclass(frozen=True)
class Pattern:
    text: str
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, text: str, length: int) -> "Pattern":
        """`length` is 2 for a table and 3 for a column."""
        parts = [""]
        position = 0
        text = text.strip()
        while position < len(text):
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
            position = piece.end()
        if len(parts) == length - 1:
            parts.insert(0, "public")
        if len(parts) != length or not all(parts):
            form = "schema.table" if length == 2 else "schema.table.column"
            raise ValueError(f"{text!r} is not of the form {form} (put a name with a dot in double quotes)")
        return cls(text, tuple(parts))

    def matches(self, *name: str) -> bool:
        """Compares as many parts as are given, so a column pattern can be asked about a table."""
        return all(re.fullmatch(part, given) for part, given in zip(self.parts, name, strict=False))


def any_matches(patterns: Iterable[Pattern], *name: str) -> bool:
    return any(pattern.matches(*name) for pattern in patterns)


def as_regex(patterns: Iterable[Pattern]) -> str:
    """One expression for PostgreSQL to match against `schema || chr(1) || table`."""
    return "^(" + "|".join(_literal(_SEPARATOR).join(pattern.parts) for pattern in patterns) + ")$"
