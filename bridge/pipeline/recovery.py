"""Decides whether the server still continues the history that Kafka holds."""

from dataclasses import dataclass, replace

from bridge.errors import GapError, SetupError
from bridge.events import Begin
from bridge.kafka.checkpoint import Checkpoint
from bridge.lsn import format_lsn
from bridge.tables.state import TableState

REBUILD = "Point the DSN at the right server, or run `walbridge rebuild` to snapshot every table again."


@dataclass(frozen=True)
class Server:
    system_id: str
    database: str
    timeline: int
    flush_lsn: int
    # Where each earlier timeline of this server's history ended.
    forks: dict[int, int]


@dataclass(frozen=True)
class Slot:
    name: str
    plugin: str
    database: str
    confirmed_lsn: int
    # Why the server gave the slot up, if it did.
    invalid: str | None = None
    active_pid: int | None = None


@dataclass(frozen=True)
class SlotUsage:
    """The server's view of the slot."""

    lag_bytes: int
    retained_bytes: int
    # How much more WAL the slot may hold before it is invalidated. None where there is no limit.
    room_bytes: int | None


def gap(cause: str) -> GapError:
    return GapError(f"{cause}, so changes may be missing.", REBUILD)


def topic_deleted(state: TableState, topic: str) -> GapError:
    error = GapError(
        f"The topic {topic} was deleted, so its changes are missing.",
        "Run `walbridge rebuild` to fill the topics again, or take the table out of postgres.tables.",
    )
    error.table = state.table
    return error


def check_origin(checkpoint: Checkpoint, server: Server) -> None:
    """Holds for any checkpoint of the right database, however old, so it can be asked before fencing."""
    if checkpoint.system_id != server.system_id:
        error = gap(
            f"The topics come from the cluster {checkpoint.system_id}, and this is {server.system_id}"
        )
        raise GapError(
            error.cause, f"{REBUILD} If pg_upgrade has kept the slot, run `walbridge init --upgraded`."
        )
    if checkpoint.database != server.database:
        raise gap(f"The topics come from the database {checkpoint.database!r}, not {server.database!r}")
    if checkpoint.timeline != server.timeline and checkpoint.timeline not in server.forks:
        raise gap(
            f"The topics come from timeline {checkpoint.timeline}, "
            f"which is not in the history of this server (timeline {server.timeline})"
        )


def resume(checkpoint: Checkpoint, server: Server, slot: Slot | None) -> Begin | None:
    """Raises unless streaming may go on from the checkpoint.

    Returns the last published transaction if the slot can still send it. Seeing it again proves that this
    is not a copy of the server that was restored and has since written other WAL at the same positions.
    """
    check_origin(checkpoint, server)
    published = format_lsn(checkpoint.end_lsn)
    fork = server.forks.get(checkpoint.timeline)
    if fork is not None and fork < checkpoint.end_lsn:
        raise gap(
            f"The new primary took over at {format_lsn(fork)} and lacks WAL that was published, up to {published}"
        )
    if server.flush_lsn < checkpoint.end_lsn:
        raise gap(
            f"The server's WAL ends at {format_lsn(server.flush_lsn)}, before the checkpoint {published}; "
            "it may be a restored copy"
        )
    if slot is None:
        moved = " (the primary changed, and the slot had not been synchronized to it)" if fork else ""
        raise gap(f"The replication slot is gone{moved}")
    if slot.invalid:
        raise gap(f"The server invalidated the slot {slot.name} ({slot.invalid})")
    if slot.confirmed_lsn > checkpoint.end_lsn:
        raise gap(
            f"The slot {slot.name} is at {format_lsn(slot.confirmed_lsn)}, past the checkpoint {published}; "
            "it was advanced or made again"
        )
    last = checkpoint.last_transaction
    return last if last and slot.confirmed_lsn <= last.commit_lsn else None


def after_upgrade(checkpoint: Checkpoint, server: Server, slot: Slot | None, library: str) -> Checkpoint:
    """The checkpoint on a cluster that pg_upgrade has made. Raises if the server cannot be one."""
    if checkpoint.system_id == server.system_id:
        raise SetupError("The topics already come from this same cluster.", "Leave out --upgraded.")
    if checkpoint.database != server.database:
        raise gap(f"The topics come from the database {checkpoint.database!r}, not {server.database!r}")
    if slot is None or slot.invalid or (slot.plugin, slot.database) != (library, server.database):
        raise gap("The replication slot did not survive the upgrade (pg_upgrade keeps those of 17 and later)")
    if slot.confirmed_lsn < checkpoint.end_lsn:
        raise gap(
            f"The slot {slot.name} is at {format_lsn(slot.confirmed_lsn)}, "
            f"and pg_upgrade would have put it past the checkpoint {format_lsn(checkpoint.end_lsn)}"
        )
    return replace(
        checkpoint,
        system_id=server.system_id,
        timeline=server.timeline,
        end_lsn=slot.confirmed_lsn,
        last_transaction=None,
    )


def start_position(checkpoint: Checkpoint, slot: Slot | None) -> int:
    """As far back as the slot reaches, up to the last published transaction.

    Between that and the checkpoint the server must have nothing to send. A restored copy might.
    """
    last = checkpoint.last_transaction
    return max(slot.confirmed_lsn, last.commit_lsn) if slot and last else checkpoint.end_lsn


def check_unused(slot: Slot | None, topic: str) -> None:
    """A checkpoint is written before the slot is made, so a slot with none has lost its history."""
    if slot is not None:
        raise GapError(
            f"The slot {slot.name} exists but {topic} holds no checkpoint, so changes may be missing.",
            "If the slot is another bridge's, set postgres.slot. Otherwise point kafka.bootstrap_servers at the "
            "right cluster, or run `walbridge rebuild` to start afresh.",
        )
