"""The frames of a replication connection. A frame is the payload of one CopyData message."""

import struct

from bridge.errors import ProtocolError
from bridge.events import Event, Keepalive, PluginName
from bridge.postgres.protocol import pglogical, pgoutput
from bridge.postgres.protocol.reader import POSTGRES_EPOCH_US, Buffer, Reader

_DECODERS = {"pglogical": pglogical.decode_message, "pgoutput": pgoutput.decode_message}
_FEEDBACK = struct.Struct(">cQQQq?")
_SEND_TIME_AT = {b"w": slice(17, 25), b"k": slice(9, 17)}


def decode_frame(frame: Buffer, plugin: PluginName, encoding: str) -> Event:
    """`encoding` is the Python codec of the database's encoding."""
    reader = Reader(frame, encoding)
    event: Event
    match kind := reader.letter():
        case "w":
            lsn = reader.lsn()
            reader.take(16)  # The end of WAL and the time of sending.
            event = _DECODERS[plugin](reader, lsn)
        case "k":
            wal_end = reader.lsn()
            reader.take(8)
            event = Keepalive(wal_end, reply_due=bool(reader.flags(1)))
        case _:
            raise ProtocolError(f"PostgreSQL sent a replication frame of the unknown type {kind!r}.")
    reader.finish()
    return event


def encode_feedback(written: int, flushed: int, now_us: int, reply: bool) -> bytes:
    """Only `flushed` moves the slot. It is also reported as applied."""
    return _FEEDBACK.pack(b"r", written, flushed, flushed, now_us - POSTGRES_EPOCH_US, reply)


def frame_lsn(frame: Buffer) -> int:
    """Where the frame's message stands in the WAL. For a Begin, that is its transaction's first change."""
    return int.from_bytes(frame[1:9])


def frame_sent_at(frame: bytes) -> int:
    """The server's time when it wrote the frame, in microseconds. Only `decode_frame` finds fault with one."""
    return int.from_bytes(frame[_SEND_TIME_AT.get(frame[:1], slice(0))], signed=True) + POSTGRES_EPOCH_US
