"""What one tool published for one connector, in a form that can be kept in a file."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from benchmarks.arena import Arena
from benchmarks.topics import Decoder, committed_batches


@dataclass(frozen=True)
class Record:
    topic: str
    partition: int
    timestamp: int
    # The bytes as text. For Avro, JSON with the id, the schema and the decoded payload.
    key: str | None
    value: str | None
    headers: list[list[Any]]


@dataclass(frozen=True)
class Published:
    # The settings and the SQL, so that a kept side is not used for another case.
    inputs: dict[str, Any]
    # The ids of the workload's transactions.
    xids: list[int]
    records: list[Record]

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1))

    @classmethod
    def load(cls, file: Path) -> "Published":
        saved = json.loads(file.read_text())
        return cls(saved["inputs"], saved["xids"], [Record(**record) for record in saved["records"]])


def read_records(arena: Arena, topics: Collection[str], without_prefix: str = "") -> list[Record]:
    decoder = Decoder(arena.registry)

    def text(data: bytes | None) -> str | None:
        if data and data[0] == 0:
            parts = {"id": data[1:5], "schema": decoder.schema(data), "payload": decoder.decode(data)}
            return json.dumps(parts, default=bytes.hex, separators=(",", ":"))
        return None if data is None else data.decode(errors="surrogateescape")

    return [
        Record(
            message.topic().removeprefix(without_prefix),
            message.partition(),
            message.timestamp()[1],
            text(message.key()),
            text(message.value()),
            [[name, text(value)] for name, value in message.headers() or ()],
        )
        for batch in (committed_batches(arena, tuple(topics)) if topics else ())
        for message in batch
        if message.topic() in topics
    ]
