"""The parts of a message that pglogical and pgoutput lay out alike."""

from collections.abc import Callable

from bridge.errors import ProtocolError
from bridge.events import UNCHANGED, Begin, Cell, Change, Commit, Datum, Row, Update
from bridge.postgres.protocol.reader import Reader


def read_begin(reader: Reader) -> Begin:
    return Begin(commit_lsn=reader.lsn(), commit_time=reader.time(), xid=reader.unsigned(4))


def read_commit(reader: Reader) -> Commit:
    reader.flags()
    return Commit(commit_lsn=reader.lsn(), end_lsn=reader.lsn(), commit_time=reader.time())


def read_change(reader: Reader, kind: str, lsn: int, read_row: Callable[[Reader], Row]) -> Change:
    """An `I`, `U` or `D` message, from its relation id on."""
    relation_id = reader.unsigned(4)
    tuple_type = reader.letter()
    old, old_is_whole = None, False
    if kind != "I" and tuple_type in "KO":
        old, old_is_whole = read_row(reader), tuple_type == "O"
        if kind == "D":
            return Change(relation_id, lsn, None, old, old_is_whole)
        tuple_type = reader.letter()
    if kind == "D" or tuple_type != "N":
        raise ProtocolError(f"PostgreSQL sent the tuple type {tuple_type!r} in a {kind!r} message.")
    return (Update if kind == "U" else Change)(relation_id, lsn, read_row(reader), old, old_is_whole)


def read_cells(reader: Reader, *, text_ends_in_nul: bool) -> Row:
    return tuple(_read_cell(reader, text_ends_in_nul) for _ in range(reader.unsigned(2)))


def _read_cell(reader: Reader, text_ends_in_nul: bool) -> Cell:
    kind = reader.letter()
    if kind == "n":
        return None
    if kind == "u":
        return UNCHANGED
    if kind == "i":
        raise ProtocolError("PostgreSQL sent a value in its internal format, which was not asked for.")
    if kind not in "tb":
        raise ProtocolError(f"PostgreSQL sent a value of the unknown kind {kind!r}.")
    data = reader.take(reader.signed(4))
    if kind == "t" and text_ends_in_nul:
        if not data.endswith(b"\0"):
            raise ProtocolError("A text value from pglogical has no closing NUL.")
        data = data[:-1]
    return Datum(kind == "b", data)
