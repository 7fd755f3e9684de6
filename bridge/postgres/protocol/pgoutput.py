"""PostgreSQL's built-in logical replication protocol, version 1."""

from collections.abc import Sequence

from bridge.errors import ProtocolError
from bridge.events import (
    Event,
    Message,
    Origin,
    Relation,
    RelationColumn,
    Row,
    StrayAbort,
    Truncate,
    TypeName,
)
from bridge.postgres.protocol.messages import read_begin, read_cells, read_change, read_commit
from bridge.postgres.protocol.reader import Reader
from bridge.tables.schema import quote

_IN_IDENTITY = 1
_TRANSACTIONAL = 1
_CASCADE_OR_RESTART_IDENTITY = 3


def start_options(publications: Sequence[str], binary: bool) -> dict[str, str]:
    """The options of START_REPLICATION, for PostgreSQL 14 and later."""
    return {
        "proto_version": "1",
        "publication_names": ",".join(map(quote, publications)),
        "messages": "true",
        "binary": "true" if binary else "false",
    }


def decode_message(reader: Reader, lsn: int) -> Event:
    match kind := reader.letter():
        case "I" | "U" | "D":
            return read_change(reader, kind, lsn, _read_row)
        case "B":
            return read_begin(reader)
        case "C":
            return read_commit(reader)
        case "O":
            return Origin(lsn=reader.lsn(), name=reader.name())
        case "R":
            return _read_relation(reader)
        case "Y":
            return TypeName(oid=reader.unsigned(4), schema=_read_schema(reader), name=reader.name())
        case "T":
            count = reader.unsigned(4)
            reader.flags(_CASCADE_OR_RESTART_IDENTITY)
            return Truncate(tuple(reader.unsigned(4) for _ in range(count)), lsn)
        case "M":
            return Message(
                transactional=bool(reader.flags(_TRANSACTIONAL)),
                lsn=reader.lsn(),
                prefix=reader.name(),
                content=reader.take(reader.signed(4)),
            )
        case "A":
            reader.take(8)  # The ids of the transaction and of the savepoint.
            return StrayAbort()
    raise ProtocolError(f"pgoutput sent a message of the unknown type {kind!r}.")


def _read_row(reader: Reader) -> Row:
    return read_cells(reader, text_ends_in_nul=False)


def _read_schema(reader: Reader) -> str:
    return reader.name() or "pg_catalog"


def _read_relation(reader: Reader) -> Relation:
    relation_id, schema, name = reader.unsigned(4), _read_schema(reader), reader.name()
    identity = reader.letter()
    if identity not in "dnfi":
        raise ProtocolError(f"pgoutput sent the unknown replica identity {identity!r}.")
    columns = tuple(
        RelationColumn(
            in_identity=bool(reader.flags(_IN_IDENTITY)),
            name=reader.name(),
            type_oid=reader.unsigned(4),
            typmod=reader.signed(4),
        )
        for _ in range(reader.unsigned(2))
    )
    return Relation(relation_id, schema, name, columns, identity)
