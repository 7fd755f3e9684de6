"""Streamed transactions against a model of the walsender, which also says what it would send without streaming."""

import io
import random
import struct
from dataclasses import dataclass, field

import pytest

from bridge.errors import ProtocolError, SetupError
from bridge.events import Begin, Change, Commit, Keepalive, Message, Origin, Relation, Truncate, TypeName
from bridge.pipeline.replay_check import ReplayCheck
from bridge.postgres.open_transactions import spool
from bridge.postgres.open_transactions.reassembly import Reassembly, Reconnect
from bridge.postgres.open_transactions.spool import Disk
from bridge.postgres.protocol.walsender import decode_frame
from tests.support.frames import frame, text_row, wal_data

END = wal_data(b"E")
TABLE = Relation(1, "public", "t", (), "d")


def plain(event):
    return frame(event, "pgoutput")


def streamed(event, xid):
    return plain(event)[:26] + xid.to_bytes(4) + plain(event)[26:]


def start(xid, first=True, lsn=7):
    return wal_data(struct.pack(">cI?", b"S", xid, first), lsn)


def abort(xid, savepoint):
    return wal_data(struct.pack(">cII", b"A", xid, savepoint))


def commit(xid, lsn=50):
    return wal_data(b"c" + xid.to_bytes(4) + plain(Commit(lsn, lsn + 1, lsn))[26:])


def row(lsn, value="x"):
    return Change(1, lsn, text_row(value), None, False)


def reassembled(frames, disk=None, doubt=lambda savepoints: None):
    reassembly = Reassembly(disk or Disk(io.BytesIO, "memory", 10**6), 180000, doubt)
    return [decode_frame(one, "pgoutput", "utf-8") for batch in reassembly.feed(frames) for one in batch]


@dataclass
class Transaction:
    # The top transaction's id, then those of the open savepoints, each with those released into it.
    levels: list[list[int]]
    # What has not been rolled back, with the id that wrote it.
    events: list[tuple[int, object]] = field(default_factory=list)
    sent: int = 0
    streamed_ids: set[int] = field(default_factory=set)

    @property
    def xid(self):
        return self.levels[0][0]


class Walsender:
    def __init__(self, dice, version):
        self.dice, self.version = dice, version
        self.frames, self.expected, self.savepoints, self.open = [], [], [], []
        self.lsn, self.xid = 100, dice.choice([1000, 2**32 - 12])

    def play(self):
        actions = [self.write, self.save, self.release, self.roll_back, self.stream, self.commit, self.abort]
        for _ in range(150):
            self.lsn += 10
            if len(self.open) < self.dice.randint(1, 3):
                self.open.append(Transaction([[self.new_xid()]]))
            self.dice.choices(actions, [10, 4, 2, 2, 4, 1, 0.3])[0](self.dice.choice(self.open))
            if self.dice.random() < 0.1:
                loose = Message(transactional=False, lsn=self.lsn + 2, prefix="p", content=b"")
                self.both(self.dice.choice([Keepalive(self.lsn + 2, reply_due=False), loose]))
        while self.open:
            self.lsn += 10
            self.commit(self.open[0])

    def new_xid(self):
        self.xid = max((self.xid + 1) % 2**32, 3)
        return self.xid

    def both(self, *events):
        self.frames += map(plain, events)
        self.expected += events

    def write(self, transaction):
        change = row(self.lsn, "x" * self.dice.randrange(99))
        events = [[change], [change] * 3, [TypeName(9, "s", "e"), TABLE, change], [Truncate((1,), self.lsn)]]
        transaction.events += [(transaction.levels[-1][0], one) for one in self.dice.choice(events)]

    def save(self, transaction):
        transaction.levels.append([self.new_xid()])

    def release(self, transaction):
        if len(transaction.levels) > 1:
            released = transaction.levels.pop()
            transaction.levels[-1] += released

    def roll_back(self, transaction):
        if len(transaction.levels) > 1:
            own, *released = ids = transaction.levels.pop()
            transaction.events = [(xid, one) for xid, one in transaction.events if xid not in ids]
            transaction.sent = min(transaction.sent, len(transaction.events))
            told = [xid for xid in (*released, own) if xid in transaction.streamed_ids]
            self.frames += [abort(transaction.xid, xid) for xid in told]

    def stream(self, transaction):
        unsent = transaction.events[transaction.sent :]
        block = [streamed(event, xid) for xid, event in unsent]
        block.insert(self.dice.randint(0, len(block)), plain(Keepalive(self.lsn, reply_due=False)))
        self.frames += [start(transaction.xid, not transaction.streamed_ids), *block, END]
        transaction.sent = len(transaction.events)
        # A savepoint that wrote only to other tables counts as streamed too.
        transaction.streamed_ids |= {xid for level in transaction.levels for xid in level}

    def commit(self, transaction):
        self.open.remove(transaction)
        events = [event for _, event in transaction.events]
        whole = [
            Begin(self.lsn, self.lsn, transaction.xid),
            *events,
            Commit(self.lsn, self.lsn + 1, self.lsn),
        ]
        is_skipped = not events and self.version >= 150000
        if not transaction.streamed_ids:
            self.both(*([] if is_skipped else whole))
            return
        self.stream(transaction)
        self.frames.append(commit(transaction.xid, self.lsn))
        self.expected += [Keepalive(self.lsn + 1, reply_due=False)] if is_skipped else whole
        if events:
            self.savepoints.append({xid for xid, _ in transaction.events} - {transaction.xid})

    def abort(self, transaction):
        self.open.remove(transaction)
        if transaction.streamed_ids:
            self.frames.append(abort(transaction.xid, transaction.xid))


