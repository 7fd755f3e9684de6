"""Fills `Stats` from Kafka and PostgreSQL, for a console that runs apart from the bridge."""

import time
from collections.abc import Callable
from contextlib import closing

from bridge.config import Config
from bridge.errors import BridgeError
from bridge.kafka import formats
from bridge.kafka.checkpoint import decode_checkpoint, decode_table_state, records_by_output
from bridge.kafka.clients import impatient
from bridge.kafka.state import TopicNews, read_checkpoint
from bridge.pipeline.recovery import gap
from bridge.postgres import slots
from bridge.postgres.connection import connect
from bridge.postgres.leadership import leader
from bridge.runtime.process import ProcessState
from bridge.tables.catalog_pages import join_pages
from bridge.tables.schema import TableName
from bridge.tables.state import TableState

_NOT_SET_UP = "The bridge has not been set up"
_SLOT_LOST = "The slot is lost"


class Onlooker:
    """It fences nobody and takes no lock. A server that is away becomes a problem on the page."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._process = ProcessState()
        self.stats = self._process.stats
        self._commits = TopicNews(config, formats.commits_topic(config.name), from_beginning=False)
        self._catalog = TopicNews(config, formats.catalog_topic(config.name))
        self._records: dict[TableName, TableState] = {}

    def look_at_kafka(self) -> None:
        self._noting_trouble("Kafka cannot be read", self._read_topics)

    def look_at_postgres(self) -> None:
        self._noting_trouble("PostgreSQL cannot be read", self._read_slot)

    def _noting_trouble(self, title: str, read: Callable[[], None]) -> None:
        try:
            read()
        except BridgeError as error:
            self.stats.troubles[title] = error.cause, error.remedy
        else:
            self.stats.troubles.pop(title, None)

    def _read_topics(self) -> None:
        stats = self.stats
        if news := [decode_table_state(message.value() or b"") for message in self._catalog.read()]:
            self._records.update({state.table: state for state in news})
            stats.tables = join_pages(self._records.values())
        owners: dict[str, TableName | None] = {}
        for name, state in stats.tables.items():
            for topic in state.topics[:1]:
                # A manifest cannot tell apart the tables that share a topic.
                owners[topic.name] = None if topic.name in owners else name
        latest = None
        for message in self._commits.read():
            latest = message.value() or b""
            manifest = formats.decode_fixed("commit", latest)
            stats.records.update(records_by_output(manifest))
            for written in manifest["ranges"]:
                if table := owners.get(written["topic"]):
                    # Nor does it say which operations its records are.
                    stats.rows[table, ""] += written["records"]
        checkpoint = (
            decode_checkpoint(latest)
            if latest
            else stats.checkpoint or read_checkpoint(impatient(self._config))
        )
        if checkpoint and checkpoint.phase == "streaming":
            self._process.checkpointed(checkpoint)
            stats.troubles.pop(_NOT_SET_UP, None)
        else:
            stats.checkpoint = None
            stats.troubles[_NOT_SET_UP] = "", "Set it up with `walbridge init`, or just start it."

    def _read_slot(self) -> None:
        config, stats, now = self._config, self.stats, time.time()
        try:
            with closing(connect(config)) as connection:
                slot = slots.find_slot(connection, config.slot)
                wal_end, usage = slots.slot_usage(connection, config.slot)
                stats.phase = "streaming" if leader(connection, config) else "stopped"
        except BridgeError:
            stats.phase, stats.slot = "unknown", None
            raise
        self._process.slot_measured(usage, now, wal_end)
        if stats.checkpoint and (slot is None or slot.invalid):
            lost = gap(f"PostgreSQL invalidated it: {slot.invalid}" if slot else "It is gone")
            stats.troubles[_SLOT_LOST] = lost.cause, lost.remedy
        else:
            stats.troubles.pop(_SLOT_LOST, None)
