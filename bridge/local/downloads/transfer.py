"""Fetches one file from a Maven repository with pooch, which keeps it only if its checksum is right."""

import logging
import os
from http import HTTPStatus
from pathlib import Path

import pooch
import requests
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from bridge.errors import SetupError
from bridge.local.downloads.repository import VARIABLES, Repository

# It would print a line for each file.
pooch.get_logger().setLevel(logging.WARNING)


def download(repository: Repository, name: str, location: str, sha256: str, folder: Path) -> int:
    """Saves the file at the same `location` under `folder`, and returns its size."""
    path = folder / location
    failed = f"Cannot download {name} from {repository.url}"
    remedy = f"Check the network, or name a Maven mirror in ~/.m2/settings.xml or {VARIABLES[0]}."
    downloader = pooch.HTTPDownloader(
        auth=repository.login,
        timeout=(15, 120),
        chunk_size=1 << 16,
        # requests does not read OpenSSL's variables by itself.
        verify=os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True,
    )
    retrying = Retrying(
        retry=retry_if_exception(_is_temporary),
        stop=stop_after_attempt(4),
        wait=wait_exponential(0.25),
        reraise=True,
    )
    try:
        url = f"{repository.url}/{location}"
        retrying(pooch.retrieve, url, sha256, path.name, path.parent, downloader=downloader)
        # pooch leaves the file private, but an image's jars are fetched by root and read by its user.
        path.chmod(0o644)
        return path.stat().st_size
    except requests.HTTPError as error:
        raise SetupError(f"{failed}: HTTP {_status(error)}.", remedy) from None
    except requests.RequestException as error:
        raise SetupError(f"{failed}: {_first_cause(error)}.", remedy) from None
    except ValueError:
        raise SetupError(
            f"{name} from {repository.url} does not have the pinned checksum.",
            f"It was discarded. Check your proxy, or name another Maven mirror in {VARIABLES[0]}.",
        ) from None
    except OSError as error:
        raise SetupError(
            f"Cannot save {path}: {error.strerror or error}.", "Free some space, or set WALBRIDGE_CACHE_DIR."
        ) from None


def _status(error: requests.HTTPError) -> int:
    return 0 if error.response is None else error.response.status_code


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, requests.HTTPError):
        return _status(error) >= 500 or _status(error) == HTTPStatus.TOO_MANY_REQUESTS
    return isinstance(error, requests.RequestException)


def _first_cause(error: BaseException) -> BaseException:
    """requests wraps "Connection refused" in three layers of its own."""
    return _first_cause(error.__context__) if error.__context__ else error
