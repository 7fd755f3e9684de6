"""What the fault tests share."""

import signal
import time

import psutil

from tests.support.waiting import wait_for

TABLE = "CREATE TABLE items (id int PRIMARY KEY, name text)"
# In a frame of the replication stream, the plugin's message follows a header of this length.
MESSAGE_START = 25


def with_items(bridge):
    """The bridge, set up and caught up with a table that holds the row 0."""
    bridge.sql(TABLE, "INSERT INTO items VALUES (0)")
    bridge.catch_up()
    return bridge


def insert(bridge, *keys, name="row"):
    bridge.sql("INSERT INTO items VALUES " + ", ".join(f"({key}, '{name}')" for key in keys))


def inserted(bridge):
    """The keys of the inserts that a consumer sees, in order."""
    return [change["after"]["id"] for change in bridge.changes("items") if change["op"] == "c"]


def wait_until_confirmed(bridge, end=None):
    end = end or bridge.wal_end()
    wait_for(lambda: bridge.confirmed_lsn() >= end, "the slot to move")


def launch(bridge, how, window, *arguments):
    return bridge.spawn(how.name, window, *arguments, module=["tests.faults.launcher"])


def kill_at(bridge, window, command="run"):
    process = launch(bridge, signal.SIGKILL, window, command)
    assert process.wait() == -signal.SIGKILL, process.output


def freeze_at(bridge, window, *arguments):
    process = launch(bridge, signal.SIGSTOP, window, "run", *arguments)
    state = psutil.Process(process.popen.pid).status
    wait_for(lambda: not process.running or state() == psutil.STATUS_STOPPED, window)
    assert process.running, process.output
    return process


def slowly(seconds):
    """A proxy's `rewrite` that delays each frame."""
    return lambda frame: time.sleep(seconds) or [frame]
