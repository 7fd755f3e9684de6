"""How a backlog gathers between reads, on real sockets and a clock that the test moves."""

import socket

import pytest

from bridge.postgres import read_coalescing
from bridge.postgres.read_coalescing import ReadCoalescer

ROW = 100
# A pause as long as this would show in the lag.
TOO_LONG = 0.1


class Clock:
    def __init__(self):
        self.now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        assert seconds > 0
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(read_coalescing, "time", clock := Clock())
    return clock


@pytest.fixture
def loopback():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as receiver,
        server.accept()[0] as sender,
    ):
        yield sender, receiver


@pytest.fixture
def unix():
    sender, receiver = socket.socketpair()
    with sender, receiver:
        yield sender, receiver


def waited(clock, coalescer):
    before = clock.now
    coalescer.wait()
    return clock.now - before


def pause_after(clock, receiver, frames, frame_size):
    coalescer = ReadCoalescer(receiver.fileno())
    coalescer.emptied(frames, frames * frame_size)
    return waited(clock, coalescer)


def test_it_pauses_only_after_a_read_that_brought_frames(clock, loopback):
    coalescer = ReadCoalescer(loopback[1].fileno())
    assert waited(clock, coalescer) == 0
    coalescer.emptied(10, 10 * ROW)
    assert 0 < waited(clock, coalescer) < TOO_LONG
    assert waited(clock, coalescer) == 0
    coalescer.emptied(0, 0)
    assert waited(clock, coalescer) == 0


def test_time_spent_on_the_frames_counts_towards_the_pause(clock, loopback):
    whole = pause_after(clock, loopback[1], 10, ROW)
    coalescer = ReadCoalescer(loopback[1].fileno())
    for share_spent, share_left in [(0.25, 0.75), (2, 0)]:
        coalescer.emptied(10, 10 * ROW)
        clock.now += whole * share_spent
        assert waited(clock, coalescer) == pytest.approx(whole * share_left)


def test_no_more_bytes_gather_when_frames_are_large(clock, loopback):
    """At a given rate of rows, the bytes that gather are the pause times the size of a frame."""
    gathered = [size * pause_after(clock, loopback[1], 10, size) for size in (10_000, 100_000, 1_000_000)]
    assert gathered[0] > 0
    assert gathered == pytest.approx([gathered[0]] * 3)


def test_tiny_frames_and_many_frames_do_not_lengthen_the_pause(clock, loopback):
    usual = pause_after(clock, loopback[1], 10, ROW)
    assert pause_after(clock, loopback[1], 10, 1) == pytest.approx(usual)
    assert pause_after(clock, loopback[1], 100_000, ROW) == pytest.approx(usual)


def test_on_loopback_the_window_is_narrowed_and_nothing_is_lost(loopback):
    sender, receiver = loopback
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    wide = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    ReadCoalescer(receiver.fileno())
    block = bytes(range(256)) * 64
    for _ in range(100):
        sender.sendall(block)
        assert receiver.recv(len(block), socket.MSG_WAITALL) == block
    assert receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < wide


def test_a_unix_socket_keeps_its_small_buffer_and_is_read_sooner(clock, loopback, unix):
    _, receiver = unix
    before = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    assert 0 < pause_after(clock, receiver, 10, ROW) < pause_after(clock, loopback[1], 10, ROW)
    assert receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) == before
