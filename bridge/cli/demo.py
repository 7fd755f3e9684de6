"""`walbridge demo`."""

import logging
import sys
from typing import Annotated

import typer


def demo(
    pgoutput: Annotated[
        bool, typer.Option("--pgoutput", help="Use pgoutput, even where pglogical can be had.")
    ] = False,
    keep: Annotated[
        bool, typer.Option("--keep", help="Then leave it all running, with the console, until Ctrl-C.")
    ] = False,
) -> None:
    """Show the whole pipeline on temporary local servers, and check it. Takes a few minutes."""
    from rich.console import Console

    import bridge.spark  # noqa: F401  Without PySpark, this says what to install.
    from bridge.config.model import Monitor
    from bridge.local.demo.screen import Screen
    from bridge.local.demo.story import run_demo
    from bridge.monitoring.logs import configure_logging

    configure_logging(Monitor.model_validate({}))
    # Failures are raised. Log lines would break up the story, and py4j logs a Ctrl-C with its stack.
    logging.disable()
    screen = Screen(Console())
    try:
        run_demo(screen, pgoutput=pgoutput, keep=keep)
    except KeyboardInterrupt:
        print("Interrupted. The servers and their files are gone.", file=sys.stderr)
        raise typer.Exit(130) from None
    if screen.failed:
        raise typer.Exit(1)