@pytest.mark.parametrize("version", [140000, 150000])
def test_any_history_comes_out_as_it_would_without_streaming(version, monkeypatch):
    monkeypatch.setattr(spool, "_BATCH_BYTES", 500)
    for seed in range(60):
        dice, asked, got = random.Random(seed), [], []
        server = Walsender(dice, version)
        server.play()
        disk = Disk(io.BytesIO, "memory", 10**6)
        reassembly = Reassembly(disk, version, asked.append)
        while server.frames:
            size = dice.choice([0, 1, 2, 7, 200])
            batches = list(reassembly.feed(server.frames[:size]))
            del server.frames[:size]
            assert all(batches), seed
            got += [decode_frame(one, "pgoutput", "utf-8") for batch in batches for one in batch]
        assert got == server.expected, seed
        assert [set(ids) for ids in asked] == server.savepoints, seed
        assert disk.used_bytes == 0, seed


RENAMED = Relation(1, "other", "t", (), "d")
DESCRIBED = [start(5), streamed(TABLE, 5), streamed(row(8), 5), END]


@pytest.mark.parametrize(
    ("frames", "why"),
    [
        ([start(5), streamed(Message(transactional=True, lsn=7, prefix="p", content=b""), 5)], "message"),
        ([start(5, lsn=0), wal_data(plain(Origin(lsn=0, name="east"))[25:], 7)], "origin"),
        ([*DESCRIBED, plain(RENAMED)], "tables changed"),
        ([*DESCRIBED, start(6), streamed(RENAMED, 6)], "tables changed"),
        ([*DESCRIBED, commit(5)], "the server says so"),
    ],
)
def test_what_the_streamed_form_cannot_tell_is_asked_for_again(frames, why):
    with pytest.raises(Reconnect, match=f"Transaction 5 .*{why}") as raised:
        reassembled(frames, doubt=lambda savepoints: "the server says so")
    assert raised.value.paused_at == 7


@pytest.mark.parametrize(
    "frames",
    [
        [start(5, first=False)],
        [start(5), END, start(5)],
        [start(5), start(6)],
        [start(5), commit(5)],
        [start(5), plain(Begin(1, 1, 6))],
        [start(5), END, commit(5)[:-1]],
        [start(5), END, abort(5, 5), commit(5)],
        [start(5)[:-1]],
        [abort(5, 5) + b"\0"],
        [commit(5)],
        [END],
    ],
)
def test_frames_out_of_order_or_cut_short_are_refused(frames):
    with pytest.raises(ProtocolError):
        reassembled(frames)


def test_an_abort_in_the_ordinary_stream_may_come_before_the_checkpoint():
    assert ReplayCheck(100, None).is_behind_checkpoint(decode_frame(abort(5, 6), "pgoutput", "utf-8"))


def test_the_bound_is_for_all_transactions_and_a_rollback_gives_room_back():
    def block(xid, writer):
        return [start(xid), streamed(row(8, "x" * 600), writer), END]

    with pytest.raises(SetupError, match="more than 1,000 bytes in memory"):
        reassembled([*block(5, 6), *block(7, 7)], Disk(io.BytesIO, "memory", 1000))
    frames = [*block(5, 6), abort(5, 6), *block(7, 7), commit(7)]
    assert len(reassembled(frames, Disk(io.BytesIO, "memory", 1000))) == 3


def test_a_full_disk_is_a_stop_with_a_remedy():
    disk = Disk(lambda: open("/dev/full", "r+b", buffering=0), "/spool", 10**6)  # noqa: SIM115
    reassembly = Reassembly(disk, 180000, lambda savepoints: None)
    with pytest.raises(SetupError, match=r"/spool: No space left on device.\nSet postgres.spool_folder"):
        list(reassembly.feed(DESCRIBED))
    reassembly.close()


def test_a_write_that_takes_only_a_part_is_carried_on():
    class Reluctant(io.BytesIO):
        def write(self, data):
            return super().write(data[:10])

    assert reassembled([*DESCRIBED, commit(5)], Disk(Reluctant, "memory", 1000))[1:-1] == [TABLE, row(8)]
