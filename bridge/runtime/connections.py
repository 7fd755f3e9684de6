"""The leader's connections to all three servers, and the state that Kafka holds."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from bridge.config import Config
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.clients import Clients
from bridge.kafka.no_registry import NoRegistry
from bridge.kafka.publisher import Publisher
from bridge.kafka.registry import Registry
from bridge.kafka.state import LastCommit, StateReader
from bridge.kafka.topics import KafkaTopics
from bridge.pipeline import recovery, startup
from bridge.pipeline.commit_writer import registry_lost
from bridge.pipeline.ports import Ports, Schemas, StoredState
from bridge.postgres import leadership, slots
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, connect
from bridge.postgres.errors import explained
from bridge.postgres.installation import settle_publication
from bridge.postgres.source import PostgresSource
from bridge.postgres.stream import identify
from bridge.records.types.encodings import python_encoding
from bridge.runtime.process import ProcessState
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

log = logging.getLogger(__name__)


@dataclass
class Connections:
    """Lasts for one attempt. After any error all of it is closed, and opened anew."""

    config: Config
    process_state: ProcessState
    # Closes whatever is opened for as long as these connections last.
    resources: ExitStack
    control: Connection
    replication: Connection
    lease: leadership.Lease
    server: recovery.Server
    topics: KafkaTopics
    publisher: Publisher
    registry: Schemas
    stored: StoredState

    @property
    def server_encoding(self) -> str:
        return self.control.info.parameter_status("server_encoding") or "UTF8"

    def ports(self, capture: Capture) -> Ports:
        return self.ports_on(self.source(capture))

    def ports_on(self, source: PostgresSource) -> Ports:
        return Ports(time, source, self.publisher, self.topics, self.registry)

    def source(self, capture: Capture) -> PostgresSource:
        source = PostgresSource(
            self.config, capture, python_encoding(self.server_encoding), self.process_state.pulse
        )
        return self.resources.enter_context(closing(source))


class KafkaStateStore:
    """The `StateStore` port: the bridge's own topics, and the producer that fences their earlier writers."""

    def __init__(self, reader: StateReader, publisher: Publisher, lease: leadership.Lease) -> None:
        # What the last `checkpoint` call found.
        self.last_commit: LastCommit | None = None
        self._reader = reader
        self._publisher = publisher
        self._lease = lease

    def fence(self) -> None:
        # Only the leader may fence.
        self._lease.renew()
        self._publisher.fence()

    def checkpoint(self, *, fenced: bool) -> Checkpoint | None:
        self.last_commit = self._reader.last_commit(fenced=fenced)
        return self.last_commit.checkpoint if self.last_commit else None

    def tables(self) -> dict[TableName, TableState]:
        return self._reader.tables(fenced=True)


@contextmanager
def open_connections(
    config: Config, process_state: ProcessState, stance: leadership.Stance, *, trusting: bool = True
) -> Iterator[Connections]:
    """Leads, fences, and reads what was committed. Unless `trusting`, that is about to be replaced."""

    def standing_by() -> None:
        if stance == "wait" and process_state.phase != "standby":
            process_state.enter("standby")
            log.info("another instance leads; standing by")
        process_state.pulse()

    # On a lost connection, even asking the driver for its socket or its settings raises.
    with explained(), ExitStack() as resources:
        control = resources.enter_context(closing(connect(config, process_state.pulse)))
        slots.check_wal_level(control)
        now = time.time()
        wal_end, usage = slots.slot_usage(control, config.slot)
        process_state.slot_measured(usage, now, wal_end)
        registry = None
        if config.registry:
            registry = Registry(config.registry, process_state.pulse, bridge=config.name)
            resources.enter_context(closing(registry))
            registry.check_access(f"{formats.commits_topic(config.name)}-value")
        clients = Clients(config, process_state.pulse)
        topics = KafkaTopics(clients)
        replication = leadership.lead(
            config, process_state.instance, stance, process_state.pulse, standing_by
        )
        resources.enter_context(closing(replication))
        process_state.has_led = True
        server = identify(replication)
        lease = resources.enter_context(closing(leadership.Lease(replication)))
        slots.wait_until_free(control, config.slot)
        config = settle_publication(control, config)
        publisher = resources.enter_context(
            closing(Publisher(clients, topics.check_not_replaced, topics.size_limit))
        )
        store = KafkaStateStore(StateReader(clients, topics), publisher, lease)
        stored = startup.recover(config, store, server, trusting=trusting)
        process_state.has_fenced = True
        if registry:
            registry.finish_override()
        if registry and trusting and stored.streaming and store.last_commit:
            _check_registry(config, registry, store.last_commit.schema_id)
        yield Connections(
            config,
            process_state,
            resources,
            control,
            replication,
            lease,
            server,
            topics,
            publisher,
            registry or NoRegistry(),
            stored,
        )


def _check_registry(config: Config, registry: Registry, schema_id: int) -> None:
    subject = f"{formats.commits_topic(config.name)}-value"
    if schema_id != formats.NO_SCHEMA_ID and all(
        known != schema_id for known, _ in registry.versions(subject)
    ):
        raise registry_lost(subject, schema_id)
