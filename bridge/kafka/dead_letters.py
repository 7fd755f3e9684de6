"""The entries of `<name>.dead_letters`, to and from bytes."""

from dataclasses import dataclass

from bridge.kafka.formats import FORMAT_VERSION, decode_fixed, encode_fixed
from bridge.tables.schema import TableName


@dataclass(frozen=True)
class DeadLetter:
    """`schemas/dead-letter.avsc` describes the fields."""

    table: TableName
    key: dict[str, str | None]
    operation: str
    commit_lsn: int
    total_order: int
    commit_time: int
    cause: str


def encode_dead_letter(schema_id: int, letter: DeadLetter) -> bytes:
    record = {
        "format_version": FORMAT_VERSION,
        "schema": letter.table.schema,
        "table": letter.table.name,
        "key": letter.key,
        "op": letter.operation,
        "commit_lsn": letter.commit_lsn,
        "total_order": letter.total_order,
        "commit_time": letter.commit_time,
        "cause": letter.cause,
    }
    return encode_fixed("dead-letter", schema_id, record)


def decode_dead_letter(framed: bytes) -> DeadLetter:
    record = decode_fixed("dead-letter", framed)
    return DeadLetter(
        table=TableName(record["schema"], record["table"]),
        key=record["key"],
        operation=record["op"],
        commit_lsn=record["commit_lsn"],
        total_order=record["total_order"],
        commit_time=record["commit_time"],
        cause=record["cause"],
    )
