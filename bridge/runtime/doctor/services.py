"""Checks of what a managed cluster or registry withholds, and of what an override left behind."""

from collections.abc import Iterator

from bridge.config import Config
from bridge.errors import SetupError
from bridge.kafka.registry import Registry
from bridge.kafka.topic_settings import Refusal, own_settings, table_settings
from bridge.kafka.topics import KafkaTopics
from bridge.runtime.doctor.findings import Finding


def refused_settings(config: Config, topics: KafkaTopics) -> list[Refusal]:
    try:
        own = topics.refusals(own_settings(config), 1)
        return own + topics.refusals(table_settings(config), config.kafka.partitions)
    except SetupError:
        # Where the bridge may not create topics, they are made beforehand, and are checked as they are.
        return []


def examine_refusals(refusals: list[Refusal]) -> Iterator[Finding]:
    for refusal in refusals:
        yield Finding(
            "warning", str(refusal), "The bridge works without it. See docs/guides/managed-kafka.md."
        )


def examine_override(registry: Registry) -> Iterator[Finding]:
    if override := registry.unfinished_override():
        yield Finding(
            "warning",
            f"An override has lifted the compatibility level of {override.subject}, and has not put it back.",
            "Start the bridge, which puts it back.",
        )
