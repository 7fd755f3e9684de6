"""Writes control messages into the WAL, and signs those that carry SQL."""

import hashlib

from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.postgres.plugins import Plugin
from bridge.postgres.protocol import control_messages


def send_control_message(connection: Connection, plugin: Plugin, message: str) -> None:
    with explained("writing to the WAL"):
        connection.execute(plugin.control_message_sql, [message])


def sign(connection: Connection, request: control_messages.SnapshotRequest) -> str:
    """Slow to compute, because other readers of the WAL see it and must not guess the password from it."""
    content = repr((request.schema, request.name, request.where)).encode()
    return hashlib.pbkdf2_hmac("sha256", connection.info.password.encode(), content, 200_000).hex()
