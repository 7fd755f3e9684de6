"""The fields around a row: where in the source a change stands, and when it was processed."""

from bridge import __version__
from bridge.records.avro.rows import Image
from bridge.records.transactions import Stamp
from bridge.records.types.codec import Options
from bridge.tables.schema import TableName

CONNECTOR = "postgresql"


def context(options: Options, table: TableName, operation: str, stamp: Stamp) -> dict[str, object]:
    """All of an envelope that `images` does not give."""
    return {
        "source": source_block(options, table, stamp),
        "transaction": transaction_block(stamp),
        "op": operation,
        **times(stamp.now_us),
    }


def source_block(options: Options, table: TableName, stamp: Stamp) -> dict[str, object]:
    sequence = ",".join(
        "null" if lsn is None else f'"{lsn}"' for lsn in (stamp.previous_lsn or None, stamp.lsn)
    )
    return {
        "version": __version__,
        "connector": CONNECTOR,
        "name": options.name,
        "snapshot": stamp.marker,
        "db": options.database,
        "sequence": f"[{sequence}]",
        **times(stamp.commit_time),
        "schema": table.schema,
        "table": table.name,
        "txId": stamp.xid if stamp.xid and stamp.marker == "false" else None,
        "lsn": stamp.lsn,
        "xmin": None,
        "origin": stamp.origin.name if stamp.origin else None,
        "origin_lsn": stamp.origin.lsn if stamp.origin else None,
        "commit_lsn": stamp.commit_lsn,
    }


def transaction_block(stamp: Stamp) -> dict[str, object]:
    return {
        "id": f"{stamp.xid}:{stamp.commit_lsn}",
        "total_order": stamp.total_order,
        "data_collection_order": stamp.topic_order,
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
