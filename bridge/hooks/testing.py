"""Unit tests for a hook, with no servers: make a change as PostgreSQL would send it, and `run` the hook on it.

A table is `schema.table`, or a bare name in `public`. `key` names the columns of its primary key.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from datetime import UTC, datetime
from typing import Any, Literal

from bridge.hooks.changes import UNCHANGED, Change
from bridge.hooks.python_json import dump_json
from bridge.hooks.records import Avro, Record
from bridge.hooks.results import BadResult, Hook, call

__all__ = ["delete", "insert", "message", "run", "snapshot_row", "update"]

_COMMIT_LSN = 0x1000000
_COMMIT_TIME = datetime(2026, 1, 1, tzinfo=UTC)


def run(hook: Hook, change: Change) -> list[Change | Record]:
    """What the hook returns, as a list. Raises ValueError for a result of a form that the bridge would refuse."""
    try:
        results = call(hook, deepcopy(change))
        for result in results:
            for data in (result.key, result.value if isinstance(result, Record) else None):
                dump_json(data.value if isinstance(data, Avro) else data)
    except BadResult as fault:
        raise ValueError(f"The hook {fault}.") from None
    return results


def insert(table: str, row: Mapping[str, Any], *, key: Sequence[str] = ("id",)) -> Change:
    return _change("c", table, None, dict(row), key)


def snapshot_row(table: str, row: Mapping[str, Any], *, key: Sequence[str] = ("id",)) -> Change:
    return _change("r", table, None, dict(row), key)


def update(
    table: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    *,
    key: Sequence[str] = ("id",),
    full_identity: bool = False,
) -> Change:
    """`new` needs only the columns that change. Without `full_identity`, the hook gets at most the old key."""
    after = {**old, **new}
    if full_identity:
        after = {name: old[name] if value is UNCHANGED else value for name, value in after.items()}
        return _change("u", table, dict(old), after, key, before_is_whole=True)
    has_moved = _key_of(old, key) != _key_of(after, key)
    return _change("u", table, _key_of(old, key) if has_moved else None, after, key)


def delete(
    table: str, row: Mapping[str, Any], *, key: Sequence[str] = ("id",), full_identity: bool = False
) -> Change:
    """Without `full_identity`, the hook gets only the row's key."""
    before = dict(row) if full_identity else _key_of(row, key)
    return _change("d", table, before, None, key, before_is_whole=full_identity)


def message(prefix: str, content: Mapping[str, Any]) -> Change:
    """An outbox event from `pg_logical_emit_message`."""
    return _change("m", f".{prefix}", None, dict(content), ())


def _key_of(row: Mapping[str, Any], key: Sequence[str]) -> dict[str, Any]:
    columns = [key] if isinstance(key, str) else key
    for column in columns:
        if column not in row:
            raise ValueError(f"The row has no column {column!r}. Name the primary key's columns in `key`.")
    return {column: row[column] for column in columns}


def _change(
    op: Literal["c", "u", "d", "r", "m"],
    table: str,
    before: dict[str, Any] | None,
    after: dict[str, Any] | None,
    key: Sequence[str],
    *,
    before_is_whole: bool = False,
) -> Change:
    schema, name = table.split(".", 1) if "." in table else ("public", table)
    return Change(
        op=op,
        schema=schema,
        table=name,
        before=before,
        after=after,
        before_is_whole=before_is_whole,
        primary_key=_key_of(after or before or {}, key),
        commit_lsn=_COMMIT_LSN,
        commit_time=_COMMIT_TIME,
    )
