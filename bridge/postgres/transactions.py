"""Says whose a transaction is, so that an operator can find it."""

from collections.abc import Collection

from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained


def describe_transactions(connection: Connection, xids: Collection[str]) -> dict[str, str]:
    """By id, leaving out subtransactions and those that have ended. Any role may see this much."""
    query = """SELECT backend_xid::text, format('transaction %%s of process %%s (%%s)', backend_xid, pid,
                                                concat_ws(', ', usename, nullif(application_name, '')))
               FROM pg_stat_activity WHERE backend_xid::text = ANY (%(xids)s)
               UNION ALL
               SELECT transaction::text, format('transaction %%s, prepared as %%L by %%s', transaction, gid, owner)
               FROM pg_prepared_xacts WHERE transaction::text = ANY (%(xids)s)"""
    with explained():
        return dict(connection.execute(query, {"xids": list(xids)}).fetchall()) if xids else {}
