"""The registry's credentials, which are read again when it refuses them."""

import threading
from base64 import b64encode
from collections.abc import Generator
from urllib.parse import unquote, urlsplit

import httpx

from bridge.config import model
from bridge.errors import ConfigError


class RegistryAuth(httpx.Auth):
    """Keeps one Authorization header until a 401, so that a command does not run for each request."""

    def __init__(self, settings: model.Registry) -> None:
        self._settings = settings
        self._header = self._current_header()
        self._renewing = threading.Lock()

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        sent = self._header
        if sent:
            request.headers["Authorization"] = sent
        response = yield request
        if response.status_code == httpx.codes.UNAUTHORIZED:
            with self._renewing:
                if self._header == sent:
                    self._header = self._current_header()
            if self._header not in ("", sent):
                request.headers["Authorization"] = self._header
                yield request

    def _current_header(self) -> str:
        settings, url = self._settings, urlsplit(self._settings.url)
        if user := settings.username or unquote(url.username or ""):
            given = settings.password
            password = given.get_secret_value() if given else unquote(url.password or "")
            return "Basic " + b64encode(f"{user}:{password}".encode()).decode()
        if not settings.token:
            return ""
        token = settings.token.get_secret_value().strip()
        if not (token.isascii() and token.isprintable() and token):
            raise ConfigError("registry.token has characters that HTTP cannot carry.", "Correct it.")
        return f"Bearer {token}"
