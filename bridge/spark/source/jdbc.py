"""Translates libpq's connection settings to those of the JDBC driver.

Secrets travel as options of the query, never in its URL or SQL, which plans and logs show.
"""

import hashlib
import re
import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from pyspark.sql import SparkSession

from bridge.config import Config
from bridge.errors import BridgeError, ConfigError, SetupError
from bridge.snapshots.consistent import Access
from bridge.spark.session import explained
from bridge.spark.source.passfile import renewed_passfile, runs_in_one_process

# Settings of the session that hold the two padded forms of columns.hash_key, as HMAC (RFC 2104) uses them.
INNER_PAD, OUTER_PAD = "walbridge.inner_pad", "walbridge.outer_pad"
_HMAC_BLOCK = 64

_RENAMED = {
    "user": "user",
    "password": "password",
    "application_name": "ApplicationName",
    "connect_timeout": "connectTimeout",
    "channel_binding": "channelBinding",
    "options": "options",
}
_DRIVER_ERROR = re.compile(r"org\.postgresql\.util\.PSQLException: (?:ERROR: |FATAL: )?(.*)")


@dataclass(frozen=True)
class Jdbc:
    """What Spark's JDBC source needs to connect to the source database."""

    url: str
    options: Mapping[str, str] = field(repr=False)
    # More options, for a query that hashes a column.
    hashing: Mapping[str, str] = field(repr=False)


@contextmanager
def jdbc_access(access: Access, config: Config) -> Iterator[Jdbc]:
    given = access.parameters
    options = {theirs: given[ours] for ours, theirs in _RENAMED.items() if given.get(ours)}
    options |= {
        "driver": "org.postgresql.Driver",
        "tcpKeepAlive": "true",
        "sessionInitStatement": access.preamble,
    }
    hashing = {}
    if key := config.columns.hash_key:
        # In the startup message, which the server does not log.
        hashing["options"] = f"{options.get('options', '')} {_pads(key.get_secret_value().encode())}".strip()
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="walbridge-jdbc-")))
        options |= _tls(given, folder)
        if access.new_password and runs_in_one_process(spark := SparkSession.active()):
            cleanup.enter_context(renewed_passfile(spark, folder, access.new_password))
            options.pop("password", None)
        yield Jdbc(_url(given), options, hashing)


@contextmanager
def explained_with_jdbc() -> Iterator[None]:
    """As `explained`, for work that reads the source too."""
    try:
        with explained():
            yield
    except BridgeError as error:
        stack = str(error.__cause__)
        if "ClassNotFoundException: org.postgresql.Driver" in stack:
            raise SetupError(
                "This Spark session lacks PostgreSQL's JDBC driver.",
                "Add org.postgresql:postgresql to --packages, as docs/guides/verify.md shows.",
            ) from error
        if found := _DRIVER_ERROR.search(stack):
            raise SetupError(
                f"PostgreSQL, to Spark: {found[1].strip().rstrip('.')}.",
                "Spark's driver and executors connect as postgres.dsn says. Each needs a route to the server, "
                "a line in pg_hba.conf, any TLS files that the DSN names, and SELECT on the table.",
            ) from error
        raise


def _url(given: Mapping[str, str]) -> str:
    # The driver has one name for both the address and the certificate.
    host = given["host"] if given.get("sslmode") == "verify-full" else given.get("hostaddr", given["host"])
    if host.startswith(("/", "@")):
        raise ConfigError(
            f"postgres.dsn leads to a Unix socket in {host}, and Spark can connect only by TCP.",
            "Give this command a host, for example in WALBRIDGE_POSTGRES__DSN.",
        )
    address = f"[{host}]" if ":" in host else host
    return f"jdbc:postgresql://{address}:{given['port']}/{quote(given['dbname'], safe='')}"


def _pads(key: bytes) -> str:
    block = (hashlib.sha256(key).digest() if len(key) > _HMAC_BLOCK else key).ljust(_HMAC_BLOCK, b"\0")
    masks = {INNER_PAD: 0x36, OUTER_PAD: 0x5C}
    return " ".join(f"-c {name}={bytes(byte ^ mask for byte in block).hex()}" for name, mask in masks.items())


def _tls(given: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Never weaker than the connection that libpq made."""
    mode = given.get("sslmode", "prefer")
    if mode == "disable":
        return {"sslmode": mode}
    options = {"sslNegotiation": "direct"} if given.get("sslnegotiation") == "direct" else {}
    if given.get("sslrootcert") == "system":
        options |= {"sslmode": "verify-full", "sslfactory": "org.postgresql.ssl.DefaultJavaSSLFactory"}
    elif authorities := _file(given, "sslrootcert", "root.crt"):
        # Where the file exists, libpq checks the chain in every mode.
        options |= {
            "sslmode": mode if mode == "verify-full" else "verify-ca",
            "sslrootcert": str(authorities),
        }
    else:
        options["sslmode"] = "require"
    certificate, key = _file(given, "sslcert", "postgresql.crt"), _file(given, "sslkey", "postgresql.key")
    if certificate and key and given.get("sslcertmode") != "disable":
        store, password = folder / "client.p12", secrets.token_hex(16)
        store.write_bytes(_key_store(certificate, key, given.get("sslpassword", ""), password))
        options |= {"sslkey": str(store), "sslpassword": password}
    return options


def _file(given: Mapping[str, str], keyword: str, default: str) -> Path | None:
    path = Path(given.get(keyword) or Path("~/.postgresql", default).expanduser())
    return path.absolute() if path.is_file() else None


def _key_store(certificate: Path, key: Path, key_password: str, password: str) -> bytes:
    """The driver does not read PEM keys. It looks for the alias `user` in PKCS #12."""
    try:
        text = key.read_bytes()
        unlock = key_password.encode() if b"ENCRYPTED" in text else None
        load = serialization.load_pem_private_key if b"-----" in text else serialization.load_der_private_key
        first, *rest = x509.load_pem_x509_certificates(certificate.read_bytes())
        encryption = serialization.BestAvailableEncryption(password.encode())
        return pkcs12.serialize_key_and_certificates(b"user", load(text, unlock), first, rest, encryption)  # type: ignore[arg-type]
    except (OSError, ValueError, TypeError):
        raise ConfigError(
            f"The client certificate {certificate} and its key cannot be read for Spark.",
            "Check sslcert, sslkey and sslpassword in postgres.dsn.",
        ) from None
