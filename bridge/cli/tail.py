"""`walbridge tail`."""

import json
from datetime import UTC, date, datetime, time
from typing import Annotated, Any

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, JsonFlag, configure
from bridge.lsn import format_lsn

_OPERATIONS = {"c": "insert", "u": "update", "d": "delete", "r": "read", "t": "truncate"}


def tail(
    table: Annotated[
        str, typer.Argument(metavar="[TABLE]", help="A table or pattern.", show_default=False)
    ] = "*.*",
    config_file: ConfigFile = DEFAULT_CONFIG,
    as_json: JsonFlag = False,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning", help="Start with the oldest change.")
    ] = False,
    follow: Annotated[
        bool, typer.Option(help="Wait for new changes. With --no-follow, print all that is there and exit.")
    ] = True,
) -> None:
    """Print decoded changes. Those of one key are in order."""
    config = configure(config_file)

    from bridge.runtime.changes import decoded_changes

    for change in decoded_changes(config, table, from_beginning=from_beginning or not follow, follow=follow):
        print(_as_json(change) if as_json else _for_people(change), flush=follow)


def _plain(value: object) -> object:
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become text, spelt as PostgreSQL spells them."""
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_finite(inner) for inner in value]
    return json.dumps(value) if isinstance(value, float) and value - value != 0 else value


def _as_json(value: Any) -> str:
    return json.dumps(_finite(value), default=_plain, ensure_ascii=False)


def _for_people(change: dict[str, Any]) -> str:
    source = change["source"]
    when = datetime.fromtimestamp(source["ts_ms"] / 1000, UTC).strftime("%H:%M:%S.%f")[:-3]
    row = (change["after"] | change["overflow"]) if change["after"] else change["before"] or {}
    values = [
        f"{name}={'(unchanged)' if name in change['unchanged'] else _as_json(value)}"
        for name, value in row.items()
        if change["after"] or value is not None
    ]
    head = f"{when} {format_lsn(source['commit_lsn'])} {source['schema']}.{source['table']}"
    return " ".join([head, _OPERATIONS[change["op"]], *values])
