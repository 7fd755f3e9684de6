"""`walbridge tail`."""

import json
from datetime import UTC, date, datetime, time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, JsonFlag, configure
from bridge.lsn import format_lsn

if TYPE_CHECKING:
    from bridge.runtime.changes import ShapedRecord

_OPERATIONS = {"c": "insert", "u": "update", "d": "delete", "r": "read", "t": "truncate"}
_DAY_MS = 86_400_000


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
    output: Annotated[
        str | None, typer.Option(help="The output to read. Default: the first that takes the table.")
    ] = None,
) -> None:
    """Print decoded changes. Those of one key are in order."""
    config = configure(config_file)

    from bridge.runtime.changes import decoded_changes

    from_beginning = from_beginning or not follow
    for change in decoded_changes(config, table, from_beginning=from_beginning, follow=follow, output=output):
        if isinstance(change, dict):
            print(_as_json(change) if as_json else _for_people(change), flush=follow)
        else:
            print(_as_json(vars(change)) if as_json else _shaped_for_people(change), flush=follow)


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


def _clock(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds % _DAY_MS / 1000, UTC).strftime("%H:%M:%S.%f")[:-3]


def _shaped_for_people(record: "ShapedRecord") -> str:
    headers = [f"{name}={_as_json(value)}" for name, value in record.headers.items()]
    return " ".join(
        [_clock(record.timestamp_ms), record.topic, _as_json(record.key), _as_json(record.value), *headers]
    )


def _for_people(change: dict[str, Any]) -> str:
    """Debezium's JSON has none of the fields that the bridge adds to an envelope."""
    source, unchanged = change["source"], change.get("unchanged", ())
    row = (change["after"] | change.get("overflow", {})) if change["after"] else change["before"] or {}
    values = [
        f"{name}={'(unchanged)' if name in unchanged else _as_json(value)}"
        for name, value in row.items()
        if change["after"] or value is not None
    ]
    lsn = source.get("commit_lsn") or source["lsn"] or 0
    head = f"{_clock(source['ts_ms'])} {format_lsn(lsn)} {source['schema']}.{source['table']}"
    return " ".join([head, _OPERATIONS[change["op"]], *values])
