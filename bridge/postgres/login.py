"""The libpq keywords that can change from one connection to the next."""

import getpass
import os
from collections.abc import Mapping

from bridge.config.model import Postgres
from bridge.credentials import aws
from bridge.errors import ConfigError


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
