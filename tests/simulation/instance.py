"""One attempt of one bridge process: the real start-up and pipeline, on the model's ports."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bridge.errors import Unavailable
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline import startup
from bridge.pipeline.loop import Pipeline
from bridge.pipeline.ports import Ports, SlotStart, StoredState, StreamFormat
from bridge.pipeline.recovery import Server, Slot
from bridge.postgres.plugins import PLUGINS, Plugin
from bridge.tables.schema import TableName
from tests.simulation.database import SlotState
from tests.simulation.kafka import Client
from tests.simulation.scenario import BRIDGE_ID, NAME
from tests.simulation.source import ModelSource
from tests.simulation.walsender import Walsender

if TYPE_CHECKING:
    from tests.simulation.world import World

_SYSTEM_ID, _DATABASE, _TIMELINE = "7001", "shop", 1


class Instance:
    """It is also the `Database` port of its own start-up."""

    server_encoding = "UTF8"

    def __init__(self, world: "World") -> None:
        self.world = world
        self.pipeline: Pipeline | None = None
        self._generation = world.database.generation
        self._plugin = PLUGINS[world.scenario.plugin]
        self._client = client = Client(self)
        self._ports = Ports(world, ModelSource(self), client, client, client)

    def call(self, name: str, *, postgres: bool = False) -> None:
        """Starts every call through a port. Time passes, the application works, and anything may fail."""
        self.world.interrupt(self, name)
        if postgres and self._generation != self.world.database.generation:
            raise Unavailable("PostgreSQL ended the connection.")

    def start(self, *, rebuild: bool) -> None:
        world, config = self.world, self.world.config
        stored = startup.recover(config, self._client, self.identify(), trusting=not rebuild)
        if rebuild or not stored.streaming:
            stored = startup.set_up(config, self, stored, rebuild=rebuild)
        started = startup.start(
            config, self, stored, f"run{world.broker.epoch}", world.holds, text_only=False
        )
        world.seen["a snapshot is taken up at its cursor"] += any(
            state.progress.cursor for state in stored.tables.values()
        )
        self.pipeline = started.pipeline

    def identify(self) -> Server:
        return Server(_SYSTEM_ID, _DATABASE, _TIMELINE, self.world.database.lsn, {})

    def find_slot(self) -> Slot | None:
        self.call("connect", postgres=True)
        slot = self.world.database.slot
        return slot and Slot(NAME, self._plugin.library, _DATABASE, slot.confirmed)

    def prepare_slot(self, stored: StoredState) -> "ModelSlot":
        return ModelSlot(self, self._plugin, self._ports)

    def resume(self, checkpoint: Checkpoint) -> Ports:
        return self._ports

    def stream(self, lsn: int, *, binary: bool) -> Walsender:
        self.call("stream", postgres=True)
        last = self.world.broker.checkpoint().last_transaction
        self.world.seen["the last transaction is sent again"] += bool(last and lsn <= last.commit_lsn)
        stream = Walsender(self, lsn, StreamFormat(self._plugin, self.server_encoding, binary))
        stream.confirm(lsn)
        return stream


@dataclass
class ModelSlot:
    instance: Instance
    plugin: Plugin
    ports: Ports
    bridge_id: str = BRIDGE_ID
    is_handover: bool = False

    @property
    def tables(self) -> list[TableName]:
        return [table.schema.table for table in self.instance.world.database.durable.values()]

    def create(self, *, keep_export: bool = False) -> SlotStart:
        self.instance.call("create_slot", postgres=True)
        database = self.instance.world.database
        start = database.pad()
        database.slot = SlotState(start, start)
        return SlotStart(start, [table.schema for table in database.durable.values()])
