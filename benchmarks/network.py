"""Two hosts on one machine: a network namespace for PostgreSQL, and one for everything else.

The namespaces have no names and no link to the machine's own network. They vanish with their last process.
"""

import ctypes
import os
import shutil
import signal
import socket
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import psycopg
from psycopg.conninfo import make_conninfo

from benchmarks.arena import POSTGRES_SETTINGS, Arena, timed
from benchmarks.waiting import Failure, wait_for
from bridge.local import downloads
from bridge.local.stack import PostgresServer
from bridge.local.stack.postgres_binaries import find_binaries

_CLONE_NEWNET = 0x40000000
_PRESENT_NAMESPACE = "/proc/thread-self/ns/net"
_ACCESS = "host all all all scram-sha-256\n"


class Link(NamedTuple):
    name: str
    # The first three parts of both ends' addresses, from the range that RFC 2544 keeps for benchmarks.
    subnet: str
    # What is added to a round trip.
    delay_ms: int = 0

    @property
    def devices(self) -> tuple[str, str]:
        return f"{self.name}-near", f"{self.name}-far"


DIRECT = Link("direct", "198.18.0")
DELAYED = Link("delayed", "198.18.1", delay_ms=1)


def obstacle(link: Link) -> str | None:
    """Why this machine cannot make the link."""
    if os.geteuid():
        return "Only root can make network namespaces."
    if not shutil.which("ip"):
        return "The program ip is missing. Install iproute2."
    if link.delay_ms and not all(map(shutil.which, ("dpipe", "vde_plug", "wirefilter"))):
        return "The programs that add the delay are missing. Install vde2."
    return None


class _FarServer(PostgresServer):
    """The far host's server, as seen through one link."""

    def __init__(self, folder: Path, link: Link) -> None:
        super().__init__(folder)
        self._address = f"{link.subnet}.2"

    @property
    def dsn(self) -> str:
        return make_conninfo(super().dsn, host=self._address)


class Network:
    def __init__(self, far: int) -> None:
        self._far = far
        self._links: set[Link] = set()

    def server(self, arena: Arena, link: Link) -> PostgresServer:
        """Starts the server and makes the link at their first use. Both last as long as the arena."""
        folder = arena.folder / "far-postgres"
        if not self._links:
            settings = POSTGRES_SETTINGS | {"listen_addresses": "*"}
            with _inside(self._far):
                arena.resources.enter_context(PostgresServer(folder, settings=settings, hba=_ACCESS))
        if link not in self._links:
            self._connect(link, arena.resources)
            self._links.add(link)
        return _FarServer(folder, link)

    def _connect(self, link: Link, resources: ExitStack) -> None:
        near, far = link.devices
        if link.delay_ms:
            resources.enter_context(_wire(link))
        else:
            _ip("link", "add", "name", near, "type", "veth", "peer", "name", far)
        _ip("link", "set", "dev", far, "netns", f"/proc/{os.getpid()}/fd/{self._far}")
        _bring_up(near, f"{link.subnet}.1")
        with _inside(self._far):
            _bring_up(far, f"{link.subnet}.2")


@contextmanager
def on_near_host() -> Iterator[Network]:
    """Moves this thread, and all that it starts from now on, to the near host."""
    # Nothing can be downloaded from there.
    downloads.fetch("kafka")
    downloads.fetch("debezium")
    find_binaries()
    with _namespace() as near, _namespace() as far, _inside(near):
        yield Network(far)


def round_trip_ms(server: PostgresServer) -> float:
    """Of an empty query."""
    with psycopg.connect(server.dsn, autocommit=True) as connection:
        return 1000 * statistics.median(timed(lambda: connection.pgconn.exec_(b"")) for _ in range(101))


@contextmanager
def _wire(link: Link) -> Iterator[None]:
    """Two tap devices with vde's wirefilter between them. Not every kernel has netem."""
    near, far = (("vde_plug", f"tap://{device}") for device in link.devices)
    command = ["dpipe", *near, "=", "wirefilter", "-d", f"RL{link.delay_ms}", "=", *far]
    quiet = subprocess.DEVNULL
    wire = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet)

    def has_both_ends() -> bool:
        if wire.poll() is not None:
            raise Failure(f"`{' '.join(command)}` exited with {wire.returncode}. It needs /dev/net/tun.")
        return set(link.devices) <= {name for _, name in socket.if_nameindex()}

    try:
        wait_for(has_both_ends, "the tap devices")
        yield
    finally:
        if wire.poll() is None:
            # dpipe has made a process group for itself and its three programs.
            os.killpg(wire.pid, signal.SIGKILL)
            wire.wait()


def _bring_up(device: str, address: str) -> None:
    _ip("address", "add", f"{address}/30", "dev", device)
    # With the usual queue, a tap device drops packets while the wire waits for a core.
    _ip("link", "set", "dev", device, "txqueuelen", "10000", "up")


def _ip(*arguments: str) -> None:
    done = subprocess.run(["ip", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"`ip {' '.join(arguments)}` failed: {done.stderr.strip()}")


@contextmanager
def _namespace() -> Iterator[int]:
    """The descriptor of a new one."""
    with ExitStack() as descriptors:
        with _returning():
            _system_call("unshare", _CLONE_NEWNET)
            made = descriptors.enter_context(open(_PRESENT_NAMESPACE, "rb"))
            _ip("link", "set", "dev", "lo", "up")
        yield made.fileno()


@contextmanager
def _inside(namespace: int) -> Iterator[None]:
    with _returning():
        _system_call("setns", namespace, _CLONE_NEWNET)
        yield


@contextmanager
def _returning() -> Iterator[None]:
    with open(_PRESENT_NAMESPACE, "rb") as home:
        try:
            yield
        finally:
            _system_call("setns", home.fileno(), _CLONE_NEWNET)


def _system_call(name: str, *arguments: int) -> None:
    """The module `os` has these only from Python 3.12."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise Failure(
            f"Cannot use a network namespace: {os.strerror(ctypes.get_errno())}. It takes CAP_SYS_ADMIN. "
            "Or name other workloads with --workloads."
        )
