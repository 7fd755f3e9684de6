"""Exactly-once change data capture from PostgreSQL to Kafka and Iceberg."""

__version__ = "0.1.0"
