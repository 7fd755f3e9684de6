"""Addresses and logins. No secret is copied: a reference to one is carried over, and a value is left out."""

import re
from typing import Any
from urllib.parse import unquote

from bridge.config.connector.settings import (
    BLANK,
    REFERENCE,
    Report,
    Settings,
    address,
    resolved,
    secret_source,
)

_LIBPQ = {
    "hostname": "host",
    **{name: name for name in ("port", "dbname", "user", "sslmode", "sslrootcert", "sslcert", "sslkey")},
}
_OTHER_BROKERS = (
    "bootstrap.servers",
    "schema.history.internal.kafka.bootstrap.servers",
    "database.history.kafka.bootstrap.servers",
    "signal.kafka.bootstrap.servers",
)
_SAME_IN_LIBRDKAFKA = (
    "security.protocol",
    "sasl.mechanism",
    "compression.type",
    "sasl.kerberos.service.name",
)
_DEFAULT_RECORD_BYTES = 1 << 20


class Servers:
    def __init__(self, settings: Settings, worker: Settings, report: Report) -> None:
        self._settings, self._worker, self._report = settings, worker, report

    def postgres(self) -> dict[str, Any]:
        database = self._settings.under("database")
        for name in ("hostname", "dbname"):
            if not database.given(name):
                database.required(name)
        login = {key: resolved(database.raw(name)) for name, key in _LIBPQ.items()}
        # The name goes into a JDBC URL, so people append the driver's settings to it, a password among them.
        login["dbname"], has_more, _ = login["dbname"].partition("?")
        if has_more:
            self._report.to_do["database.dbname"] = "Carry what follows its `?` over to `postgres.dsn`."
        if re.search("[/@?]", BLANK.sub("", login["host"])):
            # A URL may hold a password.
            raise database.wrong("hostname", "is a URL, or a part of one", "Give the host's name alone.")
        login = {key: self._address(value, "postgres.dsn") for key, value in login.items()}
        # The JDBC URL takes several hosts, each with its port.
        hosts = [_host_and_port(host.strip()) for host in login["host"].split(",")]
        login["host"] = ",".join(host for host, _ in hosts)
        login["port"] = ",".join(port or login["port"] for _, port in hosts)
        if len(hosts) > 1:
            login["target_session_attrs"] = "read-write"
        if database.raw("sslpassword"):
            self._report.to_do["database.sslpassword"] = (
                "Give it to libpq in a service file, as `sslpassword`."
            )
        if "NonValidating" not in database.raw("sslfactory") and database.given("sslfactory"):
            self._report.to_do["database.sslfactory"] = (
                "Give the authorities in `postgres.dsn`, as sslrootcert."
            )
        dsn = " ".join(f"{key}={_quoted(value)}" for key, value in login.items() if value)
        return {"dsn": dsn, **self._secret(database.raw("password"), "postgres", "password")}

    def kafka(self) -> dict[str, Any]:
        brokers = self._producer("bootstrap.servers") or self._settings.raw(*_OTHER_BROKERS)
        if not brokers:
            self._report.to_do["kafka.bootstrap_servers"] = (
                "Set it: a connector's file does not name its brokers."
            )
        brokers = self._address(brokers, "kafka.bootstrap_servers") or "localhost:9092"
        kafka: dict[str, Any] = {"bootstrap_servers": re.sub(r"\w+://", "", brokers), **self._new_topics()}
        size = resolved(self._producer("max.request.size"))
        if re.fullmatch("[0-9]{1,10}", size) and int(size) > _DEFAULT_RECORD_BYTES:
            kafka["max_record_bytes"] = min(int(size), 1_000_000_000)
        for name in ("partitioner.class", "partitioner.ignore.keys", "interceptor.classes"):
            if self._producer(name) and not re.search(
                "DefaultPartitioner|Monitoring|^false$", self._producer(name)
            ):
                self._report.refused[name] = (
                    "Keys are placed by murmur2, and no Java class runs. A hook can do both."
                )
        properties = {
            name: self._address(self._producer(name), "kafka.properties") for name in _SAME_IN_LIBRDKAFKA
        }
        if properties["sasl.mechanism"] == "AWS_MSK_IAM":
            self._producer("sasl.jaas.config")
            return kafka | {"aws_iam": True}
        jaas = dict(
            re.findall(r"""(username|password)\s*=\s*["']([^"']*)""", self._producer("sasl.jaas.config"))
        )
        if properties["sasl.mechanism"].upper().startswith(("PLAIN", "SCRAM")):
            user = jaas.get("username") or self._producer("sasl.username")
            properties["sasl.username"] = self._address(user, "kafka.properties")
            kafka |= self._secret(jaas.get("password", "?"), "kafka", "sasl_password")
            if not user:
                self._report.to_do["kafka.properties"] = "Set sasl.username."
        elif "SASL" in properties["security.protocol"].upper() or self._producer("authentication.type"):
            self._report.to_do["kafka.properties"] = (
                "Add librdkafka's settings for the worker's way to log in."
            )
        for store, key in (("truststore", "ssl.ca.location"), ("keystore", "ssl.certificate.location")):
            path = self._producer(f"ssl.{store}.location")
            if path and store == "truststore" and self._producer("ssl.truststore.type") == "PEM":
                properties[key] = self._address(path, "kafka.properties")
            elif path:
                self._report.to_do[f"ssl.{store}.location"] = (
                    f"Save it as PEM, and set {key} in [kafka.properties]."
                )
        return kafka | {"properties": {name: value for name, value in properties.items() if value}}

    def registry(self, converter: Settings) -> dict[str, Any]:
        """From the settings of an Avro converter."""
        given = converter.raw("schema.registry.url", "apicurio.registry.url")
        # The first of a list. A password in it may have a comma too.
        url = re.split(r",\s*(?=\w+://)", resolved(given))[0]
        user = converter.raw("apicurio.auth.username", "apicurio.registry.auth.username")
        password = converter.raw("apicurio.auth.password", "apicurio.registry.auth.password")
        if in_url := re.match(r"(\w+://)(?:((?:\$\{[^}]*\}|[^:])*+):)?.*@(.*)", url, re.S):
            # What stands there without a colon is a token.
            url, user, password = in_url[1] + in_url[3], unquote(in_url[2] or ""), "?"
        url = self._address(url.split(",")[0], "registry.url")
        url = re.sub(r"/apis/registry/v\d/?$", "/apis/ccompat/v7", url)
        if info := converter.raw("basic.auth.user.info", "schema.registry.basic.auth.user.info"):
            # A colon within a reference does not part the name from the password.
            pair = re.fullmatch(r"((?:\$\{[^}]*\}|[^:$])+):(.*)", info)
            user, password = (pair[1], pair[2]) if pair else ("", "?")
            if not pair:
                self._report.to_do["registry.username"] = "Set it: the connector keeps it with the password."
        if not url.startswith(("http://", "https://")):
            self._report.to_do["registry.url"] = "Set it: the converter's settings do not give it."
            url = "http://localhost:8081"
        if any("ssl." in name or "bearer.auth.issuer" in name for name in converter.names()):
            self._report.to_do["registry"] = "Carry the converter's TLS or OAuth settings over by hand."
        return {
            "url": url,
            "username": self._address(user, "registry.username"),
            **self._secret(password, "registry", "password"),
            **self._secret(converter.raw("bearer.auth.token"), "registry", "token"),
        }

    def _new_topics(self) -> dict[str, Any]:
        default = self._settings.under("topic.creation.default")
        partitions, replicas = default.number("partitions", -1), default.number("replication.factor", -1)
        if partitions < 1:
            self._report.assumed["kafka.partitions"] = "New topics get 1 partition, which is Kafka's default."
        for group in self._settings.words("topic.creation.groups"):
            self._settings.under(f"topic.creation.{group}").raw(
                *self._settings.under(f"topic.creation.{group}").names()
            )
            self._report.to_do["topic.creation.groups"] = (
                "Topics that exist keep their settings. Create a group's later topics yourself."
            )
        config = {name: default.text(name) for name in default.unread() if name not in ("include", "exclude")}
        return {
            "partitions": max(partitions, 1),
            **({"replication_factor": replicas} if replicas > 0 else {}),
            "topic_config": config,
        }

    def _producer(self, name: str) -> str:
        return self._settings.raw(f"producer.override.{name}") or self._worker.raw(f"producer.{name}", name)

    def _address(self, text: str, key: str) -> str:
        return address(text, key, self._report)

    def _secret(self, text: str, section: str, key: str) -> dict[str, object]:
        reference = REFERENCE.fullmatch(text)
        if source := reference and secret_source(reference):
            return {f"{key}_{source[0]}": source[1]}
        if text:
            self._report.to_do[f"{section}.{key}"] = (
                f"It was not written. Set WALBRIDGE_{section.upper()}__{key.upper()}, or `{key}_file`."
            )
        return {}


def _host_and_port(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"\[(.*)\](?::(\d+))?|([^:]*):(\d+)", text)
    return (found[1] or found[3] or "", found[2] or found[4] or "") if found else (text, "")


def _quoted(value: str) -> str:
    if re.fullmatch(r"[^\s'\\]+", value):
        return value
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
