"""A proxy that understands Kafka's framing, so that a test can hold back or alter single requests."""

import contextlib
import socket
import struct
import threading
from dataclasses import dataclass

from tests.support.proxy import HOST, Proxy

PRODUCE, METADATA, FIND_COORDINATOR, API_VERSIONS, ADD_PARTITIONS, END_TXN = 0, 3, 10, 18, 24, 26


@dataclass
class Request:
    frame: bytes
    _client: socket.socket
    _broker: socket.socket
    held: bool = False

    @property
    def api(self):
        return int.from_bytes(self.frame[:2])

    def hold(self, *, disconnect=True):
        """The client sees its connection close, or hears nothing. The request stays on its way to the broker."""
        self.held = True
        self._broker = self._broker.dup()
        if disconnect:
            self._client.shutdown(socket.SHUT_RDWR)

    def deliver(self):
        """Lets a held request arrive, and returns the broker's answer."""
        with self._broker:
            return _exchange(self._broker, self.frame)


class KafkaProxy(Proxy):
    """Stands before a cluster of one broker, and gives clients its own address for that broker's.

    `on_request` sees each request first. `on_answer` returns the answer to pass on.
    """

    def __init__(self, address):
        self.on_request = lambda request: None
        self.on_answer = lambda request, answer: answer
        self._hooks = threading.Lock()
        super().__init__(int(address.rpartition(":")[2]))

    def _serve(self, client):
        with client, socket.socket() as broker, contextlib.suppress(OSError, EOFError):
            broker.connect((HOST, self.target_port))
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                request = Request(_receive(client), client, broker)
                with self._hooks:
                    self.on_request(request)
                while request.held:
                    _receive(client)
                answer = _exchange(broker, request.frame)
                if request.api in (METADATA, FIND_COORDINATOR):
                    answer = answer.replace(_node(self.target_port), _node(self.port))
                _send(client, self.on_answer(request, answer))


def _node(port):
    return HOST.encode() + struct.pack(">i", port)


def _exchange(broker, frame):
    _send(broker, frame)
    return _receive(broker)


def _send(target, frame):
    target.sendall(len(frame).to_bytes(4) + frame)


def _receive(source):
    return _exactly(source, int.from_bytes(_exactly(source, 4)))


def _exactly(source, size):
    received = source.recv(size, socket.MSG_WAITALL)
    if len(received) < size:
        raise EOFError
    return received
