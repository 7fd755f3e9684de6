"""The model PostgreSQL: transactions, their locks, the WAL and the slot."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from tests.simulation.tables import State, Table, Values

_RECORD_BYTES = 24
_FIRST_LSN = 0x1_0000_0000 - 2_000


@dataclass
class Action:
    """One thing that a transaction did."""

    kind: Literal["write", "truncate", "alter", "replace", "note", "message"]
    # As they were defined at that moment.
    tables: tuple[Table, ...] = ()
    effect: Callable[[State], State] = lambda state: state
    old: Values | None = None
    new: Values | None = None
    # The TOASTed columns that an update left alone.
    untouched: frozenset[str] = frozenset()
    content: str = ""
    lsn: int = 0


@dataclass(eq=False)
class Transaction:
    xid: int
    actions: list[Action] = field(default_factory=list)
    # Locks last until queries can see the commit.
    rows_locked: set[tuple[str, int]] = field(default_factory=set)
    tables_locked: set[str] = field(default_factory=set)
    committed: bool = False

    def apply(self, state: State) -> State:
        for action in self.actions:
            state = action.effect(state)
        return state

    def wrote(self, name: str) -> bool:
        return any(table == name for table, _ in self.rows_locked)


@dataclass(frozen=True)
class Entry:
    """A WAL record that decoding sends: a commit, or (with no transaction) a non-transactional message."""

    start: int
    end: int
    time: int
    transaction: Transaction | None
    state_after: State
    content: str = ""


@dataclass
class SlotState:
    created_at: int
    confirmed: int


class Database:
    def __init__(self, random: Random, seen: Counter[str], now: Callable[[], float]) -> None:
        self.lsn = _FIRST_LSN
        self.wal: list[Entry] = []
        self.slot: SlotState | None = None
        # Rises whenever the server ends every connection.
        self.generation = 0
        # What queries see, what the WAL says, and what running transactions have made of that.
        self.visible: State = {}
        self.durable: State = {}
        self.dirty: State = {}
        self.running: list[Transaction] = []
        # The table that each instance's open chunks are reading.
        self.readers: dict[tuple[object, object], str] = {}
        self._random = random
        self._seen = seen
        self._now = now
        self.next_xid = 700

    def pad(self) -> int:
        """Writes WAL that decoding says nothing about."""
        self.lsn += _RECORD_BYTES * self._random.randint(1, 4)
        return self.lsn

    def begin(self) -> Transaction:
        self.running.append(Transaction(self.next_xid))
        self.next_xid += 1
        return self.running[-1]

    def act(self, transaction: Transaction, action: Action) -> None:
        action.lsn = self.lsn
        self.pad()
        transaction.actions.append(action)
        self.dirty = action.effect(self.dirty)

    def commit(self, transaction: Transaction) -> None:
        """Writes the commit record. Queries do not see it before `reveal`."""
        if self.wal and self.wal[-1].end == self.lsn:
            self._seen["a commit LSN equals the previous end"] += 1
        if any(other.xid < transaction.xid and not other.committed for other in self.running):
            self._seen["a transaction overtakes an older one"] += 1
        transaction.committed = True
        self.durable = transaction.apply(self.durable)
        self._log(transaction)

    def reveal(self, transaction: Transaction) -> None:
        self.visible = transaction.apply(self.visible)
        self.running.remove(transaction)

    def roll_back(self, transaction: Transaction) -> None:
        self.running.remove(transaction)
        self.dirty = self.durable
        for other in self.running:
            if not other.committed:
                self.dirty = other.apply(self.dirty)

    def run_alone(self, *actions: Action) -> None:
        transaction = self.begin()
        for action in actions:
            self.act(transaction, action)
        self.commit(transaction)
        self.reveal(transaction)

    def emit_message(self, content: str) -> None:
        self._log(None, content)

    def lock_rows(self, transaction: Transaction, name: str, places: Iterable[int]) -> bool:
        """Nothing waits in the model: a statement that would is left out."""
        wanted = {(name, place) for place in places}
        if any(name in other.tables_locked or wanted & other.rows_locked for other in self._but(transaction)):
            return False
        transaction.rows_locked |= wanted
        return True

    def lock_tables(self, transaction: Transaction, *names: str) -> bool:
        others = self._but(transaction)
        for name in names:
            if name in self.readers.values() or any(name in o.tables_locked or o.wrote(name) for o in others):
                return False
        transaction.tables_locked.update(names)
        return True

    def is_locked(self, name: str) -> bool:
        return any(name in transaction.tables_locked for transaction in self.running)

    def crash(self) -> None:
        """The slot's position is saved only now and then."""
        self.generation += 1
        for transaction in list(self.running):
            (self.reveal if transaction.committed else self.roll_back)(transaction)
        if self.slot:
            passed = [e.end for e in self.wal if self.slot.created_at < e.end < self.slot.confirmed]
            self.slot.confirmed = self._random.choice([self.slot.created_at, *passed])

    def index_at(self, lsn: int) -> int:
        """Of the first entry that starts at `lsn` or later."""
        return bisect_left(self.wal, lsn, key=lambda entry: entry.start)

    def state_at(self, lsn: int) -> State:
        index = self.index_at(lsn)
        return self.wal[index - 1].state_after if index else {}

    def _but(self, transaction: Transaction) -> list[Transaction]:
        return [other for other in self.running if other is not transaction]

    def _log(self, transaction: Transaction | None, content: str = "") -> None:
        start = self.lsn
        self.wal.append(Entry(start, self.pad(), int(self._now() * 1e6), transaction, self.durable, content))
