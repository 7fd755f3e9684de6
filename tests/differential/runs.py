"""One pass through a schedule, on a new database: without walbridge, or with it."""

import contextlib
import logging
import tempfile
import threading
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass

import psycopg
from confluent_kafka.admin import AdminClient
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from tests.differential.admin import Admin
from tests.differential.replica import Replica
from tests.differential.schedule import CHECK, SESSIONS
from tests.differential.sessions import Outcome, Sessions, WaitedForBridge
from tests.differential.tables import read_tables
from tests.support.bridge import Bridge
from tests.support.stack import TEST_SETTINGS, new_database

MODES = ("pgoutput", "pglogical", "no-trigger")
# Autovacuum takes locks and changes plans at moments of its own.
SERVER_SETTINGS = TEST_SETTINGS | {"max_prepared_transactions": 10, "autovacuum": "off", "jit": "off"}

_POLL_SECONDS = 0.5
_SHORTEST_WAIT_SECONDS = 0.05
# A bridge that has read all the WAL and then sent nothing for this long has nothing more to send.
_QUIET_SECONDS = 4
_PATIENCE_SECONDS = 45


@dataclass(frozen=True)
class Servers:
    postgres: str
    kafka: str
    registry: str
    # Whether bridges on pgoutput take open transactions.
    streaming: bool = False


class Finding(Exception):
    """`kind` is `difference`, `wait`, `stop`, `drift` or `stuck`."""

    def __init__(self, kind, step, detail):
        super().__init__(f"{kind} at step {step}: {detail}")
        self.kind, self.step, self.detail = kind, step, detail
        # By step, its outcome with walbridge and what the bridge logged meanwhile.
        self.remarks = {}


class _Log(logging.Handler):
    def __init__(self, run):
        super().__init__()
        self.lines = defaultdict(list)
        self._run = run

    def __enter__(self):
        logger = logging.getLogger("bridge")
        self._level = logger.level
        logger.setLevel(logging.INFO)
        logger.addHandler(self)
        return self

    def __exit__(self, *error):
        logging.getLogger("bridge").setLevel(self._level)
        logging.getLogger("bridge").removeHandler(self)

    def emit(self, record):
        details = (str(getattr(record, key)) for key in ("table", "why") if hasattr(record, key))
        self.lines[self._run.number].append(": ".join([record.getMessage(), *details]))


class PlainRun(contextlib.ExitStack):
    shortest_wait = 0.0

    def __init__(self, servers, mode):
        super().__init__()
        self.mode = mode
        self.number = -1
        self.dsn = self.enter_context(new_database(servers.postgres))
        with psycopg.connect(self.dsn, autocommit=True) as connection:
            with contextlib.suppress(psycopg.errors.DuplicateObject):
                connection.execute("CREATE ROLE app LOGIN REPLICATION PASSWORD 'app'")
            connection.execute(
                f"""ALTER DATABASE {conninfo_to_dict(self.dsn)["dbname"]} OWNER TO app;
                    ALTER SCHEMA public OWNER TO app; CREATE SCHEMA other AUTHORIZATION app"""
            )
        self.sessions = self.enter_context(contextlib.closing(Sessions(self.dsn, self.shortest_wait)))

    def take(self, step):
        self.number += 1
        if step.actor in SESSIONS:
            self.sessions.run(self.number, *step)
        elif step == CHECK:
            endings = self.sessions.commit_all(self.number)
            self.tables = read_tables(self.sessions.observer, takes_full_identity=self.mode != "pglogical")
            self.sessions.outcomes[self.number] = Outcome(repr((endings, self.tables)))


