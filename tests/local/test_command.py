"""`walbridge stack up` and `down`, as a user runs them."""

import json
import subprocess
import sys

import httpx
import psutil
import psycopg
import pytest
from confluent_kafka.admin import AdminClient

from bridge.local.stack import Stack


def walbridge_stack(*arguments):
    command = [sys.executable, "-m", "bridge", "stack", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def up(folder):
    done = walbridge_stack("up", "--dir", folder, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pids(stack):
    return [stack.postgres.pid, stack.kafka.brokers[0].pid, stack.registry.pid]


def test_up_starts_only_what_is_missing_and_down_ends_it_all(tmp_path):
    stack = Stack(tmp_path / "it's a \\ folder, ü")
    try:
        addresses = up(stack.folder)
        first = pids(stack)
        stack.registry.kill()

        assert up(stack.folder) == addresses
        assert pids(stack)[:2] == first[:2]
        with psycopg.connect(addresses["postgres"]) as connection:
            assert connection.execute("SHOW wal_level").fetchone() == ("logical",)
        assert (
            len(AdminClient({"bootstrap.servers": addresses["kafka"]}).list_topics(timeout=60).brokers) == 1
        )
        assert httpx.get(f"{addresses['registry']}/subjects").json() == []
        processes = [psutil.Process(pid) for pid in pids(stack)]
    finally:
        done = walbridge_stack("down", "--dir", stack.folder)

    assert (done.returncode, done.stdout) == (0, f"Stopped the stack in {stack.folder}.\n")
    assert not [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]
    assert not (stack.folder / "postgres" / "home").is_symlink()
    assert (stack.folder / "postgres" / "home" / "data" / "PG_VERSION").exists()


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
