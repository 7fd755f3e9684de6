"""A client for Confluent's schema registry API."""

import json
import ssl
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import httpx

from bridge.config import model
from bridge.errors import ConfigError, DataError, SchemaRefused, SetupError, Unavailable
from bridge.kafka.formats import AvroSchema

_CONTENT_TYPE = "application/vnd.schemaregistry.v1+json"
_TIMEOUT_SECONDS = 10


class Registry:
    def __init__(self, settings: model.Registry, pulse: Callable[[], None] = lambda: None) -> None:
        self._pulse = pulse
        url = urlsplit(settings.url)
        # Shown in errors, so without any user and password.
        self.url = url._replace(netloc=url.netloc.rpartition("@")[2]).geturl()
        self._override = settings.on_incompatible == "override"
        self._schemas: dict[int, AvroSchema] = {}
        headers = {"Accept": f"{_CONTENT_TYPE}, application/json", "Content-Type": _CONTENT_TYPE}
        if settings.token:
            token = settings.token.get_secret_value().strip()
            if not (token.isascii() and token.isprintable() and token):
                raise ConfigError("registry.token has characters that HTTP cannot carry.", "Correct it.")
            headers["Authorization"] = f"Bearer {token}"
        user = settings.username or unquote(url.username or "")
        password = settings.password.get_secret_value() if settings.password else unquote(url.password or "")
        self._client = httpx.Client(
            base_url=self.url,
            headers=headers,
            auth=(user, password) if user else None,
            verify=_tls_context(settings) if url.scheme == "https" else False,
            timeout=_TIMEOUT_SECONDS,
        )

    def close(self) -> None:
        self._client.close()

    def lookup(self, subject: str, schema: AvroSchema) -> int | None:
        # Only here, so that a stop never comes between lifting a subject's level and putting it back.
        self._pulse()
        found = self._call("POST", f"/subjects/{_escape(subject)}", {"schema": json.dumps(schema)})
        return None if found is None else self._id_in(found)

    def register(self, subject: str, schema: AvroSchema) -> int:
        # Looking first lets a role that may only read work with schemas that were registered for it.
        known = self.lookup(subject, schema)
        if known is not None:
            return known
        try:
            return self._add_version(subject, schema)
        except SchemaRefused:
            if not self._override:
                raise
        path = f"/config/{_escape(subject)}"
        own_level = (self._call("GET", path) or {}).get("compatibilityLevel")
        self._call("PUT", path, {"compatibility": "NONE"})
        try:
            return self._add_version(subject, schema)
        finally:
            if own_level:
                self._call("PUT", path, {"compatibility": own_level})
            else:
                self._call("DELETE", path)

    def schema(self, schema_id: int) -> AvroSchema:
        if schema_id not in self._schemas:
            found = self._call("GET", f"/schemas/ids/{schema_id}")
            if found is None:
                raise DataError(
                    f"The registry at {self.url} has no schema {schema_id}.",
                    "Check that registry.url names the registry that the bridge writes to.",
                )
            self._schemas[schema_id] = json.loads(found["schema"])
        return self._schemas[schema_id]

    def versions(self, subject: str) -> list[tuple[int, AvroSchema]]:
        """The id and schema of each version, oldest first. Empty for an unknown subject."""
        path = f"/subjects/{_escape(subject)}/versions"
        found = (self._call("GET", f"{path}/{version}") for version in self._call("GET", path) or ())
        return [(self._id_in(version), json.loads(version["schema"])) for version in found if version]

    def compatibility(self) -> str:
        return str((self._call("GET", "/config") or {}).get("compatibilityLevel", "BACKWARD"))

    def _add_version(self, subject: str, schema: AvroSchema) -> int:
        path = f"/subjects/{_escape(subject)}/versions"
        return self._id_in(self._call("POST", path, {"schema": json.dumps(schema)}))

    def _id_in(self, answer: Any) -> int:
        if not isinstance(answer, dict) or not isinstance(answer.get("id"), int):
            raise self._not_a_registry("an answer with no schema id")
        return int(answer["id"])

    def _not_a_registry(self, what: str) -> Unavailable:
        return Unavailable(
            f"The registry at {self.url} gave {what}.",
            "Check registry.url, the registry, and any proxy before it.",
        )

    def _call(self, method: str, path: str, body: object = None) -> Any:
        """None where the registry says that it has no such thing."""
        try:
            response = self._client.request(method, path, content=None if body is None else json.dumps(body))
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
        return self._read(response)

    def _read(self, response: httpx.Response) -> Any:
        status = response.status_code
        if status in (401, 403):
            raise SetupError(
                f"The registry at {self.url} refused the credentials or the request ({status}).",
                "Check registry.username and registry.password, or registry.token, and that they may write subjects.",
            )
        try:
            answer = response.json()
        except ValueError:
            raise self._not_a_registry(f"a page that is not JSON (status {status})") from None
        if response.is_success:
            return answer
        if (
            status in (408, 429)
            or status >= 500
            or not isinstance(answer, dict)
            or "error_code" not in answer
        ):
            raise self._not_a_registry(f"status {status}")
        if status == 404:
            return None
        message = " ".join(str(answer.get("message", "")).split())[:300]
        if status == 409:
            raise SchemaRefused(message)
        raise SetupError(
            f"The registry at {self.url} refused a request ({answer['error_code']}): {message}",
            "Check that the registry and its subjects are in READWRITE mode.",
        )


def _escape(subject: str) -> str:
    return quote(subject, safe="")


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
