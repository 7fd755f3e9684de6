"""How a write reaches a table's main branch, so that main always holds a whole table.

Spark SQL writes to a draft: a branch of that one attempt. A commit that lands late lands there, and harms nothing.
A finished draft becomes the branch `FILLING`, and that becomes main once the table is complete.
"""

import uuid
from collections.abc import Callable
from typing import Any

from bridge.spark.mirror.stored import BASE, BATCH, DRAFT, FILLING

MAIN = "main"


class Draft:
    """A new branch from the snapshot `base`. Spark reads and writes it as the table `name`."""

    def __init__(self, target: str, table: Any, base: Any) -> None:
        self._table = table
        self._base = None if base is None else base.snapshotId()
        self._branch = DRAFT + uuid.uuid4().hex[:12]
        self.name = f"{target}.branch_{self._branch}"
        remove_drafts(table)
        refs = table.manageSnapshots()
        if base is None:
            refs.createBranch(self._branch)
        else:
            refs.createBranch(self._branch, self._base)
        refs.commit()

    def become(self, branch: str, batch: int, alter: Callable[[Any], None] = lambda _: None) -> int:
        """Replaces `branch`, and returns its snapshot. What others have committed there since `base` is dropped."""
        summary = {} if self._base is None else {BASE: str(self._base)}
        return _move(self._table, self._branch, branch, batch, summary, alter)


def remove_drafts(table: Any) -> None:
    """Those that failed attempts left. A branch would keep its snapshots from expiring."""
    for name in [name for name in table.refs() if name.startswith(DRAFT)]:
        table.manageSnapshots().removeBranch(name).commit()


def publish(table: Any, batch: int, alter: Callable[[Any], None]) -> int:
    """Makes `FILLING` the main branch, and returns its snapshot. `alter` adds to the same Iceberg transaction."""
    if table.snapshot(FILLING) is None:
        # An earlier attempt at this batch has done it.
        return int(table.currentSnapshot().snapshotId())
    return _move(table, FILLING, MAIN, batch, {}, alter)


def _move(
    table: Any, source: str, branch: str, batch: int, summary: dict[str, str], alter: Callable[[Any], None]
) -> int:
    table.refresh()
    transaction = table.newTransaction()
    alter(transaction)
    # An empty snapshot carries the batch's number and the present schema. It also makes the time of the move ours:
    # a REST catalog notes a move to an older snapshot by its own clock.
    append = transaction.newFastAppend()
    append.toBranch(source)
    for key, value in {**summary, BATCH: str(batch)}.items():
        append.set(key, value)
    append.commit()
    transaction.manageSnapshots().replaceBranch(branch, source).removeBranch(source).commit()
    transaction.updateProperties().set(BATCH, str(batch)).commit()
    transaction.commitTransaction()
    return int(transaction.table().snapshot(branch).snapshotId())


def latest(table: Any, *, filling: bool, batch: int | None = None) -> tuple[str, Any]:
    """The branch that has the mirror's last write, and its snapshot, which is None in a new table.

    `filling` is what the last cut says. Otherwise such a branch is a leftover, unless `batch` has written it.
    """
    snapshot = table.snapshot(FILLING)
    if snapshot is not None and (filling or (batch is not None and last_batch(table, snapshot) == batch)):
        return FILLING, snapshot
    return MAIN, table.currentSnapshot()


def last_batch(table: Any, snapshot: Any) -> int | None:
    """The batch that last wrote the snapshot's rows. None if nothing says."""
    if snapshot is None:
        return None
    while snapshot is not None:
        if (batch := snapshot.summary().get(BATCH)) is not None:
            return int(batch)
        parent = snapshot.parentId()
        snapshot = None if parent is None else table.snapshot(parent)
    # The table was compacted, and the batch's own snapshot has expired.
    noted = table.properties().get(BATCH)
    return None if noted is None else int(noted)


def has_rows(snapshot: Any) -> bool:
    """True also if every row was deleted by a merge and has yet to be compacted away."""
    return snapshot is not None and snapshot.summary().get("total-records") != "0"
