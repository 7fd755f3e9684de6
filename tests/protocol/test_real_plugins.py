"""The decoders, and the test builders of frames, against what a real server sends."""

import select
import struct
import time
import uuid
from contextlib import closing
from dataclasses import dataclass, replace

import psycopg
import pytest
from psycopg import sql

from bridge.events import (
    UNCHANGED,
    Begin,
    Change,
    Commit,
    Datum,
    Event,
    Keepalive,
    Message,
    Origin,
    PluginName,
    Relation,
    Truncate,
    TypeName,
    Update,
)
from bridge.lsn import parse_lsn
from bridge.postgres.protocol import copy, pglogical, pgoutput
from bridge.postgres.protocol.walsender import decode_frame, encode_feedback
from tests.support.frames import frame, text_row

# The name of the replication set or publication, which needs quoting.
GROUP = 'My "set", too'
WAL_HEADER_SIZE = 25


@dataclass
class Source:
    dsn: str
    plugin: PluginName
    db: psycopg.Connection
    slot: str

    def value(self, query: str, *parameters: object):
        return self.db.execute(query, parameters).fetchone()[0]

    def start(self, binary: bool) -> psycopg.Connection:
        if self.plugin == "pglogical":
            options = pglogical.start_options([GROUP], self.db.info.server_version, "UTF8", binary)
        else:
            options = pgoutput.start_options([GROUP], binary)
        pairs = sql.SQL(", ").join(sql.SQL("{} {}").format(sql.Identifier(k), v) for k, v in options.items())
        stream = psycopg.connect(self.dsn, replication="database", autocommit=True)
        command = f"START_REPLICATION SLOT {self.slot} LOGICAL 0/0 ({pairs.as_string(self.db)})"
        result = stream.pgconn.exec_(command.encode())
        assert result.status == psycopg.pq.ExecStatus.COPY_BOTH, result.error_message
        return stream

    def events(self, binary: bool = False) -> list[Event]:
        """Everything written so far, without keepalives."""
        self.db.execute("INSERT INTO items (id) VALUES (-1)")
        end = parse_lsn(self.value("SELECT pg_current_wal_flush_lsn()::text"))
        events: list[Event] = []
        with closing(self.start(binary)) as stream:
            while True:
                captured = next_frame(stream)
                event = decode_frame(captured, self.plugin, "utf-8")
                if isinstance(event, Keepalive):
                    if event.wal_end >= end:
                        return events
                    continue
                events.append(event)
                if len(captured) > WAL_HEADER_SIZE and not isinstance(event, TypeName):
                    assert frame(event, self.plugin)[WAL_HEADER_SIZE:] == captured[WAL_HEADER_SIZE:]


def next_frame(stream: psycopg.Connection) -> memoryview:
    while True:
        size, data = stream.pgconn.get_copy_data(1)
        if size:
            assert size > 0, stream.pgconn.get_result().error_message
            return data
        assert select.select([stream.pgconn.socket], [], [], 120)[0], "the server went silent"
        stream.pgconn.consume_input()


def of_type(kind: type, events: list[Event]) -> list:
    return [event for event in events if isinstance(event, kind)]


@pytest.fixture(params=["pglogical", "pgoutput"])
def source(request, database):
    with psycopg.connect(database, autocommit=True) as db:
        db.execute("CREATE TABLE items (id int PRIMARY KEY, größe text, body text)")
        db.execute("ALTER TABLE items ALTER body SET STORAGE EXTERNAL")
        if request.param == "pglogical":
            db.execute("CREATE EXTENSION pglogical")
            db.execute("SELECT pglogical.create_node('node', 'dbname=unused')")
            db.execute("SELECT pglogical.create_replication_set(%s)", [GROUP])
            db.execute("SELECT pglogical.replication_set_add_table(%s, 'items')", [GROUP])
        else:
            db.execute(sql.SQL("CREATE PUBLICATION {} FOR ALL TABLES").format(sql.Identifier(GROUP)))
        slot = f"wire_{uuid.uuid4().hex}"
        library = "pglogical_output" if request.param == "pglogical" else "pgoutput"
        db.execute("SELECT pg_create_logical_replication_slot(%s, %s)", [slot, library])
        yield Source(database, request.param, db, slot)


@pytest.mark.parametrize("binary", [False, True])
def test_a_transaction_of_every_kind_of_change(source, binary):
    started = time.time()
    with source.db.transaction():
        xid = source.value("SELECT txid_current()") % 2**32
        source.db.execute("INSERT INTO items VALUES (1, 'groß', repeat('x', 10000))")
        source.db.execute("UPDATE items SET größe = ''")
        source.db.execute("UPDATE items SET id = 2, größe = NULL")
        source.db.execute("DELETE FROM items")
    events = source.events(binary)

    def row(number, *texts):
        key = Datum(True, struct.pack(">i", number)) if binary else number
        return text_row(key, *(Datum(binary, t.encode()) if isinstance(t, str) else t for t in texts))

    oid = source.value("SELECT 'items'::regclass::oid")
    changes = of_type(Change, events)[:4]
    assert [replace(change, lsn=0) for change in changes] == [
        Change(oid, 0, row(1, "groß", "x" * 10000)),
        Update(oid, 0, row(1, "", UNCHANGED)),
        Update(oid, 0, row(2, None, UNCHANGED), row(1, None, None)),
        Change(oid, 0, None, row(2, None, None)),
    ]
    begin = next(event for event in of_type(Begin, events) if event.xid == xid)
    commit = of_type(Commit, events[events.index(begin) :])[0]
    assert 0 < changes[0].lsn < changes[3].lsn < begin.commit_lsn == commit.commit_lsn < commit.end_lsn
    assert begin.commit_time == commit.commit_time
    assert started - 1 < commit.commit_time / 1e6 < time.time() + 1

    relation = of_type(Relation, events)[0]
    assert (relation.id, relation.schema, relation.name) == (oid, "public", "items")
    assert [(c.name, c.in_identity) for c in relation.columns] == [
        ("id", True),
        ("größe", False),
        ("body", False),
    ]
    if source.plugin == "pglogical":
        pglogical.check_startup(events[0], "UTF8", binary)


