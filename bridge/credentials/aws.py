"""IAM tokens for RDS and MSK, signed by AWS's own libraries with the credentials that those find."""

import functools
import logging
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from bridge.errors import ConfigError, SetupError, Unavailable

_RDS_HOST = re.compile(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.rds\.amazonaws\.com(?:\.cn)?\.?$", re.IGNORECASE)
# A session spares each connection a call to STS, but never notices that a credentials file has changed.
_SESSION_SECONDS = 60
# Sessions are not thread-safe, and librdkafka asks for tokens from threads of its own.
_lock = threading.Lock()

# Its debug lines hold signatures and temporary keys.
logging.getLogger("botocore").setLevel(logging.WARNING)


def rds_token(host: str, port: int, user: str) -> str:
    """A password that opens connections for 15 minutes."""
    with _session("postgres") as session:
        named = _RDS_HOST.search(host)
        client = _rds_client(session, named[1].lower() if named else _region(session, "postgres"))
        return str(client.generate_db_auth_token(host, port, user))


def msk_token() -> tuple[str, float]:
    """An OAUTHBEARER token, and the Unix time at which it expires."""
    with _session("kafka") as session:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider

        region = _region(session, "kafka")
        credentials = session.get_credentials().get_frozen_credentials()
        token, expiry_ms = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(
            region, _provider_of(credentials)
        )
        return token, expiry_ms / 1000


@contextmanager
def _session(section: str) -> Iterator[Any]:
    """A botocore session that has credentials."""
    if not (find_spec("botocore") and find_spec("aws_msk_iam_sasl_signer")):
        raise SetupError(
            f"{section}.aws_iam needs AWS's libraries, which are not installed.",
            "Install the extra walbridge[aws], or build the image with WALBRIDGE_EXTRAS=aws.",
        )
    from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError

    with _lock:
        try:
            session = _session_of_period(int(time.monotonic() // _SESSION_SECONDS))
            if session.get_credentials() is None:
                raise NoCredentialsError
            yield session
        except (BotoCoreError, ClientError, OSError, ValueError) as error:
            _session_of_period.cache_clear()
            # Also when there are none at all: that is how a busy metadata service shows.
            raise Unavailable(
                f"AWS gave no credentials for {section}.aws_iam: {str(error).rstrip('.')}.",
                "Give this process an IAM role, AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
            ) from None


@functools.lru_cache(1)
def _session_of_period(_period: int) -> Any:
    import botocore.session

    return botocore.session.Session()


@functools.lru_cache(1)
def _rds_client(session: Any, region: str) -> Any:
    return session.create_client("rds", region_name=region)


def _provider_of(credentials: object) -> object:
    from botocore.credentials import CredentialProvider

    provider = CredentialProvider()
    provider.load = lambda: credentials
    return provider


def _region(session: Any, section: str) -> str:
    # Java's SDK reads AWS_REGION, and botocore AWS_DEFAULT_REGION. Take either.
    if region := os.environ.get("AWS_REGION") or session.get_config_variable("region"):
        return str(region)
    raise ConfigError(f"{section}.aws_iam needs to know the AWS region.", "Set AWS_REGION.")
