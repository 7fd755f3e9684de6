"""What the servers share: a folder, lasting ports, and a process that a later command can find again."""

import contextlib
import json
import os
import random
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import psutil

from bridge.errors import SetupError

HOST = "127.0.0.1"
_START_SECONDS = 180
_STOP_SECONDS = 60
_POLL_SECONDS = 0.03
# Below the ephemeral range, so that no outgoing connection takes a server's port while it restarts.
_PORTS = range(12000, 32000)
_ports_given_out: set[int] = set()

T = TypeVar("T")


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_PORTS)
        if port not in _ports_given_out and _is_free(port):
            _ports_given_out.add(port)
            return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """Replace `path` in one step with a file that only its owner can read."""
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
    draft.replace(path)


def remembered(file: Path, key: str, make: Callable[[], T]) -> T:
    """The value of `key` in a JSON file, made and stored on first use."""
    try:
        values: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {"format": 1}
    except ValueError:
        raise SetupError(f"{file} is damaged.", "Start the stack in a new folder.") from None
    if key not in values:
        values[key] = make()
        file.parent.mkdir(parents=True, exist_ok=True)
        write_private(file, json.dumps(values))
    value: T = values[key]
    return value


def _wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _has_ended(process: psutil.Process) -> bool:
    try:
        # A zombie whose other threads are still ending holds its ports and locks.
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except psutil.NoSuchProcess:
        return True


class Server(ABC):
    """One server process. It outlives this program, and restarts on the same port and data."""

    title: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self.log = self.folder / "server.log"
        self._pid_file = self.folder / "process.json"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def port(self) -> int:
        return self._remembered("port", free_port)

    @property
    def pid(self) -> int | None:
        """None unless the server is running."""
        process = self._process()
        return process.pid if process else None

    def start(self) -> Self:
        """Start the server unless it is running, and wait until it serves."""
        self.launch()
        self.wait_ready()
        return self

    def launch(self) -> None:
        """Start the server unless it is running, and do not wait."""
        if self._process():
            return
        if not _is_free(self.port):
            raise SetupError(
                f"{self.title} cannot start: another program listens on its port, {self.port}.",
                "Stop that program, or start the stack in a new folder.",
            )
        self._launch()

    def wait_ready(self) -> None:
        settled = _wait_until(lambda: not self._process() or self._is_ready(), _START_SECONDS)
        if not settled or not self._process():
            problem = "stopped while starting" if settled else f"was not ready in {_START_SECONDS} s"
            raise SetupError(f"{self.title} {problem}: {self._last_error()}", f"See {self.log}.")

    def stop(self) -> None:
        """Shut down cleanly. Does nothing if the server is not running."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        """End the server and its children at once, as a crash would."""
        if process := self._process():
            family = [process]
            with contextlib.suppress(psutil.NoSuchProcess):
                process.suspend()  # so that it starts no more children
                family += process.children(recursive=True)
            for member in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            _wait_until(lambda: all(map(_has_ended, family)), _STOP_SECONDS)
        self._forget()

    def close(self) -> None:
        """Stop the server and leave nothing outside its folder."""
        self.stop()

    def __enter__(self) -> Self:
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _launch(self) -> None:
        """Prepare the folder and call `_spawn`."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def _remembered(self, key: str, make: Callable[[], T]) -> T:
        return remembered(self.folder / "server.json", key, make)

    def _spawn(self, command: Sequence[str | Path], cwd: Path = Path("/"), **options: Any) -> None:
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                start_new_session=True,
                **options,
            )
        record = {"pid": self._child.pid, "arguments": [str(each) for each in command[1:]]}
        write_private(self._pid_file, json.dumps(record))

    def _process(self) -> psutil.Process | None:
        if self._child and self._child.poll() is None:
            return psutil.Process(self._child.pid)
        try:
            record = json.loads(self._pid_file.read_text())
            process, arguments = psutil.Process(record["pid"]), record["arguments"]
            # Process ids are reused. The arguments name this server's own files, so they tell it apart.
            return process if arguments and process.cmdline()[1 : len(arguments) + 1] == arguments else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, psutil.Error):
            return None

    def _end(self, how: signal.Signals) -> None:
        if process := self._process():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(how)
                process.resume()
            if not _wait_until(lambda: _has_ended(process), _STOP_SECONDS):
                self.kill()
        self._forget()

    def _forget(self) -> None:
        if self._child:
            self._child.wait()
            self._child = None
        self._pid_file.unlink(missing_ok=True)

    def _output(self) -> str:
        """What the server has logged since it was last launched from here."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _last_error(self) -> str:
        lines = [line for line in self._output().splitlines() if line and not line[0].isspace()]
        grave = [line for line in lines if any(word in line for word in ("FATAL", "Error", "Exception"))]
        return (grave or lines or ["it logged nothing"])[-1][:300]
