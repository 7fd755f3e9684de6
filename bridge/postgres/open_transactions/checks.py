"""Asks the server what the streamed form of a transaction does not reliably say."""

from collections.abc import Sequence

from bridge.lsn import format_lsn
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained

_IDS_AT_ONCE = 50_000
# The stream has 32 bits of each id. The rest are those that put it nearest to the present.
_ANY_ROLLED_BACK = """
    SELECT EXISTS (
        SELECT FROM unnest(%s::int8[]) AS xid,
             (SELECT pg_snapshot_xmax(pg_current_snapshot())::text::int8) AS present (id)
        WHERE coalesce(pg_xact_status((id + ((xid - id) << 32 >> 32))::text::xid8), 'aborted') = 'aborted')"""


def doubt(connection: Connection, savepoints: Sequence[int]) -> str | None:
    """Why the frames of a transaction that has committed with these savepoints may be wrong, if they may."""
    if has_origins(connection):
        return "it may have a replication origin"
    # The server forgets that it has streamed a savepoint which it had spilled to disk, and sends no abort for it.
    for start in range(0, len(savepoints), _IDS_AT_ONCE):
        ids = ",".join(map(str, savepoints[start : start + _IDS_AT_ONCE]))
        with explained():
            if one_value(connection, _ANY_ROLLED_BACK, ["{" + ids + "}"]):
                return "the server did not report the rollback of a savepoint"
    return None


def has_origins(connection: Connection) -> bool:
    """A streamed transaction gets the origin of its first change, and a change of the system catalog has none."""
    with explained():
        return bool(one_value(connection, "SELECT EXISTS (SELECT FROM pg_replication_origin)"))


def slot_needs(connection: Connection, slot: str, lsn: int) -> bool:
    """It does at least until every transaction that was open there has ended and is confirmed."""
    query = (
        "SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = %s AND restart_lsn <= %s::pg_lsn)"
    )
    with explained():
        return bool(one_value(connection, query, [slot, format_lsn(lsn)]))
