"""Decides, in one place, which PostgreSQL errors pass by themselves and what to do about the others."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import psycopg

from bridge import tls
from bridge.errors import BridgeError, LoginRefused, SetupError, TextValuesNeeded, Unavailable
from bridge.pipeline.recovery import gap
from bridge.tables.schema import quote

_PASSING_STATES = ("08", "40", "53", "55006", "57", "25006")
# Functions such as pg_get_expr read a newer catalog than their query does. These texts are never translated.
_DROPPED_MEANWHILE = ("cache lookup failed", "could not open relation with OID")
BYPASS_THE_POOLER = (
    "Give postgres.dsn the host and port of PostgreSQL itself (on a managed service, the direct connection)."
)
_DOCTOR = "Run `walbridge doctor` for the exact setting or SQL."
_SSL_REQUEST = struct.pack(">ii", 8, 80877103)
_UNVERIFIED = re.compile(r'server at "([^"]+)".*?, port (\d+) failed: SSL error: certificate verify failed')

# Errors while connecting have no SQLSTATE, so they are told by their text.
_REMEDIES = {
    "password authentication failed": "Correct the password (postgres.password, PGPASSWORD or the passfile).",
    "no password supplied": "Give the password in postgres.password, postgres.password_file or PGPASSWORD.",
    "pam authentication failed": "With postgres.aws_iam, check rds-db:connect in the IAM policy, the endpoint, "
    "and rds.iam_auth_for_replication. Otherwise check the password.",
    "authentication failed": "Check the role and its method in pg_hba.conf.",
    "pg_hba.conf": "Add a line for this host, database and role to pg_hba.conf, or change sslmode.",
    "authentication method requirement": "Check require_auth in postgres.dsn, and the method in pg_hba.conf.",
    "channel binding": "channel_binding needs TLS, and scram-sha-256 in pg_hba.conf.",
    "private key": "Check sslkey in postgres.dsn, its permissions (chmod 600), and sslpassword.",
    "alert unknown ca": "Check sslcert in postgres.dsn, and that the server's ssl_ca_file trusts it.",
    "weak sslmode": "Set sslmode=verify-full in postgres.dsn.",
    "certificate": "Check sslmode, sslrootcert, and the names and dates in the server's certificate.",
    "server does not support ssl": "Turn ssl on in the server, or lower sslmode.",
    "unsupported startup parameter": f"That is a connection pooler's answer. {BYPASS_THE_POOLER}",
    "not permitted to log in": "If the role is meant for the bridge, run ALTER ROLE {role} LOGIN;",
    "permission denied for database": "Have the database's owner run GRANT CONNECT ON DATABASE {database} TO {role};",
    "does not exist": "Check the names in postgres.dsn.",
    "invalid ": "Correct postgres.dsn.",
}
_REMEDIES_BY_STATE = {
    "53400": "Drop a slot that is no longer used, or raise max_replication_slots. A snapshot needs a second one.",
    "42501": "Grant what the message names. `walbridge init --print-sql` prints all that a DBA has to run.",
}


class Locked(Unavailable):
    """DDL got in the way: a lock was not granted in time, or an object went while a query described it."""


def explain(error: psycopg.Error, doing: str = "") -> BridgeError:
    text = error.diag.message_primary or str(error)
    # libpq repeats itself for each address and for each attempt with and without TLS.
    text = text.split("Multiple connection attempts failed")[0]
    text = " ".join(text.split()).removeprefix("connection failed: ").rstrip(".")
    if (error.sqlstate or "").startswith("22"):
        # These quote the offending value, which may be that of a hidden column.
        text = f"a value did not suit the query ({type(error).__name__})"
    cause = f"PostgreSQL{f', while {doing}' if doing else ''}: {text}."
    state = error.sqlstate or ""
    if not state and (server := _UNVERIFIED.search(text)):
        # libpq checks the name afterwards, and has its own message for that.
        why = tls.diagnose(server[1], int(server[2]), check_name=False, greeting=_SSL_REQUEST)
        cause = f"{cause} {why}".strip()
    if "no binary output function" in text:
        return TextValuesNeeded(cause)
    if "has already been removed" in text or "can no longer" in text:
        return gap(cause.rstrip("."))
    if doing == "streaming" and (state == "42704" or "used by this connection was deleted" in text):
        # Decoding sees the catalog as it was, so making the publication or set again does not get past this.
        return gap(f"{cause} The slot cannot get past the time when it was gone")
    if state == "55P03" or (state == "XX000" and text.startswith(_DROPPED_MEANWHILE)):
        return Locked(cause)
    if state in _REMEDIES_BY_STATE:
        return SetupError(cause, _REMEDIES_BY_STATE[state])
    # libpq calls a socket invalid once the server has closed it.
    if not state and "invalid socket" not in text:
        for sign, remedy in _REMEDIES.items():
            if sign in text.lower():
                kind = LoginRefused if "authentication failed" in sign else SetupError
                return kind(cause, remedy.format(**_login_of(error)))
    if state.startswith(_PASSING_STATES) or (not state and isinstance(error, psycopg.OperationalError)):
        return Unavailable(cause, "Check that the server is up, and the host and port in postgres.dsn.")
    return SetupError(cause, error.diag.message_hint or _DOCTOR)


def _login_of(error: psycopg.Error) -> dict[str, str]:
    if error.pgconn is None:
        return {"role": "<role>", "database": "<database>"}
    return {"role": quote(error.pgconn.user.decode()), "database": quote(error.pgconn.db.decode())}


@contextmanager
def explained(doing: str = "") -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        raise explain(error, doing) from None
