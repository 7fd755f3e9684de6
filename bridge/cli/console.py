"""`walbridge console`."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable
from typing import Annotated

import typer

from bridge.cli.options import DEFAULT_CONFIG, ConfigFile, configure

_LOOK_SECONDS = 2.5


def console(
    config_file: ConfigFile = DEFAULT_CONFIG,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve the page. Port 0 takes a free one.")
    ] = "127.0.0.1:9188",
) -> None:
    """Serve the web console, whether or not the bridge runs. Ctrl-C ends it."""
    config = configure(config_file)

    from bridge.monitoring.console.routes import Console
    from bridge.monitoring.server import Site, serve
    from bridge.runtime.inquiries import ServerInquiries
    from bridge.runtime.onlooker import Onlooker

    onlooker = Onlooker(config)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    site = Site(console=Console(config, onlooker.stats, ServerInquiries(config)))
    with contextlib.suppress(KeyboardInterrupt), serve(listen, "--listen", site) as port:
        host = listen.rpartition(":")[0] or "localhost"
        print(f"The console of {config.name} is at http://{host}:{port}/", flush=True)
        # Apart, so that waiting for one server does not hide the other's news.
        watching_kafka = threading.Thread(target=_repeat, args=(onlooker.look_at_kafka,), daemon=True)
        watching_kafka.start()
        while watching_kafka.is_alive():
            onlooker.look_at_postgres()
            watching_kafka.join(_LOOK_SECONDS)
        raise typer.Exit(1)


def _repeat(look: Callable[[], None]) -> None:
    while True:
        look()
        time.sleep(_LOOK_SECONDS)
