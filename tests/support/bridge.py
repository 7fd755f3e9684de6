"""One bridge under test: its configuration, its database, its processes and its topics."""

import contextlib
import http.client
import json
import os
import signal
import subprocess
import sys
import uuid
from functools import cached_property
from pathlib import Path

import psycopg
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from psycopg.rows import dict_row

from bridge.config import load_config
from bridge.local.stack import free_port
from bridge.lsn import parse_lsn
from bridge.runtime import admin
from bridge.runtime.process import ProcessState
from bridge.runtime.run import run_bridge
from bridge.runtime.status import gather_status
from tests.support.consumer import TopicReader, changes_in, replay
from tests.support.forks import Fork, run_forked
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml_value(key)} = {toml_value(one)}" for key, one in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False, default=str)


class Process:
    """A `walbridge` command in the background. `probes` is the address at which it serves /readyz."""

    def __init__(self, command, log, environment, *, probes=None, fork=False):
        self._log = log
        self.probes = probes
        with log.open("wb") as output:
            if fork:
                self.popen = Fork(command, (os.devnull, log, log), environment)
            else:
                self.popen = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
                )

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def phase(self):
        """What /readyz says, such as "streaming" or "standby". None while nothing answers."""
        with (
            contextlib.suppress(OSError, http.client.HTTPException),
            contextlib.closing(http.client.HTTPConnection(self.probes, timeout=5)) as connection,
        ):
            connection.request("GET", "/readyz")
            return connection.getresponse().read().decode().strip()
        return None

    def wait_for_phase(self, phase):
        def reached():
            assert self.running, f"exited before the phase {phase}:\n{self.output}"
            return self.phase == phase

        wait_for(reached, lambda: f"the phase {phase} after:\n{self.output}")
        return self

    def wait_for_output(self, text, times=1):
        def seen():
            running = self.running
            assert running or self.output.count(text) >= times, f"exited without {text!r}:\n{self.output}"
            return self.output.count(text) >= times

        wait_for(seen, lambda: f"{text!r} in:\n{self.output}")
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        wait_for(lambda: not self.running, lambda: f"an exit after:\n{self.output}")
        return self.popen.returncode

    def stop(self):
        self.signal(signal.SIGTERM)
        assert self.wait() == 0, self.output

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Bridge:
    """Sections of the configuration are keyword arguments: `postgres={"plugin": "pgoutput"}`.

    `dsn` is what the test itself connects with. The bridge uses it too unless `postgres.dsn` is given.
    """

    # Whether commands run in forks (see forks.py) and not in new interpreters. Only pytest turns this on.
    forks = False

    def __init__(self, folder, dsn, kafka, registry, /, name=None, **sections):
        self.name = name or f"t{uuid.uuid4().hex[:10]}"
        self.dsn, self.kafka, self.registry = dsn, kafka, registry
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.config_file = self.folder / "walbridge.toml"
        self._processes = []
        self._outputs = []
        self._sections = {
            "postgres": {"dsn": dsn},
            "kafka": {"bootstrap_servers": kafka, "partitions": 2},
            "registry": {"url": registry},
        }
        self.configure(**sections)

    def configure(self, **sections):
        """Changes keys in the file. None removes one, or a whole section. `outputs` is a list of tables."""
        self._outputs = sections.pop("outputs", self._outputs)
        for section in [name for name, keys in sections.items() if keys is None]:
            del sections[section], self._sections[section]
        for section, keys in sections.items():
            merged = self._sections.get(section, {}) | keys
            self._sections[section] = {key: value for key, value in merged.items() if value is not None}
        lines = [f'name = "{self.name}"']
        for section, keys in [*self._sections.items(), *(("[outputs]", one) for one in self._outputs)]:
            lines += [f"[{section}]", *(f"{key} = {toml_value(value)}" for key, value in keys.items())]
        self.config_file.write_text("\n".join(lines) + "\n", encoding="utf-8")

    @property
    def config(self):
        return load_config(self.config_file, {})

    def close(self):
        for process in self._processes:
            process.kill()
        if "reader" in vars(self):
            self.reader.close()
        vars(self).pop("admin", None)

    # The database

    def connect(self, autocommit=True, **options):
        return psycopg.connect(self.dsn, autocommit=autocommit, **options)

    def sql(self, *statements):
        """Runs each argument as a transaction of its own, and returns the last one's rows."""
        with self.connect() as connection:
            for statement in statements:
                cursor = connection.execute(statement.encode())
            return cursor.fetchall() if cursor.description else None

    def source_rows(self, table):
        with self.connect(row_factory=dict_row) as connection:
            return connection.execute(f"SELECT * FROM {table}".encode()).fetchall()

    def wal_end(self):
        return parse_lsn(self.sql("SELECT pg_current_wal_flush_lsn()::text")[0][0])

    def confirmed_lsn(self):
        query = f"SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = '{self.config.slot}'"
        return parse_lsn(self.sql(query)[0][0])

    # The bridge inside this process, which is quick. Errors are raised.

    def init(self):
        admin.initialize(self.config)

    def catch_up(self):
        process_state = ProcessState()
        run_bridge(self.config, process_state, until_caught_up=True)
        return process_state.stats

    # The bridge as a command

    def cli(self, *arguments, expect=0, stdin="", env=None):
        command = [sys.executable, "-m", "bridge", *arguments, "-c", self.config_file]
        environment = self._environment(env)
        if self._may_fork(env):
            done = run_forked(command, stdin, environment, timeout=180)
        else:
            done = subprocess.run(
                command, input=stdin, capture_output=True, text=True, timeout=180, env=environment
            )
        assert done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def spawn(self, *arguments, module=("bridge",), env=None):
        command = [sys.executable, "-m", *module, *arguments, "-c", self.config_file]
        log = self.folder / f"process-{len(self._processes)}.log"
        environment = self._environment(env)
        probes = self._serve_probes(environment) if "run" in arguments else None
        self._processes.append(Process(command, log, environment, probes=probes, fork=self._may_fork(env)))
        return self._processes[-1]

    def start(self, *arguments, env=None):
        """`walbridge run`, once it streams."""
        return self.spawn("run", *arguments, env=env).wait_for_phase("streaming")

    def wait_until_caught_up(self):
        """For a bridge that runs in the background: all writes so far, and all snapshots, are in Kafka."""
        end = self.wal_end()

        def caught_up():
            exited = [process.output for process in self._processes if not process.running]
            assert len(exited) < len(self._processes) or not exited, exited[-1]
            if self.confirmed_lsn() < end:
                return False
            return all(table["state"] != "snapshot" for table in self.status()["tables"])

        wait_for(caught_up, lambda: "the bridge:\n" + "\n".join(one.output for one in self._processes[-1:]))

    def status(self):
        return gather_status(self.config)

    def table_status(self, table):
        return next(one for one in self.status()["tables"] if one["table"] in (table, f"public.{table}"))

    def _serve_probes(self, environment):
        """Each instance gets a port of its own, unless the test has chosen one."""
        variable = "WALBRIDGE_MONITOR__LISTEN"
        chosen = environment.get(variable) or self._sections.get("monitor", {}).get("listen")
        if chosen and not chosen.endswith(":0"):
            return chosen
        environment[variable] = f"127.0.0.1:{free_port()}"
        return environment[variable]

    def _may_fork(self, extra):
        """A fork is too late for a variable that Python or an import reads. Those of configuration keys are not."""
        only_keys = all(name.startswith("WALBRIDGE_") and "__" in name for name in extra or ())
        return self.forks and only_keys and "WALBRIDGE_TRANSCODER" not in os.environ

    def _environment(self, extra):
        return os.environ | {"PYTHONPATH": str(ROOT)} | (extra or {})

    # The topics, through an independent consumer

    @cached_property
    def reader(self):
        return TopicReader(self.kafka, self.registry)

    def commits(self):
        return [record.value for record in self._settled(f"{self.name}.commits")]

    def catalog(self, table=None):
        records = [record.value for record in self._settled(f"{self.name}.catalog")]
        return [record for record in records if table in (None, record["table"])]

    def topic(self, table, schema="public"):
        return next(r["topic"] for r in reversed(self.catalog(table)) if r["schema"] == schema and r["topic"])

    def records(self, table, schema="public"):
        return self._settled(self.topic(table, schema))

    def changes(self, table, schema="public"):
        return changes_in(self.records(table, schema))

    def assert_replica_equals_source(self, table, key=("id",), schema="public"):
        """For tables whose names and types Python and Avro agree on. A column that a record lacks is NULL."""
        source = self.source_rows(f"{schema}.{table}")
        replica = replay(self.changes(table, schema), key)
        if source:
            replica = [{name: row.get(name) for name in source[0]} for row in replica]
        assert sorted(map(repr, replica)) == sorted(map(repr, source))

    def _settled(self, topic):
        return self.reader.records(topic, self.ends(topic))

    def ends(self, topic):
        """What to wait for: commit markers reach partitions one by one, after the bridge is told of the commit."""
        places = {TopicPartition(topic, one): OffsetSpec.latest() for one in self.reader.partitions(topic)}
        running = any(process.running for process in self._processes)
        crashed = any(process.popen.returncode for process in self._processes[-1:])
        if not places or (crashed and not running):
            # A dead bridge's open transaction stays open, so there is no end to wait for.
            return None
        ends = self.admin.list_offsets(places, isolation_level=IsolationLevel.READ_UNCOMMITTED)
        return {place.partition: end.result().offset for place, end in ends.items()}

    @cached_property
    def admin(self):
        return AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})
