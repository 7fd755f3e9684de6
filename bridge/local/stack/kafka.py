"""Kafka in KRaft mode. Each process is both a broker and a controller."""

import os
import secrets
import struct
import subprocess
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from bridge.errors import SetupError
from bridge.local import downloads
from bridge.local.stack.process import HOST, Server, free_port, remembered, write_private

# A quick start and a small footprint. A benchmark wants a larger heap and the optimising compiler.
QUICK_JVM = ("-Xms128m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
_LOGGING = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
)
_READY = "Kafka Server started"
_PROPERTIES: dict[str, str | int] = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    # With one partition each, the first transaction and the first group do not wait for fifty.
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    # Each partition maps two index files of this size; the default is 10 MiB.
    "log.index.size.max.bytes": 512 * 1024,
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
    "log.segment.delete.delay.ms": 1000,
    # A killed broker is replaced, and may register again, once its session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}


class KafkaCluster:
    """One or more brokers that start and stop together.

    `listeners` maps the names of extra listeners to their protocols, as in {"SECURE": "SASL_SSL"}.
    `format_options` go to Kafka's storage tool, for example "--add-scram". `plugins` join the class path.
    """

    def __init__(
        self,
        folder: Path,
        brokers: int = 1,
        properties: Mapping[str, str | int] | None = None,
        *,
        listeners: Mapping[str, str] | None = None,
        jvm_options: Sequence[str] = QUICK_JVM,
        format_options: Sequence[str] = (),
        plugins: Sequence[Path] = (),
    ) -> None:
        self.folder = folder.resolve()
        self.properties = dict(properties or {})
        self.listeners = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self.jvm_options = jvm_options
        self.format_options = format_options
        self.plugins = plugins
        self.brokers = [KafkaBroker(self, node_id) for node_id in range(1, brokers + 1)]

    @property
    def cluster_id(self) -> str:
        # Sixteen bytes in URL-safe base64, and never with a leading "-", which would read as an option.
        return remembered(self.folder / "cluster.json", "id", lambda: "w" + secrets.token_urlsafe(16)[1:])

    @property
    def bootstrap_servers(self) -> str:
        return self.address("PLAINTEXT")

    def address(self, listener: str) -> str:
        return ",".join(broker.address(listener) for broker in self.brokers)

    def start(self) -> Self:
        # No broker is ready until most of the controllers are up.
        for broker in self.brokers:
            broker.launch()
        for broker in self.brokers:
            broker.wait_ready()
        return self

    def stop(self) -> None:
        running = [broker for broker in self.brokers if broker.pid]
        # A clean shutdown needs most of the controllers, so the last brokers would wait in vain.
        spare = len(running) - len(self.brokers) // 2
        with ThreadPoolExecutor() as pool:
            list(pool.map(KafkaBroker.stop, running[: max(spare, 0)]))
        self.kill()

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_: object) -> None:
        self.stop()


class KafkaBroker(Server):
    """One process of a `KafkaCluster`."""

    title = "Kafka"

    def __init__(self, cluster: KafkaCluster, node_id: int) -> None:
        super().__init__(cluster.folder / f"broker-{node_id}")
        self.cluster = cluster
        self.node_id = node_id
        # Overrides the cluster's properties for this broker.
        self.properties: dict[str, str | int] = {}

    def address(self, listener: str = "PLAINTEXT") -> str:
        port = self.port if listener == "PLAINTEXT" else self._remembered(f"port.{listener}", free_port)
        return f"{HOST}:{port}"

    def _properties(self) -> dict[str, str | int]:
        brokers, listeners = self.cluster.brokers, self.cluster.listeners
        replicas = min(len(brokers), 3)
        in_sync = replicas // 2 + 1
        return {
            **_PROPERTIES,
            "node.id": self.node_id,
            "log.dirs": "data",  # relative, because Kafka would split a path at a comma
            "controller.quorum.voters": ",".join(f"{b.node_id}@{b.address('CONTROLLER')}" for b in brokers),
            "listeners": ",".join(f"{name}://{self.address(name)}" for name in listeners),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in listeners.items()),
            "default.replication.factor": replicas,
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "transaction.state.log.min.isr": in_sync,
            **self.cluster.properties,
            **self.properties,
        }

    def _launch(self) -> None:
        file = self.folder / "server.properties"
        write_private(file, "".join(f"{k}={_escaped(str(v))}\n" for k, v in self._properties().items()))
        class_path = [*downloads.fetch("kafka"), *self.cluster.plugins]
        environment = os.environ | {"CLASSPATH": os.pathsep.join(map(str, class_path))}
        java: list[str | Path] = [downloads.find_java(), *_LOGGING]
        if not (self.folder / "data" / "meta.properties").exists():
            options = ["-t", self.cluster.cluster_id, "-c", file.name, *self.cluster.format_options]
            command = [*java, *QUICK_JVM, "kafka.tools.StorageTool", "format", *options]
            done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                reason = " ".join((done.stderr + done.stdout).split())[:400]
                raise SetupError(f"Kafka cannot format its storage: {reason}", f"Check {file}.")
        self._spawn([*java, *self.cluster.jvm_options, "kafka.Kafka", file], self.folder, env=environment)

    def _is_ready(self) -> bool:
        return _READY in self._output()


def _escaped(value: str) -> str:
    """Java reads a properties file as Latin-1, with backslash escapes for UTF-16 code units."""
    units = struct.iter_unpack(">H", value.replace("\\", "\\\\").encode("utf-16-be"))
    return "".join(chr(unit) if 32 <= unit < 127 else f"\\u{unit:04x}" for (unit,) in units)
