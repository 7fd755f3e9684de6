"""The programs that are measured. One object is one run, with a slot and topics of its own."""

import json
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import httpx
import psycopg
import tomli_w

from benchmarks.arena import Arena, Database
from benchmarks.connect import Converter
from benchmarks.releases import LAST_RELEASE, built_release, commit_of
from benchmarks.waiting import Failure
from bridge.config import load_config
from bridge.events import PluginName
from bridge.local.stack import free_port
from bridge.postgres.protocol import pglogical, pgoutput
from bridge.runtime import admin

# The slot that the peers copy, and the publication and the replication set that they read.
ORIGIN = "origin"
PEER = "go-pq-cdc-kafka"
SERVER_ALONE = "server-alone"
_SCRAPE_SECONDS = 1.0

# Records that both walbridge and Debezium are asked for: envelopes or flat rows, in JSON with no schema.
Style = Literal["json", "flat"]
_AS_DEBEZIUM = {"profile": "debezium", "encoding": "json"}
_FORMATS: dict[Style, Mapping[str, object]] = {
    "json": _AS_DEBEZIUM,
    "flat": {**_AS_DEBEZIUM, "shape": "flat", "flat": {"deletes": "rewrite", "add_fields": "op,lsn"}},
}
_DEBEZIUM_FLAT = {
    "transforms": "unwrap",
    "transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
    "transforms.unwrap.delete.tombstone.handling.mode": "rewrite",
    "transforms.unwrap.add.fields": "op,lsn",
}

_DEBEZIUM_THROUGHPUT = {
    "max.batch.size": 16384,
    "max.queue.size": 65536,
    "max.queue.size.in.bytes": 128 << 20,
    "poll.interval.ms": 10,
    "poll.dispatch.interval.ms": 100,
    "snapshot.fetch.size": 20000,
    "producer.override.batch.size": 900_000,
    "producer.override.linger.ms": 50,
    "producer.override.buffer.memory": 64 << 20,
    "producer.override.send.buffer.bytes": -1,
    "producer.override.compression.type": "lz4",
}
_DEBEZIUM_LATENCY = {
    "poll.interval.ms": 1,
    "producer.override.linger.ms": 0,
}
# With `no_data` it would skip to the end of the WAL. This starts where the slot stands.
_DEBEZIUM_STREAM_ONLY = {
    "snapshot.mode": "configuration_based",
    "snapshot.mode.configuration.based.start.stream": "true",
}
# Those of its authors' own benchmark: 10,000 records or 100 ms to a batch.
_PEER_THROUGHPUT = {"ProducerBatchSize": 10_000, "ProducerBatchTickerDuration": 100_000_000}


@dataclass(frozen=True)
class Course:
    """What every contestant of a workload is asked to do."""

    arena: Arena
    database: Database
    tables: list[str]
    snapshot: bool = False
    low_latency: bool = False
    partitions: int = 3
    style: Style | None = None
    # `init` then runs as a command, as an earlier revision's must.
    times_set_up: bool = False

    @property
    def origin_slot(self) -> str:
        return f"{self.database.name}_{ORIGIN}"

    def mark_origin(self) -> None:
        """The position at which the backlog begins."""
        self.database.sql(f"DROP PUBLICATION IF EXISTS {ORIGIN}")
        self.database.sql(f"CREATE PUBLICATION {ORIGIN} FOR TABLE {', '.join(self.tables)}")
        self.database.sql("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", self.origin_slot)

    def copy_origin(self, slot: str, plugin: PluginName) -> None:
        library = "pglogical_output" if plugin == "pglogical" else plugin
        self.database.sql(
            "SELECT pg_copy_logical_replication_slot(%s, %s, false, %s)", self.origin_slot, slot, library
        )


