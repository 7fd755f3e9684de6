"""Checks of the brokers, the topics and the registry."""

import shlex
from collections.abc import Iterator
from contextlib import closing

from bridge.config import Config
from bridge.errors import SetupError
from bridge.kafka import formats
from bridge.kafka.clients import Clients
from bridge.kafka.publisher import Publisher
from bridge.kafka.registry import Registry
from bridge.kafka.state import StateReader
from bridge.kafka.topics import KafkaTopics
from bridge.pipeline.recovery import topic_deleted
from bridge.runtime.doctor import services
from bridge.runtime.doctor.findings import Finding, Level, advise, guarded, require

_DAY_MS = 24 * 3600 * 1000


def examine_kafka(config: Config) -> Iterator[Finding]:
    clients = Clients(config)
    topics = KafkaTopics(clients)
    # Making a producer checks the user's properties. It fences nobody until it is asked to.
    Publisher(clients).close()
    yield Finding("ok", f"Connected to {len(topics.brokers)} broker(s).")
    yield from _brokers(config, topics)
    refusals = services.refused_settings(config, topics)
    yield from services.examine_refusals(refusals)
    yield from guarded(_topics(config, clients, topics, {refusal.wish.name for refusal in refusals}))


def _brokers(config: Config, topics: KafkaTopics) -> Iterator[Finding]:
    try:
        settings = topics.broker_settings()
    except SetupError as error:
        yield Finding(
            "warning",
            f"The brokers' settings were not checked. {error.cause}",
            "Allow DescribeConfigs on the cluster.",
        )
        return
    wanted = int(config.kafka.transaction_timeout_seconds * 1000)
    allowed = int(settings.get("transaction.max.timeout.ms") or wanted)
    yield require(
        wanted <= allowed,
        "The brokers allow the transaction timeout.",
        f"transaction.max.timeout.ms is {allowed}, below kafka.transaction_timeout_seconds.",
        f"Set kafka.transaction_timeout_seconds = {allowed // 1000}, or transaction.max.timeout.ms={wanted}.",
    )
    count = len(topics.brokers)
    for name in ("transaction.state.log.replication.factor", "transaction.state.log.min.isr"):
        if int(settings.get(name) or 1) > count:
            yield Finding(
                "failed",
                f"{name} is {settings[name]}, with {count} broker(s): no transaction can start.",
                f"Set {name}={count} on the brokers.",
            )
    replicas = config.kafka.replication_factor or int(settings.get("default.replication.factor") or 1)
    if replicas > count:
        yield Finding(
            "failed", f"New topics would need {replicas} brokers.", f"Set kafka.replication_factor = {count}."
        )
    elif count > 1:
        in_sync = int(
            config.kafka.topic_config.get("min.insync.replicas") or settings.get("min.insync.replicas") or 1
        )
        yield advise(
            min(replicas, in_sync) > 1,
            "New topics survive the loss of a broker.",
            "A commit on a new topic may rest on one broker alone.",
            f"Set kafka.replication_factor = {min(count, 3)}, and min.insync.replicas=2 on the brokers.",
        )


def _topics(config: Config, clients: Clients, topics: KafkaTopics, refused: set[str]) -> Iterator[Finding]:
    own = [formats.commits_topic(config.name), formats.catalog_topic(config.name)]
    states = StateReader(clients, topics).tables(fenced=False).values()
    keyless = {one.topic.name for state in states for one in state.outputs if one.topic and not one.has_key}
    names = own + list({topic.name: None for state in states if state.captured for topic in state.topics})
    settings = topics.settings([name for name in names if topics.exists(name)])
    servers = shlex.quote(",".join(config.kafka.bootstrap_servers))
    alter = f"kafka-configs --bootstrap-server {servers} --alter"
    problems = [
        Finding(
            level,
            f"Topics that {problem}",
            "Run this, with --command-config if the brokers want a login.",
            (name,),
            (f"{alter} --topic {name} --add-config {setting}",),
        )
        for name, values in settings.items()
        for level, problem, setting in _topic_problems(
            config, values, own=name in own, keyless=name in keyless, brokers=len(topics.brokers)
        )
        # What the cluster refuses has been told once, and no command would change it.
        if level == "failed" or setting.partition("=")[0] not in refused
    ]
    yield from problems or [Finding("ok", f"The settings of {len(settings)} existing topic(s) are safe.")]
    outputs = {output.name for output in config.all_outputs}
    for state, topic in topics.deleted([state for state in states if state.captured]):
        if any(one.name in outputs for one in state.outputs if one.topic and one.topic.name == topic):
            raise topic_deleted(state, topic)


def _topic_problems(
    config: Config, values: dict[str, str], *, own: bool, keyless: bool, brokers: int
) -> Iterator[tuple[Level, str, str]]:
    """Each with the setting that mends it."""
    policy, largest = values["cleanup.policy"], config.kafka.max_record_bytes
    if values.get("unclean.leader.election.enable") == "true":
        yield "failed", "can lose committed records in an election", "unclean.leader.election.enable=false"
    if brokers > 1 and int(values.get("min.insync.replicas") or 1) < 2:
        problem = "let a commit rest on one broker (give each three replicas first, or writes may stop)"
        yield "warning", problem, "min.insync.replicas=2"
    # Before compaction is turned on, so that it cannot start without its lag.
    if own and int(values.get("min.compaction.lag.ms") or 0) < _DAY_MS:
        yield "warning", "compact records that the mirror may need", f"min.compaction.lag.ms={7 * _DAY_MS}"
    if own and policy != "compact":
        yield "failed", "would delete the bridge's state", "cleanup.policy=compact"
    if keyless and "compact" in policy:
        yield "failed", "are compacted, though their table has no key", "cleanup.policy=delete"
    if not own and "delete" in policy and 0 <= int(values.get("retention.ms") or -1) < _DAY_MS:
        yield "warning", "keep changes for less than a day", f"retention.ms={7 * _DAY_MS}"
    if int(values["max.message.bytes"]) < largest:
        yield "warning", "take less than kafka.max_record_bytes", f"max.message.bytes={largest}"


def examine_registry(config: Config) -> Iterator[Finding]:
    if config.registry is None:
        yield Finding("ok", "No output writes Avro, so no registry is needed.")
        return
    with closing(Registry(config.registry, bridge=config.name)) as registry:
        registry.check_access(f"{formats.commits_topic(config.name)}-value")
        yield Finding("ok", f"Connected to {registry.url}.")
        yield from services.examine_override(registry)
        level = registry.compatibility()
        if level is None:
            yield Finding("ok", "The role may not read the registry's compatibility level, and need not.")
            return
        # A native schema can always lose or gain a column; Debezium's has required fields.
        is_native = all(output.profile == "native" for output in config.all_outputs if output.needs_registry)
        tolerant = is_native or level in ("NONE", "BACKWARD")
        yield advise(
            level != "NONE" and tolerant,
            f"The compatibility level is {level}.",
            f"The compatibility level {level} "
            + (
                "lets a change of type break consumers."
                if level == "NONE"
                else "refuses to drop a NOT NULL column."
            ),
            f"Give the subjects {config.name}.* the level BACKWARD. The global level binds other users too.",
        )
