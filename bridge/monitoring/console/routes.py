"""Which path gives which bytes. Answers are kept for a while, so many viewers cost what one does."""

import gzip
import json
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from http import HTTPStatus
from importlib.resources import files
from typing import Any, NamedTuple, Protocol
from urllib.parse import parse_qs

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.monitoring.console import documents
from bridge.monitoring.console.history import SAMPLE_SECONDS, History
from bridge.monitoring.stats import Stats

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LAKE_SECONDS = 10
_DOCTOR_SECONDS = 300


class Answer(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes
    gzipped: bytes | None = None


class Inquiries(Protocol):
    """What takes a question to a server. Each raises `BridgeError` if that server is away."""

    def lake(self) -> dict[str, Any]: ...

    def schema_changes(self, table: str) -> dict[str, Any]: ...

    def doctor(self) -> dict[str, Any]: ...


class _Kept:
    """A document that is made again only once it is older than `seconds`, and by one thread at a time."""

    def __init__(self, make: Callable[[], dict[str, Any]], seconds: float) -> None:
        self._make = make
        self._seconds = seconds
        self._lock = threading.Lock()
        self._kept: tuple[float, Answer] | None = None

    def __call__(self) -> Answer:
        with self._lock:
            if self._kept is None or time.monotonic() - self._kept[0] > self._seconds:
                answer = _as_json(self._make)
                self._kept = time.monotonic(), answer
            return self._kept[1]


class Console:
    def __init__(self, config: Config, stats: Stats, inquiries: Inquiries) -> None:
        self.history = history = History(stats)
        self._inquiries = inquiries
        self._documents = {
            "/api/status": _Kept(partial(documents.status, config, stats, history), 1),
            "/api/tables": _Kept(partial(documents.tables, stats, history), SAMPLE_SECONDS - 1),
            "/api/history": _Kept(partial(documents.samples, history), SAMPLE_SECONDS - 1),
            "/api/lake": _Kept(inquiries.lake, _LAKE_SECONDS),
            "/api/doctor": _Kept(inquiries.doctor, _DOCTOR_SECONDS),
        }

    def answer(self, path: str, query: str) -> Answer | None:
        if path in self._documents:
            return self._documents[path]()
        if path == "/api/schema-changes":
            table = parse_qs(query).get("table", [""])[0]
            return _as_json(partial(self._inquiries.schema_changes, table))
        return _page().get(path or "/index.html")


def _as_json(make: Callable[[], dict[str, Any]]) -> Answer:
    try:
        status, document = HTTPStatus.OK, make()
    except BridgeError as error:
        status, document = HTTPStatus.SERVICE_UNAVAILABLE, {"cause": error.cause, "remedy": error.remedy}
    return Answer(status, "application/json", json.dumps(document, separators=(",", ":")).encode())


@cache
def _page() -> dict[str, Answer]:
    """Read once and looked up by name, so no path from a client ever reaches the file system."""
    charts = files("chartkick") / "django" / "static" / "chartkick"
    answers = {}
    for file in (*(files(__package__) / "static").iterdir(), charts / "Chart.bundle.js"):
        if kind := _TYPES.get(file.name.rpartition(".")[2]):
            body = file.read_bytes()
            answers[f"/{file.name}"] = Answer(
                HTTPStatus.OK, f"{kind}; charset=utf-8", body, gzip.compress(body, 3)
            )
    return answers
