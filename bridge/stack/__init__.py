"""Real PostgreSQL, Kafka and a schema registry as plain processes on loopback, for the demo and tests."""

from bridge.stack.kafka import KafkaBroker, KafkaCluster
from bridge.stack.local import Addresses, Stack
from bridge.stack.postgres import PostgresServer
from bridge.stack.process import free_port
from bridge.stack.registry_server import RegistryServer

__all__ = [
    "Addresses",
    "KafkaBroker",
    "KafkaCluster",
    "PostgresServer",
    "RegistryServer",
    "Stack",
    "free_port",
]
