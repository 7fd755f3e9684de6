"""An HTTP proxy before a schema registry, for the limits and habits of the services that people run."""

import json
import math
import threading
import time
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

import httpx

from tests.support.proxy import HOST


class Call(NamedTuple):
    method: str
    path: str
    body: bytes

    @property
    def writes(self):
        """A look-up is a POST too, but only reads."""
        return self.method in ("PUT", "DELETE") or (self.method == "POST" and self.path.endswith("/versions"))


class Reply(NamedTuple):
    status: int
    body: object
    retry_after: str | None = None


def error(code):
    """One of Confluent's error codes, whose first three digits are the status."""
    return Reply(int(str(code)[:3]), {"error_code": code, "message": "said the proxy"})


class RegistryProxy:
    """`intercept` is given each call, and returns a reply, or None to let the registry answer."""

    def __init__(self, target):
        self.target = target
        self.intercept = lambda call: None
        self.calls = []
        self._client = httpx.Client(headers={"Content-Type": "application/vnd.schemaregistry.v1+json"})
        proxy = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                call = Call(self.command, unquote(self.path), body)
                proxy.calls.append(call)
                reply = proxy.intercept(call) or proxy.forward(call)
                payload = json.dumps(reply.body).encode()
                self.send_response(reply.status)
                self.send_header("Content-Length", str(len(payload)))
                if reply.retry_after:
                    self.send_header("Retry-After", reply.retry_after)
                self.end_headers()
                self.wfile.write(payload)

            do_POST = do_PUT = do_DELETE = do_GET

            def handle(self):
                # A client may be killed, or hang up on an answer that is too large.
                with suppress(ConnectionError):
                    super().handle()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def forward(self, call):
        try:
            answer = self._client.request(call.method, self.target + call.path, content=call.body, timeout=15)
        except httpx.TimeoutException:
            return error(50401)
        return Reply(answer.status_code, answer.json())

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        self._client.close()


class RateLimit:
    """An `intercept` that lets so many writes and reads through in each second, and answers the rest with 429.

    Unless `by_clock`, a second ends only with a refusal, so that a slow machine meets the limit too.
    """

    def __init__(self, writes=25, reads=75, *, by_clock=True):
        self._by_clock = by_clock
        self.refused = 0
        # Calls that came again before the time that they were told.
        self.impatient = 0
        self._limits = {True: writes, False: reads}
        self._served = Counter()
        self._due = {}

    def __call__(self, call):
        now = time.monotonic()
        self.impatient += now < self._due.pop(call, 0)
        window = (math.floor(now) if self._by_clock else self.refused, call.writes)
        if self._served[window] < self._limits[call.writes]:
            self._served[window] += 1
            return None
        self.refused += 1
        self._due[call] = now + 1
        return error(42901)._replace(retry_after="1")
