"""The server classes that fault tests drive."""

import json
import socket
import subprocess

import psycopg
import pytest

from bridge.errors import SetupError
from bridge.local.stack import PostgresServer, RegistryServer
from tests.support.stack import TEST_SETTINGS, new_database


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with PostgresServer(tmp_path_factory.mktemp("postgres"), settings=TEST_SETTINGS) as server:
        yield server


def execute(dsn, statement):
    with psycopg.connect(dsn, autocommit=True, options="-c statement_timeout=60s") as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("how", ["fast", "immediate", "kill"])
def test_postgres_comes_back_on_its_port_with_its_data(postgres, how):
    dsn = postgres.dsn
    execute(dsn, f"CREATE TABLE {how}_table AS SELECT 7")

    postgres.kill() if how == "kill" else postgres.stop(how)
    assert postgres.pid is None
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(dsn)
    postgres.start()

    assert execute(dsn, f"TABLE {how}_table") == [(7,)]


def test_pglogical_does_not_hold_up_drop_database(postgres):
    execute(postgres.dsn, "CREATE DATABASE doomed TEMPLATE template0")
    execute(postgres.dsn, "DROP DATABASE doomed")

    assert execute(postgres.dsn, "SELECT 1 FROM pg_database WHERE datname = 'doomed'") == []


def test_a_test_database_goes_with_its_slots(postgres):
    with new_database(postgres.dsn) as dsn:
        execute(dsn, "CREATE EXTENSION pglogical")
        execute(dsn, "SELECT pg_create_logical_replication_slot('leftover', 'pglogical_output')")

    assert execute(postgres.dsn, "TABLE pg_replication_slots") == []


def test_a_standby_has_the_primarys_data(postgres, tmp_path):
    execute(postgres.dsn, "CREATE TABLE copied AS SELECT 7")
    standby = PostgresServer(tmp_path, settings=TEST_SETTINGS)
    standby.copy_from(postgres, "--write-recovery-conf")

    with standby:
        assert execute(standby.dsn, "SELECT pg_is_in_recovery(), * FROM copied") == [(True, 7)]


def test_a_server_that_cannot_start_says_why(postgres):
    postgres.stop()
    try:
        with pytest.raises(SetupError, match=r"PostgreSQL stopped while starting: .*configuration file"):
            PostgresServer(postgres.folder, settings={"no_such_setting": 1}).start()
    finally:
        postgres.start()


def test_a_port_that_another_program_took_is_named(tmp_path):
    server = RegistryServer(tmp_path)

    with socket.create_server(("127.0.0.1", server.port)), pytest.raises(SetupError, match=str(server.port)):
        server.start()


@pytest.mark.parametrize("damaged", [False, True])
def test_a_stale_pid_file_never_leads_to_a_signal(tmp_path, damaged):
    pid_file = tmp_path / "process.json"
    with RegistryServer(tmp_path):
        record = json.loads(pid_file.read_text())

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:
        server = RegistryServer(tmp_path)
        for end in (server.stop, server.kill):
            pid_file.write_text(
                str(bystander.pid) if damaged else json.dumps(record | {"pid": bystander.pid})
            )
            assert server.pid is None
            end()
        assert bystander.communicate(b"alive", timeout=60)[0] == b"alive"
    assert bystander.returncode == 0
