"""What the commands in this folder share."""

import argparse
import signal
from collections.abc import Callable, Collection

from benchmarks.waiting import Failure
from bridge.errors import BridgeError


def names_among(known: Collection[str], **groups: Collection[str]) -> Callable[[str], list[str]]:
    """Parses a list with commas. The names come back in the order of `known`."""

    def parse(text: str) -> list[str]:
        names = [each for name in text.split(",") for each in groups.get(name, [name])]
        if unknown := [name for name in names if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return [name for name in known if name in names]

    return parse


def run_command(main: Callable[[], int]) -> int | str:
    """An exit status, or the message to exit with."""
    # So that the servers are stopped, as after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return main()
    except (Failure, BridgeError) as error:
        return str(error)
    except KeyboardInterrupt:
        return 130
