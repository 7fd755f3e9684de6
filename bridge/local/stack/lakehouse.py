"""SeaweedFS as a process: an S3 service and an Iceberg REST catalog, on loopback."""

import json
import secrets
import socket
import subprocess
from pathlib import Path

from bridge.errors import SetupError
from bridge.local.downloads import conda
from bridge.local.stack.process import HOST, Server, free_port, write_private

REGION = "us-east-1"
_PACKAGE = "seaweedfs=4.18"
# Left to itself, each part takes a well-known port, and another 10,000 above it.
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]


class Lakehouse(Server):
    """`port` is that of S3. Both services take one made-up key."""

    title = "SeaweedFS"
    access_key = "walbridge-lake"

    @property
    def secret_key(self) -> str:
        return self._remembered("secret_key", lambda: secrets.token_hex(20))

    @property
    def s3_endpoint(self) -> str:
        return f"http://{HOST}:{self.port}"

    @property
    def catalog_uri(self) -> str:
        return f"http://{HOST}:{self._port('s3.port.iceberg')}"

    def create_buckets(self, *, plain: str, of_tables: str) -> None:
        """The REST catalog keeps its tables in a bucket of a kind of its own."""
        commands = f"s3.bucket.create -name {plain}\ns3tables.bucket -create -name {of_tables} -account 000000000000\n"
        master, filer = (
            f"-{part}={HOST}:{self._port(f'{part}.port')}.{self._port(f'{part}.port.grpc')}"
            for part in ("master", "filer")
        )
        done = subprocess.run(
            [_program(), "shell", master, filer], input=commands, capture_output=True, text=True, timeout=60
        )
        if done.returncode or "error" in done.stdout + done.stderr:
            raise SetupError(f"{self.title} made no bucket: {done.stderr[-300:]}", f"See {self.log}.")

    def stop(self) -> None:
        """A clean stop takes many seconds, and its data need not last."""
        self.kill()
        # It has no option to put these elsewhere.
        for part in ("master", "volume", "filer", "s3"):
            Path(f"/tmp/seaweedfs-{part}-grpc-{self._port(f'{part}.port.grpc')}.sock").unlink(missing_ok=True)

    def _port(self, option: str) -> int:
        return self._remembered(option, free_port)

    def _launch(self) -> None:
        identity = {
            "name": self.access_key,
            "credentials": [{"accessKey": self.access_key, "secretKey": self.secret_key}],
            "actions": ["Admin", "Read", "List", "Tagging", "Write"],
        }
        write_private(self.folder / "s3.json", json.dumps({"identities": [identity]}))
        (self.folder / "data").mkdir(exist_ok=True)
        options = {
            "dir": self.folder / "data",
            "ip": HOST,
            "ip.bind": HOST,
            "master.telemetry": "false",
            "master.electionTimeout": "500ms",
            "master.heartbeatInterval": "100ms",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
            "volume.minFreeSpace": "100MiB",
            # Relative, because the path of a socket must be short.
            "filer.localSocket": "filer.sock",
            "s3.localSocket": "s3.sock",
            "s3": "true",
            "s3.config": self.folder / "s3.json",
            "s3.port": self.port,
            **{option: self._port(option) for option in (*_PORTS, "s3.port.grpc", "s3.port.iceberg")},
        }
        self._spawn([_program(), "server", *(f"-{key}={x}" for key, x in options.items())], cwd=self.folder)

    def _is_ready(self) -> bool:
        return all(_listens(port) for port in (self.port, self._port("s3.port.iceberg")))


def _program() -> Path:
    return conda.environment([_PACKAGE]) / "bin" / "weed"


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
