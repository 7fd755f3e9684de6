"""The servers that all contestants share, and the databases and topics on them."""

import os
import secrets
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import psycopg
from confluent_kafka.admin import AdminClient, NewTopic
from psycopg.conninfo import make_conninfo

from benchmarks.connect import ConnectWorker
from benchmarks.waiting import Failure, wait_for
from bridge.local.stack import PostgresServer, Stack

# The controller fails a request that makes over 10,000 records.
_TOPICS_AT_ONCE = 2000
BROKER_JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
# Nothing but the contestant may use the cores or the disk while it is timed.
POSTGRES_SETTINGS: dict[str, str | int] = {
    "shared_buffers": "1GB",
    "fsync": "off",
    "autovacuum": "off",
    "checkpoint_timeout": "1d",
    "max_wal_size": "8GB",
}


def unique_name() -> str:
    return f"b{secrets.token_hex(4)}"


class Database:
    def __init__(self, arena: "Arena", server: PostgresServer | None = None, name: str | None = None) -> None:
        self.name = name or unique_name()
        self.server = server or arena.stack.postgres
        self._on_server(f"CREATE DATABASE {self.name}")
        self.dsn = make_conninfo(self.server.dsn, dbname=self.name)
        self.connection = psycopg.connect(self.dsn, autocommit=True)

    def sql(self, statement: str, *parameters: object) -> list[Any]:
        cursor = self.connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def client(self, program: str, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
        """Starts one of PostgreSQL's client programs on this database."""
        login = {
            "PGHOST": self.connection.info.host,
            "PGPORT": str(self.server.port),
            "PGUSER": self.connection.info.user,
            "PGPASSWORD": self.server.password,
            "PGDATABASE": self.name,
        }
        return subprocess.Popen(
            [self.server.bin / program, *map(str, arguments)],
            env=self.server.binaries.environment | login,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            | options,
        )

    def settle(self) -> None:
        """Writes out what loading left in memory."""
        self.sql("CHECKPOINT")
        os.sync()

    def drop_slots(self, name: str = "%") -> None:
        slots = "FROM pg_replication_slots WHERE database = current_database() AND slot_name LIKE %s"
        wait_for(
            lambda: not self.sql(f"SELECT pg_terminate_backend(active_pid) {slots} AND active", name),
            "the slots to be free",
        )
        self.sql(f"SELECT pg_drop_replication_slot(slot_name) {slots}", name)

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        self.drop_slots()
        self.connection.close()
        self._on_server(f"DROP DATABASE {self.name} WITH (FORCE)")

    def _on_server(self, statement: str) -> None:
        with psycopg.connect(self.server.dsn, autocommit=True) as connection:
            connection.execute(statement)


def finish(client: subprocess.Popen[bytes]) -> None:
    _, complaint = client.communicate()
    if client.returncode:
        raise Failure(f"A PostgreSQL client exited with {client.returncode}: {complaint.decode()[-400:]}")


class Arena:
    def __init__(self, stack: Stack, folder: Path, resources: ExitStack) -> None:
        self.stack, self.folder, self.resources = stack, folder, resources
        self.kafka, self.registry = stack.addresses.kafka, stack.addresses.registry
        self.admin = AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})
        # The program of go-pq-cdc-kafka, which is a library and has to be built into one.
        self.peer: Path | None = None
        self._prefixes: list[str] = []
        resources.callback(self.delete_topics)

    @cached_property
    def worker(self) -> ConnectWorker:
        """Started once, so that it stays warm. Between its runs it has no connector and is idle."""
        worker = ConnectWorker(self.folder / "connect", self.kafka, self.registry, unique_name())
        self.resources.callback(worker.kill)
        return worker.start()

    @property
    def broker_pid(self) -> int:
        if not (pid := self.stack.kafka.brokers[0].pid):
            raise Failure("The broker has exited.")
        return pid

    def new_prefix(self) -> str:
        self._prefixes.append(unique_name())
        return self._prefixes[-1]

    def topics(self, prefix: str | tuple[str, ...]) -> dict[str, int]:
        """The number of partitions of each topic that starts with `prefix`."""
        listed = self.admin.list_topics(timeout=60).topics
        return {name: len(topic.partitions) for name, topic in listed.items() if name.startswith(prefix)}

    def create_topics(self, names: Iterable[str], partitions: int, **settings: str) -> None:
        wanted = [NewTopic(name, partitions, config=settings) for name in names]
        for created in self.admin.create_topics(wanted).values():
            created.result()

    def delete_topics(self) -> None:
        prefixes, self._prefixes = tuple(self._prefixes), []
        names = [name for name in self.topics("") if name.startswith(prefixes)]
        for start in range(0, len(names), _TOPICS_AT_ONCE):
            some = names[start : start + _TOPICS_AT_ONCE]
            for deleted in self.admin.delete_topics(some, operation_timeout=120).values():
                deleted.result()


@contextmanager
def open_arena(running_stack: Path | None) -> Iterator[Arena]:
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="walbridge-benchmark-")))
        folder.chmod(0o711)  # PostgreSQL may run as another user
        stack = Stack(running_stack or folder / "stack")
        if running_stack is None:
            stack.postgres.settings = POSTGRES_SETTINGS
            stack.kafka.jvm_options = BROKER_JVM
            stack.up()
            resources.callback(stack.down)
            # Its data is thrown away, so a clean shutdown would only take time.
            resources.callback(stack.kafka.kill)
        elif not stack.is_up:
            raise Failure(f"No stack is running in {running_stack}. Start one with `walbridge stack up`.")
        yield Arena(stack, folder, resources)


def timed(action: Callable[[], object]) -> float:
    started = time.monotonic()
    action()
    return time.monotonic() - started
