"""Downloads the jars of a lock list, and accepts only the bytes that the list pins."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

import httpx
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from bridge.errors import SetupError
from bridge.local.downloads.cache import cache_folder, lock_for, say
from bridge.local.downloads.repository import VARIABLES, find_repository

LISTS = Path(__file__).parent
_PARALLEL_DOWNLOADS = 4
_SECONDS_BETWEEN_REPORTS = 2


@dataclass(frozen=True)
class Jar:
    coordinates: str
    sha256: str

    @property
    def location(self) -> str:
        """Its path in a Maven repository, and in the cache."""
        group, artifact, version, *classifier = self.coordinates.split(":")
        name = "-".join([artifact, version, *classifier])
        return f"{group.replace('.', '/')}/{artifact}/{version}/{name}.jar"


def read_list(name: str) -> list[Jar]:
    lines = (LISTS / f"{name}.lock").read_text().splitlines()
    return [Jar(*line.split()) for line in lines if line and not line.startswith("#")]


def fetch(name: str) -> list[Path]:
    """The jars of the list `name` ("kafka", "spark"), downloaded first if the cache lacks them."""
    return fetch_jars(name, read_list(name))


def fetch_jars(name: str, jars: list[Jar]) -> list[Path]:
    folder = cache_folder() / "jars"

    def missing() -> list[Jar]:
        return [jar for jar in jars if not _is_intact(folder / jar.location, jar)]

    if missing():
        with lock_for(folder):
            if wanted := missing():
                _download_all(name, wanted, folder)
    return [folder / jar.location for jar in jars]


def _is_intact(path: Path, jar: Jar) -> bool:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == jar.sha256
    except OSError:
        return False


def _download_all(name: str, jars: list[Jar], folder: Path) -> None:
    repository = find_repository()
    say(f"Fetching {len(jars)} jars for {name} from {repository.url}")
    timeout = httpx.Timeout(120, connect=15)
    with (
        httpx.Client(
            base_url=repository.url, auth=repository.login, timeout=timeout, follow_redirects=True
        ) as client,
        ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool,
    ):
        try:
            downloads = [pool.submit(_download, client, jar, folder / jar.location) for jar in jars]
            size, reported = 0, time.monotonic()
            for count, download in enumerate(as_completed(downloads), 1):
                size += download.result()
                if count == len(jars) or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    say(f"  {count} of {len(jars)}, {size >> 20} MiB")
                    reported = time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)


def _download(client: httpx.Client, jar: Jar, path: Path) -> int:
    partial = path.with_suffix(".part")
    failed = f"Cannot download {jar.coordinates} from {client.base_url}"
    remedy = f"Check the network, or name a Maven mirror in ~/.m2/settings.xml or {VARIABLES[0]}."
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _save(client, jar.location, partial)
        if not _is_intact(partial, jar):
            raise SetupError(
                f"{jar.coordinates} from {client.base_url} does not have the pinned checksum.",
                f"It was discarded. Check your proxy, or name another Maven mirror in {VARIABLES[0]}.",
            )
        return partial.replace(path).stat().st_size
    except httpx.HTTPStatusError as error:
        raise SetupError(f"{failed}: HTTP {error.response.status_code}.", remedy) from None
    except httpx.HTTPError as error:
        raise SetupError(f"{failed}: {error}.", remedy) from None
    except OSError as error:
        raise SetupError(
            f"Cannot write {path}: {error.strerror}.", "Free some space, or set WALBRIDGE_CACHE_DIR."
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def _is_temporary(error: BaseException) -> bool:
    if isinstance(error, httpx.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx.TransportError)


@retry(
    retry=retry_if_exception(_is_temporary),
    stop=stop_after_attempt(4),
    wait=wait_exponential(0.25),
    reraise=True,
)
def _save(client: httpx.Client, location: str, path: Path) -> None:
    with client.stream("GET", location) as response, path.open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())
