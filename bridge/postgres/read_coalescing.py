"""Lets a backlog gather between reads, which halves the server's work.

The walsender sends each row by itself. While the receiver's window is open, each becomes a packet. While it is shut,
a row is only appended to the sender's buffer. The time in each frame shows whether that buffer has been emptied, so
that a pause may begin, and whether it ran full, so that the pause was too long.
"""

import ipaddress
import math
import socket
import struct
import sys
import time
from bisect import bisect_left
from collections.abc import Sequence

from bridge.postgres.protocol.walsender import frame_sent_at

_WINDOW_BYTES = 128 << 10
# A window is refilled once a round trip, so this allows 500 MB a second. A longer link keeps its own window.
_NEAR_SECONDS = 0.00025
# Linux's `tcp_info`, as far as `tcpi_min_rtt` in microseconds.
_LEAST_ROUND_TRIP = struct.Struct("148xI")

_SHORTEST_PAUSE_SECONDS = 0.0005
_LONGEST_PAUSE_SECONDS = 0.015
_GROWTH = 1.2
_SHRINKAGE = 0.6
# As shares of the pause: how old the latest frame may be for one to begin, and how long the sender may idle in it.
_FRESH = 0.25
_IDLE = 0.1
# A slow link would otherwise wake the reader for each packet.
_TRICKLE_BYTES = _WINDOW_BYTES // 4
_TRICKLE_PAUSE_SECONDS = 0.001
# How fast the two hosts' clocks are taken to drift apart.
_DRIFT = 0.001


class ReadCoalescer:
    """Pauses between the reads of a backlog, for as long as the server can go on meanwhile."""

    def __init__(self) -> None:
        self.pause = _LONGEST_PAUSE_SECONDS
        self._until = 0.0
        self._is_gathering = False
        # Our clock less the server's, by the frame that came quickest, and when that was last worked out.
        self._offset, self._offset_at = math.inf, 0.0
        # On the server's clock: its latest frame, and the end of a pause that is yet to be judged.
        self._sent_at = 0.0
        self._resumed_at: float | None = None

    def wait(self) -> None:
        if (left := self._until - time.monotonic()) > 0:
            time.sleep(left)
            if self._is_gathering:
                self._resumed_at = self._until - self._offset

    def took(self, frames: Sequence[bytes], size: int, *, ran_dry: bool) -> None:
        """At least one frame, of that many bytes in all."""
        now, sent_at = time.monotonic(), _seconds(frames[-1])
        if sent_at < self._sent_at:
            # The server's clock was set back.
            self._offset, self._resumed_at = math.inf, None
        if self._resumed_at is not None:
            self._judge_pause(frames, self._resumed_at)
        self._sent_at = sent_at
        self._offset = min(self._offset + _DRIFT * (now - self._offset_at), now - self._sent_at)
        self._offset_at = now
        # An old frame has more behind it, which may take a round trip to come. So has one from before the pause ended.
        is_fresh = self._resumed_at is None and now - self._offset - self._sent_at < _FRESH * self.pause
        self._is_gathering = ran_dry and is_fresh
        if self._is_gathering:
            self._until = now + self.pause
        elif ran_dry and size < _TRICKLE_BYTES:
            self._until = now + _TRICKLE_PAUSE_SECONDS

    def _judge_pause(self, frames: Sequence[bytes], resumed_at: float) -> None:
        earlier = bisect_left(frames, resumed_at, key=_seconds)
        if earlier == len(frames):
            return
        idle = resumed_at - (_seconds(frames[earlier - 1]) if earlier else self._sent_at)
        self.pause *= _SHRINKAGE if idle > _IDLE * self.pause else _GROWTH
        self.pause = min(max(self.pause, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        self._resumed_at = None


def narrow_window_if_near(descriptor: int) -> None:
    with socket.socket(fileno=socket.dup(descriptor)) as link:
        if sys.platform == "linux" and link.family != socket.AF_UNIX and _is_near(link):
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _WINDOW_BYTES)


def _is_near(link: socket.socket) -> bool:
    if ipaddress.ip_address(link.getsockname()[0]).is_loopback:
        return True
    facts = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _LEAST_ROUND_TRIP.size)
    # A sandbox's own network stack may tell less.
    (microseconds,) = _LEAST_ROUND_TRIP.unpack(facts.ljust(_LEAST_ROUND_TRIP.size, b"\0"))
    return bool(0 < microseconds / 1e6 <= _NEAR_SECONDS)


def _seconds(frame: bytes) -> float:
    return frame_sent_at(frame) / 1e6
