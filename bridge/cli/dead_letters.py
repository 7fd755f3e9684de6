"""`walbridge dead-letters` and `walbridge mend`."""

import json
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, JsonFlag, configure
from bridge.cli.snapshot import Wait, ask_and_follow
from bridge.lsn import format_lsn

Tables = Annotated[
    list[str] | None, typer.Argument(metavar="[TABLE]...", help="Tables or patterns. Default: all.")
]


def dead_letters(
    tables: Tables = None,
    config_file: ConfigFile = DEFAULT_CONFIG,
    mended_too: Annotated[bool, typer.Option("--all", help="Also list those that have been mended.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """List the records that could not be published."""
    config = configure(config_file)

    from bridge.runtime import dead_letters

    count = 0
    for letter in dead_letters.dead_letters(config, tables or [], mended_too=mended_too):
        count += 1
        entry = {
            "table": str(letter.table),
            "key": letter.key,
            "op": letter.operation,
            "commit_lsn": format_lsn(letter.commit_lsn),
            "total_order": letter.total_order,
            "cause": letter.cause,
        }
        line = f"{entry['commit_lsn']} {letter.operation} {letter.table} {json.dumps(letter.key)}: {letter.cause}"
        print(json.dumps(entry) if as_json else line)
    if not count and not as_json:
        print("There are no dead letters." if mended_too else "No dead letter waits to be mended.")


def mend(tables: Tables = None, config_file: ConfigFile = DEFAULT_CONFIG, wait: Wait = True) -> None:
    """Read the rows of the dead letters again, once their cause is gone."""
    config = configure(config_file)

    from bridge.postgres.protocol.control_messages import MendRequest
    from bridge.runtime.admin import prepared_state
    from bridge.runtime.dead_letters import tables_to_mend

    checkpoint, states = prepared_state(config)
    if chosen := tables_to_mend(states, tables or []):
        ask_and_follow(config, checkpoint, chosen, [MendRequest(*state.table) for state in chosen], wait=wait)
    else:
        print("No dead letter waits to be mended.")
