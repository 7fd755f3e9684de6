"""Replication slots: looking at them, making them and dropping them."""

import logging
import time
from dataclasses import dataclass

from psycopg import pq, sql

from bridge.errors import SetupError, Unavailable
from bridge.lsn import parse_lsn
from bridge.pipeline.recovery import Slot, SlotUsage
from bridge.postgres import providers
from bridge.postgres.connection import Connection, one_value
from bridge.postgres.errors import explained
from bridge.postgres.plugins import Plugin

log = logging.getLogger(__name__)

_FAILOVER_SLOTS = 170000
_REPORT_SECONDS = 10.0
_INVALIDATIONS = {
    "wal_removed": "it held more WAL than max_slot_wal_keep_size allows",
    "idle_timeout": "it was unused for longer than idle_replication_slot_timeout",
    "rows_removed": "catalog rows that it needed were removed while the server was a standby",
    "wal_level_insufficient": "the primary's wal_level was lowered while the server was a standby",
}


class SlotTooSlow(Exception):
    """A new slot was kept waiting by running transactions. Its connection is of no more use."""


@dataclass(frozen=True)
class Export:
    """A snapshot that sees exactly the transactions that committed before `lsn`."""

    name: str
    lsn: int


def find_slot(connection: Connection, name: str) -> Slot | None:
    with explained():
        row = one_value(
            connection, "SELECT to_json(s) FROM pg_replication_slots s WHERE slot_name = %s", [name]
        )
    if row is None:
        return None
    # Before PostgreSQL 17 the server does not say why, and has no other reason on a primary.
    reason = row.get("invalidation_reason") or ("wal_removed" if row["wal_status"] == "lost" else "")
    return Slot(
        name=name,
        plugin=row["plugin"] or "physical",
        database=row["database"] or "",
        confirmed_lsn=parse_lsn(row["confirmed_flush_lsn"] or "0/0"),
        invalid=_INVALIDATIONS.get(reason, reason or None),
        active_pid=row["active_pid"],
    )


def slot_usage(connection: Connection, name: str) -> tuple[int, SlotUsage | None]:
    """The end of the server's WAL, and how the slot stands to it."""
    with explained():
        end, lag, retained, room = connection.execute(
            """SELECT wal::text, (wal - confirmed_flush_lsn)::int8, (wal - restart_lsn)::int8, safe_wal_size
               FROM pg_current_wal_flush_lsn() wal LEFT JOIN pg_replication_slots ON slot_name = %s""",
            [name],
        ).fetchall()[0]
    return parse_lsn(end), None if lag is None else SlotUsage(max(lag, 0), retained or 0, room)


def check_wal_level(connection: Connection) -> None:
    with explained():
        level = one_value(connection, "SHOW wal_level")
        standby = one_value(connection, "SELECT pg_is_in_recovery()")
    if level != "logical":
        raise SetupError(
            f"The server's wal_level is {level}, and logical decoding needs logical.",
            providers.detect(connection).wal_level_remedy(),
        )
    if standby:
        raise SetupError(
            "The server is a standby.", "Name the primary in postgres.dsn, or list all the hosts."
        )


def wait_until_free(connection: Connection, name: str, seconds: float = 3.0) -> Slot | None:
    """A connection that has just ended takes a moment to let go of its slot."""
    deadline = time.monotonic() + seconds
    while (slot := find_slot(connection, name)) and slot.active_pid:
        if time.monotonic() > deadline:
            with explained():
                user = one_value(
                    connection,
                    "SELECT application_name FROM pg_stat_activity WHERE pid = %s",
                    [slot.active_pid],
                )
            # A connection that has just lost the lead may be slow to end on a busy server.
            passing = user is None or user.startswith(f"walbridge {connection.config.name} ")
            raise (Unavailable if passing else SetupError)(
                f"The slot {name} is in use by process {slot.active_pid} ({user or 'no application name'}).",
                # By the slot, since the process id may be another session's by the time this is run.
                "Stop that client, or run SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
                f"WHERE slot_name = '{name}';",
            )
        time.sleep(0.05)
    return slot


def drop_slot(connection: Connection, name: str) -> None:
    slot = wait_until_free(connection, name)
    if slot and slot.database != connection.info.dbname:
        raise SetupError(
            f"The slot {name} belongs to the database {slot.database!r}.",
            "Slots are shared by the whole server: choose another `name`, or set postgres.slot.",
        )
    if slot:
        with explained("dropping the slot"):
            connection.execute("SELECT pg_drop_replication_slot(%s)", [name])


def copy_slot(replication: Connection, source: str, name: str) -> None:
    with explained(f"copying the slot {source}"):
        replication.execute("SELECT pg_copy_logical_replication_slot(%s, %s, false)", [source, name])
        if replication.info.server_version >= _FAILOVER_SLOTS:
            replication.execute(
                sql.SQL("ALTER_REPLICATION_SLOT {} (FAILOVER true)").format(sql.Identifier(name))
            )


def create_slot(
    replication: Connection,
    observer: Connection,
    name: str,
    plugin: Plugin,
    *,
    temporary: bool,
    patience: float | None = None,
) -> Export:
    """The snapshot lasts until the next command on `replication`. Past `patience` it is given up."""
    failover = not temporary and replication.info.server_version >= _FAILOVER_SLOTS
    command = sql.SQL("CREATE_REPLICATION_SLOT {} {} LOGICAL {} {}").format(
        sql.Identifier(name),
        sql.SQL("TEMPORARY" if temporary else ""),
        sql.Identifier(plugin.library),
        sql.SQL("(SNAPSHOT 'export', FAILOVER true)" if failover else "EXPORT_SNAPSHOT"),
    )
    started = time.monotonic()
    report_at = started + 2

    def waiting() -> None:
        nonlocal report_at
        if time.monotonic() >= report_at:
            _report_blockers(observer, replication.server_pid)
            report_at += _REPORT_SECONDS
        if patience is not None and time.monotonic() - started > patience:
            replication.cancel_safe(timeout=patience)
            raise SlotTooSlow

    with explained("making a replication slot"):
        replication.pgconn.send_query(command.as_bytes(replication))
        result = replication.next_result(pq.ExecStatus.TUPLES_OK, waiting)
    return Export(
        (result.get_value(0, 2) or b"").decode(), parse_lsn((result.get_value(0, 1) or b"").decode())
    )


def _report_blockers(observer: Connection, pid: int) -> None:
    blockers = observer.execute(
        """SELECT blocker, usename, application_name, xact_start::text
           FROM unnest(pg_blocking_pids(%s)) blocker LEFT JOIN pg_stat_activity ON pid = blocker""",
        [pid],
    ).fetchall()
    for blocker, role, application, since in blockers:
        # Process 0 stands for a prepared transaction.
        whose = {
            "pid": blocker or "a prepared transaction",
            "role": role,
            "application": application,
            "since": since,
        }
        log.warning("a new slot waits for this transaction to end", extra=whose)
