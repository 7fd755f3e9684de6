"""Writes notes into the WAL, and signs those that carry SQL."""

import hashlib

from bridge.events import Plugin
from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.postgres.protocol import control_messages


def send_control_message(connection: Connection, plugin: Plugin, note: str) -> None:
    with explained("writing to the WAL"):
        if plugin == "pglogical":
            connection.execute("SELECT walbridge.send('pglogical', %s)", [note])
        else:
            # With no transaction id the commit would not be flushed, and the stream would bring it late.
            query = "SELECT pg_logical_emit_message(true, %s, %s::text), pg_current_xact_id()"
            connection.execute(query, [control_messages.MESSAGE_PREFIX, note])


def sign(connection: Connection, request: control_messages.SnapshotRequest) -> str:
    """Slow to compute, because other readers of the WAL see it and must not guess the password from it."""
    content = repr((request.schema, request.name, request.where)).encode()
    return hashlib.pbkdf2_hmac("sha256", connection.info.password.encode(), content, 200_000).hex()
