"""Lifts a subject's compatibility level for one version, and sees to it that the level is put back.

The level to return to is first noted in the registry itself, as a version of the subject `<name>.overrides`.
A second version closes the note. That takes no right beyond registering the bridge's subjects, and no reader
of the topics sees it.
"""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import tenacity

from bridge.errors import BridgeError, Unavailable
from bridge.kafka.registry_http import Denied, RegistryHttp, escape

log = logging.getLogger(__name__)

_LIFTED = "NONE"
_STRICTEST = "FULL_TRANSITIVE"
_RECORD = "walbridge.Override"
_RESTORE_SECONDS = 5


class Override(NamedTuple):
    subject: str
    # Empty if the subject had no level of its own.
    level: str

    @property
    def shown(self) -> dict[str, str]:
        return {"subject": self.subject, "compatibility": self.level or "the registry's"}


class Overrides:
    def __init__(self, http: RegistryHttp, bridge: str) -> None:
        self._http = http
        self._subject = f"{bridge}.overrides"
        self._versions = f"/subjects/{escape(self._subject)}/versions"

    @contextmanager
    def lifted(self, subject: str, why: str) -> Iterator[None]:
        level = self._level_of(subject)
        # The subject has just refused a schema, so NONE is Apicurio 3's word for having no level of its own.
        override = Override(subject, "" if level == _LIFTED else level)
        log.warning("lifting a subject's compatibility level", extra=override.shown | {"why": why})
        try:
            self._note(override, "lifted")
            noted = True
        except Denied:
            noted = False
            log.warning(
                "a crash now would leave the level lifted: the role may not write the subject for overrides",
                extra={"subject": self._subject},
            )
        try:
            # A request that failed may still have been carried out.
            self._http.change("PUT", _config(subject), {"compatibility": _LIFTED})
            yield
        finally:
            self._put_back(override, noted=noted)

    def unfinished(self) -> Override | None:
        try:
            latest = self._http.call("GET", f"{self._versions}/latest")
        except Denied:
            return None
        try:
            note = {field["name"]: field["default"] for field in json.loads(latest["schema"])["fields"]}
            return Override(note["subject"], note["level"]) if note["state"] == "lifted" else None
        except (TypeError, LookupError, ValueError):
            # There is none, or the subject is someone else's.
            return None

    def finish(self) -> None:
        """For the leader, before it registers anything: ends the override that a crash cut short."""
        if override := self.unfinished():
            # A role that has lost the right is told so, and can still stream.
            with suppress(Denied):
                self._put_back(override, noted=True)

    def _put_back(self, override: Override, *, noted: bool) -> None:
        """A stop does not interrupt this, and a short outage is waited out."""
        attempts = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=tenacity.wait_exponential(0.1, max=1),
            stop=tenacity.stop_after_delay(_RESTORE_SECONDS),
            reraise=True,
        )
        try:
            attempts(self._restore, override)
        except BridgeError:
            when = "the next start tries again" if noted else "set it yourself"
            log.error(f"could not put a subject's compatibility level back; {when}", extra=override.shown)
            raise
        if noted:
            attempts(self._note, override, "restored")

    def _restore(self, override: Override) -> None:
        ours = (_LIFTED,) if override.level else (_LIFTED, _STRICTEST)
        # Otherwise it was never lifted, or someone has chosen a level since.
        if self._level_of(override.subject) not in ours:
            return
        path = _config(override.subject)
        # Apicurio answers 200 to deleting the level NONE, and keeps it. Any other level it does delete.
        self._http.change("PUT", path, {"compatibility": override.level or _STRICTEST}, stoppable=False)
        if not override.level:
            self._http.call("DELETE", path, stoppable=False)
        log.info("put a subject's compatibility level back", extra=override.shown)

    def _level_of(self, subject: str) -> str:
        found = self._http.call("GET", _config(subject), stoppable=False)
        return str((found or {}).get("compatibilityLevel") or "")

    def _note(self, override: Override, state: str) -> None:
        """Only defaults differ between notes, which every level allows. The time makes each a new version."""
        values = override._asdict() | {"state": state, "at": datetime.now(UTC).isoformat()}
        fields = [{"name": name, "type": "string", "default": value} for name, value in values.items()]
        schema = {"type": "record", "name": _RECORD, "fields": fields}
        self._http.change("POST", self._versions, {"schema": json.dumps(schema)}, stoppable=False)


def _config(subject: str) -> str:
    return f"/config/{escape(subject)}"
