"""The system under test: the servers, a proxy before each, and the bridge's two instances."""

import contextlib
import secrets
import time
from functools import cached_property

import psycopg
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from psycopg.conninfo import make_conninfo

from bridge.config import load_config
from bridge.errors import Unavailable
from bridge.local.stack import KafkaCluster, Stack
from bridge.runtime import admin
from bridge.runtime.snapshots import send_requests, snapshot_requests
from tests.campaign import evidence, outputs, trouble, workload
from tests.campaign.partitions import BrokerNetwork, proxy_before
from tests.support.bridge import Bridge
from tests.support.proxy import Proxy
from tests.support.stack import TEST_SETTINGS, new_database
from tests.support.waiting import wait_for

SHORT_TIMEOUTS = {
    "postgres": {"timeout_seconds": 2},
    "kafka": {"timeout_seconds": 2, "transaction_timeout_seconds": 30},
    "snapshot": {"chunk_rows": 60, "workers": 3},
}
RETRY_LINE = "starting again from the checkpoint"
_STALL_SECONDS = 180
_QUICK_FAILOVER = {"broker.heartbeat.interval.ms": 400, "broker.session.timeout.ms": 2500}


class Servers:
    """Only the bridge, and the brokers among themselves, go through proxies."""

    def __init__(self, folder, brokers, postgres_settings=()):
        self.folder = folder
        self._stack = stack = Stack(folder / "stack")
        stack.postgres.settings |= TEST_SETTINGS | dict(postgres_settings)
        stack.kafka = KafkaCluster(
            stack.kafka.folder,
            brokers,
            _QUICK_FAILOVER,
            listeners={"PROXY": "PLAINTEXT", "PEERS": "PLAINTEXT"},
        )
        self.postgres, self.kafka, self.registry = stack.postgres, stack.kafka, stack.registry
        self.postgres_proxy = Proxy(self.postgres.port)
        self.broker_network = BrokerNetwork(self.kafka)
        self.kafka_proxies = []
        for broker in self.kafka.brokers:
            proxy = proxy_before(broker, "PROXY")
            for_clients = [f"PLAINTEXT://{broker.address()}", f"PROXY://{proxy.address}"]
            advertised = for_clients + self.broker_network.advertised(broker)
            broker.properties["advertised.listeners"] = ",".join(advertised)
            self.kafka_proxies.append(proxy)

    def __enter__(self):
        self._stack.up()
        return self

    def __exit__(self, *_):
        vars(self).pop("_admin", None)
        self.kafka.kill()
        self._stack.down()
        self.broker_network.close()
        for proxy in (self.postgres_proxy, *self.kafka_proxies):
            proxy.close()

    def partitions(self):
        """Each topic's partitions, if every replica of every one is in sync. Only then may a broker die."""
        if not all(broker.pid for broker in self.kafka.brokers):
            return None
        try:
            metadata = self._admin.list_topics(timeout=2)
        except KafkaException:
            return None
        topics = {name: list(topic.partitions.values()) for name, topic in metadata.topics.items()}
        whole = all(len(one.isrs) == len(self.kafka.brokers) for some in topics.values() for one in some)
        return topics if whole and len(metadata.brokers) == len(self.kafka.brokers) else None

    @cached_property
    def _admin(self):
        return AdminClient({"bootstrap.servers": self.kafka.bootstrap_servers, "log_level": 0})


