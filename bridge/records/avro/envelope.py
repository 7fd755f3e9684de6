"""The fields around a row: where in the source a change stands, and when it was processed."""

from typing import NamedTuple

from bridge import __version__
from bridge.events import Origin
from bridge.records.avro.rows import Image
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

CONNECTOR = "postgresql"


class Source(NamedTuple):
    """The position of one record."""

    commit_lsn: int
    commit_time: int
    # The transaction that the record stands in, or 0.
    xid: int
    # Where the previous transaction of this connection ended, or 0.
    previous_lsn: int
    origin: Origin | None
    lsn: int | None
    # The value of `source.snapshot`.
    marker: str


def source_block(options: Options, table: TableName, source: Source) -> dict[str, object]:
    sequence = ",".join(
        "null" if lsn is None else f'"{lsn}"' for lsn in (source.previous_lsn or None, source.lsn)
    )
    return {
        "version": __version__,
        "connector": CONNECTOR,
        "name": options.name,
        "snapshot": source.marker,
        "db": options.database,
        "sequence": f"[{sequence}]",
        **times(source.commit_time),
        "schema": table.schema,
        "table": table.name,
        "txId": source.xid if source.xid and source.marker == "false" else None,
        "lsn": source.lsn,
        "xmin": None,
        "origin": source.origin.name if source.origin else None,
        "origin_lsn": source.origin.lsn if source.origin else None,
        "commit_lsn": source.commit_lsn,
    }


def transaction_block(source: Source, total_order: int, collection_order: int) -> dict[str, object]:
    return {
        "id": f"{source.xid}:{source.commit_lsn}",
        "total_order": total_order,
        "data_collection_order": collection_order,
    }


def times(microseconds: int) -> dict[str, int]:
    return {"ts_ms": microseconds // 1000, "ts_us": microseconds, "ts_ns": microseconds * 1000}


def images(before: Image | None, after: Image | None) -> dict[str, object]:
    return {
        "before": before.values if before else None,
        "after": after.values if after else None,
        "unchanged": after.unchanged if after else [],
        "overflow": after.overflow if after else {},
        "before_overflow": before.overflow if before else {},
    }
