"""Writes control messages into the WAL."""

from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.postgres.plugins import Plugin


def send_control_message(connection: Connection, plugin: Plugin, message: str) -> None:
    with explained("writing to the WAL"):
        connection.execute(plugin.control_message_sql, [message])
