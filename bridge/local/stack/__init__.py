"""Real PostgreSQL, Kafka and a schema registry as plain processes on loopback, for the demo and tests."""

# ruff: noqa: E402
from bridge.local.downloads.packages import require

require("The local stack", "psutil", "avro")

from bridge.local.stack.kafka import KafkaBroker, KafkaCluster
from bridge.local.stack.local import Addresses, Stack
from bridge.local.stack.postgres import PostgresServer
from bridge.local.stack.process import free_port
from bridge.local.stack.registry_server import RegistryServer

__all__ = [
    "Addresses",
    "KafkaBroker",
    "KafkaCluster",
    "PostgresServer",
    "RegistryServer",
    "Stack",
    "free_port",
]
