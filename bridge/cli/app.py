"""The list of commands, and the one place where errors are printed."""

import sys
from typing import Annotated

import typer

from bridge import __version__
from bridge.cli import (
    console,
    dead_letters,
    demo,
    doctor,
    importing,
    load,
    mirror,
    run,
    setup,
    snapshot,
    sql,
    stack,
    status,
    tail,
    verify,
)
from bridge.errors import BridgeError

app = typer.Typer(
    help="Exactly-once change data capture from PostgreSQL to Kafka and Iceberg.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"walbridge {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(demo.demo)
app.command()(setup.init)
app.command("import")(importing.import_connector)
app.command()(run.run)
app.command()(doctor.doctor)
app.command()(status.status)
app.command()(console.console)
app.command()(tail.tail)
app.command()(snapshot.snapshot)
app.command()(dead_letters.dead_letters)
app.command()(dead_letters.mend)
app.command()(setup.rebuild)
app.command()(setup.drop)
app.command()(mirror.mirror)
app.command()(sql.sql)
app.command()(verify.verify)
app.command()(load.load)
app.add_typer(stack.app, name="stack")


def main() -> None:
    try:
        app(prog_name="walbridge")
    except BridgeError as error:
        print(f"error: {error.cause}", file=sys.stderr)
        if error.remedy:
            print(f"hint: {error.remedy}", file=sys.stderr)
        sys.exit(error.exit_status)
