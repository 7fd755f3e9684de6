"""What the checkers share."""

from collections import Counter
from collections.abc import Iterable


class Violation(AssertionError):
    """The core broke a promise. The message starts with the name of the check."""


def require(holds: object, message: str, *details: object) -> None:
    if not holds:
        raise Violation("\n".join([message, *map(repr, details)]))


def multiset(rows: Iterable[dict], columns: list) -> Counter[tuple]:
    return Counter(tuple(map(row.get, columns)) for row in rows)
