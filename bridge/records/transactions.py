"""Follows Begin and Commit, and so knows where in the source the next record stands."""

from typing import NamedTuple

from bridge.errors import ProtocolError
from bridge.events import Begin, Commit, Origin
from bridge.lsn import format_lsn


class Stamp(NamedTuple):
    """Where in the source one record stands, and when the bridge processed it."""

    commit_lsn: int
    commit_time: int
    # The transaction that the record stands in, or 0.
    xid: int
    # Where the previous transaction of this connection ended, or 0.
    previous_lsn: int
    origin: Origin | None
    lsn: int | None
    # The value of `source.snapshot`.
    marker: str
    # The record's number in its transaction, and among those of its table. Each output counts for itself.
    total_order: int
    topic_order: int
    now_us: int

    def following(self) -> "Stamp":
        return self._replace(total_order=self.total_order + 1, topic_order=self.topic_order + 1)


class Counters(NamedTuple):
    """The entries of `TransactionTracker.topic_orders` that number one output's records of one table."""

    collection: str
    # None for the lead output, which `TransactionTracker.total_order` numbers.
    total: str | None = None


class TransactionTracker:
    """Checks that transactions open and close in order, and numbers the records in each."""

    def __init__(self) -> None:
        self.transaction: Begin | None = None
        self.last_transaction: Begin | None = None
        # Where the last Commit ended.
        self.end_lsn = 0
        # Stands in for a transaction while a snapshot writes rows outside one.
        self.snapshot: Begin | None = None
        # The records written so far in the transaction or snapshot: by the lead output, and by `Counters`.
        self.total_order = 0
        self.topic_orders: dict[str, int] = {}
        # An Origin is legal only directly after a Begin.
        self.origin_may_follow = False
        # These two hold until the Commit. A muted transaction's inserts, updates and deletes are dropped.
        self.origin: Origin | None = None
        self.muted = False
        # The transactions that have committed since `take_xids`.
        self.xids: list[int] = []
        # The position and counters of the last snapshot, in case it goes on after a transaction.
        self._paused_snapshot: tuple[int, int, dict[str, int]] | None = None

    def begin(self, begin: Begin) -> None:
        if self.transaction:
            raise ProtocolError(f"Transaction {begin.xid} began inside transaction {self.transaction.xid}.")
        self._pause_snapshot()
        self.transaction = begin
        self.total_order, self.topic_orders = 0, {}
        self.origin_may_follow = True

    def commit(self, commit: Commit) -> None:
        begin = self.require_transaction("a Commit")
        if commit.commit_lsn != begin.commit_lsn:
            raise ProtocolError(
                f"Transaction {begin.xid} was to commit at {format_lsn(begin.commit_lsn)}, "
                f"but its Commit is at {format_lsn(commit.commit_lsn)}."
            )
        self.transaction, self.last_transaction = None, begin
        self.xids.append(begin.xid)
        self.end_lsn = commit.end_lsn
        self.origin, self.muted = None, False

    def at_snapshot(self, commit_lsn: int, now_us: int) -> None:
        """Sets the position of what is written outside a transaction. At the same one, counting goes on."""
        if self.transaction:
            raise RuntimeError("a snapshot cannot take its own position inside a transaction")
        self._pause_snapshot()
        self.total_order, self.topic_orders = 0, {}
        if self._paused_snapshot and self._paused_snapshot[0] == commit_lsn:
            _, self.total_order, self.topic_orders = self._paused_snapshot
        self.snapshot = Begin(commit_lsn, now_us, 0)

    def take_xids(self) -> list[int]:
        xids, self.xids = self.xids, []
        return xids

    def require_transaction(self, what: str) -> Begin:
        if self.transaction is None:
            raise ProtocolError(f"PostgreSQL sent {what} outside a transaction.")
        return self.transaction

    @property
    def current(self) -> Begin:
        current = self.transaction or self.snapshot
        if current is None:
            raise RuntimeError("a record needs a position: an open transaction, or at_snapshot()")
        return current

    def stamp(self, counters: Counters, lsn: int | None, marker: str, now_us: int) -> Stamp:
        """For the next record. Its numbers are used up only by `count`."""
        at = self.current
        total = self.total_order if counters.total is None else self.topic_orders.get(counters.total, 0)
        orders = total + 1, self.topic_orders.get(counters.collection, 0) + 1
        return Stamp(
            at.commit_lsn, at.commit_time, at.xid, self.end_lsn, self.origin, lsn, marker, *orders, now_us
        )

    def count(self, counters: Counters) -> None:
        orders = self.topic_orders
        orders[counters.collection] = orders.get(counters.collection, 0) + 1
        if counters.total is None:
            self.total_order += 1
        else:
            orders[counters.total] = orders.get(counters.total, 0) + 1

    def _pause_snapshot(self) -> None:
        if self.snapshot:
            self._paused_snapshot = (self.snapshot.commit_lsn, self.total_order, self.topic_orders)
            self.snapshot = None