class BridgedRun(PlainRun):
    """`set_up` takes the place of `init`. Tests plant faults with it."""

    shortest_wait = _SHORTEST_WAIT_SECONDS

    def __init__(self, servers, mode, set_up=Bridge.init):
        super().__init__(servers, mode)
        self.retries = self.trigger_errors = 0
        self._log = self.enter_context(_Log(self))
        self.replica = None
        self._servers = servers
        self._set_up = set_up
        self._thread = self._state = self._error = None
        for connection in self.sessions.connections.values():
            connection.add_notice_handler(self._note)
        self._admin = Admin(self.sessions.observer, mode)
        self.bridge = Bridge(
            self.enter_context(tempfile.TemporaryDirectory()),
            self.dsn,
            servers.kafka,
            servers.registry,
            postgres={
                "dsn": make_conninfo(self.dsn, user="app", password="app")
                if mode == "no-trigger"
                else self.dsn,
                "plugin": "pglogical" if mode == "pglogical" else "pgoutput",
                "catalog_poll_seconds": _POLL_SECONDS,
                "stream_open_transactions": (servers.streaming and mode != "pglogical") or None,
            },
            kafka={"partitions": 1},
            registry={"on_incompatible": "override"},
        )
        self._config = self.bridge.config
        self.callback(self._clean_up)

    def take(self, step):
        try:
            super().take(step)
        except WaitedForBridge as error:
            raise Finding("wait", self.number, f"it waits for the bridge, which runs: {error}") from None
        if step.actor == "admin":
            self._admin.do(step.action)
        elif step.actor == "bridge":
            getattr(self, f"_{step.action}")()
        self._raise_if_stopped()

    def finish(self):
        """A last check, of a bridge that starts again and says itself when it has caught up."""
        super().take(CHECK)
        self._admin.do("restore")
        self._stop()
        self._start(until_caught_up=True)
        self._thread.join(_PATIENCE_SECONDS)
        if self._thread.is_alive():
            self._check(patience=0)
            raise Finding("stuck", self.number, "the bridge never catches up")
        self._stop()
        self._raise_if_stopped()
        self._await_topics(self._state.stats.checkpoint_lsn, quiet=0.5, patience=0.5)

    def remarks(self):
        outcomes = self.sessions.outcomes
        return {
            number: [str(outcomes.get(number, ""))[:120], *self._log.lines[number]]
            for number in range(self.number + 1)
        }

    def _note(self, notice):
        """The event triggers log their own errors."""
        if notice.message_primary.startswith("walbridge"):
            self._log.lines[self.number].append(notice.message_primary)
            self.trigger_errors += 1

    def _init(self):
        self._set_up(self.bridge)
        self.replica = Replica(self.bridge.name, self._servers.kafka, self._servers.registry)

    def _start(self, until_caught_up=False):
        def run(state):
            try:
                run_bridge(self._config, state, until_caught_up=until_caught_up)
                if not until_caught_up and state.stop_asked_at is None:
                    raise RuntimeError("the bridge returned unasked")
            except Exception as error:
                self._error = error

        if self._thread is None:
            self._state = ProcessState()
            self._thread = threading.Thread(target=run, args=[self._state], daemon=True)
            self._thread.start()
            # It may be held up by a transaction that only a later step ends.
            deadline = time.monotonic() + 3
            while not self._state.has_streamed and self._thread.is_alive() and time.monotonic() < deadline:
                time.sleep(0.02)

    def _stop(self):
        if thread := self._thread:
            self._state.ask_to_stop()
            thread.join(_PATIENCE_SECONDS)
            self._thread = None
            self.retries += self._state.stats.retries
            if thread.is_alive():
                raise Finding("stuck", self.number, "the bridge does not stop when asked")

    def _pause(self):
        if self._thread:
            time.sleep(_POLL_SECONDS / 2)

    def _check(self, patience=_PATIENCE_SECONDS):
        self._admin.do("restore")
        self._start()
        (wal_end,) = self.sessions.observer.execute(
            "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8"
        ).fetchone()
        self._await_topics(wal_end, _QUIET_SECONDS, patience)

    def _await_topics(self, wal_end, quiet, patience):
        """Until they equal the tables. A table that is marked incomplete gets `patience`, any other only `quiet`."""
        replica, news, found = self.replica, None, {}
        started = heard = time.monotonic()
        while True:
            replica.read(0.05)
            self._raise_if_stopped()
            now = time.monotonic()
            if replica.is_whole and replica.news != news:
                news, heard, found = replica.news, now, replica.differences(self.tables)
                if not found:
                    return
            admitted = all(admitted for _, admitted in found.values())
            detail = "; ".join(f"{name} {what}" for name, (what, _) in sorted(found.items()))
            if (
                replica.is_whole
                and replica.end_lsn >= wal_end
                and now - heard > (patience if admitted else quiet)
            ):
                raise Finding("stuck" if admitted else "drift", self.number, detail)
            if now - started > _PATIENCE_SECONDS + patience:
                raise Finding("stuck", self.number, f"the bridge does not come to rest: {detail}")

    def _raise_if_stopped(self):
        if error := self._error:
            where = "".join(traceback.format_tb(error.__traceback__)[-3:])
            raise Finding("stop", self.number, f"{type(error).__name__}: {error}\n{where}")

    def _clean_up(self):
        self._stop()
        if self.replica:
            self.replica.close()
            # A broker slows down with thousands of topics.
            client = AdminClient({"bootstrap.servers": self._servers.kafka, "log_level": 0})
            for deletion in client.delete_topics(sorted(self.replica.topics)).values():
                deletion.result()
