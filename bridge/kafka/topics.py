"""Creates topics and finds out how they are set up."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from concurrent.futures import wait as wait_for
from functools import cached_property
from itertools import islice
from typing import Any, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition, Uuid
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec, ResourceType

from bridge.errors import SetupError, Unavailable
from bridge.kafka import formats
from bridge.kafka.clients import Clients
from bridge.kafka.topic_settings import (
    Refusal,
    TopicSettings,
    dead_letter_settings,
    own_settings,
    table_settings,
)
from bridge.pipeline.ports import TopicFacts
from bridge.tables.state import TableState, Topic

Key = TypeVar("Key")

log = logging.getLogger(__name__)

_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)
_NO_ID = str(Uuid(0, 0))
_TOPICS_AT_ONCE = 200
_CONNECT_SECONDS = 5


class KafkaTopics:
    """The `Topics` port. What it has learnt of a topic holds until `refresh` or the next connection."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._config = clients.config
        self._facts: dict[str, TopicFacts] = {}
        self._size_limits: dict[str, int] = {}
        self._created: set[str] = set()
        # The controller has made these, in this order. The brokers may not have them yet.
        self._ordered: dict[str, None] = {}
        # What the cluster made of each kind of topic's settings.
        self._accepted: dict[str, dict[str, str]] = {}
        self.admin = clients.make(AdminClient, {})
        self._timeout = min(_CONNECT_SECONDS, self._config.kafka.timeout_seconds)
        self._connect()

    @cached_property
    def brokers(self) -> list[int]:
        name = formats.commits_topic(self._config.name)
        try:
            found = list(self.admin.list_topics(name, timeout=self._timeout).brokers)
        except KafkaException as error:
            raise self._clients.failure(error.args[0], "listing the brokers") from None
        if not found:
            raise Unavailable("Kafka lists no broker.", "Check that the brokers reach their controllers.")
        return found

    def ensure(self, names: Sequence[str], partitions: int | None = None) -> None:
        wanted = dict.fromkeys(names, partitions or self._config.kafka.partitions)
        if wanted.pop(dead_letters := formats.dead_letters_topic(self._config.name), None):
            self._create({dead_letters: 1}, dead_letter_settings(self._config))
        self._create(wanted, table_settings(self._config))

    def order(self, names: Sequence[str]) -> None:
        self._order(dict.fromkeys(names, self._config.kafka.partitions), table_settings(self._config))

    def ensure_own(self) -> None:
        commits, catalog = formats.commits_topic(self._config.name), formats.catalog_topic(self._config.name)
        self._create({commits: 1, catalog: 1}, own_settings(self._config))
        for name in (commits, catalog):
            if not self._facts[name].compacted:
                raise SetupError(
                    f"The topic {name} is not compacted, so it would lose the bridge's state.",
                    "Set its cleanup.policy to compact.",
                )

    def facts(self, name: str) -> TopicFacts:
        return self._facts[name]

    def refresh(self, name: str) -> None:
        self._facts.pop(name, None)
        self._learn([name])

    def size_limit(self, name: str) -> int | None:
        return self._size_limits.get(name)

    def refusals(self, settings: TopicSettings, partitions: int) -> list[Refusal]:
        """What the cluster would not grant a new topic. It is only asked: nothing is created."""
        name = f"{self._config.name}.settings-probe"
        return settings.refusals(self._negotiate(name, partitions, settings, validate_only=True))

    def exists(self, name: str) -> bool:
        self._learn([name])
        return name in self._facts

    def has_records(self, name: str) -> bool:
        return name not in self._created and any(self.ends(name, range(self._facts[name].topic.partitions)))

    def deleted(self, states: Collection[TableState]) -> list[tuple[TableState, str]]:
        topics = [(state, topic) for state in states for topic in state.topics]
        self._learn([topic.name for _, topic in topics])
        return [
            (state, topic.name)
            for state, topic in topics
            if topic.name not in self._facts or not _is_same(topic.id, self._facts[topic.name].topic.id)
        ]

    def check_not_replaced(self, names: Collection[str]) -> None:
        """A producer writes on without complaint to a topic that was deleted and made again."""
        futures = self.admin.describe_topics(TopicCollection(list(names)))
        for name, found in self.results("looking up topics", futures).items():
            if not _is_same(self._facts[name].topic.id, str(found.topic_id)):
                raise Unavailable(f"The topic {name} is not the one that the bridge started with.")

    def ends(self, name: str, partitions: Iterable[int], *, committed: bool = False) -> list[int]:
        """One past each partition's last record; with `committed`, where its first open transaction starts."""
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        wanted = {TopicPartition(name, partition): latest for partition in partitions}
        found = self.results(f"reading {name}", self.admin.list_offsets(wanted, isolation_level=level))
        return [found[place].offset for place in sorted(found, key=lambda place: place.partition)]

    def settings(self, names: Collection[str]) -> dict[str, dict[str, str]]:
        """Leaves out topics that do not exist."""
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in names]
        futures = self.admin.describe_configs(resources) if resources else {}
        found = self.results("reading topic settings", futures, KafkaError.UNKNOWN_TOPIC_OR_PART)
        return {
            resource.name: {name: entry.value for name, entry in entries.items()}
            for resource, entries in found.items()
        }

    def broker_settings(self) -> dict[str, str]:
        futures = self.admin.describe_configs([ConfigResource(ResourceType.BROKER, str(self.brokers[0]))])
        (entries,) = self.results("reading the brokers' settings", futures).values()
        return {name: entry.value for name, entry in entries.items()}

    def results(self, doing: str, futures: Mapping[Key, Future[Any]], *tolerated: int) -> dict[Key, Any]:
        """Waits for an admin call. Its parts that failed with a tolerated code are left out."""
        results = {}

        def attempt() -> bool:
            pending = wait_for(futures.values(), 0.2).not_done
            self.admin.poll(0)
            # Inside the wait, which forgets the connection's troubles once it has succeeded.
            for key, future in () if pending else futures.items():
                try:
                    results[key] = future.result()
                except KafkaException as error:
                    if error.args[0].code() not in tolerated:
                        subject = f" ({key})" if isinstance(key, str) else ""
                        raise self._clients.failure(error.args[0], doing + subject) from None
            return not pending

        self._clients.wait(doing, attempt, lambda: sum(future.done() for future in futures.values()))
        return results

    def _connect(self) -> None:
        """Not by `describe_cluster`: librdkafka aborts the process if all brokers are fenced, and none is listed."""
        name = formats.commits_topic(self._config.name)
        futures = self.admin.describe_topics(TopicCollection([name]), request_timeout=self._timeout)
        answers = KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED
        self.results("connecting", {None: futures[name]}, *answers)

    def _learn(self, names: Iterable[str]) -> None:
        unknown = [name for name in dict.fromkeys(names) if name not in self._facts]
        for start in range(0, len(unknown), _TOPICS_AT_ONCE):
            futures = self.admin.describe_topics(TopicCollection(unknown[start : start + _TOPICS_AT_ONCE]))
            found = self.results("looking up topics", futures, KafkaError.UNKNOWN_TOPIC_OR_PART)
            for name, settings in self.settings(found).items():
                self._ordered.pop(name, None)
                limit = self._size_limits[name] = int(settings["max.message.bytes"])
                self._facts[name] = TopicFacts(
                    Topic(name, str(found[name].topic_id), len(found[name].partitions)),
                    compacted="compact" in settings["cleanup.policy"],
                    max_record_bytes=min(limit, self._config.kafka.max_record_bytes),
                )

    def _create(self, wanted: dict[str, int], settings: TopicSettings) -> None:
        """`wanted` has each topic's number of partitions."""
        self._order(wanted, settings)
        if all(name in self._facts for name in wanted):
            return

        def visible() -> bool:
            # Brokers hear of a new topic a moment after the controller has made it.
            self._learn(wanted)
            return all(name in self._facts for name in wanted) or self.admin.poll(0.02) < 0

        self._clients.wait("creating topics", visible, lambda: len(self._facts))
        # These will be asked for next.
        self._learn(islice(self._ordered, _TOPICS_AT_ONCE))

    def _order(self, wanted: dict[str, int], settings: TopicSettings) -> None:
        self._learn(name for name in wanted if name not in self._ordered)
        missing = [name for name in wanted if name not in self._facts and name not in self._ordered]
        if not missing:
            return
        ordered = dict.fromkeys(missing)
        accepted = self._accepted.get(repr(settings))
        if accepted is None:
            first = missing.pop(0)
            accepted = self._accepted[repr(settings)] = self._negotiate(first, wanted[first], settings)
            for refusal in settings.refusals(accepted):
                log.warning("a topic setting was refused", extra={"topic": first, "why": str(refusal)})
        for start in range(0, len(missing), _TOPICS_AT_ONCE):
            some = missing[start : start + _TOPICS_AT_ONCE]
            futures = self.admin.create_topics([self._new(name, wanted[name], accepted) for name in some])
            self._created.update(self.results("creating topics", futures, KafkaError.TOPIC_ALREADY_EXISTS))
        self._ordered |= ordered

    def _negotiate(
        self, name: str, partitions: int, settings: TopicSettings, *, validate_only: bool = False
    ) -> dict[str, str]:
        """Creates the topic with the best settings that the cluster takes, and returns those."""
        *better, least = settings.candidates()
        for candidate in (*better, least):
            futures = self.admin.create_topics(
                [self._new(name, partitions, candidate)], validate_only=validate_only
            )
            tolerated = (KafkaError.TOPIC_ALREADY_EXISTS, *(() if candidate is least else _REFUSED))
            created = self.results("creating topics", futures, *tolerated)
            if created and not validate_only:
                self._created.add(name)
            error = futures[name].exception()
            if error is None or error.args[0].code() not in _REFUSED:
                break
        return candidate

    def _new(self, name: str, partitions: int, settings: dict[str, str]) -> NewTopic:
        return NewTopic(name, partitions, self._config.kafka.replication_factor or -1, config=settings)


def _is_same(known: str, found: str) -> bool:
    """A cluster without topic ids gives all topics the zero id, and real ones once it is upgraded."""
    return known == found or _NO_ID in (known, found)
