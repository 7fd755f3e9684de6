"""The pause in a backlog, on real sockets."""

import socket

import pytest

from bridge.postgres import read_coalescing


def pause_after(link, frames, size, monkeypatch):
    pauses = []
    monkeypatch.setattr(read_coalescing.time, "monotonic", lambda: 100.0)
    monkeypatch.setattr(read_coalescing.time, "sleep", pauses.append)
    reader = read_coalescing.ReadCoalescer(link.fileno())
    reader.emptied(frames, size)
    reader.wait()
    return sum(pauses)


@pytest.mark.parametrize(("frames", "size", "pause"), [(10, 2000, 0.015), (1, 25_600, 0.00015), (0, 0, 0)])
def test_on_loopback_the_pause_shrinks_as_frames_grow(monkeypatch, frames, size, pause):
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as link,
    ):
        assert pause_after(link, frames, size, monkeypatch) == pytest.approx(pause)
        link.sendall(b"still open")
        with server.accept()[0] as other:
            assert other.recv(20) == b"still open"


def test_a_unix_socket_keeps_its_buffer_and_pauses_briefly(monkeypatch):
    link, other = socket.socketpair()
    with link, other:
        before = link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
        assert pause_after(link, 10, 2000, monkeypatch) == pytest.approx(0.002)
        assert link.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) == before
