"""Apicurio's registry, from Maven Central: a second implementation of Confluent's API, written by others."""

import hashlib
import subprocess
import tempfile

import httpx

from bridge.local.downloads import conda
from bridge.local.downloads.cache import cache_folder, fill_once
from bridge.local.downloads.repository import find_repository
from bridge.local.stack.kafka import QUICK_JVM
from bridge.local.stack.process import HOST, Server, free_port

_VERSION = "3.3.3"
_ARCHIVE = f"io/apicurio/apicurio-registry-app/{_VERSION}/apicurio-registry-app-{_VERSION}-all.tar.gz"
_SHA256 = "8bc6751c76d963734224b01d5e7f84ccb3cb61c87d3bd77c36c35f10a5cbed63"
# It is built for a newer Java than Kafka and Spark need.
_JAVA = "openjdk=21.0.10"


class Apicurio(Server):
    """It keeps its schemas in memory, and has no compatibility rule until one is set."""

    title = "Apicurio"

    @property
    def url(self):
        return f"http://{HOST}:{self.port}/apis/ccompat/v7"

    def _launch(self):
        application = fill_once(cache_folder() / f"apicurio-{_VERSION}", _unpack)
        java = conda.environment([_JAVA]) / "lib" / "jvm" / "bin" / "java"
        settings = {
            "quarkus.http.host": HOST,
            "quarkus.http.port": self.port,
            "quarkus.management.host": HOST,
            "quarkus.management.port": free_port(),
            "quarkus.http.access-log.enabled": "false",
            "quarkus.otel.sdk.disabled": "true",
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        self._spawn([java, *QUICK_JVM, *options, "-jar", application / "quarkus-run.jar"], self.folder)

    def _is_ready(self):
        try:
            return httpx.get(f"{self.url}/subjects").is_success
        except httpx.TransportError:
            return False


def _unpack(folder):
    repository = find_repository()
    with (
        httpx.Client(
            base_url=repository.url, auth=repository.login, follow_redirects=True, timeout=120
        ) as client,
        client.stream("GET", _ARCHIVE) as response,
        tempfile.TemporaryFile() as file,
    ):
        file.writelines(response.raise_for_status().iter_bytes())
        file.seek(0)
        assert hashlib.file_digest(file, "sha256").hexdigest() == _SHA256, f"{_ARCHIVE} has changed"
        file.seek(0)
        # Debian 12's Python has no filters for `tarfile`.
        subprocess.run(["tar", "-xz", "--no-same-owner", "-C", folder], input=file.read(), check=True)
