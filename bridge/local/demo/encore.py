"""`walbridge demo --keep`: after the story, the pipeline goes on for the user to look at."""

import shlex
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

from bridge.errors import BridgeError
from bridge.local.demo.screen import Screen
from bridge.local.demo.shop import Shop
from bridge.local.demo.stage import Stage
from bridge.spark import run_mirror

# A tenth of the story's pace: `tail` can be read, and an afternoon does not fill the disk.
_PAUSE_SECONDS = 0.05
_LOOK_SECONDS = 0.5
_LAST_BATCH_SECONDS = 60
_TO_TRY = (
    "status",
    "tail orders",
    'stack psql --dir stack -c "ALTER TABLE orders ADD COLUMN note text"',
    'sql "SELECT product, count(*), sum(amount) FROM orders GROUP BY product"',
    "verify",
)


def keep_running(set_up: Stage, shop: Shop, screen: Screen) -> None:
    """Until Ctrl-C. If an experiment of the user's stops one part, the others go on."""
    with suppress(KeyboardInterrupt), _mirroring(set_up) as mirror, shop.trading(_PAUSE_SECONDS) as customers:
        causes: dict[str, Callable[[], str | None]] = {
            "bridge": set_up.bridge.why_it_stopped,
            "mirror": lambda: _failure(mirror),
            "shop": lambda: _failure(customers),
        }
        screen.heading("The shop keeps trading, and the bridge and the mirror follow it")
        screen.say("The console:")
        screen.to_copy(set_up.console_address)
        screen.say("To try in another terminal:")
        screen.to_copy(shlex.join(["cd", str(set_up.folder)]), *(f"{_program()} {line}" for line in _TO_TRY))
        screen.say("Ctrl-C here stops the servers and removes their files.")
        try:
            _report_stops(causes, screen)
        finally:
            screen.say("Stopping, once the mirror has finished its batch.")


def _report_stops(causes: dict[str, Callable[[], str | None]], screen: Screen) -> None:
    """Each part's once, and without end."""
    while True:
        time.sleep(_LOOK_SECONDS)
        for part in list(causes):
            if cause := causes[part]():
                screen.say(f"The {part} has stopped: {cause}", "bold red")
                del causes[part]


@contextmanager
def _mirroring(set_up: Stage) -> Iterator[Future[None]]:
    stop, outcome = threading.Event(), Future[None]()

    def mirror() -> None:
        try:
            run_mirror(set_up.spark, set_up.config, stop=stop)
        except Exception as error:
            outcome.set_exception(error)

    # A daemon, so that a batch which waits for a server that is gone cannot hold up the exit.
    thread = threading.Thread(target=mirror, name="mirror", daemon=True)
    thread.start()
    try:
        yield outcome
    finally:
        stop.set()
        thread.join(_LAST_BATCH_SECONDS)


def _failure(work: Future[None]) -> str | None:
    error = work.exception() if work.done() else None
    if isinstance(error, BridgeError):
        return f"{error.cause} {error.remedy or ''}".strip()
    return repr(error) if error else None


def _program() -> str:
    """How another terminal calls this installation. `scripts/demo` does not put it on the path."""
    installed = Path(sys.executable).with_name("walbridge")
    if shutil.which(installed):
        return shlex.quote(str(installed))
    return shlex.join([sys.executable, "-m", "bridge"])
