"""`synchronized_standby_slots` holds a failover slot's stream back, with no error, until each standby has the WAL."""

from bridge.errors import Unavailable
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained

_FIRST_VERSION = 170000


def held_back(connection: Connection, slot: str) -> Unavailable | None:
    """Why the server will send the slot nothing new until someone acts, if that is so."""
    if connection.info.server_version < _FIRST_VERSION:
        return None
    with explained():
        setting = one_value(
            connection,
            """SELECT current_setting('synchronized_standby_slots') FROM pg_replication_slots
               WHERE slot_name = %s AND failover""",
            [slot],
        )
        names = [name.strip().strip('"').lower() for name in setting.split(",")] if setting else []
        problems = connection.execute(
            """SELECT name, CASE
                   WHEN slot_name IS NULL THEN 'does not exist'
                   WHEN slot_type <> 'physical' THEN 'is not a physical slot'
                   WHEN invalidation_reason IS NOT NULL THEN 'is invalidated'
                   WHEN NOT active AND coalesce(restart_lsn < pg_current_wal_flush_lsn(), true)
                   THEN 'has no standby connected' END
               FROM unnest(%s::text[]) name LEFT JOIN pg_replication_slots ON slot_name = name""",
            [names],
        ).fetchall()
    faults = [f"the slot {name}, which {problem}" for name, problem in problems if problem]
    if not faults:
        return None
    sound = ", ".join(name for name, problem in problems if not problem)
    return Unavailable(
        f"PostgreSQL sends nothing, because synchronized_standby_slots names {' and '.join(faults)}.",
        "Bring that standby back. If it is gone for good, or this server was the standby, run "
        f"ALTER SYSTEM SET synchronized_standby_slots = '{sound}'; SELECT pg_reload_conf();",
    )
