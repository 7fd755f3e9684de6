"""Lets a backlog gather between reads, which halves the server's work.

The walsender sends each row by itself. While the receiver's window is open, each becomes a packet, and on one host
the sender also pays for receiving it. While the window is shut, a row is only appended to the sender's buffer.
"""

import ipaddress
import socket
import sys
import time

# Short enough that a Unix socket, which holds a few hundred messages, does not fill.
_PAUSE_SECONDS = 0.002
# Linux's send buffer on loopback holds megabytes, and refills a narrow window as fast as it is read.
# Across a network such a window would cap the rate.
_LOOPBACK_PAUSE_SECONDS = 0.015
_LOOPBACK_WINDOW_BYTES = 128 << 10
# Larger frames fill the buffers sooner, so the pause shrinks in proportion.
_SMALL_FRAME_BYTES = 256


class ReadCoalescer:
    """Pauses between the reads of a backlog, for less time the larger its frames are."""

    def __init__(self, descriptor: int) -> None:
        self._pause = _LOOPBACK_PAUSE_SECONDS if _narrow_on_loopback(descriptor) else _PAUSE_SECONDS
        self._until = 0.0

    def emptied(self, frames: int, size: int) -> None:
        """The socket ran dry after giving that many frames, of that size in all."""
        share = min(frames * _SMALL_FRAME_BYTES / size, 1) if size else 0
        self._until = time.monotonic() + self._pause * share

    def wait(self) -> None:
        if (left := self._until - time.monotonic()) > 0:
            time.sleep(left)


def _narrow_on_loopback(descriptor: int) -> bool:
    with socket.socket(fileno=socket.dup(descriptor)) as link:
        if sys.platform != "linux" or link.family == socket.AF_UNIX:
            return False
        if not ipaddress.ip_address(link.getsockname()[0]).is_loopback:
            return False
        link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _LOOPBACK_WINDOW_BYTES)
        return True
