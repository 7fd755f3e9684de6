"""Progress bars for snapshots, with rate and time left."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn, TimeRemainingColumn
from rich.text import Text

from bridge.monitoring.stats import Stats
from bridge.tables.schema import TableName
from bridge.tables.state import TableState


class _Rows(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(f"{task.completed:,.0f} rows, {task.speed or 0:,.0f}/s")


class SnapshotBars:
    """One bar for each table that is being read. Nothing is drawn while there is none."""

    def __init__(self) -> None:
        name = TextColumn("{task.description}", markup=False)
        self._progress = Progress(
            name, BarColumn(), _Rows(), TimeRemainingColumn(), console=Console(stderr=True), transient=True
        )
        self._tasks: dict[TableName, TaskID] = {}

    def show(self, state: TableState) -> None:
        table, progress = state.table, state.progress
        if state.wants_snapshot and progress.rows_done:
            if table not in self._tasks:
                self._tasks[table] = self._progress.add_task(str(table), completed=progress.rows_done)
                self._progress.start()
            total = (
                progress.rows_estimated
                if progress.rows_estimated > progress.rows_done and not progress.where
                else None
            )
            self._progress.update(
                self._tasks[table], completed=progress.rows_done, total=total or progress.rows_done + 1
            )
        elif table in self._tasks:
            self._progress.remove_task(self._tasks.pop(table))
            if not self._tasks:
                self.close()

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


@contextmanager
def watching(stats: Stats) -> Iterator[None]:
    """Shows the snapshots of the bridge in this process."""
    bars, done = SnapshotBars(), threading.Event()

    def refresh() -> None:
        while not done.wait(0.5):
            for state in list(stats.tables.values()):
                bars.show(state)

    thread = threading.Thread(target=refresh, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        bars.close()
