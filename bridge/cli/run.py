"""`walbridge run`."""

import signal
import sys
from contextlib import nullcontext
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure


def run(
    config_file: ConfigFile = DEFAULT_CONFIG,
    until_caught_up: Annotated[
        bool,
        typer.Option("--until-caught-up", help="Exit once all that committed before the start is in Kafka."),
    ] = False,
    standby: Annotated[
        bool,
        typer.Option("--standby", help="Wait while another instance runs, in place of taking over from it."),
    ] = False,
) -> None:
    """Stream changes to Kafka. Does what `init` does if that is missing."""
    config = configure(config_file)

    from bridge.monitoring.server import serving
    from bridge.runtime.inquiries import ServerInquiries
    from bridge.runtime.process import ProcessState
    from bridge.runtime.run import run_bridge

    process_state = ProcessState()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: process_state.ask_to_stop())
    bars = None
    if sys.stderr.isatty():
        from bridge.cli.progress import watching

        bars = watching(process_state.stats)
    with serving(config, process_state.stats, ServerInquiries(config)), bars or nullcontext():
        run_bridge(config, process_state, until_caught_up=until_caught_up, standby=standby)
