"""Turns version 2 of pgoutput's protocol, which interleaves blocks of open transactions, into version 1.

The result must be what the server would have sent in version 1, because after a restart it may send just that.
Where the streamed form does not tell, `Reconnect` has the transaction sent again in the ordinary way.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn

from bridge.errors import BridgeError, ProtocolError
from bridge.postgres.open_transactions.spool import Disk
from bridge.postgres.open_transactions.transaction import BODY, KIND, STREAMED_BODY, OpenTransaction
from bridge.postgres.protocol.reader import Reader
from bridge.postgres.protocol.walsender import frame_lsn

_CHANGES = frozenset((b"I", b"U", b"D", b"T"))
_ORDINARY = _CHANGES | {b"B", b"C", b"O", b"Y", b"M"}
_STREAMED = _CHANGES | {b"Y"}
_ABOUT_BLOCKS = frozenset((b"S", b"A", b"c"))
_SKIPS_EMPTY_TRANSACTIONS = 150000
_HEADER = struct.Struct(">cQQ8s")


class Reconnect(BridgeError):
    """The stream must start again. Open transactions are not to be sent while the slot needs `paused_at`."""

    def __init__(self, cause: str, paused_at: int = 0) -> None:
        super().__init__(cause)
        self.paused_at = paused_at


class Reassembly:
    """`doubt` gets a committed transaction's savepoints, and says why its frames may be wrong, if they may."""

    def __init__(self, disk: Disk, server_version: int, doubt: Callable[[Sequence[int]], str | None]) -> None:
        self._disk = disk
        self._skips_empty = server_version >= _SKIPS_EMPTY_TRANSACTIONS
        self._doubt = doubt
        self._open: dict[int, OpenTransaction] = {}
        # The transaction whose block is arriving.
        self._current: OpenTransaction | None = None
        # No open transaction began after this.
        self._latest_lsn = 0

    @property
    def in_block(self) -> bool:
        return self._current is not None

    def feed(self, frames: list[bytes]) -> Iterator[list[bytes]]:
        """Batches of ordinary frames, none empty. Take them all before feeding more."""
        kinds = [frame[KIND:BODY] for frame in frames]
        if frames and not self._open and _ABOUT_BLOCKS.isdisjoint(kinds):
            yield frames
            return
        start = 0
        while start < len(frames):
            end = self._end_of_plain(kinds, start)
            if self._current is None and (batch := frames[start:end]):
                yield batch
            elif self._current:
                self._current.add(frames[start:end])
            if end < len(frames):
                yield from self._handle(kinds[end], frames[end])
            start = end + 1

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].spool.close()

    def _end_of_plain(self, kinds: list[bytes], start: int) -> int:
        """Where the frames end that only need to be kept or passed on."""
        plain = _STREAMED if self._current else _ORDINARY
        return next((at for at in range(start, len(kinds)) if kinds[at] not in plain), len(kinds))

    def _handle(self, kind: bytes, frame: bytes) -> Iterator[list[bytes]]:
        if self._current:
            self._handle_in_block(self._current, kind, frame)
        elif kind == b"S":
            self._start_block(frame)
        elif kind == b"A":
            self._abort(frame)
        elif kind == b"c":
            yield from self._commit(frame)
        else:
            if kind == b"R":
                self._compare_description(frame[BODY:])
            yield [frame]

    def _handle_in_block(self, transaction: OpenTransaction, kind: bytes, frame: bytes) -> None:
        if frame.startswith(b"k"):
            # As inside an ordinary transaction, its position is not used.
            return
        self._latest_lsn = max(self._latest_lsn, frame_lsn(frame))
        match kind:
            case b"E":
                self._current = None
            case b"R":
                body = frame[STREAMED_BODY:]
                self._compare_description(body)
                transaction.descriptions[body[:4]] = body
                transaction.add([frame])
            case b"M":
                # It carries the top transaction's id, so nothing shows whether a savepoint takes it back.
                self._give_up(transaction, "it has DDL or a logical message")
            case b"O":
                # It lacks the origin's LSN, which records carry.
                self._give_up(transaction, "it has a replication origin")
            case _:
                raise ProtocolError(f"pgoutput sent a message of the type {kind!r} in a streamed block.")

    def _start_block(self, frame: bytes) -> None:
        reader = Reader(frame[BODY:])
        xid, is_first = reader.unsigned(4), bool(reader.flags(1))
        reader.finish()
        if is_first == (xid in self._open):
            which = "a second first block" if is_first else "no first block"
            raise ProtocolError(f"pgoutput sent {which} of transaction {xid}.")
        self._latest_lsn = max(self._latest_lsn, frame_lsn(frame))
        if is_first:
            self._open[xid] = OpenTransaction(xid, frame_lsn(frame), self._disk)
        self._current = self._open[xid]

    def _abort(self, frame: bytes) -> None:
        reader = Reader(frame[BODY:])
        xid, aborted = reader.unsigned(4), reader.unsigned(4)
        reader.finish()
        if xid not in self._open:
            # Nothing of it is held, so there is nothing to undo.
            return
        if aborted == xid:
            self._open.pop(xid).spool.close()
        else:
            self._open[xid].roll_back(aborted)

    def _commit(self, frame: bytes) -> Iterator[list[bytes]]:
        reader = Reader(frame[BODY:])
        xid, _ = reader.unsigned(4), reader.flags()
        commit_lsn, end_lsn, time = reader.take(8), reader.take(8), reader.take(8)
        reader.finish()
        if xid not in self._open:
            raise ProtocolError(f"pgoutput sent the commit of transaction {xid}, but no block of it.")
        transaction, sent_at = self._open[xid], frame[KIND - 8 : KIND]
        changes = (
            one for batch in transaction.spool.batches() for one in batch if one[KIND:BODY] in _CHANGES
        )
        first_change = next(changes, None)
        if len(transaction.spool) and (why := self._doubt(transaction.savepoints)):
            self._give_up(transaction, why)
        if first_change or not self._skips_empty:
            # A server that skips empty transactions sends the Begin only with the first change.
            lsn = frame_lsn(first_change) if first_change and self._skips_empty else transaction.first_lsn
            yield [_HEADER.pack(b"w", lsn, lsn, sent_at) + b"B" + commit_lsn + time + xid.to_bytes(4)]
            yield from transaction.spool.batches()
            yield [frame[:KIND] + b"C" + frame[STREAMED_BODY:]]
        else:
            yield [b"k" + end_lsn + sent_at + b"\0"]
        self._open.pop(xid).spool.close()

    def _compare_description(self, body: bytes) -> None:
        """The server would take the newer description to be ours still, after a commit has brought the older."""
        for transaction in self._open.values():
            if transaction is not self._current and transaction.descriptions.get(body[:4], body) != body:
                self._give_up(transaction, "one of its tables changed while it was open")

    def _give_up(self, transaction: OpenTransaction, why: str) -> NoReturn:
        raise Reconnect(
            f"Transaction {transaction.xid} will be read after its commit, because {why}.", self._latest_lsn
        )
