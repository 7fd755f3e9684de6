"""A TCP proxy between two loopback ports, whose connections can be cut, silenced, stalled or rewritten."""

import contextlib
import socket
import struct
import threading

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from bridge.local.stack import free_port

HOST = "127.0.0.1"


class _Link:
    """One client's connection. A silenced direction swallows bytes, and does not pass on a close either."""

    def __init__(self, client, server, ports):
        self.client, self.server = client, server
        # The client's and the proxy's.
        self.ports = ports
        self.passes = {client: True, server: True}
        # While this is clear, bytes and a close wait in the proxy.
        self.flowing = threading.Event()
        self.flowing.set()

    def close(self):
        for end in (self.client, self.server):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.flowing.set()


class Proxy:
    def __init__(self, target_port):
        self.port = free_port()
        self.address = f"{HOST}:{self.port}"
        self.target_port = target_port
        # While this is set, each new connection is closed at once.
        self.refusing = False
        # Sees each piece that a client sends, before it is passed on.
        self.on_bytes = lambda link, chunk: None
        self._links = set()
        self._stalls = None
        self._stalling = threading.Lock()
        self._listener = socket.create_server((HOST, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Closes every connection. Returns how many there were."""
        links = list(self._links)
        for link in links:
            link.close()
        return len(links)

    def silence(self, *, requests=True):
        """Drops all that the present connections carry, or only their replies. New connections work."""
        links = list(self._links)
        for link in links:
            link.passes = {link.client: not requests, link.server: False}
        return len(links)

    def cut_silenced(self):
        """As TCP keepalives would in the end."""
        for link in list(self._links):
            if not link.passes[link.server]:
                link.close()

    def stall(self, chosen):
        """Holds back all that the chosen connections carry, present and new, until `resume`."""
        with self._stalling:
            self._stalls = chosen
            for link in filter(chosen, list(self._links)):
                link.flowing.clear()

    def resume(self):
        with self._stalling:
            self._stalls = None
            for link in list(self._links):
                link.flowing.set()

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _requests(self, link):
        for chunk in _chunks(link.client):
            self.on_bytes(link, chunk)
            yield chunk

    def _replies(self, server):
        return _chunks(server)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            if self.refusing or server.connect_ex((HOST, self.target_port)):
                return
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = _Link(client, server, (client.getpeername()[1], self.port))
            with self._stalling:
                self._links.add(link)
                if self._stalls and self._stalls(link):
                    link.flowing.clear()
            back = threading.Thread(
                target=_pump, args=(link, self._replies(server), server, client), daemon=True
            )
            back.start()
            _pump(link, self._requests(link), client, server)
            back.join()
            self._links.discard(link)


class PostgresProxy(Proxy):
    """`rewrite` is given the payload of each CopyData message from the server, and returns those to send."""

    def __init__(self, dsn):
        super().__init__(int(conninfo_to_dict(dsn)["port"]))
        self.dsn = make_conninfo(dsn, port=self.port, sslmode="disable", gssencmode="disable")
        self.rewrite = lambda payload: [payload]

    def _replies(self, server):
        pending = b""
        for chunk in _chunks(server):
            pending += chunk
            start, whole = 0, []
            while len(pending) >= start + 5:
                end = start + 1 + int.from_bytes(pending[start + 1 : start + 5])
                if end > len(pending):
                    break
                kind, payload = pending[start : start + 1], pending[start + 5 : end]
                for sent in self.rewrite(payload) if kind == b"d" else [payload]:
                    whole.append(struct.pack(">cI", kind, len(sent) + 4) + sent)
                start = end
            pending = pending[start:]
            yield b"".join(whole)


def _chunks(source):
    while chunk := source.recv(65536):
        yield chunk


def _pump(link, chunks, source, target):
    with contextlib.suppress(OSError):
        for chunk in chunks:
            link.flowing.wait()
            if link.passes[source]:
                target.sendall(chunk)
    link.flowing.wait()
    if link.passes[source]:
        link.close()