class Contestant(ABC):
    def __init__(self, course: Course, name: str | None = None) -> None:
        self.course = course
        self.name = name or course.arena.new_prefix()

    @property
    @abstractmethod
    def pid(self) -> int: ...

    @abstractmethod
    def enter(self) -> None:
        """Whatever has to precede the backlog."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def check(self) -> None:
        """Raises if the program has failed."""

    @abstractmethod
    def stop(self) -> None: ...

    def topic(self, table: str = "") -> str:
        return f"{self.name}.public.{table}"


class Command(Contestant):
    process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def log(self) -> Path:
        return self.course.arena.folder / f"{self.name}.log"

    def check(self) -> None:
        if self.process and self.process.poll():
            raise Failure(f"It exited with {self.process.returncode}: {self.log.read_text()[-1500:]}")

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()


def best_plugin(course: Course) -> PluginName:
    return "pglogical" if course.database.server.binaries.has_pglogical else "pgoutput"


class Walbridge(Command):
    def __init__(
        self,
        course: Course,
        plugin: PluginName | None = None,
        monitored: bool = False,
        sections: Mapping[str, Mapping[str, object]] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(course, name)
        self._listen = f"127.0.0.1:{free_port()}" if monitored else None
        self._stopping = threading.Event()
        self._scrapes = 0
        self.config_file = course.arena.folder / f"{self.name}.toml"
        config: dict[str, dict[str, object]] = {
            "postgres": {
                "dsn": course.database.dsn,
                "plugin": plugin or best_plugin(course),
                "tables": [f"public.{table}" for table in course.tables],
                "insert_only": [f"public.{table}" for table in course.tables if table == "pgbench_history"],
                "slot": self.name,
            },
            "kafka": {"bootstrap_servers": course.arena.kafka, "partitions": course.partitions},
            "registry": {"url": course.arena.registry},
            "snapshot": {"mode": "initial" if course.snapshot else "never"},
            "monitor": {"listen": self._listen, "log_format": "json"} if monitored else {},
        }
        if course.style:
            config["format"] = dict(_FORMATS[course.style])
        for section, keys in (sections or {}).items():
            config.setdefault(section, {}).update(keys)
        self.config_file.write_text(tomli_w.dumps({"name": self.name, **config}))

    def enter(self) -> None:
        if self.course.times_set_up:
            self.complete("init")
        else:
            admin.initialize(load_config(self.config_file, {}))

    def command(self, *arguments: str, folder: Path | None = None) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            command = [sys.executable, "-m", "bridge", *arguments, "-c", str(self.config_file)]
            return subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def complete(self, *arguments: str) -> None:
        if self.command(*arguments).wait():
            raise Failure(f"walbridge {arguments[0]} failed: {self.log.read_text()[-1500:]}")

    def start(self) -> None:
        self.process = self.command("run")
        if self._listen:
            threading.Thread(target=self._scrape, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        super().stop()
        if self._listen and self.process and not self._scrapes:
            raise Failure("Its metrics were never scraped: the run was too short, or they were not served.")

    def _scrape(self) -> None:
        with httpx.Client(trust_env=False, verify=False) as client:
            while not self._stopping.wait(_SCRAPE_SECONDS if self._scrapes else 0.1):
                try:
                    self._scrapes += client.get(f"http://{self._listen}/metrics").is_success
                except httpx.TransportError:
                    continue  # it does not listen yet


class Revision(Walbridge):
    """Sets itself up, too, so that it finds its own formats."""

    def __init__(self, course: Course, commit: str) -> None:
        super().__init__(course)
        self._folder = built_release(commit)

    def enter(self) -> None:
        self.complete("init")

    def command(self, *arguments: str, folder: Path | None = None) -> subprocess.Popen[bytes]:
        return super().command(*arguments, folder=self._folder)


class PluginReader(Command):
    """Asks the plugin for what the bridge asks for, and throws it away."""

    def __init__(self, course: Course, plugin: PluginName | None = None) -> None:
        super().__init__(course)
        self._plugin = plugin or best_plugin(course)

    def enter(self) -> None:
        if self._plugin == "pgoutput":
            return
        sql = self.course.database.sql
        sql("CREATE EXTENSION IF NOT EXISTS pglogical")
        sql("SELECT pglogical.create_node('peer', '') WHERE NOT EXISTS (TABLE pglogical.local_node)")
        if not sql("SELECT 1 FROM pglogical.replication_set WHERE set_name = %s", ORIGIN):
            sql("SELECT pglogical.create_replication_set(%s)", ORIGIN)
            for table in self.course.tables:
                sql("SELECT pglogical.replication_set_add_table(%s, %s)", ORIGIN, table)

    def _options(self) -> dict[str, str]:
        if self._plugin == "pgoutput":
            return pgoutput.start_options([ORIGIN], True)
        version = self.course.database.connection.info.server_version
        return pglogical.start_options([ORIGIN], version, "UTF8", True)


class ServerAlone(PluginReader):
    """The server decodes the backlog into its own memory, and sends nothing."""

    def start(self) -> None:
        self.course.copy_origin(self.name, self._plugin)

    def decode(self, end_lsn: str) -> int:
        """Returns the number of messages."""
        options = [part for pair in self._options().items() for part in pair]
        count = "SELECT count(*) FROM pg_logical_slot_peek_binary_changes(%s, %s, NULL, VARIADIC %s::text[])"
        with psycopg.connect(self.course.database.dsn, options="-c work_mem=1GB") as connection:
            return connection.execute(count, (self.name, end_lsn, options)).fetchall()[0][0]

    def stop(self) -> None:
        self.course.database.drop_slots(self.name)


class Recvlogical(PluginReader):
    end_lsn = ""

    def start(self) -> None:
        database, options = self.course.database, self._options()
        self.course.copy_origin(self.name, self._plugin)
        with self.log.open("wb") as log:
            self.process = database.client(
                "pg_recvlogical",
                *("--start", "--no-loop", "--fsync-interval=0", "--file=/dev/null"),
                *(f"--dbname={database.name}", f"--slot={self.name}", f"--endpos={self.end_lsn}"),
                *(f"--option={key}={value}" for key, value in options.items()),
                stderr=log,
            )


class Debezium(Contestant):
    """`settings` take the place of those that are tuned for the course."""

    def __init__(
        self, course: Course, converter: Converter, settings: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(course)
        self._converter = converter
        self.settings = dict(self._tuned() if settings is None else settings)

    @property
    def pid(self) -> int:
        if not (pid := self.course.arena.worker.pid):
            raise Failure("The Connect worker has exited.")
        return pid

    def enter(self) -> None:
        self.course.arena.create_topics(map(self.topic, self.course.tables), self.course.partitions)

    def start(self) -> None:
        course = self.course
        if not course.snapshot:
            course.copy_origin(self.name, "pgoutput")
        course.arena.worker.add(self.name, course.database.dsn, self._converter, self.settings)

    def _tuned(self) -> dict[str, object]:
        course = self.course
        return {
            "table.include.list": ",".join(f"public.{table}" for table in course.tables),
            "publication.name": ORIGIN,
            "publication.autocreate.mode": "disabled",
            "message.prefix.exclude.list": ".*",
            "extended.headers.enabled": "false",
            "statistics.metrics.enabled": "false",
            **(_DEBEZIUM_LATENCY if course.low_latency else _DEBEZIUM_THROUGHPUT),
            **({} if course.snapshot else _DEBEZIUM_STREAM_ONLY),
            **(_DEBEZIUM_FLAT if course.style == "flat" else {}),
        }

    def check(self) -> None:
        self.course.arena.worker.check(self.name)

    def stop(self) -> None:
        self.course.arena.worker.remove(self.name)


class GoPqCdcKafka(Command):
    """The program reads the library's `config.Connector` as JSON from its standard input."""

    def enter(self) -> None:
        self.course.arena.create_topics(map(self.topic, self.course.tables), self.course.partitions)

    def start(self) -> None:
        course, login = self.course, self.course.database.connection.info
        assert course.arena.peer
        course.copy_origin(self.name, "pgoutput")
        source = {
            "host": login.host,
            "port": login.port,
            "username": login.user,
            "password": course.database.server.password,
            "database": login.dbname,
            "publication": {"name": ORIGIN},
            "slot": {"name": self.name, "slotActivityCheckerInterval": 3000},
            "metric": {"port": free_port()},
        }
        sink = {
            "Brokers": [course.arena.kafka],
            "TableTopicMapping": {f"public.{table}": self.topic(table) for table in course.tables},
            **_PEER_THROUGHPUT,
        }
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(course.arena.peer, stdin=subprocess.PIPE, stdout=log, stderr=log)
        assert self.process.stdin
        with self.process.stdin as settings:
            settings.write(json.dumps({"CDC": source, "Kafka": sink}).encode())


_UNATTENDED = {"errors": {"table": "isolate", "record": "dead_letter"}, "snapshot": {"repair": "minimal"}}
CONTESTANTS: dict[str, Callable[[Course], Contestant]] = {
    "walbridge": Walbridge,
    "walbridge-pgoutput": partial(Walbridge, plugin="pgoutput"),
    "walbridge-monitored": partial(Walbridge, monitored=True),
    "walbridge-unattended": partial(Walbridge, sections=_UNATTENDED),
    f"walbridge-{LAST_RELEASE}": partial(Revision, commit=LAST_RELEASE),
    "pg_recvlogical": Recvlogical,
    "pg_recvlogical-pgoutput": partial(Recvlogical, plugin="pgoutput"),
    SERVER_ALONE: ServerAlone,
    "debezium-avro": partial(Debezium, converter="avro"),
    "debezium-json": partial(Debezium, converter="json"),
    PEER: GoPqCdcKafka,
}
DEBEZIUM = ("debezium-avro", "debezium-json")


def contestant_for(name: str, course: Course) -> Contestant:
    commit = commit_of(name)
    return Revision(course, commit) if commit else CONTESTANTS[name](course)
