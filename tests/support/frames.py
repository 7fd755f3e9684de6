"""Builds the frames that a walsender would send, and COPY rows: the inverse of `bridge.postgres.protocol`."""

import struct
from collections.abc import Iterable

from bridge.events import (
    UNCHANGED,
    Begin,
    Cell,
    Change,
    Commit,
    Datum,
    Event,
    Keepalive,
    Message,
    Origin,
    PluginName,
    Relation,
    Row,
    Startup,
    Truncate,
    TypeName,
    Update,
)

COPY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
COPY_TRAILER = b"\xff\xff"
_EPOCH_US = 946_684_800_000_000


def text_row(*values: object) -> Row:
    """A row of text values. None, UNCHANGED and Datums stay as they are."""
    return tuple(
        value
        if value is None or value is UNCHANGED or isinstance(value, Datum)
        else Datum(False, str(value).encode())
        for value in values
    )


def startup_reply(*, binary: bool = False, encoding: str = "UTF8") -> Startup:
    """What pglogical answers when it grants what was asked."""
    return Startup(
        {
            "min_proto_version": "1",
            "max_proto_version": "1",
            "database_encoding": encoding,
            "encoding": encoding,
            "binary.internal_basetypes": "f",
            "binary.binary_basetypes": "t" if binary else "f",
        }
    )


def frames(events: Iterable[Event], plugin: PluginName, encoding: str = "utf-8") -> list[bytes]:
    return [frame(event, plugin, encoding) for event in events]


def frame(event: Event, plugin: PluginName, encoding: str = "utf-8") -> bytes:
    if isinstance(event, Keepalive):
        return struct.pack(">cQq?", b"k", event.wal_end, 0, event.reply_due)
    lsn = event.lsn if isinstance(event, Change | Truncate | Message) else 0
    encode = _pglogical if plugin == "pglogical" else _pgoutput
    return wal_data(encode(event, encoding), lsn)


def wal_data(message: bytes, lsn: int = 0) -> bytes:
    return struct.pack(">cQQq", b"w", lsn, lsn, 0) + message


def copy_row(row: Iterable[Datum | None]) -> bytes:
    cells = [b"\xff\xff\xff\xff" if cell is None else _sized(cell.data) for cell in row]
    return struct.pack(">h", len(cells)) + b"".join(cells)


def _pglogical(event: Event, encoding: str) -> bytes:
    def name(text: str, length: str = ">B") -> bytes:
        return _sized(_name(text, encoding), length)

    match event:
        case Startup(parameters):
            return b"S\1" + b"".join(_name(text, encoding) for pair in parameters.items() for text in pair)
        case Begin():
            return b"B\0" + _begin(event)
        case Commit():
            return _commit(event)
        case Origin():
            return struct.pack(">cBQ", b"O", 0, event.lsn) + name(event.name)
        case Relation():
            head = struct.pack(">cBI", b"R", 0, event.id) + name(event.schema) + name(event.name)
            columns = (
                struct.pack(">c?c", b"C", c.in_identity, b"N") + name(c.name, ">H") for c in event.columns
            )
            return head + struct.pack(">cH", b"A", len(event.columns)) + b"".join(columns)
        case Change():
            return _change(event, flags=b"\0", row_start=b"T", text_end=b"\0")
    raise ValueError(f"pglogical has no message for {event}")


def _pgoutput(event: Event, encoding: str) -> bytes:
    def name(text: str) -> bytes:
        return _name(text, encoding)

    match event:
        case Begin():
            return b"B" + _begin(event)
        case Commit():
            return _commit(event)
        case Origin():
            return struct.pack(">cQ", b"O", event.lsn) + name(event.name)
        case Relation():
            head = struct.pack(">cI", b"R", event.id) + name(event.schema) + name(event.name)
            columns = (
                bytes([c.in_identity]) + name(c.name) + struct.pack(">Ii", c.type_oid or 0, c.typmod)
                for c in event.columns
            )
            identity = (event.identity or "d").encode()
            return head + struct.pack(">cH", identity, len(event.columns)) + b"".join(columns)
        case TypeName():
            return struct.pack(">cI", b"Y", event.oid) + name(event.schema) + name(event.name)
        case Change():
            return _change(event, flags=b"", row_start=b"", text_end=b"")
        case Truncate(ids):
            return struct.pack(f">cIB{len(ids)}I", b"T", len(ids), 0, *ids)
        case Message():
            head = struct.pack(">c?Q", b"M", event.transactional, event.lsn)
            return head + name(event.prefix) + _sized(event.content)
    raise ValueError(f"pgoutput has no message for {event}")


def _begin(begin: Begin) -> bytes:
    return struct.pack(">QqI", begin.commit_lsn, begin.commit_time - _EPOCH_US, begin.xid)


def _commit(commit: Commit) -> bytes:
    return struct.pack(">cBQQq", b"C", 0, commit.commit_lsn, commit.end_lsn, commit.commit_time - _EPOCH_US)


def _change(change: Change, *, flags: bytes, row_start: bytes, text_end: bytes) -> bytes:
    def cell(value: Cell) -> bytes:
        if not isinstance(value, Datum):
            return b"n" if value is None else b"u"
        return b"b" + _sized(value.data) if value.binary else b"t" + _sized(value.data + text_end)

    def row(tuple_type: bytes, cells: Row | None) -> bytes:
        if cells is None:
            return b""
        return tuple_type + row_start + struct.pack(">H", len(cells)) + b"".join(map(cell, cells))

    kind = b"D" if change.new is None else b"U" if isinstance(change, Update) else b"I"
    head = kind + flags + struct.pack(">I", change.relation_id)
    return head + row(b"O" if change.old_is_whole else b"K", change.old) + row(b"N", change.new)


def _name(text: str, encoding: str) -> bytes:
    return text.encode(encoding) + b"\0"


def _sized(data: bytes, length: str = ">i") -> bytes:
    return struct.pack(length, len(data)) + data
