"""The one owner of the bridge's place in the WAL."""

from bridge.records.transactions import TransactionTracker


class Position:
    """Two positions, of which neither ever moves back: how far the stream is read, and how far Kafka has it."""

    def __init__(self, checkpoint_lsn: int, transactions: TransactionTracker) -> None:
        self._read_lsn = self._committed_lsn = self._events_before = checkpoint_lsn
        self._transactions = transactions

    @property
    def read_lsn(self) -> int:
        """All that committed before this has become records."""
        return self._read_lsn

    @property
    def committed_lsn(self) -> int:
        """The last checkpoint, which is all that PostgreSQL is ever told."""
        return self._committed_lsn

    @property
    def has_moved(self) -> bool:
        return self._read_lsn > self._committed_lsn

    def advance(self, lsn: int) -> None:
        """A Commit, a keepalive or a message has shown that the server has nothing more to send before `lsn`."""
        self._read_lsn = max(self._read_lsn, lsn)

    def start_at(self, lsn: int) -> None:
        """A new slot, or an exported snapshot, begins here. Its tables' changes of state come just before."""
        if lsn < self._read_lsn:
            raise RuntimeError("a snapshot cannot begin behind the stream")
        self._read_lsn = self._events_before = lsn

    def committed(self) -> None:
        self._committed_lsn = self._events_before = self._read_lsn

    def of_next_event(self) -> tuple[int, int]:
        if transaction := self._transactions.transaction:
            return transaction.commit_lsn, self._transactions.total_order
        return self._events_before - 1, 0

    def commit_time(self) -> int:
        transaction = self._transactions.transaction
        return transaction.commit_time if transaction else 0
