"""pglogical's native protocol, version 1."""

from collections.abc import Sequence

from bridge.errors import ProtocolError
from bridge.events import Event, Origin, Relation, RelationColumn, Row, Startup
from bridge.postgres.protocol.messages import read_begin, read_cells, read_change, read_commit
from bridge.postgres.protocol.reader import Reader
from bridge.tables.schema import quote

_PROTOCOL = 1
_IN_IDENTITY = 1


def start_options(
    sets: Sequence[str], server_version: int, server_encoding: str, binary: bool
) -> dict[str, str]:
    """The options of START_REPLICATION. `server_version` is as libpq gives it: 150004 for 15.4."""
    options = {
        "startup_params_format": "1",
        "min_proto_version": str(_PROTOCOL),
        "max_proto_version": str(_PROTOCOL),
        "expected_encoding": server_encoding,
        "pglogical.replication_set_names": ",".join(map(quote, sets)),
        "pglogical.forward_origins": "all",
    }
    if binary:
        options |= {
            "binary.want_binary_basetypes": "1",
            "binary.basetypes_major_version": str(server_version // 100),
            "binary.integer_datetimes": "1",
        }
    return options


def check_startup(startup: Startup, server_encoding: str, binary: bool) -> None:
    """The server ignores options that it will not grant, so only its reply says what will come.

    Text in place of the binary values that were asked for is fine: each value says which it is.
    """
    reply = startup.parameters
    try:
        lowest, highest = int(reply["min_proto_version"]), int(reply["max_proto_version"])
    except (KeyError, ValueError):
        raise ProtocolError("pglogical's startup reply names no protocol version.") from None
    if not lowest <= _PROTOCOL <= highest:
        raise ProtocolError(
            f"pglogical speaks protocol versions {lowest} to {highest}, and walbridge speaks {_PROTOCOL}.",
            'Use pglogical 2, or set postgres.plugin = "pgoutput".',
        )
    for key in ("database_encoding", "encoding"):
        if reply.get(key) != server_encoding:
            raise ProtocolError(f"pglogical's {key} is {reply.get(key)!r}, not {server_encoding!r}.")
    if reply.get("binary.internal_basetypes") == "t":
        raise ProtocolError("pglogical will send values in its internal format, which was not asked for.")
    # `binary.integer_datetimes` is not checked: pglogical 2.4.2 can report "f" on servers that
    # have had nothing but integer dates and times since PostgreSQL 10.
    if reply.get("binary.binary_basetypes") == "t" and not binary:
        raise ProtocolError("pglogical will send binary values, though text was asked for.")


def decode_message(reader: Reader, lsn: int) -> Event:
    if not reader.remaining:
        # pglogical starts an Origin message, then sends it empty if the origin has been dropped since.
        return Origin(name="", lsn=0)
    match kind := reader.letter():
        case "I" | "U" | "D":
            reader.flags()
            return read_change(reader, kind, lsn, _read_row)
        case "B":
            reader.flags()
            return read_begin(reader)
        case "C":
            return read_commit(reader)
        case "O":
            reader.flags()
            return Origin(lsn=reader.lsn(), name=reader.sized_name(reader.unsigned(1)))
        case "R":
            return _read_relation(reader)
        case "S":
            return _read_startup(reader)
    raise ProtocolError(f"pglogical sent a message of the unknown type {kind!r}.")


def _read_row(reader: Reader) -> Row:
    reader.expect("T", "a tuple")
    return read_cells(reader, text_ends_in_nul=True)


def _read_startup(reader: Reader) -> Startup:
    version = reader.unsigned(1)
    if version != 1:
        raise ProtocolError(f"pglogical's startup reply has the unknown format {version}.")
    parameters = {}
    while reader.remaining:
        key = reader.name()
        parameters[key] = reader.name()
    return Startup(parameters)


def _read_relation(reader: Reader) -> Relation:
    reader.flags()
    relation_id = reader.unsigned(4)
    schema = reader.sized_name(reader.unsigned(1))
    name = reader.sized_name(reader.unsigned(1))
    reader.expect("A", "the list of columns")
    return Relation(relation_id, schema, name, tuple(_read_column(reader) for _ in range(reader.unsigned(2))))


def _read_column(reader: Reader) -> RelationColumn:
    reader.expect("C", "a column")
    flags = reader.flags(_IN_IDENTITY)
    name = None
    while reader.remaining and not reader.next_is("C"):
        block, size = reader.letter(), reader.unsigned(2)
        if block == "N":
            name = reader.sized_name(size)
        else:
            reader.take(size)
    if name is None:
        raise ProtocolError("pglogical described a column without its name.")
    return RelationColumn(name, in_identity=bool(flags))
