"""The leader's connections to all three servers, and the state that Kafka holds."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from bridge.config import Config
from bridge.errors import GapError
from bridge.events import Plugin
from bridge.kafka import formats
from bridge.kafka.checkpoint import Checkpoint
from bridge.kafka.clients import Clients
from bridge.kafka.publisher import Publisher
from bridge.kafka.registry import Registry
from bridge.kafka.state import StateReader
from bridge.kafka.topics import KafkaTopics
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import registry_lost
from bridge.pipeline.ports import Ports
from bridge.postgres import leadership, slots
from bridge.postgres.capture import Capture
from bridge.postgres.connection import Connection, connect
from bridge.postgres.errors import explained
from bridge.postgres.source import PostgresSource
from bridge.postgres.stream import identify
from bridge.records.types.codec import Options
from bridge.records.types.encodings import python_encoding
from bridge.runtime.process import ProcessState
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker

log = logging.getLogger(__name__)


@dataclass
class Connections:
    config: Config
    process_state: ProcessState
    # Closes whatever is opened for as long as the link lasts.
    resources: ExitStack
    control: Connection
    replication: Connection
    lease: leadership.Lease
    server: recovery.Server
    topics: KafkaTopics
    publisher: Publisher
    registry: Registry
    checkpoint: Checkpoint | None
    states: dict[TableName, TableState]

    @property
    def server_encoding(self) -> str:
        return self.control.info.parameter_status("server_encoding") or "UTF8"

    def ports(self, capture: Capture) -> Ports:
        source = PostgresSource(
            self.config, capture, python_encoding(self.server_encoding), self.process_state.pulse
        )
        self.resources.enter_context(closing(source))
        return Ports(time, source, self.publisher, self.topics, self.registry)

    def tables(self, ports: Ports, plugin: Plugin) -> TableTracker:
        config, hash_key = self.config, self.config.columns.hash_key
        options = Options(
            name=config.name,
            profile=config.format.profile,
            database=self.server.database,
            encoding=python_encoding(self.server_encoding),
            hash_key=hash_key.get_secret_value().encode() if hash_key else b"",
        )
        return TableTracker(config, Selection(config, plugin), options, ports, self.states)


@contextmanager
def open_connections(
    config: Config, process_state: ProcessState, stance: leadership.Stance, *, trusting: bool = True
) -> Iterator[Connections]:
    """Leads, fences, and reads what was committed. Unless `trusting`, that is about to be replaced."""
    stats = process_state.stats

    def standing_by() -> None:
        if stance == "wait" and stats.phase != "standby":
            stats.phase = "standby"
            log.info("another instance leads; standing by")
        process_state.pulse()

    # On a lost connection, even asking the driver for its socket or its settings raises.
    with explained(), ExitStack() as resources:
        control = resources.enter_context(closing(connect(config, process_state.pulse)))
        slots.check_wal_level(control)
        stats.slot = slots.slot_usage(control, config.slot)[1]
        registry = resources.enter_context(closing(Registry(config.registry, process_state.pulse)))
        registry.compatibility()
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
        publisher = resources.enter_context(closing(Publisher(clients, topics.check_not_replaced)))
        reader = StateReader(clients, topics)
        # A bridge of the same name on another database is refused before it can fence the rightful one.
        earlier = reader.last_commit(fenced=False) if trusting else None
        if earlier and earlier.checkpoint.phase == "streaming":
            recovery.check_origin(earlier.checkpoint, server)
        lease.renew()
        publisher.fence()
        last = reader.last_commit(fenced=True)
        states = reader.tables(fenced=True)
        if trusting and last and last.checkpoint.phase == "streaming":
            _check_whole(config, registry, last.checkpoint, last.schema_id, len(states))
        checkpoint = last.checkpoint if last else None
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
            registry,
            checkpoint,
            states,
        )


def _check_whole(
    config: Config, registry: Registry, checkpoint: Checkpoint, schema_id: int, tables: int
) -> None:
    if tables != checkpoint.table_count:
        raise GapError(
            f"{formats.catalog_topic(config.name)} describes {tables} tables, "
            f"and the checkpoint counts {checkpoint.table_count}.",
            "The topic was deleted or lost records. Run `walbridge rebuild`.",
        )
    subject = f"{formats.commits_topic(config.name)}-value"
    if all(known != schema_id for known, _ in registry.versions(subject)):
        raise registry_lost(subject, schema_id)
