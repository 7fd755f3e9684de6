"""One attempt of one bridge process: the real core, wired as `bridge.runtime` wires it, on the model's ports."""

from dataclasses import replace
from typing import TYPE_CHECKING

from bridge.errors import Unavailable
from bridge.kafka.checkpoint import Checkpoint
from bridge.pipeline import recovery
from bridge.pipeline.commit_writer import CommitWriter
from bridge.pipeline.loop import Pipeline
from bridge.pipeline.ports import Ports
from bridge.pipeline.stats import Stats
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName
from bridge.tables.selection import Selection
from bridge.tables.state import TableState
from bridge.tables.tracker import TableTracker
from tests.simulation.database import SlotState
from tests.simulation.kafka import COMMITS, Client
from tests.simulation.scenario import BRIDGE_ID, NAME
from tests.simulation.source import ModelSource
from tests.simulation.walsender import Walsender

if TYPE_CHECKING:
    from tests.simulation.world import World

_SYSTEM_ID, _DATABASE, _TIMELINE = "7001", "shop", 1
_OPTIONS = Options(name=NAME, profile="native", database=_DATABASE, encoding="utf-8", hash_key=b"")


class Instance:
    def __init__(self, world: "World") -> None:
        """Fences every earlier instance."""
        self.world = world
        self.pipeline: Pipeline | None = None
        self._generation = world.database.generation
        client = Client(self)
        self._ports = Ports(world, ModelSource(self), client, client, client)

    def call(self, name: str, *, postgres: bool = False) -> None:
        """Starts every call through a port. Time passes, the application works, and anything may fail."""
        self.world.interrupt(self, name)
        if postgres and self._generation != self.world.database.generation:
            raise Unavailable("PostgreSQL ended the connection.")

    def start(self, *, rebuild: bool) -> None:
        world = self.world
        checkpoint, states = world.broker.checkpoint(), world.broker.states()
        if rebuild or checkpoint is None or checkpoint.phase != "streaming":
            checkpoint, states = self._prepare(checkpoint, states)
        self.call("connect", postgres=True)
        server = recovery.Server(_SYSTEM_ID, _DATABASE, _TIMELINE, world.database.lsn, {})
        replay = recovery.resume(checkpoint, server, self._slot())
        start = recovery.start_position(checkpoint, self._slot())
        world.seen["the last transaction is sent again"] += replay is not None
        world.seen["a snapshot is taken up at its cursor"] += any(
            state.refill and state.refill.cursor for state in states.values()
        )
        stream = Walsender(self, start)
        pipeline = Pipeline(
            world.config,
            self._ports,
            stream,
            CommitWriter(NAME, self._ports, checkpoint),
            self._tables(states),
            Stats(),
            run_id=f"run{world.broker.epoch}",
            server_encoding="UTF8",
            binary=world.scenario.binary,
            replay=replay,
            rereads=start < checkpoint.end_lsn,
        )
        stream.confirm(start)
        self.pipeline = pipeline

    def _prepare(
        self, last: Checkpoint | None, states: dict[TableName, TableState]
    ) -> tuple[Checkpoint, dict[TableName, TableState]]:
        database = self.world.database
        if last is None:
            recovery.check_unused(self._slot(), COMMITS)
        checkpoint = Checkpoint(
            sequence=last.sequence if last else 0,
            phase="preparing",
            bridge_id=BRIDGE_ID,
            plugin=self.world.scenario.plugin,
            profile="native",
            system_id=_SYSTEM_ID,
            database=_DATABASE,
            timeline=_TIMELINE,
            end_lsn=0,
            table_count=len(states),
        )
        commit_writer, tables = CommitWriter(NAME, self._ports, checkpoint), self._tables(states)
        commit_writer.commit(checkpoint, [], [state.topic.name for state in states.values() if state.topic])
        self.call("create_slot", postgres=True)
        start = database.pad()
        database.slot = SlotState(start, start)
        tables.position = start - 1
        tables.begin_anew([table.schema for table in database.durable.values()], fill=True)
        checkpoint = replace(checkpoint, phase="streaming", end_lsn=start, table_count=len(tables.states))
        commit_writer.commit(checkpoint, tables.events, tables.incomplete)
        return commit_writer.checkpoint, tables.states

    def _tables(self, states: dict[TableName, TableState]) -> TableTracker:
        config = self.world.config
        return TableTracker(
            config, Selection(config, self.world.scenario.plugin), _OPTIONS, self._ports, states
        )

    def _slot(self) -> recovery.Slot | None:
        slot = self.world.database.slot
        return slot and recovery.Slot(NAME, self.world.scenario.plugin, _DATABASE, slot.confirmed)
