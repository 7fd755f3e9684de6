"""`walbridge stack up`, `psql` and `down`, as a user runs them."""

import json
import os
import shlex
import subprocess
import sys

import httpx
import psutil
import psycopg
import pytest
from confluent_kafka.admin import AdminClient

from bridge.config import load_config
from bridge.errors import ConfigError
from bridge.local.stack import Stack
from bridge.local.stack.config_file import write_config
from tests.support.hints import Hint


def walbridge_stack(*arguments, **options):
    command = [sys.executable, "-m", "bridge", "stack", *arguments]
    return subprocess.run(command, capture_output=True, text=True, **options)


def up(*arguments):
    done = walbridge_stack(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pids(stack):
    return [stack.postgres.pid, stack.kafka.brokers[0].pid, stack.registry.pid]


def check_psql(stack):
    """It passes on arguments, input and the exit status, and the user's variables do not lead it elsewhere."""
    misleading = os.environ | {"PGHOST": str(stack.folder), "PGDATABASE": "other", "PGSSLMODE": "require"}
    asked = walbridge_stack("psql", "--dir", stack.folder, "-XAt", "-cshow port", env=misleading)
    assert (asked.returncode, asked.stdout) == (0, f"{stack.postgres.port}\n"), asked.stderr
    failed = walbridge_stack("psql", "-v", "ON_ERROR_STOP=1", "--dir", stack.folder, input="SELECT 1 / 0;")
    assert (failed.returncode, "division by zero" in failed.stderr) == (3, True)


def test_up_starts_only_what_is_missing_and_down_ends_it_all(tmp_path):
    stack = Stack(tmp_path / "it's a \\ folder, ü")
    config_file = tmp_path / "walbridge.toml"
    too_early = walbridge_stack("psql", "--dir", stack.folder)
    assert (too_early.returncode, stack.folder.exists()) == (1, False)
    (advice,) = Hint("No stack's PostgreSQL is running").steps(" ".join(too_early.stderr.splitlines()))
    try:
        addresses = up(*shlex.split(advice)[2:])
        first = pids(stack)
        stack.registry.kill()

        assert up("up", "--dir", stack.folder, "--write-config", config_file) == addresses
        assert pids(stack)[:2] == first[:2]
        with psycopg.connect(addresses["postgres"]) as connection:
            assert connection.execute("SHOW wal_level").fetchone() == ("logical",)
        assert (
            len(AdminClient({"bootstrap.servers": addresses["kafka"]}).list_topics(timeout=60).brokers) == 1
        )
        assert httpx.get(f"{addresses['registry']}/subjects").json() == []
        config = load_config(config_file)
        assert config.kafka.bootstrap_servers == (addresses["kafka"],)
        assert config.mirror.warehouse == stack.folder / "warehouse"
        assert config_file.stat().st_mode & 0o777 == 0o600
        check_psql(stack)
        processes = [psutil.Process(pid) for pid in pids(stack)]
    finally:
        done = walbridge_stack("down", "--dir", stack.folder)

    assert (done.returncode, done.stdout) == (0, f"Stopped the stack in {stack.folder}.\n")
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert not (stack.folder / "postgres" / "home").is_symlink()
    assert (stack.folder / "postgres" / "home" / "data" / "PG_VERSION").exists()


@pytest.mark.parametrize("is_link", [False, True])
def test_a_configuration_is_never_written_over(tmp_path, is_link):
    file = tmp_path / "walbridge.toml"
    file.symlink_to(tmp_path / "nowhere") if is_link else file.write_text("mine")

    done = walbridge_stack("up", "--dir", tmp_path / "stack", "--write-config", file)

    assert (done.returncode, "already exists" in done.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [file]
    # One that appears while the servers start is safe too.
    with pytest.raises(ConfigError, match="already exists"):
        write_config(file, Stack(tmp_path / "stack"))
    assert not file.exists() if is_link else file.read_text() == "mine"


@pytest.mark.parametrize(
    ("file", "folder", "cause"),
    [("absent/walbridge.toml", "stack", "No such file"), ("walbridge.toml", "\udcff", "not UTF-8")],
)
def test_a_configuration_that_cannot_be_written(tmp_path, file, folder, cause):
    with pytest.raises(ConfigError, match=cause):
        write_config(tmp_path / file, Stack(tmp_path / folder))
    assert not (tmp_path / file).exists()


def test_down_on_nothing_succeeds_and_makes_nothing(tmp_path):
    done = walbridge_stack("down", "--dir", tmp_path / "absent")

    assert (done.returncode, done.stdout) == (0, f"No stack is running in {tmp_path / 'absent'}.\n")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("obstacle", "cause"), [("", "File exists"), ("kafka", "does not belong to a stack")]
)
def test_up_leaves_other_files_alone(tmp_path, obstacle, cause):
    file = tmp_path / "stack" / obstacle
    file.parent.mkdir(exist_ok=True)
    file.write_text("mine")

    done = walbridge_stack("up", "--dir", tmp_path / "stack")

    assert done.returncode == 1
    assert cause in done.stderr
    assert len(done.stderr.splitlines()) == 2
    assert file.read_text() == "mine"
