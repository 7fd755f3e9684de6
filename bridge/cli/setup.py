"""`walbridge init`, `rebuild` and `drop`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure
from bridge.errors import BridgeError, ConfigError
from bridge.lsn import parse_lsn

if TYPE_CHECKING:
    from bridge.config import Config

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def init(
    config_file: ConfigFile = DEFAULT_CONFIG,
    print_sql: Annotated[
        bool, typer.Option("--print-sql", help="Only print the SQL that takes an admin, for a DBA.")
    ] = False,
    dsn: Annotated[
        str | None, typer.Option(help="With no configuration file: write a commented one for this database.")
    ] = None,
    from_slot: Annotated[
        str | None,
        typer.Option(metavar="SLOT", help="Carry on from another tool's pgoutput slot, with no snapshot."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="LSN", help="With --from-slot: where that tool stopped.")
    ] = None,
    upgraded: Annotated[
        bool, typer.Option("--upgraded", help="After pg_upgrade: carry on from the slot that it kept.")
    ] = False,
) -> None:
    """Prepare the database, the slot and the topics. Safe to repeat."""
    if dsn is not None:
        from bridge.runtime.config_template import write_config_template

        print(write_config_template(config_file, dsn))
        return
    if at and not from_slot:
        raise ConfigError("--at needs --from-slot.")
    if upgraded and (from_slot or print_sql):
        raise ConfigError("--upgraded goes with neither --from-slot nor --print-sql.")
    config = configure(config_file)

    from bridge.runtime import admin
    from bridge.runtime.dba_sql import sql_for_a_dba
    from bridge.runtime.prepare import Handover
    from bridge.runtime.upgraded import accept_upgrade

    if print_sql:
        print(sql_for_a_dba(config))
    elif upgraded:
        accept_upgrade(config)
        print(f"The bridge {config.name} now follows the upgraded server: start `walbridge run`.")
    elif admin.initialize(config, Handover(from_slot, _position(at)) if from_slot else None):
        print(f"The bridge {config.name} is set up. Its slot holds WAL from now on: start `walbridge run`.")
    else:
        print(f"The bridge {config.name} was already set up.")


def rebuild(config_file: ConfigFile = DEFAULT_CONFIG, yes: Yes = False) -> None:
    """Start afresh after a lost slot, topic or registry: a new slot, and a snapshot of every table."""
    config = configure(config_file)
    shortfalls = _what_a_rebuild_leaves(config)
    for output, shortfall in shortfalls.items():
        print(f"warning: The output {output} {shortfall}", file=sys.stderr)
    _confirm(f"Replace the slot {config.slot}, and truncate and refill every topic of {config.name}?", yes)

    from bridge.runtime import admin
    from bridge.runtime.process import ProcessState
    from bridge.runtime.run import run_bridge

    admin.rebuild(config)
    run_bridge(config, ProcessState(has_led=True), until_caught_up=True)
    left = [state for _, state in sorted(admin.prepared_state(config)[1].items()) if state.incomplete]
    for state in left:
        print(f"{state.table} is incomplete: {state.incomplete}")
    if shortfalls:
        print(f"These outputs may still differ from the source, as said above: {', '.join(shortfalls)}.")
    other = "other " * bool(left or shortfalls)
    print(f"The {other}topics of {config.name} are complete again. Start `walbridge run`.")


def _what_a_rebuild_leaves(config: "Config") -> dict[str, str]:
    """By output, for those that a truncate record and a snapshot cannot make whole."""
    shortfalls = {}
    for output in config.all_outputs:
        if output.shape == "outbox":
            shortfalls[output.name] = (
                "is an outbox, and its events that are not yet in Kafka will be lost for good. "
                "If the bridge can still run, pause the application and let the bridge catch up first."
            )
        elif output.shape == "flat" or "t" in output.skip_operations:
            shortfalls[output.name] = (
                "has no truncate record, so its consumers will keep any row whose delete is not yet in Kafka."
            )
    return shortfalls


def drop(config_file: ConfigFile = DEFAULT_CONFIG, yes: Yes = False) -> None:
    """Remove the slot and what `init` installed in the database. The topics stay."""
    config = configure(config_file)
    _confirm(f"Drop the slot {config.slot}? Changes that are not yet in Kafka will be lost.", yes)

    from bridge.runtime import admin

    admin.drop(config)
    print(f"The slot {config.slot} and the bridge's publications or sets are gone. The topics stay.")


def _position(text: str | None) -> int:
    try:
        # Debezium's offsets hold positions as decimal numbers.
        return parse_lsn(text) if text and not text.isdecimal() else int(text or 0)
    except ValueError as error:
        raise ConfigError(f"--at: {error}.") from None


def _confirm(question: str, yes: bool) -> None:
    if yes:
        return
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise BridgeError("Nothing was done.", "Answer y, or pass --yes.")
