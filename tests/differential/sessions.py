"""Runs a schedule's statements so that their outcomes depend on their order alone, and not on timing.

One statement runs at a time. If it waits for another session it is left waiting, and is looked at again after each
later step. A second one that waits is cancelled: two waiters could deadlock, or race when both are freed.
"""

import select
import time
from dataclasses import dataclass, field, replace

import psycopg
from psycopg import pq

from tests.differential.schedule import SESSIONS

# The bridge locks a table while it describes it or reads a chunk. Longer than this is a fault.
_BRIDGE_PATIENCE_SECONDS = 10
# No statement of a schedule takes a second. One that neither ends nor waits is cancelled, and so differs.
_RUNAWAY_SECONDS = 120
_BLOCKERS = """
    SELECT pg_blocking_pids(pid), extract(epoch FROM clock_timestamp() - waitstart)::float8
    FROM pg_locks WHERE pid = %s AND NOT granted
"""


@dataclass(frozen=True)
class Outcome:
    # The command tags, which hold the row counts, or the SQLSTATE.
    result: str
    # The step after which it stopped waiting for another session.
    waited_until: int | None = None
    message: str = field(default="", compare=False)

    def __str__(self):
        waited = "" if self.waited_until is None else f"waited until step {self.waited_until}, then "
        return f"{waited}{self.result} {self.message}".strip()

    @property
    def succeeded(self):
        return not self.result.startswith(("error", "skipped", "waiting"))


class Sessions:
    """`shortest_wait` is how many seconds a wait must last to count. Trying a lock for 1 ms is not waiting."""

    def __init__(self, dsn, shortest_wait=0.0):
        self.outcomes = {}
        self.waiter = None
        self.waits_for_bridge = 0
        self.observer = psycopg.connect(dsn, autocommit=True)
        options = "-c role=app -c deadlock_timeout=1h -c client_min_messages=log"
        self.connections = {name: psycopg.connect(dsn, autocommit=True, options=options) for name in SESSIONS}
        # A prepared transaction blocks as process 0.
        self._pids = {0, *(one.info.backend_pid for one in self.connections.values())}
        self._shortest_wait = shortest_wait
        self._waiting_step = None
        self._results = {name: [] for name in SESSIONS}

    def close(self):
        for connection in self.connections.values():
            self.observer.execute("SELECT pg_terminate_backend(%s, 5000)", [connection.info.backend_pid])
            connection.close()
        for gid in self.prepared():
            self.observer.execute(f"ROLLBACK PREPARED '{gid}'")
        self.observer.close()

    def status(self, name):
        return self.connections[name].info.transaction_status

    def prepared(self):
        query = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database() ORDER BY 1"
        return [gid for (gid,) in self.observer.execute(query)]

    def run(self, number, name, statement):
        self.outcomes[number] = self._run(number, name, statement)
        self._look_at_waiter(number)

    def commit_all(self, number):
        """Ends every transaction, and returns how that went."""
        results = []
        while endings := self._endings():
            results.append(self._run(number, *endings[0]).result)
            self._look_at_waiter(number)
        return results

    def _endings(self):
        free = [name for name in SESSIONS if name != self.waiter]
        commits = [(name, "COMMIT") for name in free if self.status(name) != pq.TransactionStatus.IDLE]
        return commits or [(free[0], f"COMMIT PREPARED '{gid}'") for gid in self.prepared()]

    def _run(self, number, name, statement):
        if name == self.waiter:
            return Outcome("skipped")
        connection = self.connections[name]
        connection.pgconn.send_query(statement.encode())
        if outcome := self._outcome(name):
            return outcome
        # CASCADE takes its locks in the physical order of catalog rows, which differs between two databases.
        if self.waiter is None and not statement.endswith(" CASCADE"):
            self.waiter, self._waiting_step = name, number
            return Outcome("waiting")
        self.observer.execute("SELECT pg_cancel_backend(%s)", [connection.info.backend_pid])
        while not (outcome := self._read(name, 1)):
            pass
        return replace(outcome, waited_until=number)

    def _look_at_waiter(self, number):
        if self.waiter and (outcome := self._outcome(self.waiter, first_look=0)):
            self.outcomes[self._waiting_step] = replace(outcome, waited_until=number)
            self.waiter = None

    def _outcome(self, name, first_look=0.01):
        """None if the statement waits for another session."""
        pid, pause, behind_bridge = self.connections[name].info.backend_pid, first_look, False
        deadline = time.monotonic() + _RUNAWAY_SECONDS
        while not (outcome := self._read(name, pause)):
            pause = min(2 * pause + 0.005, 0.06)
            blockers, seconds = self.observer.execute(_BLOCKERS, [pid]).fetchone() or ([], None)
            if self._pids.intersection(blockers):
                if (seconds or 0) >= self._shortest_wait:
                    return None
            elif blockers:
                behind_bridge = True
                if (seconds or 0) > _BRIDGE_PATIENCE_SECONDS:
                    raise WaitedForBridge(self._doing(blockers))
            elif time.monotonic() > deadline:
                self.observer.execute("SELECT pg_cancel_backend(%s)", [pid])
        self.waits_for_bridge += behind_bridge
        return outcome

    def _doing(self, pids):
        query = "SELECT string_agg(left(query, 300), '; ') FROM pg_stat_activity WHERE pid = ANY (%s)"
        return self.observer.execute(query, [pids]).fetchone()[0]

    def _read(self, name, seconds):
        pgconn, results = self.connections[name].pgconn, self._results[name]
        deadline = time.monotonic() + seconds
        while True:
            while pgconn.is_busy():
                if not select.select([pgconn.socket], [], [], max(0, deadline - time.monotonic()))[0]:
                    return None
                pgconn.consume_input()
            if (result := pgconn.get_result()) is None:
                self._results[name] = []
                return _outcome_of(results)
            results.append(result)


class WaitedForBridge(Exception):
    """Its argument is what the bridge was running."""


def _outcome_of(results):
    if results[-1].status != pq.ExecStatus.FATAL_ERROR:
        return Outcome("; ".join(result.command_status.decode() for result in results))
    state, message = (
        (results[-1].error_field(one) or b"").decode()
        for one in (pq.DiagnosticField.SQLSTATE, pq.DiagnosticField.MESSAGE_PRIMARY)
    )
    return Outcome(f"error {state}", message=message)
