"""A distributed Kafka Connect worker with Debezium's PostgreSQL connector, exactly-once on."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import httpx
from psycopg.conninfo import conninfo_to_dict

from benchmarks.waiting import Failure, wait_for
from bridge.local import downloads
from bridge.local.stack.process import HOST, Server

# On two cores the parallel collector gives more throughput than G1, which Connect's script chooses.
WORKER_JVM = ("-Xms256m", "-Xmx1g", "-XX:+UseParallelGC")
_RESOLVER = Path(__file__).with_name("ConfluentResolver.java")
_JSON = "org.apache.kafka.connect.json.JsonConverter"

Converter = Literal["avro", "json"]


class ConnectWorker(Server):
    title = "Kafka Connect"

    def __init__(self, folder: Path, kafka: str, registry: str, group: str) -> None:
        super().__init__(folder)
        self._kafka, self._registry, self._group = kafka, registry, group
        self._http = httpx.Client(base_url=f"http://{HOST}:{self.port}", timeout=120, trust_env=False)

    def add(self, name: str, dsn: str, converter: Converter, settings: Mapping[str, object]) -> None:
        """`name` is also the prefix of the topics and the name of the slot."""
        login = conninfo_to_dict(dsn)
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "exactly.once.support": "required",
            "database.hostname": login["host"],
            **{f"database.{key}": login[key] for key in ("port", "user", "password", "dbname")},
            "errors.max.retries": 0,
            "plugin.name": "pgoutput",
            "topic.prefix": name,
            "slot.name": name,
            **self.converter("key", converter),
            **self.converter("value", converter),
            **settings,
        }
        self.put(name, config)

    def put(self, name: str, config: Mapping[str, object]) -> None:
        self._ask("PUT", f"/connectors/{name}/config", {key: str(value) for key, value in config.items()})

    def check(self, name: str) -> None:
        status = self._http.get(f"/connectors/{name}/status").json()
        for part in [status.get("connector", {}), *status.get("tasks", [])]:
            if part.get("state") == "FAILED":
                causes = [line for line in part["trace"].splitlines() if not line.startswith("\t")]
                raise Failure("Debezium failed: " + " ".join(causes)[-1500:])

    def halt(self, name: str) -> None:
        def stopped() -> bool:
            status = self._ask("GET", f"/connectors/{name}/status")
            return status["connector"]["state"] == "STOPPED" and not status["tasks"]

        self._ask("PUT", f"/connectors/{name}/stop")
        wait_for(stopped, "the connector to stop")

    def offset(self, name: str) -> dict[str, Any]:
        offsets = self._ask("GET", f"/connectors/{name}/offsets")["offsets"]
        return offsets[0]["offset"] if offsets else {}

    def remove(self, name: str) -> None:
        if name in self._ask("GET", "/connectors"):
            self._ask("DELETE", f"/connectors/{name}")

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        def attempt() -> httpx.Response | None:
            response = self._http.request(method, path, json=body)
            return None if response.status_code == httpx.codes.CONFLICT else response

        response = wait_for(attempt, "the worker to finish rebalancing")
        if response.is_error:
            raise Failure(f"Kafka Connect refused {method} {path}: {response.text[:1500]}")
        return response.json() if response.content else None

    def converter(self, part: str, converter: Converter) -> dict[str, str]:
        if converter == "json":
            return {f"{part}.converter": _JSON, f"{part}.converter.schemas.enable": "false"}
        settings = {
            "url": self._registry,
            "schema-resolver": _RESOLVER.stem,
            "as-confluent": "true",
            "headers.enabled": "false",
        }
        return {
            f"{part}.converter": "io.apicurio.registry.utils.converter.AvroConverter",
            **{f"{part}.converter.apicurio.registry.{key}": value for key, value in settings.items()},
        }

    def _launch(self) -> None:
        properties = {
            "bootstrap.servers": self._kafka,
            "group.id": self._group,
            "listeners": str(self._http.base_url),
            "exactly.once.source.support": "enabled",
            "plugin.discovery": "service_load",
            "scheduled.rebalance.max.delay.ms": 0,
            "key.converter": _JSON,
            "value.converter": _JSON,
            "offset.storage.partitions": 1,
            "status.storage.partitions": 1,
        }
        for store in ("config", "offset", "status"):
            properties[f"{store}.storage.topic"] = f"{self._group}-{store}"
            properties[f"{store}.storage.replication.factor"] = 1
        file = self.folder / "worker.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        class_path = os.pathsep.join(map(str, [self.folder, *downloads.fetch("debezium")]))
        environment = os.environ | {"CLASSPATH": class_path}
        java = downloads.find_java()
        if not (javac := java.with_name("javac")).exists():
            raise Failure(f"{javac} is missing. Set JAVA_HOME to a JDK: one small class has to be compiled.")
        subprocess.run([javac, "-proc:none", "-d", self.folder, _RESOLVER], env=environment, check=True)
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        main = "org.apache.kafka.connect.cli.ConnectDistributed"
        self._spawn([java, *WORKER_JVM, quiet, main, file], self.folder, env=environment)

    def _is_ready(self) -> bool:
        try:
            return self._http.get("/health").is_success
        except httpx.TransportError:
            return False
