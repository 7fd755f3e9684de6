"""Calls a hook and checks what it returns, alike in the bridge and in a unit test."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeAlias

from bridge.hooks.changes import Change
from bridge.hooks.records import Record

Result: TypeAlias = Change | Record | Iterable[Change | Record | None] | None
Hook: TypeAlias = Callable[[Change], Result]

# To librdkafka, the timestamp 0 means now.
_RANGES = {"partition": (0, 2**31 - 1), "timestamp_ms": (1, 2**63 - 1)}


class BadResult(ValueError):
    """What a hook returned cannot be written. The text goes on from "the hook ..."."""


def call(hook: Hook, change: Change) -> list[Change | Record]:
    # Taken first, because the hook may edit the rows in place.
    before, after = list(change.before or ()), list(change.after or ())
    returned = hook(change)
    is_many = isinstance(returned, Iterable) and not isinstance(returned, Mapping | str | bytes)
    results = list(returned) if is_many and isinstance(returned, Iterable) else [returned]
    checked = []
    for result in results:
        if result is None:
            continue
        if not isinstance(result, Change | Record):
            advice = "change.where(...)" if isinstance(result, bool) else "Record(value)"
            raise BadResult(
                f"returned a {type(result).__name__}, not a Change, a Record or None; try {advice}"
            )
        _check_address(result)
        if isinstance(result, Change):
            _check_rows(result, change, before, after)
        checked.append(result)
    return checked


def _check_address(result: Change | Record) -> None:
    if not isinstance(result.topic, str | None):
        raise BadResult(f"gave a {type(result.topic).__name__} as the topic, which must be a str")
    for name, (least, largest) in _RANGES.items():
        number = getattr(result, name)
        if number is not None and not (type(number) is int and least <= number <= largest):
            raise BadResult(f"gave a {name} that is not an int from {least} to {largest}")
    if not isinstance(result.headers, Mapping):
        raise BadResult(f"gave a {type(result.headers).__name__} as the headers, which must be a dict")
    for name, value in result.headers.items():
        if not (isinstance(name, str) and name.isprintable()) or not isinstance(value, str | bytes | None):
            raise BadResult(
                f"gave the header {name!r}, but a name is a printable str, and a value a str, bytes or None"
            )


def _check_rows(result: Change, given: Change, before: Collection[str], after: Collection[str]) -> None:
    if (result.after is None) != (result.op == "d") or (result.op == "d" and result.before is None):
        raise BadResult("returned a change with no row; try None to drop it, or change.as_delete()")
    if result.op not in ("u", "d") and result.before is not None:
        raise BadResult("gave an old row to a change that is no update or delete")
    if result.op != given.op and given.op in ("m", "d"):
        raise BadResult("changed the op of a delete or a message")
    for row, known in ((result.after, after), (result.before, before or given.primary_key)):
        if not isinstance(row, dict | None):
            raise BadResult(f"gave a {type(row).__name__} as a row, which must be a dict")
        # A message has no schema to keep to.
        if row is not None and given.op != "m" and row.keys() != set(known):
            name = min(row.keys() ^ set(known), key=str)
            raise BadResult(
                f"{'added' if name in row else 'removed'} the column {name!r}, but a Change keeps its table's "
                "columns; try Record(value) for other fields"
            )