def test_origins_are_forwarded(source):
    name = f"origin_{uuid.uuid4().hex}"
    source.db.execute("SELECT pg_replication_origin_create(%s)", [name])
    source.db.execute("SELECT pg_replication_origin_session_setup(%s)", [name])
    with source.db.transaction():
        source.db.execute("SELECT pg_replication_origin_xact_setup('0/AB', now())")
        source.db.execute("INSERT INTO items (id) VALUES (1)")
    source.db.execute("SELECT pg_replication_origin_session_reset()")
    source.db.execute("SELECT pg_replication_origin_drop(%s)", [name])
    events = source.events()
    assert isinstance(events[events.index(Origin(name, 0xAB)) - 1], Begin)
    assert len(of_type(Change, events)) == 2


@pytest.mark.parametrize("source", ["pglogical"], indirect=True)
def test_an_origin_whose_name_pglogical_cannot_find(source):
    name = f"origin_{uuid.uuid4().hex}"
    with source.db.transaction():
        source.db.execute("INSERT INTO items (id) VALUES (1)")
        source.db.execute("SELECT pg_replication_origin_create(%s)", [name])
        source.db.execute("SELECT pg_replication_origin_session_setup(%s)", [name])
    source.db.execute("SELECT pg_replication_origin_session_reset()")
    source.db.execute("SELECT pg_replication_origin_drop(%s)", [name])
    assert of_type(Origin, source.events()) == [Origin("", 0)]


@pytest.mark.parametrize("source", ["pgoutput"], indirect=True)
def test_what_only_pgoutput_sends(source):
    source.db.execute("CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN count AS int")
    source.db.execute(
        "CREATE TABLE log (m mood, n count, v varchar(5)); ALTER TABLE log REPLICA IDENTITY FULL"
    )
    source.db.execute("INSERT INTO log VALUES ('calm', 1, NULL); UPDATE log SET n = 2; DELETE FROM log")
    source.db.execute("TRUNCATE log, items")
    source.db.execute(r"SELECT pg_logical_emit_message(true, 'größe', '\x00ff'::bytea)")
    source.db.execute("SELECT pg_logical_emit_message(false, '', '')")
    events = source.events()

    log, items = (source.value("SELECT %s::regclass::oid", name) for name in ("log", "items"))
    assert [(t.schema, t.name) for t in of_type(TypeName, events)[:2]] == [
        ("public", "mood"),
        ("pg_catalog", "int4"),
    ]
    relation = of_type(Relation, events)[0]
    assert (relation.identity, relation.columns[2].type_oid, relation.columns[2].typmod) == ("f", 1043, 9)
    assert [replace(change, lsn=0) for change in of_type(Change, events)[1:3]] == [
        Update(log, 0, text_row("calm", 2, None), text_row("calm", 1, None), old_is_whole=True),
        Change(log, 0, None, text_row("calm", 2, None), old_is_whole=True),
    ]
    assert [event.relation_ids for event in of_type(Truncate, events)] == [(log, items)]
    assert [(m.transactional, m.prefix, m.content) for m in of_type(Message, events)] == [
        (True, "größe", b"\0\xff"),
        (False, "", b""),
    ]


@pytest.mark.parametrize("source", ["pgoutput"], indirect=True)
def test_feedback_moves_the_slot_to_the_flushed_position(source):
    source.db.execute("INSERT INTO items (id) VALUES (1)")
    with closing(source.start(binary=False)) as stream:
        while not isinstance(commit := decode_frame(next_frame(stream), "pgoutput", "utf-8"), Commit):
            pass
        stream.pgconn.put_copy_data(
            encode_feedback(commit.end_lsn + 8, commit.end_lsn, 1_800_000_000 * 10**6, True)
        )
        stream.pgconn.flush()
        seen = """SELECT confirmed_flush_lsn::text, write_lsn::text, extract(epoch FROM reply_time)
                  FROM pg_replication_slots JOIN pg_stat_replication ON pid = active_pid
                  WHERE slot_name = %s"""
        deadline = time.monotonic() + 60
        while parse_lsn(source.value(seen, source.slot)) != commit.end_lsn:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        _, written, reply_time = source.db.execute(seen, [source.slot]).fetchone()
    assert (parse_lsn(written), reply_time) == (commit.end_lsn + 8, 1_800_000_000)


@pytest.mark.parametrize("count", [0, 2])
def test_binary_copy(stack, count):
    query = f"COPY (SELECT n, n::text, NULL, '' FROM generate_series(1, {count}) n) TO STDOUT (FORMAT binary)"
    with psycopg.connect(stack.postgres) as db, db.cursor().copy(query) as stream:
        first, *rest = list(stream)
    *rows, last = [copy.strip_header(first), *rest]
    assert copy.is_trailer(last)
    assert not any(map(copy.is_trailer, rows))
    assert [copy.decode_row(row, [True, False, True, True]) for row in rows] == [
        text_row(Datum(True, struct.pack(">i", n)), n, None, Datum(True, b"")) for n in range(1, count + 1)
    ]
