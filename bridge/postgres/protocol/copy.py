"""`COPY ... TO STDOUT (FORMAT binary)`, which sends one row in each CopyData message."""

from collections.abc import Sequence

from bridge.errors import ProtocolError
from bridge.events import Cell, Datum, Row
from bridge.postgres.protocol.reader import Buffer, Reader

_SIGNATURE = b"PGCOPY\n\xff\r\n\0"
_NULL = -1


def strip_header(first_payload: Buffer) -> bytes:
    """What follows the file header: the first row, or the trailer if there are no rows."""
    reader = Reader(first_payload)
    if reader.take(len(_SIGNATURE)) != _SIGNATURE:
        raise ProtocolError("PostgreSQL's COPY data does not start with the binary format's signature.")
    # The upper half flags changes of format; a reader may ignore the lower half.
    if reader.unsigned(4) >> 16:
        raise ProtocolError("PostgreSQL's COPY data has unknown format flags.")
    reader.take(reader.signed(4))
    return reader.take(reader.remaining)


def is_trailer(payload: Buffer) -> bool:
    return len(payload) == 2 and bytes(payload) == b"\xff\xff"


def decode_row(payload: Buffer, binary: Sequence[bool]) -> Row:
    """`binary` is False for each column that was selected as text."""
    reader = Reader(payload)
    count = reader.signed(2)
    if count != len(binary):
        raise ProtocolError(f"A COPY row has {count} columns where {len(binary)} were selected.")
    cells: list[Cell] = []
    for is_binary in binary:
        size = reader.signed(4)
        cells.append(None if size == _NULL else Datum(is_binary, reader.take(size)))
    reader.finish()
    return tuple(cells)
