"""Renames an Iceberg table with its source, for `mirror.follow_renames`.

The bridge drops the old name, and reads the table again under the new one. That snapshot fills a branch of the
renamed Iceberg table, which so keeps its tags, its grants and its earlier snapshots.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import structlog

from bridge.errors import BridgeError, LoginRefused, Unavailable
from bridge.spark.mirror.lake import Lake
from bridge.spark.mirror.ledger import Ledger
from bridge.spark.mirror.plan import TableWork
from bridge.spark.mirror.state import MirrorState
from bridge.spark.mirror.stored import encode_rename
from bridge.spark.session import explained
from bridge.spark.versions import SchemaVersion

log = structlog.get_logger()


class Rename(NamedTuple):
    old: TableWork
    new: TableWork

    def has_begun(self, lake: Lake) -> bool:
        """In an earlier attempt at this batch."""
        return lake.find(self.old.entry.target) is None and lake.find(self.new.entry.target) is not None


def renames_in(works: Sequence[TableWork], version_of: Callable[[int], SchemaVersion]) -> list[Rename]:
    """Pairs a mirrored table that the batch drops with a name that is new to the mirror, by PostgreSQL's id."""
    leaving = {
        version_of(work.entry.schema_id).table_id: work
        for work in works
        if work.drops and work.entry.dropped and work.entry.snapshot_id is not None
    }
    leaving.pop(None, None)
    arriving = (work for work in works if leaving and work.first_schema_id is None and work.entry.live)
    return [
        Rename(old, new)
        for new in arriving
        if (old := leaving.pop(version_of(new.entry.schema_id).table_id, None))
    ]


def follow(ledger: Ledger, state: MirrorState, rename: Rename) -> bool:
    """False if the catalog will not rename the table, and nothing has changed."""
    lake, old, new = ledger.lake, rename.old.entry, rename.new.entry
    ledger.check_writer()
    try:
        with explained():
            _rename(lake, old.target, new.target)
    except (LoginRefused, Unavailable):
        raise
    except BridgeError as error:
        log.warning("not renamed, so the new name is a new table", table=str(old.table), cause=error.cause)
        return False
    new.batch, new.histories, rename.new.takes_over = old.batch, old.histories, True
    for history, name in zip(old.tables()[1:], new.tables()[1:], strict=True):
        _rename(lake, history, name)
    ledger.table.updateProperties().set(*encode_rename(state.batch, old.target, new.target)).commit()
    state.entries.remove(old)
    log.info("renamed", table=str(new.table), iceberg_table=new.target, was=old.target)
    return True


def _rename(lake: Lake, table: str, name: str) -> None:
    if lake.find(table) is not None:
        lake.rename(table, name)
