"""Reads records as any consumer would, and replays them into tables."""

import io
import json
from functools import lru_cache
from typing import Any, NamedTuple

import fastavro

from bridge.kafka.formats import schema_id_of
from tests.simulation.tables import Values

# Stands for a TOASTed value that no record has carried yet.
UNKNOWN = "<unknown>"


class Envelope(NamedTuple):
    commit_lsn: int
    total_order: int
    topic: str
    op: str
    before: Values | None
    after: Values | None
    unchanged: frozenset[str]
    xid: int | None
    lsn: int | None
    snapshot: str
    # From the schema: the number of each column, and whether the table has a key.
    numbers: dict[str, int]
    has_key: bool

    @property
    def position(self) -> tuple[int, int]:
        return self.commit_lsn, self.total_order


def read_avro(schemas: list[str], framed: bytes) -> Any:
    return fastavro.schemaless_reader(io.BytesIO(framed[5:]), _parsed(schemas[schema_id_of(framed)]), None)


def read_envelope(schemas: list[str], topic: str, framed: bytes) -> Envelope:
    value = read_avro(schemas, framed)
    source = value["source"]
    return Envelope(
        source["commit_lsn"],
        value["transaction"]["total_order"],
        topic,
        value["op"],
        value.get("before"),
        value.get("after") or value.get("message"),
        frozenset(value.get("unchanged", ())),
        source["txId"],
        source["lsn"],
        source["snapshot"],
        *_outline(schemas[schema_id_of(framed)]),
    )


@lru_cache(maxsize=256)
def _outline(text: str) -> tuple[dict[str, int], bool]:
    first = json.loads(text)["fields"][0]
    if first["name"] != "before":
        return {}, False
    row = first["type"][1]
    return {one["name"]: one["walbridge.number"] for one in row["fields"]}, bool(row["walbridge.key"])


@lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    return fastavro.parse_schema(json.loads(text))


class Replica:
    """One topic, replayed. Values are kept by column number, and a row is NULL where it never got one."""

    def __init__(self) -> None:
        self.rows: list[dict[int, Any]] = []
        self._last_deleted: dict[int, Any] = {}

    def apply(self, record: Envelope) -> None:
        if record.op == "t":
            self.rows = []
        elif record.op == "d":
            self._last_deleted = self._remove(record, record.before)
        else:
            replaced = self._remove(record, record.after if record.has_key else record.before)
            # A `c` that lacks values is the second half of a change of key.
            earlier = self._last_deleted if record.op == "c" else replaced
            self.rows.append(
                {
                    number: earlier.get(number, UNKNOWN) if name in record.unchanged else record.after[name]
                    for name, number in record.numbers.items()
                }
            )

    def _remove(self, record: Envelope, image: Values | None) -> dict[int, Any]:
        for index, row in enumerate(self.rows if image else ()):
            if all(
                row.get(record.numbers[name]) == image[name] for name in (["id"] if record.has_key else image)
            ):
                return self.rows.pop(index)
        return {}
