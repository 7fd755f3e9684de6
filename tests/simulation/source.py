"""The `Source` port: marks, exports and chunks of the model database."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bridge.postgres.protocol.control_messages import Watermark
from bridge.snapshots.ports import Chunk, ChunkRequest, Key
from bridge.tables.drift import reads_alike
from bridge.tables.schema import PgType, TableSchema
from tests.simulation.tables import State, Table, datum, pg_type
from tests.simulation.workers import ModelWorkers
from tests.simulation.workload import EVEN_KEYS, note
from tests.support.frames import copy_row

if TYPE_CHECKING:
    from tests.simulation.instance import Instance

_ROWS_A_PAGE = 2


class ModelSource:
    def __init__(self, instance: "Instance") -> None:
        self._instance = instance
        self._world = instance.world
        self._database = instance.world.database
        self._export: State | None = None
        self._awaiting_mark: ModelChunk | None = None
        self._workers: ModelWorkers | None = None

    def schema_today(self, relation_id: int) -> TableSchema | None:
        self._instance.call("shape_today", postgres=True)
        return next((t.schema for t in self._database.visible.values() if t.id == relation_id), None)

    def type_today(self, oid: int, typmod: int) -> PgType:
        self._instance.call("type_today", postgres=True)
        return pg_type(oid)

    def has_signed(self, request):
        return True

    def mark(self, label: str) -> None:
        self._instance.call("mark", postgres=True)
        if self._awaiting_mark:
            self._world.aim_at(self._awaiting_mark.table.name)
        self._database.run_alone(note(Watermark(label)))
        if chunk := self._awaiting_mark:
            chunk.count_changes_since()
        self._awaiting_mark = None

    def writers(self, schema: TableSchema) -> set[str]:
        self._instance.call("writers", postgres=True)
        names = [name for name, table in self._database.dirty.items() if table.id == schema.id]
        return {str(one.xid) for one in self._database.running if any(map(one.wrote, names))}

    def open_export(self, patience: float | None) -> int | None:
        self._instance.call("open_export", postgres=True)
        if patience is not None and self._database.running and self._world.random.random() < 0.05:
            self._world.pass_time(patience)
            return None
        self._export = self._database.durable
        return self._database.pad()

    def read_ahead(self, requests: Sequence[ChunkRequest]) -> None:
        if self._world.scenario.snapshot_workers:
            self._workers = ModelWorkers(
                self._world, requests, lambda one: self._open(replace(one, limit=None))
            )

    def close_export(self) -> None:
        self._instance.call("close_export", postgres=True)
        if self._workers:
            self._workers.close()
        self._workers = None
        self._export = None

    def open_chunk(self, request: ChunkRequest) -> Chunk | None:
        return (
            self._workers.open_chunk(request) if self._workers and request.exported else self._open(request)
        )

    def _open(self, request: ChunkRequest) -> "ModelChunk | None":
        self._instance.call("open_chunk", postgres=True)
        database, schema = self._database, request.layout.schema
        if not request.exported:
            self._world.aim_at(schema.name)
        today = database.visible.get(schema.name)
        then = self._export.get(schema.name) if request.exported else today
        if database.is_locked(schema.name):
            self._world.seen["a chunk finds its table locked"] += 1
            return None
        if not (today and then and today.filenode == then.filenode and reads_alike(today.schema, schema)):
            self._world.seen["a chunk finds its table changed"] += 1
            return None
        chunk = ModelChunk(self._instance, request, then)
        self._awaiting_mark = None if request.exported else chunk
        return chunk


class ModelChunk:
    key_order = ""

    def __init__(self, instance: "Instance", request: ChunkRequest, table: Table) -> None:
        database = instance.world.database
        database.readers[instance, self] = table.name
        self.estimated_table_rows = len(table.rows)
        self._instance = instance
        self._request = request
        self.table = table
        self._unseen = {transaction.xid for transaction in database.running}
        self._first_unseen = database.next_xid
        places = [] if request.only_revisit else sorted(table.rows)
        if request.after:
            places = [place for place in places if place > int(request.after[0])]
        if request.where == EVEN_KEYS:
            places = [place for place in places if place % 2 == 0]
        is_full = request.limit is not None and len(places) >= request.limit
        places = places[: request.limit]
        self.last_key = (str(places[-1]),) if is_full else None
        revisited = [int(key) for (key,) in request.revisit if int(key) in table.rows]
        self._places = places + revisited
        instance.world.seen["a moved row is read again"] += len(revisited)

    def sees(self, xid: int) -> bool:
        visible = self._is_visible(xid)
        self._instance.world.seen["a chunk misses a commit that was streamed"] += not visible
        return visible

    def find_last_key(self, after: Key | None, limit: int) -> Key | None:
        self._instance.call("find_last_key", postgres=True)
        places = [place for place in self._places if not after or place > int(after[0])]
        return (str(places[limit - 1]),) if len(places) >= limit else None

    def page_ranges(self) -> list[str]:
        self._instance.call("page_ranges", postgres=True)
        pages = range(0, len(self._places), _ROWS_A_PAGE)
        return list(map(str, pages)) if len(pages) > 1 else []

    def pieces_until(self, last_key: Key | None, pages: str | None) -> Iterator[list[bytes]]:
        places = [place for place in self._places if not last_key or place <= int(last_key[0])]
        return self._pieces(places[int(pages) :][:_ROWS_A_PAGE] if pages else places)

    def pieces(self) -> Iterator[list[bytes]]:
        return self._pieces(self._places)

    def _pieces(self, places: list[int]) -> Iterator[list[bytes]]:
        request = self._request
        names = [column.name for column in request.layout.columns]
        while places:
            self._instance.call("read_piece", postgres=True)
            size = self._instance.world.random.randint(1, 6)
            rows, places = [self.table.rows[place] for place in places[:size]], places[size:]
            yield [
                copy_row(datum(row[name], binary=name not in request.text_columns) for name in names)
                for row in rows
            ]

    def close(self) -> None:
        self._instance.world.database.readers.pop((self._instance, self), None)

    def count_changes_since(self) -> None:
        world = self._instance.world
        for transaction in filter(None, (entry.transaction for entry in world.database.wal)):
            for action in () if self._is_visible(transaction.xid) else transaction.actions:
                if action.old and action.tables[0].id == self.table.id and action.old["id"] in self._places:
                    what = "an update without its TOAST value" if action.untouched else "a change"
                    world.seen[f"{what} lands between a chunk and its mark"] += 1

    def _is_visible(self, xid: int) -> bool:
        return xid < self._first_unseen and xid not in self._unseen
