"""`walbridge stack`: local servers to try the bridge on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from bridge.cli.options import JsonFlag
from bridge.errors import SetupError

app = typer.Typer(help="Run PostgreSQL, Kafka and a schema registry locally.", no_args_is_help=True)

Folder = Annotated[Path, typer.Option("--dir", metavar="DIR", help="The folder for data and logs.")]


@app.command()
def up(folder: Folder, as_json: JsonFlag = False) -> None:
    """Start the servers on free loopback ports, and leave them running."""
    from bridge.local.stack import Stack

    with _explaining_file_errors(folder):
        addresses = Stack(folder).up()
    if as_json:
        print(addresses.as_json())
    else:
        print(f"postgres  {addresses.postgres}\nkafka     {addresses.kafka}\nregistry  {addresses.registry}")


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
