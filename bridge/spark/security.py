"""Translates librdkafka's connection settings to those of the Java client, which Spark uses.

Certificates and keys travel as text in the query's options, so executors need no files.
"""

import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

from bridge.config.model import Kafka
from bridge.errors import ConfigError

_LOGIN_MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
}
# AWS's handler signs a new token whenever one is due, in the driver and in each executor.
_MSK_HANDLER = "software.amazon.msk.auth.iam.IAMOAuthBearerLoginCallbackHandler"
_MSK_LOGIN = {
    "sasl.mechanism": "OAUTHBEARER",
    "sasl.jaas.config": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required;",
    "sasl.login.callback.handler.class": _MSK_HANDLER,
    "sasl.client.callback.handler.class": _MSK_HANDLER,
}
# Spark hides an option whose value has this word in it, and Java's PEM reader skips the line.
_HIDE = "secret\n"


def java_properties(settings: Kafka, overrides: dict[str, str]) -> dict[str, str]:
    """`overrides` are in the Java client's own terms, and come last."""
    given = settings.client_properties()
    protocol = given.get("security.protocol", "plaintext").upper()
    properties = {"bootstrap.servers": given["bootstrap.servers"], "security.protocol": protocol}
    if "client.rack" in given:
        properties["client.rack"] = given["client.rack"]
    if protocol.endswith("SSL"):
        properties |= _trust(given) | _identity(given)
    if protocol.startswith("SASL") and "sasl.jaas.config" not in overrides:
        properties |= _MSK_LOGIN if settings.aws_iam else _login(given)
    return properties | overrides


def _login(given: dict[str, str]) -> dict[str, str]:
    mechanism = given.get("sasl.mechanism", given.get("sasl.mechanisms", "GSSAPI")).upper()
    if mechanism not in _LOGIN_MODULES:
        raise ConfigError(
            f"The SASL mechanism {mechanism} cannot be translated for Spark.",
            "Give the Java client's sasl.mechanism and sasl.jaas.config in [mirror.kafka_properties].",
        )
    username, password = (_jaas_text(given.get(f"sasl.{key}", "")) for key in ("username", "password"))
    return {
        "sasl.mechanism": mechanism,
        "sasl.jaas.config": f"{_LOGIN_MODULES[mechanism]} required username={username} password={password};",
    }


def _jaas_text(value: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(character, character) for character in value) + '"'


def _trust(given: dict[str, str]) -> dict[str, str]:
    properties = {}
    if given.get("ssl.endpoint.identification.algorithm", "").lower() == "none":
        properties["ssl.endpoint.identification.algorithm"] = ""
    if given.get("ssl.ca.location") == "probe":
        given = given | {"ssl.ca.location": ssl.get_default_verify_paths().cafile or ""}
    if authorities := _pem(given, "ssl.ca"):
        properties |= {"ssl.truststore.type": "PEM", "ssl.truststore.certificates": authorities}
    return properties


def _identity(given: dict[str, str]) -> dict[str, str]:
    try:
        key, chain = _key_and_chain(given)
    except (ValueError, TypeError):
        raise ConfigError(
            "The key for Kafka's mutual TLS cannot be read.",
            "Check the key's file, and kafka.ssl_key_password if it is encrypted.",
        ) from None
    if key is None:
        return {}
    # Java reads only PKCS #8, and few of its ciphers.
    plain = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.key": _HIDE + plain.decode(),
        "ssl.keystore.certificate.chain": "".join(
            certificate.public_bytes(serialization.Encoding.PEM).decode() for certificate in chain
        ),
    }


def _key_and_chain(given: dict[str, str]) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    if store := given.get("ssl.keystore.location"):
        password = given.get("ssl.keystore.password", "").encode() or None
        key, first, others = pkcs12.load_key_and_certificates(_read(Path(store), "ssl.keystore"), password)
        return key, [first, *others] if first else others
    if not (text := _pem(given, "ssl.key")):
        return None, []
    password = given.get("ssl.key.password", "").encode() if "ENCRYPTED" in text else None
    return (
        serialization.load_pem_private_key(text.encode(), password),
        x509.load_pem_x509_certificates(_pem(given, "ssl.certificate").encode()),
    )


def _pem(given: dict[str, str], prefix: str) -> str:
    if not (location := given.get(f"{prefix}.location")):
        return given.get(f"{prefix}.pem", "")
    path = Path(location)
    files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
    return "\n".join(_read(file, prefix).decode(errors="replace") for file in files)


def _read(file: Path, prefix: str) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise ConfigError(
            f"Cannot read {prefix}.location ({file}): {error.strerror}.",
            "The file must be readable where Spark's driver runs.",
        ) from None
