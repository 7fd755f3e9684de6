"""Throwaway databases, and programs that only tests need."""

import base64
import contextlib
import fcntl
import functools
import hashlib
import hmac
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psycopg
from filelock import FileLock
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from bridge.local.downloads import conda
from bridge.local.stack import KafkaCluster
from bridge.local.stack.postgres_binaries import Binaries, from_conda

# A test server's data need not survive a power cut. It still survives a killed process.
TEST_SETTINGS = {"fsync": "off"}
# For a broker that is never restarted, and that a busy machine must not make look dead.
_CALM_BROKER = {
    "broker.heartbeat.interval.ms": 2000,
    "broker.session.timeout.ms": 120_000,
    "metadata.max.idle.interval.ms": 0,
    "replica.high.watermark.checkpoint.interval.ms": 600_000,
}

# DROP DATABASE waits for every process to acknowledge it, and the supervisor of pglogical 2.4.2 never does.
# The server starts another supervisor five seconds later.
_END_OBSTACLES = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = %s OR backend_type = 'pglogical supervisor'
"""


def conda_program(name: str, *specs: str) -> Path:
    """A program from conda-forge, as in `conda_program("helm", "kubernetes-helm=4.1.0")`."""
    return conda.environment(specs) / "bin" / name


def binaries_with_extensions() -> Binaries:
    """PostgreSQL 18 with PostGIS and pgvector. It has no pglogical."""
    return from_conda(18, "postgis=3.6.3", "pgvector=0.8.1")


@contextlib.contextmanager
def shared_kafka(folder: Path) -> Iterator[KafkaCluster]:
    """One broker for all the processes that name this folder. The first starts it, and the last ends it."""
    folder.mkdir(exist_ok=True)
    kafka, turn = KafkaCluster(folder, properties=_CALM_BROKER), FileLock(folder / "turn.lock")
    with (folder / "users.lock").open("w") as users:
        try:
            with turn:
                fcntl.flock(users, fcntl.LOCK_SH)
                kafka.start()
            yield kafka
        finally:
            with turn:
                fcntl.flock(users, fcntl.LOCK_UN)
                with contextlib.suppress(BlockingIOError):
                    fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    # A clean shutdown would flush every partition that the tests made. A latecomer starts anew.
                    kafka.kill()
                    shutil.rmtree(kafka.brokers[0].folder / "data", ignore_errors=True)


@contextlib.contextmanager
def new_database(server_dsn: str, options: str = "") -> Iterator[str]:
    """Yield the DSN of a new database. `options` is SQL that follows CREATE DATABASE."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    _cheapen_login(server_dsn)
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        # pglogical's workers visit template1, and a template with a visitor cannot be copied.
        admin.execute(f"CREATE DATABASE {name} TEMPLATE template0 {options}")
    try:
        yield make_conninfo(server_dsn, dbname=name)
    finally:
        drop_database(server_dsn, name)


@functools.cache
def _cheapen_login(server_dsn: str) -> None:
    """Stores the same password with one round of SCRAM's hashing. The usual 4,096 are most of a login's cost."""
    if not (password := conninfo_to_dict(server_dsn).get("password")):
        return
    salt = uuid.uuid4().bytes
    salted = hashlib.pbkdf2_hmac("sha256", str(password).encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    verifier = "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))
    with psycopg.connect(server_dsn, autocommit=True) as admin:
        # Several workers may share the server, and two changes of one role at once fail.
        admin.execute("SELECT pg_advisory_lock(0)")
        admin.execute(sql.SQL("ALTER ROLE CURRENT_USER PASSWORD {}").format(verifier))


def drop_database(server_dsn: str, name: str) -> None:
    """Drop a database with its slots, whoever is still connected to it."""
    database = sql.Identifier(name)
    with (
        psycopg.connect(server_dsn, autocommit=True) as admin,
        psycopg.connect(server_dsn, autocommit=True, options="-c statement_timeout=90s") as dropper,
        ThreadPoolExecutor(1) as pool,
    ):
        # Otherwise pglogical's manager, or a bridge that retries, is back at once.
        with contextlib.suppress(psycopg.errors.InvalidCatalogName):
            admin.execute(sql.SQL("ALTER DATABASE {} ALLOW_CONNECTIONS false").format(database))
        # This also drops the database's slots, once none of them is active.
        drop = sql.SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(database)
        for attempt in Retrying(
            retry=retry_if_exception_type(psycopg.errors.ObjectInUse),
            stop=stop_after_delay(60),
            wait=wait_fixed(0.02),
            reraise=True,
        ):
            with attempt:
                admin.execute(_END_OBSTACLES, [name])
                dropping = pool.submit(dropper.execute, drop)
                while not wait([dropping], timeout=0.05).done:
                    admin.execute(_END_OBSTACLES, [name])
                dropping.result()
