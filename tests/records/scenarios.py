"""Random tables and streams, as a script of calls that any transcoder can replay."""

from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

from bridge.errors import DataError, ProtocolError, TextValuesNeeded
from bridge.events import (
    UNCHANGED,
    Begin,
    Cell,
    Change,
    Commit,
    Datum,
    Event,
    Keepalive,
    Origin,
    PluginName,
    Row,
    Update,
)
from bridge.records.avro.encoder import avro_route
from bridge.records.avro.plan import RowPlan
from bridge.records.transcoder import TranscoderClass
from bridge.records.types.encodings import python_encoding
from bridge.records.writer import RecordWriter
from tests.records.outputs import random_route
from tests.records.tables import columns, plan_for
from tests.records.values import KINDS, mutated
from tests.support.frames import copy_row, frame

TYPED_ERRORS = (ProtocolError, DataError, TextValuesNeeded)
_NAMES = ["id", "a b", "a_b", "größe", "op", "1st", "note", "total"]
_DEFAULTS = {"int4": "7", "text": "'none'::text", "bool": "true"}


class Script(NamedTuple):
    plugin: PluginName
    encoding: str
    # Each names a method of the transcoder, the writer or their parts, then its arguments. Plans become routes.
    calls: list[tuple[Any, ...]]


def replay(script: Script, implementation: TranscoderClass) -> list[object]:
    """All that a caller can see: results, errors, state and records. It goes on after a typed error."""
    writer = RecordWriter()
    transactions = writer.transactions
    parts = (implementation(writer, script.plugin, script.encoding), writer, writer.buffer, transactions)
    seen: list[object] = []

    def call(method: str, *arguments: object) -> Any:
        try:
            owner = next(part for part in parts if hasattr(part, method))
            result = getattr(owner, method)(
                *(avro_route(a) if isinstance(a, RowPlan) else a for a in arguments)
            )
        except (*TYPED_ERRORS, RuntimeError) as error:
            # After a corrupted Begin or Commit, the script's later calls may be out of place.
            if isinstance(error, RuntimeError) and "position" not in str(error):
                raise
            seen.append((type(error), str(error)))
            return None
        finally:
            seen.extend(one._replace(error=str(one.error)) for one in writer.take_rejected())
        seen.append(result)
        return result

    for method, *arguments in [*script.calls, ("drain",), ("take_xids",), ("take_touched",)]:
        if method == "feed":
            frames, start = arguments[0], 0
            while start < len(frames) and (stop := call("feed", frames, start, *arguments[1:])) is not None:
                start = max(stop, start + 1)
        elif method == "set":
            setattr(transactions, *arguments)
        else:
            call(method, *arguments)
        state = ("transaction", "last_transaction", "end_lsn", "total_order", "muted", "origin")
        seen.append([getattr(transactions, name) for name in state] + [dict(transactions.topic_orders)])
    return seen


def random_script(rng: Random, damage: float = 0.0, *, any_outputs: bool = False) -> Script:
    """`damage` is the chance that a frame, a row or a value is corrupted."""
    author = _Author(rng, damage)
    script = author.script()
    if not any_outputs:
        return script
    routes = {id(plan): random_route(rng, plan) for plan in author.plans.values()}
    return script._replace(
        calls=[tuple(routes.get(id(part), part) for part in call) for call in script.calls]
    )