class Rig:
    """One bridge on a database of its own. Each instance logs in as its own role, which shows who leads."""

    def __init__(self, servers, plugin, dsn, instances):
        self.servers = servers
        name = f"{plugin}_{secrets.token_hex(2)}"
        self.bridge = Bridge(
            servers.folder / name,
            dsn,
            servers.kafka.bootstrap_servers,
            servers.registry.url,
            name,
            postgres={
                "plugin": plugin,
                "tables": ["public.*", "trouble.*"],
                "insert_only": workload.INSERT_ONLY,
            },
            kafka={"partitions": 3},
        )
        self.instances = {f"{name}_{number}": None for number in range(instances)}
        self.mirror = None
        self._password = secrets.token_hex(8)
        self._slot = self.bridge.config.slot
        self._observer = None

    @classmethod
    @contextlib.contextmanager
    def running(cls, servers, plugin, *, instances, settings):
        with (
            new_database(servers.postgres.dsn) as dsn,
            contextlib.closing(cls(servers, plugin, dsn, instances)) as rig,
        ):
            rig.bridge.configure(**settings)
            rig.bridge.configure(**trouble.SETTINGS, **outputs.SETTINGS)
            rig.bridge.sql(workload.SCHEMA, trouble.SCHEMA)
            for role in rig.instances:
                rig.bridge.sql(f"CREATE ROLE {role} SUPERUSER LOGIN PASSWORD '{rig._password}'")
                rig.launch(role)
            rig.wait(
                lambda: any(one.phase == "streaming" for one in rig.instances.values()), "the first start"
            )
            rig.wait_until_complete()
            yield rig

    def close(self):
        self.bridge.close()
        if self._observer:
            self._observer.close()

    def launch(self, role):
        dsn = make_conninfo(
            self.bridge.dsn, port=self.servers.postgres_proxy.port, user=role, password=self._password
        )
        brokers = ",".join(proxy.address for proxy in self.servers.kafka_proxies)
        through_proxies = {"WALBRIDGE_POSTGRES__DSN": dsn, "WALBRIDGE_KAFKA__BOOTSTRAP_SERVERS": brokers}
        self.instances[role] = self.bridge.spawn("run", "--standby", env=through_proxies)

    def start_mirror(self):
        # Here, so that a campaign without it needs no Spark.
        from tests.campaign.mirror import Mirror

        self.mirror = Mirror(self.bridge)
        self.wait(self.mirror.is_at_work, "the mirror's first cut")

    def leader(self):
        """The role of the instance that streams."""
        query = """SELECT usename FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
                   WHERE slot_name = %s"""
        return self.wait(lambda: self._ask(query, self._slot), "a leader")

    def streamed_transactions(self):
        """Those that were sent while open, since PostgreSQL last crashed."""
        query = "SELECT stream_txns FROM pg_stat_replication_slots WHERE slot_name = %s"
        return self._ask(query, self._slot) or 0

    def retries(self):
        return sum(process.output.count(RETRY_LINE) for process in self.instances.values())

    def wait(self, condition, what):
        def met():
            for process in self.instances.values():
                if process and not process.running:
                    raise AssertionError(f"the bridge exited by itself:\n{process.output[-2000:]}")
            if self.mirror and not self.mirror.process.running:
                raise AssertionError(f"the mirror exited by itself:\n{self.mirror.process.output[-2000:]}")
            return condition()

        return wait_for(met, what, _STALL_SECONDS)

    def wait_for_progress(self):
        """Until WAL that is written from now on has been confirmed, which takes a commit in Kafka."""
        now = self.wait(lambda: self._ask("SELECT pg_current_wal_insert_lsn()::text"), "PostgreSQL")
        query = "SELECT confirmed_flush_lsn > %s::pg_lsn FROM pg_replication_slots WHERE slot_name = %s"
        self.wait(lambda: self._ask(query, now, self._slot), f"progress past {now}")

    def wait_until_complete(self):
        """Until all writes so far, and all snapshots, are in Kafka."""
        end = self.bridge.wal_end()
        self.wait(lambda: self.bridge.confirmed_lsn() >= end, "the bridge to catch up")

        def complete():
            time.sleep(0.2)
            with contextlib.suppress(Unavailable):
                return all(table["state"] == "streaming" for table in self.bridge.status()["tables"])

        self.wait(complete, "the snapshots")

    def snapshot_requester(self):
        """What `walbridge snapshot` does, without the cost of a process for each request."""
        config = load_config(self.bridge.config_file, {"WALBRIDGE_KAFKA__TIMEOUT_SECONDS": "30"})
        checkpoint, states = admin.prepared_state(config)

        def request(table, reset):
            with contextlib.suppress(Unavailable):
                chosen = admin.matching_tables(states, [f"public.{table}"])
                send_requests(config, checkpoint, snapshot_requests(config, chosen, where=None, reset=reset))

        return request

    def finish(self):
        """Stops the bridge once it has caught up, and gathers the evidence."""
        self.wait_until_complete()
        leader = self.leader()
        for role in sorted(self.instances, key=lambda role: role == leader):
            self.instances[role].wait_for_phase("streaming" if role == leader else "standby").stop()
        if self.mirror:
            self.mirror.process.kill()
        return evidence.gather(self.bridge.dsn, self.bridge.kafka, self.bridge.registry, self.bridge.name)

    def _ask(self, query, *parameters):
        """The first value, or None while there is none or PostgreSQL is away."""
        try:
            if self._observer is None or self._observer.closed:
                self._observer = self.bridge.connect()
            row = self._observer.execute(query, parameters).fetchone()
        except psycopg.OperationalError:
            return None
        return row and row[0]
