"""Downloads the jars of a lock list, and accepts only the bytes that the list pins."""

import hashlib
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

from bridge.local.downloads import spark_releases
from bridge.local.downloads.cache import cache_folder, lock_for, say
from bridge.local.downloads.packages import require
from bridge.local.downloads.repository import find_repository

LISTS = Path(__file__).parent
_PARALLEL_DOWNLOADS = 4
_SECONDS_BETWEEN_REPORTS = 2


@dataclass(frozen=True)
class Jar:
    """One line of a lock list."""

    coordinates: str
    sha256: str

    @property
    def artifact(self) -> str:
        return ":".join(self.coordinates.split(":")[:2])

    @property
    def version(self) -> str:
        return self.coordinates.split(":")[2]

    @property
    def location(self) -> str:
        """Its path in a Maven repository, and in the cache."""
        group, artifact, version, *classifier = self.coordinates.split(":")
        name = "-".join([artifact, version, *classifier])
        return f"{group.replace('.', '/')}/{artifact}/{version}/{name}.jar"


def read_list(name: str) -> list[Jar]:
    """The list "spark" is the one for the installed PySpark."""
    if name == "spark":
        release = spark_releases.installed_release()
        return spark_jars(release) if release else read_list(f"spark-{spark_releases.LINES[-1]}")
    lines = (LISTS / f"{name}.lock").read_text().splitlines()
    return [Jar(*line.split()) for line in lines if line and not line.startswith("#")]


def spark_jars(release: str) -> list[Jar]:
    """Spark's Kafka and Avro modules use its internals, so they are of the same release where that is pinned.

    Otherwise they are of the nearest pinned release in its line, by preference an earlier one.
    """
    wanted = spark_releases.numbers(release)
    patches = read_list("spark-patches")

    def fitting(tested: Jar) -> Jar:
        choices = {
            found: jar
            for jar in (tested, *patches)
            if jar.artifact == tested.artifact
            and (found := spark_releases.numbers(jar.version))[:2] == wanted[:2]
        }
        return choices[max((found for found in choices if found <= wanted), default=min(choices))]

    jars = read_list(f"spark-{spark_releases.line_of(release)}")
    return [fitting(jar) if jar.artifact.startswith("org.apache.spark:") else jar for jar in jars]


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
    require("Fetching jars", "pooch")
    from bridge.local.downloads.transfer import download

    repository = find_repository()
    say(f"Fetching {len(jars)} jars for {name} from {repository.url}")
    with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
        try:
            downloads = [
                pool.submit(download, repository, jar.coordinates, jar.location, jar.sha256, folder)
                for jar in jars
            ]
            size, reported = 0, time.monotonic()
            for count, done in enumerate(as_completed(downloads), 1):
                size += done.result()
                if count == len(jars) or time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    say(f"  {count} of {len(jars)}, {size >> 20} MiB")
                    reported = time.monotonic()
        finally:
            pool.shutdown(cancel_futures=True)