class _Author:
    def __init__(self, rng: Random, damage: float) -> None:
        self.rng, self.damage = rng, damage
        self.plugin: PluginName = rng.choice(["pglogical", "pgoutput"])
        self.encoding = rng.choice(["utf-8", "utf-8", "latin-1", python_encoding("EUC_JP")])
        self.lsn = rng.choice([1, 10**9, 2**62])
        self.plans = {relation: self.plan() for relation in (1, 2**32 - 1)}

    def script(self) -> Script:
        rng = self.rng
        calls: list[tuple[Any, ...]] = [("bind", 2, None), ("at_snapshot", 0, self.time())]
        calls += [("bind", relation, plan) for relation, plan in self.plans.items()]
        for _ in range(rng.randint(1, 4)):
            calls += self.transaction() if rng.random() < 0.8 else self.snapshot()
            calls += [("drain",)] * rng.randint(0, 1)
        return Script(self.plugin, self.encoding, calls)

    def plan(self) -> RowPlan:
        rng = self.rng
        names = rng.sample(_NAMES, rng.randint(0, len(_NAMES)))
        key = tuple(rng.sample(names, min(len(names), rng.choice([0, 1, 1, 2]))))
        kinds = {name: rng.choice(list(KINDS)) + "!" * (name in key or rng.random() < 0.3) for name in names}
        table = [
            replace(c, default=_DEFAULTS.get(c.type_name) if rng.randrange(2) else None)
            for c in columns(**kinds)
        ]
        message_key = key if rng.random() < 0.8 else tuple(rng.sample(names, min(len(names), 1)))
        return plan_for(
            table,
            key,
            name=rng.choice(["items", "orders"]),
            profile=rng.choice(["native", "debezium"]),
            encoding=self.encoding,
            partitions=rng.choice([1, 3, 16]),
            message_key=message_key,
            excluded=self.some(names, 0.1).difference(key, message_key),
            hashed=self.some(names, 0.1),
            wire_columns=rng.sample(names, len(names)),
            text_columns=self.some(names, 0.3),
        )

    def transaction(self) -> list[tuple[Any, ...]]:
        rng = self.rng
        self.lsn += rng.randrange(1, 10**6)
        begin = Begin(self.lsn, self.time(), rng.choice([3, 9999, 2**32 - 1]))
        plan = rng.choice(list(self.plans.values()))
        interruption = rng.choice(
            [
                ("set", "origin", Origin("nœud", rng.randrange(2**63))),
                ("set", "muted", True),
                ("drain",),
                ("write_truncate", plan, self.lsn, plan.partitions, rng.choice([None, b"key"]), self.time()),
                ("write_copy_rows", plan, self.copy_rows(plan), "incremental", self.time()),
            ]
        )
        opening = [begin, *[Origin("node", 5)] * rng.randint(0, 1), *self.changes()]
        closing = [*self.changes(), Commit(self.lsn, self.lsn + 48, begin.commit_time)]
        if rng.random() < 0.5:
            return [self.feed(opening + closing)]
        return [self.feed(opening), interruption, self.feed(closing)]

    def snapshot(self) -> list[tuple[Any, ...]]:
        plan = self.rng.choice(list(self.plans.values()))
        rows = self.copy_rows(plan)
        return [
            ("at_snapshot", self.rng.choice([0, self.lsn]), self.time()),
            ("copy_keys", plan, rows),
            ("write_copy_rows", plan, rows, self.rng.choice(["true", "last"]), self.time()),
        ]

    def feed(self, events: list[Event]) -> tuple[Any, ...]:
        rng = self.rng
        events.insert(rng.randrange(len(events) + 1), Keepalive(self.lsn, False))
        if rng.random() < self.damage:
            events.insert(rng.randrange(len(events) + 1), rng.choice(events))
        frames = [self.damaged(frame(event, self.plugin)) for event in events]
        return (
            "feed",
            [rng.choice([bytes, memoryview])(each) for each in frames],
            self.time(),
            rng.random() < 0.5,
        )

    def changes(self) -> list[Event]:
        return [self.change() for _ in range(self.rng.randint(0, 4))]

    def change(self) -> Change:
        rng = self.rng
        relation, plan = rng.choice(list(self.plans.items()))
        if rng.random() < 0.1:
            relation = rng.choice([2, 3])  # Bound with no plan, and unbound.
        lsn, whole, key = rng.choice([0, self.lsn]), rng.random() < 0.5, plan.layout.schema.key
        old, new = self.row(plan), self.row(plan)
        names = plan.wire_columns
        if rng.random() < 0.7:
            new = tuple(was if name in key else now for name, was, now in zip(names, old, new, strict=True))
        if not whole:
            old = tuple(was if name in key else None for name, was in zip(names, old, strict=True))
        updated = tuple(UNCHANGED if rng.random() < 0.1 else now for now in new)
        old, new, updated = map(self.misshapen, (old, new, updated))
        return rng.choice(
            [
                Change(relation, lsn, new),
                Update(relation, lsn, updated),
                Update(relation, lsn, updated, old, whole),
                Change(relation, lsn, None, old, whole),
            ]
        )

    def row(self, plan: RowPlan) -> Row:
        return tuple(self.cell(plan, name, self.rng.random() < 0.5) for name in plan.wire_columns)

    def misshapen(self, row: Row) -> Row:
        if self.rng.random() < self.damage:
            return row[:-1] + self.rng.choice([(), (None,), (UNCHANGED,), (None, None)])
        return row

    def copy_rows(self, plan: RowPlan) -> list[bytes]:
        formats = list(zip(plan.wire_columns, plan.copy_formats, strict=True))
        rows = [[self.cell(plan, *column) for column in formats] for _ in range(self.rng.randint(1, 3))]
        return [self.damaged(copy_row(row)) for row in rows]

    def cell(self, plan: RowPlan, name: str, binary: bool) -> Cell:
        column = plan.layout.schema.column(name)
        if not column.not_null and self.rng.random() < 0.15:
            return None
        datum = KINDS[column.type_name].datum(self.rng, binary, self.encoding)
        return Datum(binary, self.damaged(datum.data)) if self.rng.random() < 0.3 else datum

    def damaged(self, data: bytes) -> bytes:
        return mutated(self.rng, data) if self.rng.random() < self.damage else data

    def some(self, names: list[str], chance: float) -> frozenset[str]:
        return frozenset(name for name in names if self.rng.random() < chance)

    def time(self) -> int:
        return self.rng.choice([-1, 0, 1_800_000_000_123_456, self.rng.randrange(2**52)])
