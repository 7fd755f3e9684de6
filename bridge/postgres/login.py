"""The libpq keywords that can change from one connection to the next."""

import getpass
import os
from collections.abc import Mapping

import psycopg
from psycopg.conninfo import conninfo_to_dict

from bridge.config.model import Postgres
from bridge.config.secrets import RenewedSecret
from bridge.credentials import aws
from bridge.errors import ConfigError


def dsn_keywords(settings: Postgres) -> dict[str, str]:
    """Of a DSN that has changed, only the login counts: all of a run's connections must reach one server."""
    dsn = settings.dsn
    now = _parsed(dsn.get_secret_value())
    first = _parsed(dsn.first_value()) if isinstance(dsn, RenewedSecret) else now
    return first | {key: now[key] for key in ("user", "password") if key in now}


def _parsed(dsn: str) -> dict[str, str]:
    try:
        return {key: str(value) for key, value in conninfo_to_dict(dsn).items()}
    except psycopg.Error:
        # libpq's message may quote the password.
        raise ConfigError(
            "postgres.dsn is not a connection string that libpq understands.",
            "Write `host=db dbname=shop user=walbridge`, or a postgresql:// URL with special characters escaped.",
        ) from None


def login_parameters(settings: Postgres, given: Mapping[str, str]) -> dict[str, str]:
    """What to add to `given`, the DSN's keywords, for a connection that is made now."""
    if settings.aws_iam:
        return _iam_login(given)
    password = settings.password.get_secret_value() if settings.password else ""
    return {"password": password} if password else {}


def _iam_login(given: Mapping[str, str]) -> dict[str, str]:
    host = given.get("host") or os.environ.get("PGHOST", "")
    port = given.get("port") or os.environ.get("PGPORT") or "5432"
    user = given.get("user") or os.environ.get("PGUSER") or getpass.getuser()
    if not host or host.startswith(("/", "@")) or "," in host or not port.strip().isdecimal():
        raise ConfigError(
            "postgres.aws_iam needs one host and port in postgres.dsn, because a token is for one server.",
            "Name the endpoint of the instance, or the writer's endpoint of the cluster.",
        )
    # The token travels as a plain password, so libpq's default of falling back to no TLS will not do.
    sslmode = given.get("sslmode") or os.environ.get("PGSSLMODE")
    system = (given.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")) == "system"
    return {
        "password": aws.rds_token(host, int(port), user),
        "sslmode": sslmode or ("verify-full" if system else "require"),
    }
