"""`walbridge status`."""

import json
import math
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, JsonFlag, configure
from bridge.errors import Unavailable

_REFRESH_SECONDS = 2


def status(
    config_file: ConfigFile = DEFAULT_CONFIG,
    as_json: JsonFlag = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep the view up to date, until Ctrl-C.")] = False,
) -> None:
    """Show the slot, lag, retained WAL, last commit, last stop, the lake and tables."""
    config = configure(config_file)

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from bridge.runtime.status import gather_status

    console = Console(markup=False, highlight=False)
    while as_json:
        print(json.dumps(gather_status(config)), flush=True)
        if not watch:
            return
        time.sleep(_REFRESH_SECONDS)
    view = _render(gather_status(config))
    if not watch:
        console.print(view)
        return
    with Live(view, console=console, auto_refresh=False) as live:
        while True:
            live.refresh()
            time.sleep(_REFRESH_SECONDS)
            try:
                live.update(_render(gather_status(config)))
            except Unavailable as error:
                live.update(Text(str(error), style="red"))


def _render(status: dict[str, Any]) -> Any:
    from rich.console import Group
    from rich.filesize import decimal
    from rich.table import Table
    from rich.text import Text

    def size(count: int | None) -> str:
        return "no limit" if count is None else decimal(count)

    summary = Table.grid(padding=(0, 2))
    running = "running" if status["running"] else "not running"
    summary.add_row(
        "Bridge", f"{status['name']}, {running if status['phase'] == 'streaming' else status['phase']}"
    )
    if slot := status["slot"]:
        invalid = f", INVALID: {slot['invalid']}" if slot["invalid"] else ""
        summary.add_row("Slot", f"{slot['name']} ({slot['plugin']}) at {slot['confirmed_lsn']}{invalid}")
        if slot["held_back"]:
            summary.add_row("Held back", Text(slot["held_back"], style="red"))
        summary.add_row("Lag", size(slot["lag_bytes"] or 0))
        summary.add_row(
            "Retained WAL", f"{size(slot['retained_bytes'] or 0)} (room left: {size(slot['room_bytes'])})"
        )
    else:
        summary.add_row("Slot", "none")
    if checkpoint := status["checkpoint"]:
        summary.add_row("Last commit", f"{checkpoint['lsn']} at {checkpoint['written_at']}")
    for label, text, is_trouble in _lake_rows(status["lake"]) if status["lake"] else ():
        summary.add_row(label, Text(text, style="red" if is_trouble else ""))
    if stop := status["last_stop"]:
        told = f"{stop['at']}{', resumed since' * stop['resumed']}: {stop['cause']}"
        summary.add_row("Last stop", Text(told, style="" if stop["resumed"] else "red"))
        if stop["remedy"] and not stop["resumed"]:
            summary.add_row("Remedy", Text(stop["remedy"]))
    several = len(status["outputs"]) > 1
    for output in status["outputs"]:
        named = len(output["named_topics"])
        if several or named:
            room = f", {named} of at most {output['max_topics']} topics named by data" * bool(named)
            summary.add_row("Output", f"{output['name']}: {output['format']}{room}")
    tables = Table(box=None, pad_edge=False)
    for heading in ("Table", "State", "Topic", "Note"):
        tables.add_column(heading, overflow="fold")
    colours = {"streaming": "green", "snapshot": "yellow"}
    for table in status["tables"]:
        note = table["incomplete"] or table["left_out"] or ""
        if (progress := table["snapshot"]) and progress["rows_done"]:
            done, total = progress["rows_done"], progress["rows_estimated"]
            note += f": {done:,} of about {max(done, total):,} rows"
        if table["dead_letters"]:
            note += f" ({table['dead_letters']:,} dead letter(s))"
        if progress and progress["waits_for"]:
            note += f"; waits for {', and '.join(progress['waits_for'])}"
        state = Text(table["state"], style=colours.get(table["state"], "red"))
        topics = (
            f"{name}: " * several + (topic or "(by a column)") for name, topic in table["outputs"].items()
        )
        tables.add_row(Text(table["table"]), state, "\n".join(topics), Text(note))
    return Group(summary, "", tables) if status["tables"] else summary


def _lake_rows(lake: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Each has a label, a text, and whether that tells of trouble."""
    if lake["unreadable"]:
        yield "Lake", f"not known: {lake['unreadable']}", False
    if mirror := lake["mirror"]:
        state = "running" if mirror["running"] else "stopped" if mirror["stopped"] else "silent"
        since = "" if mirror["running"] else f" since {_moment(mirror['reported_at'])}"
        yield "Lake", f"{_behind(mirror['lag_seconds'])}; the mirror is {state}{since}", state == "silent"
        cut = (
            f"{mirror['cut']}, {_behind(mirror['complete_cut_age_seconds'])}" if mirror["cut"] else "none yet"
        )
        waiting = f"; {mirror['incomplete_count']:,} table(s) incomplete" * bool(mirror["incomplete_count"])
        yield "Complete cut", cut + waiting, False
        if count := mirror["set_aside_count"]:
            yield "Set aside", f"{count:,} in the lake: {', '.join(mirror['set_aside'][:10])}", True
    if verify := lake["verify"]:
        told = f"{verify['equal']:,} of {verify['tables']:,} table(s) equal at {_moment(verify['at'])}"
        yield "Last verify", told, verify["equal"] < verify["tables"]


def _behind(seconds: float | None) -> str:
    if seconds is None:
        return "lag not known"
    return f"at most {timedelta(seconds=math.ceil(seconds))} behind Kafka" if seconds else "level with Kafka"


def _moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
