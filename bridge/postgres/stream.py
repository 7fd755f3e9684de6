"""The replication connection once it streams, on psycopg's `pq` layer."""

import contextlib
import select
import threading
import time
from typing import Any, NoReturn

import psycopg
from psycopg import pq, sql

from bridge.errors import Unavailable
from bridge.lsn import format_lsn, parse_lsn
from bridge.pipeline.ports import StreamFormat
from bridge.pipeline.recovery import Server
from bridge.postgres import copy_data
from bridge.postgres.connection import Connection
from bridge.postgres.errors import explained
from bridge.postgres.protocol.walsender import encode_feedback, frame_sent_at
from bridge.postgres.read_coalescing import ReadCoalescer, narrow_window_if_near

_READ_BYTES = 1 << 20
_READ_FRAMES = 4096
_FEEDBACK_SECONDS = 1.0
_GOODBYE_SECONDS = 2.0


def identify(connection: Connection) -> Server:
    with explained():
        system_id, timeline, flushed, database = connection.execute("IDENTIFY_SYSTEM").fetchall()[0]
        history = ""
        if int(timeline) > 1:
            connection.pgconn.send_query(b"TIMELINE_HISTORY %d" % int(timeline))
            content = connection.next_result(pq.ExecStatus.TUPLES_OK)
            history = (content.get_value(0, 1) or b"").decode(errors="replace")
    entries = (line.split() for line in history.splitlines() if line.strip() and not line.startswith("#"))
    forks = {int(entry[0]): parse_lsn(entry[1]) for entry in entries}
    return Server(system_id, database, int(timeline), parse_lsn(flushed), forks)


class ReplicationStream:
    """A thread of its own keeps answering the server, however long the caller waits for Kafka."""

    def __init__(self, connection: Connection, stream_format: StreamFormat) -> None:
        self.format = stream_format
        self.sent_at = 0
        self._connection = connection
        self._pgconn = connection.pgconn
        self._timeout = connection.config.postgres.timeout_seconds
        self._coalescer = ReadCoalescer()
        narrow_window_if_near(self._pgconn.socket)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._heartbeat = threading.Thread(target=self._keep_answering, name="feedback", daemon=True)
        self._confirmed = 0
        self._ended = False

    def start(self, slot: str, lsn: int, options: dict[str, str]) -> None:
        connection = self._connection
        pairs = (sql.SQL("{} {}").format(sql.Identifier(name), value) for name, value in options.items())
        command = sql.SQL("START_REPLICATION SLOT {} LOGICAL {} ({})").format(
            sql.Identifier(slot), sql.SQL(format_lsn(lsn)), sql.SQL(", ").join(pairs)
        )
        self._confirmed = lsn
        with explained("starting replication"):
            encoded = command.as_bytes(connection)
            # Values arrive unconverted, so that bad bytes are ours to report, with their table and key.
            connection.execute(
                "SELECT set_config('wal_sender_timeout', %s, false), "
                "set_config('client_encoding', current_setting('server_encoding'), false)",
                [str(int(self._timeout * 1000))],
            )
            self._pgconn.send_query(encoded)
            connection.next_result(pq.ExecStatus.COPY_BOTH)
        self._heartbeat.start()

    def read(self, wait: float, *, backlog: bool) -> list[Any]:
        with explained("streaming"):
            if backlog and wait:
                self._coalescer.wait()
            frames = self._take()
            if not frames and wait:
                frames = self._await_frames(wait)
        if frames:
            self._connection.note_wait(0, heard=True)
            self.sent_at = frame_sent_at(frames[-1])
        return frames

    def confirm(self, lsn: int) -> None:
        self._confirmed = max(self._confirmed, lsn)
        with explained("streaming"):
            self._send_feedback(reply=False)

    def close(self, *, politely: bool = False) -> None:
        self._closing.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if politely:
            # The server has read our last feedback once it answers our goodbye.
            with contextlib.suppress(psycopg.Error, Unavailable):
                self._pgconn.put_copy_end()
                self._pgconn.flush()
                deadline = time.monotonic() + _GOODBYE_SECONDS
                while not self._ended and time.monotonic() < deadline:
                    select.select([self._pgconn.socket], [], [], 0.05)
                    self._take()
        self._connection.close()

    def _await_frames(self, wait: float) -> list[Any]:
        deadline = time.monotonic() + wait
        while (left := deadline - time.monotonic()) > 0:
            if self._connection.await_input(left) and (frames := self._take()):
                return frames
        return []

    def _take(self) -> list[Any]:
        """The frames that have arrived. An error is raised only once those before it have been taken."""
        frames: list[Any] = []
        room = _READ_BYTES
        with self._lock:
            if self._ended:
                self._raise_ending()
            try:
                status, room = copy_data.take(self._pgconn, frames, _READ_FRAMES, room)
                while status == 0:
                    held = len(frames)
                    self._pgconn.consume_input()
                    status, room = copy_data.take(self._pgconn, frames, _READ_FRAMES, room)
                    if status == 0 and len(frames) == held:
                        break
                self._ended = status < 0
                if frames:
                    self._coalescer.took(frames, _READ_BYTES - room, ran_dry=status == 0)
            except psycopg.Error:
                if not frames:
                    raise
            if self._ended and not frames:
                self._raise_ending()
        return frames

    def _raise_ending(self) -> NoReturn:
        result = None if self._pgconn.is_busy() else self._pgconn.get_result()
        if result and result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result)
        raise Unavailable("PostgreSQL ended the stream.", "It may be shutting down.")

    def _send_feedback(self, *, reply: bool) -> None:
        with self._lock:
            if not self._ended:
                lsn = self._confirmed
                self._pgconn.put_copy_data(encode_feedback(lsn, lsn, int(time.time() * 1e6), reply))
                self._pgconn.flush()

    def _keep_answering(self) -> None:
        # Asking for a reply shows that the server is alive, and how far it has read in others' WAL.
        with contextlib.suppress(psycopg.Error):
            while not self._closing.wait(min(_FEEDBACK_SECONDS, self._timeout / 4)):
                self._send_feedback(reply=True)
