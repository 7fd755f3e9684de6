"""The real snapshot workers, which here take their steps in an order that the seed draws."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

from bridge.snapshots.ports import Chunk, ChunkRequest, OpenRange
from bridge.snapshots.read_ahead import Condition, Worker, at_once, open_ahead
from bridge.snapshots.read_plan import ReadPlan
from tests.simulation.violation import require

if TYPE_CHECKING:
    from tests.simulation.world import World


class ModelWorkers:
    aside = staticmethod(nullcontext)

    def __init__(self, world: "World", requests: Sequence[ChunkRequest], open_range: OpenRange) -> None:
        self._world = world
        self._plan = ReadPlan(requests, world.scenario.snapshot_workers, world.random.choice((1, 300, 10**6)))
        self._workers = [Worker(self._plan, self, open_range) for _ in range(self._plan.workers)]
        self._awaited = {steps: next(steps) for steps in map(Worker.steps, self._workers)}

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        return open_ahead(self._plan, self, request)

    def close(self) -> None:
        self._plan.drop_all()
        for steps in self._awaited:
            steps.close()

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """No step is taken while a chunk is being closed, which may be after a crash."""
        random = self._world.random
        while not condition() or (condition is not at_once and random.random() < 0.6):
            able = [steps for steps, awaited in self._awaited.items() if awaited()]
            require(able or condition(), "liveness: the snapshot and its workers wait for each other")
            if not able:
                break
            steps = random.choice(able)
            self._awaited[steps] = next(steps)
            self._look()
        yield

    def _look(self) -> None:
        chunks = [worker.chunk for worker in self._workers if worker.chunk]
        read = [one for one in chunks if one.is_started and one.unread_spans and not one.table.is_dropped]
        order = list(self._plan._tables)
        for chunk in read:
            earlier = order[: order.index(chunk.table)]
            require(not any(one.is_long for one in earlier), "lock: it is held while a long table is read")
        tables, seen = {chunk.table for chunk in read}, self._world.seen
        seen["two tables are read at once"] += len(tables) > 1
        seen["two ranges of a table are read at once"] += len(set(read)) > len(tables)
        seen["two workers share a table's pages"] += len(read) > len(set(read))
