"""Makes librdkafka clients, and waits on them without going deaf to signals or to fatal errors."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from bridge.config import Config
from bridge.credentials import aws
from bridge.errors import BridgeError, ConfigError, Unavailable
from bridge.kafka.errors import explain

Client = TypeVar("Client")

# librdkafka reports each failed attempt. The error that ends our wait says it once.
_library_log = logging.getLogger("librdkafka")
_library_log.setLevel(logging.CRITICAL + 1)


def impatient(config: Config, seconds: float = 5.0) -> Config:
    """For work that had better fail than wait."""
    kafka = config.kafka.model_copy(update={"timeout_seconds": min(config.kafka.timeout_seconds, seconds)})
    return config.model_copy(update={"kafka": kafka})


class Clients:
    """Makes librdkafka's clients from the configuration, and turns their troubles into the bridge's errors."""

    def __init__(self, config: Config, pulse: Callable[[], None] = lambda: None) -> None:
        self.config = config
        self._pulse = pulse
        self._last_trouble: KafkaError | None = None
        self._lasting_trouble: KafkaError | None = None

    def make(
        self, kind: Callable[[dict[str, Any]], Client], settings: dict[str, Any], **fixed: Any
    ) -> Client:
        """The user's properties override `settings`, but not `fixed`. Those that would break a promise are
        refused by the configuration."""
        properties: dict[str, Any] = {
            "client.id": self.config.transactional_id,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
            "socket.keepalive.enable": True,
            "reconnect.backoff.max.ms": 1000,
            **settings,
            **self.config.kafka.client_properties(),
            "error_cb": self._note_trouble,
            "logger": _library_log,
            **fixed,
        }
        if self.config.kafka.aws_iam:
            # Once here, because the client would wait ten seconds for a token and then hide the cause.
            aws.msk_token()
            properties["oauth_cb"] = lambda _settings: aws.msk_token()
        try:
            return kind(properties)
        except KafkaException as error:
            reason = error.args[0].str()
            remedy = "See librdkafka's CONFIGURATION.md."
            if "ssl.key.location" in reason:
                remedy = "Check that file, and kafka.ssl_key_password if the key is encrypted."
            raise ConfigError(f"kafka.properties is wrong: {reason}.", remedy) from None

    def wait(
        self, doing: str, attempt: Callable[[], bool], progress: Callable[[], object] = lambda: None
    ) -> None:
        """Repeats `attempt`, which blocks briefly, until it is true. `progress` changes while things move."""
        patience = self.config.kafka.timeout_seconds
        mark, waited = progress(), 0.0
        while True:
            started = time.monotonic()
            try:
                if attempt():
                    self._last_trouble = None
                    return
            except KafkaException as error:
                raise self.failure(error.args[0], doing) from None
            self._pulse()
            if self._lasting_trouble is not None:
                raise explain(self._lasting_trouble, doing)
            now = progress()
            mark, waited = now, 0.0 if now != mark else waited + time.monotonic() - started
            if waited > patience:
                timed_out = KafkaError(KafkaError._TIMED_OUT, f"no answer in {patience:g} s")
                raise self.failure(timed_out, doing)

    def failure(self, error: KafkaError, doing: str) -> BridgeError:
        """A timeout says little. What went wrong with the connection before it says more."""
        vague = error.code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT, KafkaError._ALL_BROKERS_DOWN)
        better = self._last_trouble if self._lasting_trouble is None else self._lasting_trouble
        return explain(better if vague and better is not None else error, doing)

    def _note_trouble(self, error: KafkaError) -> None:
        if error.code() == KafkaError._ALL_BROKERS_DOWN:
            return
        self._last_trouble = error
        if self._lasting_trouble is None and not isinstance(explain(error, ""), Unavailable):
            self._lasting_trouble = error
