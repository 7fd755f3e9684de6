"""Serves metrics, probes and the console from threads of their own."""

import contextlib
import logging
import selectors
import socket
import socketserver
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector
from prometheus_client.registry import Collector

from bridge.config import Config
from bridge.errors import SetupError
from bridge.monitoring.console.history import SAMPLE_SECONDS
from bridge.monitoring.console.routes import HEADERS, Answer, Console, Inquiries
from bridge.monitoring.metrics import StatsCollector
from bridge.monitoring.probes import Probes
from bridge.monitoring.stats import Stats

_log = logging.getLogger(__name__)

_TEXT = "text/plain; charset=utf-8"


@dataclass(frozen=True)
class Site:
    """What one address serves."""

    metrics: CollectorRegistry | None = None
    # By path. Each says whether all is well, and why.
    probes: Mapping[str, Callable[[], tuple[bool, str]]] = field(default_factory=dict)
    console: Console | None = None


def registry_of(collector: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(collector)
    ProcessCollector(registry=registry)
    return registry


@contextlib.contextmanager
def serving(config: Config, stats: Stats, inquiries: Inquiries | None = None) -> Iterator[int | None]:
    """The bridge's own site. Yields the port, or None where `monitor.listen` is not set."""
    if config.monitor.listen is None:
        yield None
        return
    probes = Probes(config, stats)
    site = Site(
        registry_of(StatsCollector(config, stats)),
        {"/healthz": probes.health, "/readyz": probes.readiness},
        Console(config, stats, inquiries) if inquiries else None,
    )
    with serve(config.monitor.listen, "monitor.listen", site) as port:
        yield port


@contextlib.contextmanager
def serve(address: str, setting: str, site: Site) -> Iterator[int]:
    """Yields the port. `setting` names the key or flag that the address came from."""
    server = _listen(address, setting, site)
    stop, stopped = socket.socketpair()
    with server, stop, stopped:
        thread = threading.Thread(target=server.serve_until, args=(stopped,), name="monitor", daemon=True)
        thread.start()
        host, port = server.socket.getsockname()[:2]
        if site.metrics:
            _log.info("Serving metrics and probes", extra={"host": host, "port": port})
        try:
            yield port
        finally:
            stop.send(b"\0")
            thread.join()


def _listen(address: str, setting: str, site: Site) -> "_Server":
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        if host:
            return _Server(host, int(port), site)
        # No host means every address, of both families where the machine has both.
        return _Server("::" if socket.has_dualstack_ipv6() else "0.0.0.0", int(port), site)
    except (OSError, ValueError, OverflowError) as error:
        reason = error.strerror if isinstance(error, OSError) else "that is not a host name and a port"
        raise SetupError(
            f"Cannot listen on {address}: {reason}.",
            f"Set {setting} to a free port on an address of this machine. Each instance needs its own.",
        ) from None


class _Server(socketserver.ThreadingTCPServer):
    """Gives each client a thread, so that a slow one delays nobody.

    `http.server`'s own class would look up the host's name at start, which can take seconds.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64
    timeout = 0

    def __init__(self, host: str, port: int, site: Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.site = site
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def serve_until(self, stopped: socket.socket) -> None:
        """`serve_forever` would wake twice a second to ask whether to stop. This wakes only to take a sample."""
        console, due = self.site.console, time.monotonic()
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while True:
                if console and time.monotonic() >= due:
                    console.history.sample()
                    due = time.monotonic() + SAMPLE_SECONDS
                ready = [
                    key.fileobj for key, _ in selector.select(due - time.monotonic() if console else None)
                ]
                if stopped in ready:
                    return
                if ready:
                    self.handle_request()

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            _log.exception("Could not answer a monitoring request")


class _Handler(MetricsHandler):
    """Adds the probes and the console to Prometheus's handler."""

    server: _Server
    # A client that connects and says nothing must not hold a thread for ever.
    timeout = 10

    def do_GET(self) -> None:
        site = self.server.site
        path, _, query = self.path.partition("?")
        path = path.rstrip("/")
        if probe := site.probes.get(path):
            ok, text = probe()
            status = HTTPStatus.OK if ok else HTTPStatus.SERVICE_UNAVAILABLE
            self._send(Answer(status, _TEXT, f"{text}\n".encode()))
        elif site.metrics and path == "/metrics" and self.command == "HEAD":
            self._send(Answer(HTTPStatus.OK, _TEXT, b""))
        elif site.metrics and path == "/metrics":
            self.registry = site.metrics
            super().do_GET()
        elif site.console and (answer := site.console.answer(path, query)):
            self._send(answer)
        else:
            paths = [*["/"] * bool(site.console), *["/metrics"] * bool(site.metrics), *site.probes]
            self._send(Answer(HTTPStatus.NOT_FOUND, _TEXT, f"Try {', '.join(paths)}\n".encode()))

    do_HEAD = do_GET

    def _send(self, answer: Answer) -> None:
        body, headers = answer.body, HEADERS | {"Content-Type": answer.content_type}
        if answer.gzipped:
            headers["Vary"] = "Accept-Encoding"
            if "gzip" in self.headers.get("Accept-Encoding", ""):
                body, headers["Content-Encoding"] = answer.gzipped, "gzip"
        self.send_response(answer.status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
