"""Runs `python -m ...` in a fork of a process that has imported the bridge, which saves a second each time.

A fork is a real process with its own environment, signals and exit status. It skips the interpreter's start and end.
"""

import contextlib
import gc
import multiprocessing
import multiprocessing.connection
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
# Each fork runs the top of the main script again, which for pytest is one import.
_CONTEXT.set_forkserver_preload(
    ["bridge.cli.app", "bridge.monitoring.server", "bridge.runtime.run", "pytest", __name__]
)
# An exit status can be read only once, and starting one fork polls all the others.
_POLLING = threading.Lock()


class Fork:
    """As `subprocess.Popen`, except that `streams` are the paths of stdin, stdout and stderr."""

    def __init__(self, command, streams, environment):
        self.args = [str(word) for word in command]
        assert self.args[:2] == [sys.executable, "-m"], self.args
        self._process = _CONTEXT.Process(target=_run, args=(self.args[2:], streams, environment), daemon=True)
        with _POLLING:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _POLLING:
            return self._process.exitcode

    returncode = property(poll)

    def wait(self, timeout=None):
        multiprocessing.connection.wait([self._process.sentinel], timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        # The server may have reaped it without having said so yet.
        with contextlib.suppress(ProcessLookupError):
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_forked(command, stdin, environment, timeout):
    """As `subprocess.run` with the output captured as text."""
    with tempfile.TemporaryDirectory() as folder:
        given, *printed = streams = [Path(folder, name) for name in ("stdin", "stdout", "stderr")]
        given.write_text(stdin)
        fork = Fork(command, streams, environment)
        try:
            status = fork.wait(timeout)
        finally:
            fork.kill()
        return subprocess.CompletedProcess(command, status, *(path.read_text() for path in printed))


def _run(arguments, streams, environment):
    # The garbage collector would touch, and so copy, every page of the imported modules.
    gc.freeze()
    appending = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    for number, (path, flags) in enumerate(zip(streams, (os.O_RDONLY, appending, appending), strict=True)):
        os.dup2(os.open(path, flags, 0o600), number)
    sys.stdin = os.fdopen(0, closefd=False)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
