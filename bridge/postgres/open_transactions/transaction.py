"""One open transaction: its frames so far, and the savepoints that they were written under."""

from array import array
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from bridge.postgres.open_transactions.spool import Disk, Spool

# A frame's header, then the letter of its message. In a streamed block, a transaction id follows the letter.
KIND, BODY, STREAMED_BODY = 25, 26, 30
_xid_of = itemgetter(slice(BODY, STREAMED_BODY))


class OpenTransaction:
    def __init__(self, xid: int, first_lsn: int, disk: Disk) -> None:
        self.xid = xid
        self.first_lsn = first_lsn
        self.spool = Spool(disk)
        # By relation id, the body of the last Relation message.
        self.descriptions: dict[bytes, bytes] = {}
        # For each run of frames with one transaction id: that id, and how many frames precede the run.
        self._writers = array("I")
        self._starts = array("q")

    @property
    def savepoints(self) -> Sequence[int]:
        """The ids of the subtransactions whose frames are held."""
        return array("I", (xid for xid in self._writers if xid != self.xid))

    def add(self, frames: list[bytes]) -> None:
        """Keeps the frames of a streamed block, in the form that they have in an ordinary transaction."""
        start = len(self.spool)
        for written_by, run in groupby(frames, _xid_of):
            xid = int.from_bytes(written_by)
            if not self._writers or self._writers[-1] != xid:
                self._writers.append(xid)
                self._starts.append(start)
            start += len(list(run))
        self.spool.extend([frame[:BODY] + frame[STREAMED_BODY:] for frame in frames])

    def roll_back(self, savepoint: int) -> None:
        """Ids are given in order, so all that has been written under this id or a later one is undone."""
        count = len(self.spool)
        while self._writers and self._age(self._writers[-1]) >= self._age(savepoint):
            self._writers.pop()
            count = self._starts.pop()
        self.spool.truncate(count)

    def _age(self, xid: int) -> int:
        """Ids wrap around."""
        return (xid - self.xid) % 2**32
