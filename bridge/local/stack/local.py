"""The three servers together, in one folder."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from bridge.errors import SetupError
from bridge.local.stack.kafka import KafkaCluster
from bridge.local.stack.postgres import PostgresServer
from bridge.local.stack.process import Server
from bridge.local.stack.registry_server import RegistryServer


@dataclass(frozen=True)
class Addresses:
    """Where a running stack's servers listen."""

    postgres: str  # a superuser's DSN
    kafka: str
    registry: str

    def as_json(self) -> str:
        return json.dumps(asdict(self))


class Stack:
    """Starts and stops PostgreSQL, Kafka and the registry together.

    To change a server's options, alter or replace its attribute before `up`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.postgres = PostgresServer(self.folder / "postgres")
        self.kafka = KafkaCluster(self.folder / "kafka")
        self.registry = RegistryServer(self.folder / "registry")
        self._marker = self.folder / "walbridge-stack"

    @property
    def addresses(self) -> Addresses:
        return Addresses(self.postgres.dsn, self.kafka.bootstrap_servers, self.registry.url)

    @property
    def is_up(self) -> bool:
        return all(server.pid for server in self._servers())

    def up(self) -> Addresses:
        """Start whatever is not running. If that fails, stop what this call started."""
        self._claim_folder()
        with self._lock():
            stopped = [server for server in self._servers() if not server.pid]
            try:
                self.registry.launch()
                self.postgres.launch()
                self.kafka.start()
                self.postgres.wait_ready()
                self.registry.wait_ready()
            except BaseException:
                for server in stopped:
                    server.kill()
                    server.close()
                raise
        return self.addresses

    def down(self) -> bool:
        """Stop the servers and keep their data. Returns whether any was running."""
        if not self._marker.exists():
            return False
        with self._lock(), ThreadPoolExecutor() as pool:
            was_running = any(server.pid for server in self._servers())
            for job in [pool.submit(f) for f in (self.kafka.stop, self.postgres.close, self.registry.close)]:
                job.result()
        return was_running

    def __enter__(self) -> Addresses:
        return self.up()

    def __exit__(self, *_: object) -> None:
        self.down()

    def _servers(self) -> list[Server]:
        return [self.postgres, *self.kafka.brokers, self.registry]

    def _lock(self) -> FileLock:
        return FileLock(self.folder / "walbridge-stack.lock")

    def _claim_folder(self) -> None:
        if self._marker.exists():
            return
        for name in ("postgres", "kafka", "registry"):
            folder = self.folder / name
            if folder.exists() and not any(folder.glob("**/server.json")):
                raise SetupError(
                    f"{folder} exists and does not belong to a stack.", "Choose a new or empty folder."
                )
        self.folder.mkdir(parents=True, exist_ok=True)
        self._marker.write_text("Made by `walbridge stack up`. Run `stack down` before removing it.\n")
