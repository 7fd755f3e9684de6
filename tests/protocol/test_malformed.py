"""Anything that the protocols do not allow is a ProtocolError, never a guess."""

import struct

import pytest

from bridge.errors import ProtocolError
from bridge.events import (
    UNCHANGED,
    Begin,
    Change,
    Commit,
    Datum,
    Keepalive,
    Message,
    Origin,
    Relation,
    RelationColumn,
    Startup,
    Truncate,
    TypeName,
    Update,
)
from bridge.postgres.protocol import copy
from bridge.postgres.protocol.pglogical import check_startup
from bridge.postgres.protocol.walsender import decode_frame
from tests.support.frames import COPY_HEADER, copy_row, frame, startup_reply, text_row, wal_data

ROW = text_row("é", None, UNCHANGED, Datum(True, b"\0"))
OF_BOTH = [
    Keepalive(5, True),
    Begin(2**40, 1_800_000_000_000_000, 2**32 - 1),
    Origin("node", 7),
    Commit(8, 9, -1),
    Change(2**32 - 1, 3, ROW),
    Update(1, 3, ROW),
    Update(1, 3, ROW, ROW, old_is_whole=True),
    Change(1, 3, None, ROW),
]
VALID = [
    *((plugin, event) for plugin in ("pglogical", "pgoutput") for event in OF_BOTH),
    ("pglogical", Relation(1, "s", "größe", (RelationColumn("a", True), RelationColumn("C", False)))),
    ("pgoutput", Relation(1, "s", "größe", (RelationColumn("a", True, 1700, 786438),), "i")),
    ("pgoutput", TypeName(16400, "public", "mood")),
    ("pgoutput", Truncate((1, 2), 3)),
    ("pgoutput", Message(True, 3, "prefix", b"\0content")),
]
ID, ONE = b"\0\0\0\1", b"\0\1"
RELATION = b"R\0" + ID + b"\2s\0\2t\0A" + ONE


@pytest.mark.parametrize(("plugin", "event"), VALID)
def test_only_the_whole_frame_decodes(plugin, event):
    whole = frame(event, plugin)
    assert decode_frame(memoryview(whole), plugin, "utf-8") == event
    for broken in {whole[:size] for size in range(len(whole))} | {whole + b"\0"}:
        if plugin == "pgoutput" or len(broken) != len(wal_data(b"")) or isinstance(event, Keepalive):
            with pytest.raises(ProtocolError):
                decode_frame(broken, plugin, "utf-8")


@pytest.mark.parametrize(
    ("plugin", "message", "complaint"),
    [
        ("pglogical", b"T", "unknown type 'T'"),
        ("pgoutput", b"S" + ID + b"\1", "unknown type 'S'"),
        ("pglogical", b"B\1" + bytes(20), "reserved flags"),
        ("pglogical", b"O\1" + bytes(8) + b"\1\0", "reserved flags"),
        ("pglogical", b"I\x80" + ID + b"NT\0\0", "reserved flags"),
        ("pglogical", RELATION + b"C\2N\0\2a\0", "reserved flags"),
        ("pgoutput", b"C\1" + bytes(24), "reserved flags"),
        ("pgoutput", b"T" + ID + b"\4" + ID, "reserved flags"),
        ("pgoutput", b"M\2" + bytes(13), "reserved flags"),
        ("pgoutput", b"I" + ID + b"K\0\0", "tuple type 'K'"),
        ("pgoutput", b"D" + ID + b"N\0\0", "tuple type 'N'"),
        ("pgoutput", b"U" + ID + b"K\0\0O\0\0", "tuple type 'O'"),
        ("pglogical", b"I\0" + ID + b"NX\0\0", "where a tuple"),
        ("pglogical", b"I\0" + ID + b"NT" + ONE + b"i" + ID + b"\1", "internal format"),
        ("pgoutput", b"I" + ID + b"N" + ONE + b"x", "unknown kind 'x'"),
        ("pgoutput", b"I" + ID + b"N" + ONE + b"t\xff\xff\xff\xff", "negative length"),
        ("pgoutput", b"I" + ID + b"N" + ONE + b"b\x7f\xff\xff\xff", "middle of a field"),
        ("pgoutput", b"T\xff\xff\xff\xff\0", "middle of a field"),
        ("pglogical", b"I\0" + ID + b"NT" + ONE + b"t" + ID + b"a", "no closing NUL"),
        ("pglogical", RELATION + b"C\0", "without its name"),
        ("pglogical", RELATION + b"C\0N\0\3a\0b", "does not end at its NUL"),
        ("pglogical", RELATION + b"C\0N\0\2\xe9\0", "not valid in the database's encoding"),
        ("pglogical", b"S\2", "unknown format 2"),
        ("pglogical", b"S\1key\0", "no closing NUL"),
        ("pgoutput", b"R" + ID + b"s\0t\0x\0\0", "replica identity 'x'"),
        ("pgoutput", b"B" + b"\xff" * 8 + bytes(12), "impossible WAL position"),
        ("pgoutput", b"B" + bytes(8) + b"\x7f" * 8 + bytes(4), "impossible commit time"),
    ],
)
def test_malformed_messages(plugin, message, complaint):
    with pytest.raises(ProtocolError, match=complaint):
        decode_frame(wal_data(message), plugin, "utf-8")


def test_an_unknown_frame():
    with pytest.raises(ProtocolError, match="unknown type 'x'"):
        decode_frame(b"x", "pgoutput", "utf-8")


def test_pglogical_skips_unknown_column_blocks_and_decodes_names():
    message = RELATION + b"C\1T\0\3CCCN\0\2\xe9\0Z\0\0"
    assert decode_frame(wal_data(message), "pglogical", "latin-1").columns == (RelationColumn("é", True),)


def test_pglogicals_empty_message_is_an_origin_without_a_name():
    assert decode_frame(wal_data(b""), "pglogical", "utf-8") == Origin("", 0)


@pytest.mark.parametrize(
    "changed",
    [
        {"min_proto_version": "2", "max_proto_version": "3"},
        {"max_proto_version": ""},
        {"encoding": "SQL_ASCII"},
        {"database_encoding": "LATIN1"},
        {"binary.internal_basetypes": "t"},
    ],
)
def test_a_startup_reply_that_cannot_be_used(changed):
    with pytest.raises(ProtocolError):
        check_startup(Startup(startup_reply(binary=True).parameters | changed), "UTF8", binary=True)


def test_text_may_be_granted_for_binary_but_not_the_reverse():
    check_startup(Startup(startup_reply().parameters | {"new_key": "1"}), "UTF8", binary=True)
    with pytest.raises(ProtocolError, match="text was asked for"):
        check_startup(startup_reply(binary=True), "UTF8", binary=False)


@pytest.mark.parametrize(
    "payload",
    [b"", b"\0\2", ONE + struct.pack(">i", -2), ONE + struct.pack(">i", 2) + b"a", copy_row([None]) + b"\0"],
)
def test_malformed_copy_rows(payload):
    with pytest.raises(ProtocolError):
        copy.decode_row(payload, [True])


@pytest.mark.parametrize(
    "header", [b"1\t2\t3\t4\t5\t6\n", COPY_HEADER[:-1], COPY_HEADER[:11] + b"\0\1\0\0" + bytes(4)]
)
def test_malformed_copy_headers(header):
    with pytest.raises(ProtocolError):
        copy.strip_header(header)


def test_a_copy_header_extension_is_skipped():
    assert copy.strip_header(COPY_HEADER[:-1] + b"\2..row") == b"row"
