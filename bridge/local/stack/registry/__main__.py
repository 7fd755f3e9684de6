"""Serves the registry over HTTP. The one argument is the options file that `RegistryServer` writes."""

import base64
import hmac
import json
import socket
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote

from bridge.local.stack.registry.api import Request, answer
from bridge.local.stack.registry.store import Refusal, Store

_LARGEST_BODY = 64 << 20


class Service(socketserver.ThreadingTCPServer):
    """The listening socket, with its TLS and logins, and the store that all requests share."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, options: dict[str, Any]) -> None:
        self.store = Store(Path(options["journal"]))
        self.lock = threading.Lock()
        self.authorizations: list[bytes] = []
        if options["basic_auth"]:
            self.authorizations.append(b"Basic " + base64.b64encode(":".join(options["basic_auth"]).encode()))
        if options["bearer_token"]:
            self.authorizations.append(f"Bearer {options['bearer_token']}".encode())
        self.tls = None
        if options["tls"]:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(*options["tls"])
            if options["client_ca"]:
                self.tls.load_verify_locations(options["client_ca"])
                self.tls.verify_mode = ssl.CERT_REQUIRED
        super().__init__((options["host"], options["port"]), Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self.tls:
            # The handshake happens at the first read, in the connection's own thread.
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, address

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):
            super().handle_error(request, client_address)


class Handler(BaseHTTPRequestHandler):
    """Turns one HTTP request into a call of the API, and its answer into JSON."""

    server: Service
    protocol_version = "HTTP/1.1"
    # Otherwise the body waits for the client's delayed acknowledgement of the headers.
    disable_nagle_algorithm = True

    def serve(self) -> None:
        try:
            content = self._read_content()
            self._authenticate()
            request = self._parse(content)
            with self.server.lock:
                status, reply = 200, answer(self.server.store, request)
        except Refusal as refusal:
            status, reply = refusal.status, {"error_code": refusal.code, "message": refusal.message}
        payload = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(payload)))
        if status == 401:
            self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        pass

    def _read_content(self) -> bytes:
        length = self.headers.get("Content-Length", "0")
        if "Transfer-Encoding" in self.headers or not length.isdecimal() or int(length) > _LARGEST_BODY:
            self.close_connection = True
            raise Refusal(400, f"The request needs a Content-Length of at most {_LARGEST_BODY}.")
        return self.rfile.read(int(length))

    def _authenticate(self) -> None:
        given, accepted = self.headers.get("Authorization", "").encode(), self.server.authorizations
        if accepted and not any(hmac.compare_digest(given, each) for each in accepted):
            raise Refusal(401, "Unauthorized")

    def _parse(self, content: bytes) -> Request:
        try:
            body = json.loads(content or b"{}")
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal(400, "The request's body is not a JSON object.")
        path, _, query = self.path.partition("?")
        segments = [unquote(each) for each in path.split("/") if each]
        return Request(self.command, segments, dict(parse_qsl(query)), body)


if __name__ == "__main__":
    Service(json.loads(Path(sys.argv[1]).read_text())).serve_forever()
