"""Reads the last reports of the mirror and of `verify`."""

from typing import NamedTuple, TypeVar

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaError, TopicPartition
from pydantic import BaseModel

from bridge.config import Config
from bridge.kafka import formats
from bridge.kafka.clients import Clients
from bridge.kafka.report_formats import MirrorReport, VerifyReport
from bridge.kafka.topics import KafkaTopics

_Report = TypeVar("_Report", bound=BaseModel)
# A cluster on which no group works must not hold up `status`.
_PATIENCE_SECONDS = 5


class Reports(NamedTuple):
    mirror: MirrorReport | None
    verify: VerifyReport | None


def read_reports(config: Config) -> Reports:
    topics = KafkaTopics(Clients(config))
    futures = topics.admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(config.transactional_id)],
        request_timeout=min(_PATIENCE_SECONDS, config.kafka.timeout_seconds),
    )
    groups = topics.results("reading the lake's reports", futures, KafkaError.GROUP_ID_NOT_FOUND)
    places = {place.topic: place for group in groups.values() for place in group.topic_partitions}
    return Reports(
        _decode(MirrorReport, places.get(formats.commits_topic(config.name))),
        _decode(VerifyReport, places.get(formats.catalog_topic(config.name))),
    )


def _decode(kind: type[_Report], place: TopicPartition | None) -> _Report | None:
    try:
        return kind.model_validate_json(place.metadata or "") if place else None
    except ValueError:
        # Another tool has moved the group's offsets.
        return None
