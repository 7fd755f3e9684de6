"""Serves /metrics, /healthz and /readyz from a thread that sleeps until someone asks."""

import contextlib
import logging
import selectors
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http import HTTPStatus

from prometheus_client import CollectorRegistry, MetricsHandler, ProcessCollector

from bridge.config import Config
from bridge.errors import SetupError
from bridge.monitoring.metrics import StatsCollector
from bridge.monitoring.probes import Probes
from bridge.monitoring.stats import Stats

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def serving(config: Config, stats: Stats) -> Iterator[int | None]:
    """Yields the port, or None where `monitor.listen` is not set."""
    if config.monitor.listen is None:
        yield None
        return
    server = _listen(config.monitor.listen, config, stats)
    stop, stopped = socket.socketpair()
    with server, stop, stopped:
        thread = threading.Thread(target=server.serve_until, args=(stopped,), name="monitor", daemon=True)
        thread.start()
        host, port = server.socket.getsockname()[:2]
        _log.info("Serving metrics and probes", extra={"host": host, "port": port})
        try:
            yield port
        finally:
            stop.send(b"\0")
            thread.join()


def _listen(address: str, config: Config, stats: Stats) -> "_Server":
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    try:
        if host:
            return _Server(host, int(port), config, stats)
        # No host means every address, of both families where the machine has both.
        return _Server("::" if socket.has_dualstack_ipv6() else "0.0.0.0", int(port), config, stats)
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "that is not a host name"
        raise SetupError(
            f"Cannot serve metrics on {address}: {reason}.",
            "Set monitor.listen to a free port on an address of this machine. Each instance needs its own.",
        ) from None


class _Server(socketserver.ThreadingTCPServer):
    """Gives each client a thread, so that a slow one delays nobody.

    `http.server`'s own class would look up the host's name at start, which can take seconds.
    """

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64
    timeout = 0

    def __init__(self, host: str, port: int, config: Config, stats: Stats) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.probes = Probes(config, stats)
        self.metrics = CollectorRegistry()
        self.metrics.register(StatsCollector(config, stats))
        ProcessCollector(registry=self.metrics)
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        super().server_bind()

    def serve_until(self, stopped: socket.socket) -> None:
        """`serve_forever` would wake twice a second to ask whether to stop."""
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket, selectors.EVENT_READ)
            selector.register(stopped, selectors.EVENT_READ)
            while all(key.fileobj is not stopped for key, _ in selector.select()):
                self.handle_request()

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), ConnectionError | TimeoutError):
            _log.exception("Could not answer a monitoring request")


class _Handler(MetricsHandler):
    """Adds the probes to Prometheus's handler."""

    server: _Server
    # A client that connects and says nothing must not hold a thread for ever.
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0].rstrip("/")
        probe = {"/healthz": self.server.probes.health, "/readyz": self.server.probes.readiness}.get(path)
        if probe:
            ok, text = probe()
            self._send(HTTPStatus.OK if ok else HTTPStatus.SERVICE_UNAVAILABLE, f"{text}\n".encode())
        elif path != "/metrics":
            self._send(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")
        elif self.command == "HEAD":
            self._send(HTTPStatus.OK, b"")
        else:
            self.registry = self.server.metrics
            super().do_GET()

    do_HEAD = do_GET

    def _send(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
