"""Signs snapshot requests that carry SQL, because anyone may write a message to the WAL."""

import hashlib
import hmac
from contextlib import closing

from bridge.config.secrets import SecretCommand
from bridge.errors import ConfigError, SetupError
from bridge.postgres.connection import Connection, connect
from bridge.postgres.protocol.control_messages import SnapshotRequest


def sign(connection: Connection, request: SnapshotRequest) -> str:
    config = connection.config
    if config.snapshot.signing_key:
        return _signature(config.snapshot.signing_key.get_secret_value(), request)
    postgres = config.postgres
    if postgres.aws_iam or any(isinstance(x, SecretCommand) for x in (postgres.password, postgres.dsn)):
        raise ConfigError(
            "--where is signed with the database password, which here may differ at each connection.",
            "Give the bridge and this command the same snapshot.signing_key, or leave out --where.",
        )
    return _signature(connection.info.password, request)


def is_signed(connection: Connection, request: SnapshotRequest) -> bool:
    def matches(key: str) -> bool:
        return hmac.compare_digest(str(request.signature).encode(), _signature(key, request).encode())

    if signing_key := connection.config.snapshot.signing_key:
        return matches(signing_key.get_secret_value())
    if matches(connection.info.password):
        return True
    # The password may have changed since this connection was made.
    try:
        with closing(connect(connection.config, connection.pulse)) as fresh:
            password = fresh.info.password
        return password not in ("", connection.info.password) and matches(password)
    except SetupError:
        return False


def _signature(key: str, request: SnapshotRequest) -> str:
    """Slow to compute, because other readers of the WAL see it and must not guess the key from it."""
    content = repr((request.schema, request.name, request.where)).encode()
    return hashlib.pbkdf2_hmac("sha256", key.encode(), content, 200_000).hex()
