"""`walbridge stack`: local servers to try the bridge on."""

import contextlib
import shlex
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.options import JsonFlag
from bridge.errors import SetupError

app = typer.Typer(help="Run PostgreSQL, Kafka and a schema registry locally.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The folder for data and logs.")]


@app.command()
def up(
    folder: Folder,
    as_json: JsonFlag = False,
    config_file: Annotated[
        Path | None,
        typer.Option("--write-config", metavar="FILE", help="Write a new configuration for these servers."),
    ] = None,
) -> None:
    """Start the servers on free loopback ports, and leave them running."""
    from bridge.local.stack import Stack
    from bridge.local.stack.config_file import check_is_new, write_config

    if config_file:
        check_is_new(config_file)
    with _explaining_file_errors(folder):
        stack = Stack(folder)
        addresses = stack.up()
    console = write_config(config_file, stack) if config_file else None
    if as_json:
        print(addresses.as_json())
    else:
        print(f"postgres  {addresses.postgres}\nkafka     {addresses.kafka}\nregistry  {addresses.registry}")
        if console:
            print(f"Wrote {config_file}. While its bridge runs, the console is at {console}")


# Every option but these two is psql's, so `-h` must not be taken for ours.
@app.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
def psql(
    folder: Folder,
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGUMENT", help="For psql, such as -c SQL or -f FILE.")
    ] = None,
) -> None:
    """Run the stack's own psql, logged in as its superuser."""
    from bridge.local.stack import Stack

    with _explaining_file_errors(folder):
        postgres = Stack(folder).postgres
        if not postgres.pid:
            raise SetupError(
                f"No stack's PostgreSQL is running in {folder}.",
                f"Start it with `walbridge stack up --dir {shlex.quote(str(folder))}`.",
            )
        # Python ignores this signal, and psql would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        postgres.become_psql(arguments or [])


@app.command()
def down(folder: Folder) -> None:
    """Stop the servers. Their data stays in the folder."""
    from bridge.local.stack import Stack

    with _explaining_file_errors(folder):
        was_running = Stack(folder).down()
    print(f"Stopped the stack in {folder}." if was_running else f"No stack is running in {folder}.")


@contextlib.contextmanager
def _explaining_file_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot use {error.filename or folder}: {error.strerror}.",
            "Give --dir a folder that you can write to.",
        ) from None
