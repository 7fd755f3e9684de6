"""The connection to a schema registry: credentials, TLS, its rate limit, and what each status means."""

import json
import logging
import ssl
import textwrap
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx

from bridge.config import model
from bridge.errors import ConfigError, LoginRefused, SchemaRefused, SetupError, Unavailable
from bridge.kafka.registry_auth import RegistryAuth

log = logging.getLogger(__name__)

_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 10
# How long one request may be put off by 429 before the registry counts as away.
_THROTTLE_SECONDS = 120
_SHORTEST_PAUSE_SECONDS = 0.1
_LONGEST_OWN_PAUSE_SECONDS = 5.0


class Denied(SetupError):
    """The registry knows the role, and does not let it do this."""


class Answer(NamedTuple):
    # None where the registry says that it has no such thing.
    body: Any
    error_code: object = None


def escape(subject: str) -> str:
    return quote(subject, safe="")


class RegistryHttp:
    def __init__(self, settings: model.Registry, pulse: Callable[[], None]) -> None:
        self._pulse = pulse
        url = urlsplit(settings.url)
        # Shown in errors, so without any user and password.
        self.url = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        self._was_throttled = False
        headers = {"Accept": f"{_CONTENT_TYPE}, application/json", "Content-Type": _CONTENT_TYPE}
        self._client = httpx.Client(
            base_url=self.url,
            headers=headers,
            auth=RegistryAuth(settings),
            verify=_tls_context(settings) if url.scheme == "https" else False,
            timeout=_TIMEOUT_SECONDS,
        )

    def close(self) -> None:
        self._client.close()

    def call(self, method: str, path: str, body: object = None, *, stoppable: bool = True) -> Any:
        return self.ask(method, path, body, stoppable=stoppable).body

    def ask(self, method: str, path: str, body: object = None, *, stoppable: bool = True) -> Answer:
        content = None if body is None else json.dumps(body)
        request = self._client.build_request(method, path, content=content)
        return self._read(self._send(request, stoppable=stoppable))

    def fetch_at_most(self, size: int, path: str, query: Mapping[str, str | int]) -> Any:
        """None if the answer is an error, or larger than `size` bytes."""
        response = self._send(self._client.build_request("GET", path, params=query), stream=True)
        received = bytearray()
        try:
            for chunk in response.iter_bytes() if response.is_success else ():
                received += chunk
                if len(received) > size:
                    return None
            return json.loads(received)
        except (httpx.HTTPError, ValueError):
            return None
        finally:
            response.close()

    def change(self, method: str, path: str, body: object, *, stoppable: bool = True) -> Any:
        """For a request that needs nothing to exist. Karapace answers it with 404 where the role lacks a right."""
        answer = self.call(method, path, body, stoppable=stoppable)
        if answer is None:
            raise Denied(
                f"The registry at {self.url} answered 404 to {method} {unquote(path)}.",
                "Some registries hide a subject from a role that may not use it. Let the role read and write "
                "the bridge's subjects, and check the path in registry.url.",
            )
        return answer

    def id_in(self, answer: Any) -> int:
        if not isinstance(answer, dict) or not isinstance(answer.get("id"), int):
            raise self._not_a_registry("an answer with no schema id")
        return int(answer["id"])

    def _not_a_registry(self, what: str) -> Unavailable:
        return Unavailable(
            f"The registry at {self.url} gave {what}.",
            "Check registry.url, the registry, and any proxy before it.",
        )

    def _send(
        self, request: httpx.Request, *, stream: bool = False, stoppable: bool = True
    ) -> httpx.Response:
        """Waits out a rate limit here, because a new start would only ask for the same things again."""
        pulse = self._pulse if stoppable else lambda: None
        deadline = time.monotonic() + (_THROTTLE_SECONDS if stoppable else _TIMEOUT_SECONDS)
        own_pause = _SHORTEST_PAUSE_SECONDS
        while True:
            pulse()
            response = self._send_once(request, stream)
            if response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                return response
            response.close()
            asked = _retry_after(response)
            resume_at = time.monotonic() + max(own_pause, asked)
            if resume_at > deadline:
                raise Unavailable(
                    f"The registry at {self.url} puts a request off for too long (status 429).",
                    "Check its rate limit, and what else uses it.",
                )
            if not self._was_throttled:
                log.info("keeping to the registry's rate limit (status 429)", extra={"pause": asked})
                self._was_throttled = True
            own_pause = min(2 * own_pause, _LONGEST_OWN_PAUSE_SECONDS)
            # Another thread closes the client when the answer is no longer wanted.
            while (left := resume_at - time.monotonic()) > 0 and not self._client.is_closed:
                pulse()
                time.sleep(min(left, _SHORTEST_PAUSE_SECONDS))

    def _send_once(self, request: httpx.Request, stream: bool) -> httpx.Response:
        try:
            return self._client.send(request, stream=stream)
        except httpx.HTTPError as error:
            reason = str(error) or type(error).__name__
            if "SSL" in reason and "EOF" not in reason:
                raise SetupError(
                    f"TLS to the registry at {self.url} failed: {reason}.",
                    "Check registry.ca_file, registry.cert_file, and the names and dates in the certificates.",
                ) from None
            raise Unavailable(
                f"Cannot reach the registry at {self.url}: {reason}.",
                "Check that it is up, and registry.url.",
            ) from None

    def _read(self, response: httpx.Response) -> Answer:
        status = response.status_code
        if status in (401, 403):
            cause = f"The registry at {self.url} refused the credentials or the request ({status})."
            remedy = (
                "Check registry.username and registry.password, or registry.token, "
                "and that they may write subjects."
            )
            raise Denied(cause, remedy) if status == 403 else LoginRefused(cause, remedy, "registry")
        if status == httpx.codes.NO_CONTENT:
            return Answer({})
        try:
            answer = response.json()
        except ValueError:
            raise self._not_a_registry(f"a page that is not JSON (status {status})") from None
        if response.is_success:
            return Answer(answer)
        if status == 408 or status >= 500 or not isinstance(answer, dict) or "error_code" not in answer:
            raise self._not_a_registry(f"status {status}")
        if status == 404:
            return Answer(None, answer["error_code"])
        message = textwrap.shorten(str(answer.get("message", "")), 300, placeholder=" ...")
        if status == 409:
            raise SchemaRefused(message)
        raise SetupError(
            f"The registry at {self.url} refused a request ({answer['error_code']}): {message}",
            "Check that the registry and its subjects are in READWRITE mode.",
        )


def _retry_after(response: httpx.Response) -> float:
    """The seconds that the header asks for, as a number or a date. 0 if it does not."""
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return (parsedate_to_datetime(value).replace(tzinfo=UTC) - datetime.now(UTC)).total_seconds()
    except ValueError:
        return 0.0


def _tls_context(settings: model.Registry) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file)
    except OSError as error:
        raise ConfigError(
            f"Cannot load the registry's TLS files: {error}.",
            "Check registry.ca_file, registry.cert_file and registry.key_file.",
        ) from None
    return context
