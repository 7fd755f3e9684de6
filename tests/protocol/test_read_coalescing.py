"""How a backlog gathers between reads: against a model of the sender and its link, and on real sockets."""

import socket
from collections import deque
from dataclasses import dataclass

import pytest

from bridge.postgres import read_coalescing
from bridge.postgres.read_coalescing import ReadCoalescer, narrow_window_if_near

TICK = 0.00005
WINDOW = 100
FRAME_BYTES = read_coalescing._WINDOW_BYTES // WINDOW


class Clock:
    """Moves the link along while the reader sleeps."""

    def __init__(self):
        self.now, self.on_tick = 0.0, lambda: None

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        assert seconds > 0
        for _ in range(max(round(seconds / TICK), 1)):
            self.now += TICK
            self.on_tick()


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(read_coalescing, "time", clock := Clock())
    return clock


@dataclass
class Link:
    """A sender that makes two frames a tick while its buffer has room. Sizes are in frames."""

    clock: Clock
    buffer: int
    round_trip: float
    # What the server's clock shows at a time of ours.
    server_time: object = lambda now: now + 1000

    def __post_init__(self):
        self.unsent, self.under_way, self.received, self.credits = deque(), deque(), [], deque()
        self.window, self.made, self.packets = WINDOW, 0, 0
        self.clock.on_tick = self.tick

    def tick(self):
        now = self.clock.now
        if len(self.unsent) < self.buffer:
            self.unsent += [b"w" + bytes(16) + int(self.server_time(now) * 1e6).to_bytes(8)] * 2
            self.made += 2
        while self.credits and self.credits[0][0] <= now:
            self.window += self.credits.popleft()[1]
        if count := min(self.window, len(self.unsent)):
            self.window, self.packets = self.window - count, self.packets + 1
            self.under_way.append((now + self.round_trip / 2, [self.unsent.popleft() for _ in range(count)]))
        while self.under_way and self.under_way[0][0] <= now:
            self.received += self.under_way.popleft()[1]

    def drain(self, coalescer, seconds):
        """Returns the share of the time that the sender worked, and its packets as a share of its ticks."""
        until, self.made, self.packets = self.clock.now + seconds, 0, 0
        while self.clock.now < until:
            coalescer.wait()
            self.clock.sleep(TICK)
            if frames := self.received:
                self.received = []
                self.credits.append((self.clock.now + self.round_trip / 2, len(frames)))
                coalescer.took(frames, len(frames) * FRAME_BYTES, ran_dry=True)
        return self.made / 2 / (seconds / TICK), self.packets / (self.made / 2)


@pytest.mark.parametrize("round_trip", [0, 0.00025, 0.001])
def test_a_sender_with_a_large_buffer_never_waits_and_makes_few_packets(clock, round_trip):
    busy, packets = Link(clock, 2000, round_trip).drain(ReadCoalescer(), 2)
    assert busy > 0.99
    assert packets < 0.25


@pytest.mark.parametrize("buffer", [2, 50, 200])
@pytest.mark.parametrize("round_trip", [0, 0.00025])
def test_the_pause_shrinks_to_what_a_small_buffer_holds(clock, buffer, round_trip):
    busy, _ = Link(clock, buffer, round_trip).drain(ReadCoalescer(), 2)
    assert busy > 0.85


def test_a_link_that_is_the_limit_gets_no_pauses(clock):
    round_trip = 0.005
    busy, _ = Link(clock, 2000, round_trip).drain(ReadCoalescer(), 4)
    assert busy > 0.95 * (WINDOW / (round_trip + 2 * TICK)) / (2 / TICK)


@pytest.mark.parametrize(
    "server_time",
    [
        lambda now: 1000 + now * 1.0005,
        lambda now: 1000 + now * 0.9995,
        lambda now: 1000 + now + 60 * (now > 1),
        lambda now: 1000 + now - 60 * (now > 1),
    ],
    ids=["fast", "slow", "set forward", "set back"],
)
def test_the_servers_clock_may_differ(clock, server_time):
    link, coalescer = Link(clock, 2000, 0.00025, server_time), ReadCoalescer()
    link.drain(coalescer, 12)
    busy, packets = link.drain(coalescer, 1)
    assert busy > 0.98 and packets < 0.25


def test_there_is_no_pause_before_the_socket_runs_dry_and_work_counts_towards_one(clock):
    coalescer, frame = ReadCoalescer(), b"w" + bytes(24)
    coalescer.took([frame], len(frame), ran_dry=False)
    coalescer.wait()
    assert clock.now == 0
    coalescer.took([frame], len(frame), ran_dry=True)
    clock.sleep(coalescer.pause / 2)
    coalescer.wait()
    assert clock.now == pytest.approx(coalescer.pause)


@pytest.fixture
def loopback():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as receiver,
        server.accept()[0] as sender,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        yield sender, receiver


def buffer_of(end):
    return end.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)


def test_on_loopback_the_window_is_narrowed_and_nothing_is_lost(loopback):
    sender, receiver = loopback
    wide = buffer_of(receiver)
    narrow_window_if_near(receiver.fileno())
    block = bytes(range(256)) * 64
    for _ in range(100):
        sender.sendall(block)
        assert receiver.recv(len(block), socket.MSG_WAITALL) == block
    assert buffer_of(receiver) < wide


@pytest.mark.parametrize(("near", "is_narrowed"), [(0.1, True), (1e-7, False)])
def test_elsewhere_the_kernels_round_trip_decides(loopback, monkeypatch, near, is_narrowed):
    _, receiver = loopback
    wide = buffer_of(receiver)
    monkeypatch.setattr(socket.socket, "getsockname", lambda _: ("198.18.0.1", 1))
    monkeypatch.setattr(read_coalescing, "_NEAR_SECONDS", near)
    narrow_window_if_near(receiver.fileno())
    assert (buffer_of(receiver) < wide) == is_narrowed


def test_a_unix_socket_keeps_its_buffer():
    sender, receiver = socket.socketpair()
    with sender, receiver:
        before = buffer_of(receiver)
        narrow_window_if_near(receiver.fileno())
        assert buffer_of(receiver) == before
