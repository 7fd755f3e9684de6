"""What the replication stream says, in the same words for both plugins.

Times are microseconds since 1970-01-01 UTC. Names are already decoded; values are not.
"""

from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple, TypeAlias

PluginName: TypeAlias = Literal["pglogical", "pgoutput"]
# Transaction ids in the stream are 32 bits wide, and wrap around.
XID_MODULUS = 1 << 32


class Datum(NamedTuple):
    """One value as PostgreSQL sent it, in the database's encoding, without pglogical's closing NUL."""

    binary: bool
    data: bytes


class Unchanged(Enum):
    """A TOASTed value that an update did not touch, so PostgreSQL left it out."""

    UNCHANGED = "unchanged"


UNCHANGED = Unchanged.UNCHANGED

Cell: TypeAlias = Datum | Unchanged | None
Row: TypeAlias = tuple[Cell, ...]


@dataclass(frozen=True, slots=True)
class Keepalive:
    wal_end: int
    reply_due: bool


@dataclass(frozen=True, slots=True)
class Startup:
    parameters: dict[str, str]


@dataclass(frozen=True, slots=True)
class Begin:
    commit_lsn: int
    commit_time: int
    xid: int


@dataclass(frozen=True, slots=True)
class Origin:
    name: str
    lsn: int


@dataclass(frozen=True, slots=True)
class Commit:
    commit_lsn: int
    end_lsn: int
    commit_time: int


@dataclass(frozen=True, slots=True)
class RelationColumn:
    name: str
    in_identity: bool
    # pglogical sends no types.
    type_oid: int | None = None
    typmod: int = -1


@dataclass(frozen=True, slots=True)
class Relation:
    id: int
    schema: str
    name: str
    columns: tuple[RelationColumn, ...]
    # pg_class.relreplident; pglogical does not send it.
    identity: str | None = None


@dataclass(frozen=True, slots=True)
class TypeName:
    """Names a type that is not built in. For a domain the name is its base type's."""

    oid: int
    schema: str
    name: str


@dataclass(frozen=True, slots=True)
class Change:
    """An insert (only `new`), a delete (only `old`) or an update (`new`, and perhaps `old`)."""

    relation_id: int
    lsn: int
    new: Row | None
    old: Row | None = None
    # False where `old` holds only the replica identity's columns, with None for the others.
    old_is_whole: bool = False


class Update(Change):
    """Without an old row, only its class tells an update from an insert."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Truncate:
    relation_ids: tuple[int, ...]
    lsn: int


@dataclass(frozen=True, slots=True)
class QueuedTruncate:
    """pglogical's report of one truncated table."""

    schema: str
    name: str
    lsn: int


@dataclass(frozen=True, slots=True)
class Message:
    """What `pg_logical_emit_message` wrote."""

    transactional: bool
    lsn: int
    prefix: str
    content: bytes


@dataclass(frozen=True, slots=True)
class StrayAbort:
    """PostgreSQL 18 may report the rollback of a large transaction's savepoint, although it sent none of it."""


Event: TypeAlias = (
    Keepalive
    | Startup
    | Begin
    | Origin
    | Commit
    | Relation
    | TypeName
    | Change
    | Truncate
    | Message
    | StrayAbort
)
